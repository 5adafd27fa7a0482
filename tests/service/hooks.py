"""A receiver of webhooks that takes every message, unless its `answer` is replaced."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hook(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        self.messages, self.pings, hook = [], [], self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                hook.messages.append(
                    message := json.loads(self.rfile.read(int(self.headers["content-length"])))
                )
                status, headers = hook.answer(message)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def do_GET(self):
                hook.pings.append(self.path)
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.settings = {
            "webhook_url": f"http://127.0.0.1:{self.server_port}/",
            "webhook_secret": f"whsec_{base64.b64encode(bytes(32)).decode()}",
        }

    def answer(self, message):
        return 204, {}

    def of(self, region, kind):
        """The data of a region's messages whose type starts with `kind`.

        Delivery is at least once, so a repeat is dropped: two processes send while a lock changes hands.
        """
        return [
            one["data"] | {"type": one["type"]}
            for one in {json.dumps(one): one for one in self.messages}.values()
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
