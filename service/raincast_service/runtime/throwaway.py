"""A service that lasts as long as a `with` block, and leaves nothing behind."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from raincast_service.errors import RaincastError
from raincast_service.runtime.children import RAINCAST
from raincast_service.runtime.own_redis import find_program
from raincast_service.settings import Settings

# The environment of a service that has a store of its own and asks for no key, whatever the shell has set.
THROWAWAY = {
    "RAINCAST_REDIS_URL": "",
    "RAINCAST_WRITE_KEYS": "",
    "RAINCAST_OPERATOR_KEYS": "",
    "RAINCAST_READ_KEYS": "",
    "RAINCAST_ARCHIVE_DIR": "",
    "RAINCAST_WEBHOOK_URL": "",
    "RAINCAST_WEBHOOK_SECRET": "",
    "RAINCAST_NOTIFY_FILE": "",
    "RAINCAST_HEARTBEAT_URL": "",
    "RAINCAST_PUBLIC_URL": "",
    "RAINCAST_LOG_LEVEL": "ERROR",
}


@contextmanager
def throwaway_service(port: int) -> Iterator[httpx.Client]:
    """A client of the service, once it is ready. Port 0 takes a free one."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="raincast-") as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as http,
    ):
        store = ["--data-dir", folder] if find_program() else ["--memory"]
        command = [*RAINCAST, "serve", "--port", str(port), *store]
        weights = {"RAINCAST_WEIGHTS_DIR": str(Settings().weights_folder)}  # the user's own weights folder
        # Redis prints advice on tuning the kernel to standard output; faults come on standard error.
        with subprocess.Popen(
            command, env=os.environ | THROWAWAY | weights, stdout=subprocess.DEVNULL
        ) as service:
            try:
                while service.poll() is None:
                    with suppress(httpx.TransportError):
                        if http.get("/readyz").is_success:
                            break
                    time.sleep(0.1)
                else:
                    raise RaincastError("the service did not start")
                yield http
            finally:
                service.terminate()
