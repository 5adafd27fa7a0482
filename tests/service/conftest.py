import secrets
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import redis
from harness import Service, until

from raincast_service.runtime import own_redis


@pytest.fixture(scope="session")
def needs_redis():
    if not own_redis.find_program():
        pytest.skip("needs redis-server or valkey-server on PATH")


@pytest.fixture
def data_dir(needs_redis):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own can be too deep for a socket
        yield Path(folder)


class RedisServer:
    def __init__(self, folder):
        self.socket = folder / "socket"
        self.url = f"unix://{self.socket}"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        self.process = subprocess.Popen(own_redis.command(self.socket), stdout=subprocess.DEVNULL)
        until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


@pytest.fixture
def redis_server(data_dir):
    server = RedisServer(data_dir)
    try:
        server.start()
        yield server
    finally:
        server.client.close()
        server.kill()


@pytest.fixture(scope="session")
def service():
    """The whole service, on real Redis if there is one. Plain extrapolation makes its answers known."""
    with tempfile.TemporaryDirectory() as folder:
        store = ["--data-dir", folder] if own_redis.find_program() else ["--memory"]
        with Service(*store, model="extrapolation") as running:
            yield running


@pytest.fixture
def region(service):
    return service.region(secrets.token_hex(4))


@pytest.fixture
def other(service):
    return service.region(secrets.token_hex(4))
