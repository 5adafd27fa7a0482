import secrets
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import redis
from harness import Service, until

from raincast_service.runtime import own_redis
from raincast_service.settings import Settings
from raincast_service.store.regions import Store, connect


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

    def start(self, *options):
        self.process = subprocess.Popen(
            [*own_redis.command(self.socket), *options], stdout=subprocess.DEVNULL
        )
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


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def store(redis_server):
    async with connect(Settings(redis_url=redis_server.url)) as client:
        yield Store(client, max_regions=2)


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


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, no other test can start an event loop."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs chromium or google-chrome on PATH")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tolerated():
    """The starts of console errors that a test causes on purpose."""
    return []


@pytest.fixture
def page(browser, tolerated):
    """A page that fails its test if it logs an error or reaches beyond loopback."""
    faults, local = [], ("http://127.0.0.1", "blob:http://127.0.0.1", "data:")

    def log(message):
        if message.type == "error" and not message.text.startswith(tuple(tolerated)):
            faults.append((message.text, message.location))

    with browser.new_context(timezone_id="UTC", locale="en-GB", reduced_motion="reduce") as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", log)
        page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent))
        yield page
    assert faults == []
