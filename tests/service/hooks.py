"""A receiver of webhooks that takes every message."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hook(ThreadingHTTPServer):
    def __init__(self):
        self.messages = messages = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                messages.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.settings = {
            "webhook_url": f"http://127.0.0.1:{self.server_port}/",
            "webhook_secret": f"whsec_{base64.b64encode(bytes(32)).decode()}",
        }

    def of(self, region, kind):
        """The data of a region's messages whose type starts with `kind`."""
        return [
            one["data"] | {"type": one["type"]}
            for one in self.messages
            if one["data"]["region"] == region and one["type"].startswith(kind)
        ]


@contextmanager
def receiving():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        try:
            yield hook
        finally:
            hook.shutdown()
