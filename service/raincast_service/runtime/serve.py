"""The API process, with the Redis server and the worker that it may bring along."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import ip_address
from typing import cast

import uvicorn
from fastapi import FastAPI
from redis.asyncio import Redis

from raincast_service.api.app import create_app
from raincast_service.errors import RaincastError
from raincast_service.forecasting.models import load_model
from raincast_service.runtime import own_redis
from raincast_service.runtime.children import RAINCAST, kept_running
from raincast_service.runtime.chores import warning_chores
from raincast_service.runtime.device import proven_device
from raincast_service.runtime.redis_check import wait_for_redis
from raincast_service.runtime.work import work
from raincast_service.settings import Settings
from raincast_service.store.regions import Store, connect

log = logging.getLogger(__name__)

OPEN_FILES = 65_536


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for replies to finish, and an event stream never would.
        cast(FastAPI, self.config.app).state.services.changes.close()
        await super().shutdown(sockets)


async def run_service(settings: Settings, host: str, port: int, *, worker: bool, memory: bool) -> None:
    _allow_connections()
    redis = _memory_redis() if memory else connect(settings)
    store = Store(redis, settings.max_regions)
    config = uvicorn.Config(
        create_app(store, settings),
        access_log=False,
        log_config=None,
        timeout_graceful_shutdown=10,
        server_header=False,
        ws="none",
    )
    api = Server(config)
    failures: list[str] = []

    def give_up(reason: str) -> None:
        failures.append(reason)
        api.should_exit = True

    # uvicorn raises the signal again after it stops. Unhandled, that would end us before our children.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, api.handle_exit)

    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_bind(host, port))
        if not (settings.write_keys or ip_address(listener.getsockname()[0]).is_loopback):
            raise RaincastError(
                f"others can reach {host or 'every address'}, so it needs a key: set RAINCAST_WRITE_KEYS "
                "(try `openssl rand -hex 24`), or listen on 127.0.0.1"
            )
        if not memory and settings.redis_url is None:
            command = own_redis.command(settings.redis_socket)
            lock = stack.enter_context(own_redis.claim(settings.redis_socket))
            await stack.enter_async_context(
                kept_running("Redis", command, give_up=give_up, grace_seconds=60, pass_fds=[lock])
            )
        await stack.enter_async_context(redis)
        if not memory:
            await wait_for_redis(redis, lambda: api.should_exit)
        await stack.enter_async_context(warning_chores(store, settings))
        if worker and memory:
            await stack.enter_async_context(_worker_in_process(store, settings))
        elif worker:
            command = [
                *RAINCAST,
                "worker",
                "--data-dir",
                str(settings.data_dir),
                "--parent",
                str(os.getpid()),
            ]
            await stack.enter_async_context(
                kept_running("the worker", command, give_up=give_up, grace_seconds=8)
            )
        if not api.should_exit:
            log.info(
                "Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
            )
            gc.freeze()  # otherwise each full collection scans every imported module, and polls wait
            await api.serve([listener])
    if failures:
        raise RaincastError(failures[0])


def _allow_connections() -> None:
    """The usual soft limit of 1,024 open files would run out long before the limit on event streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def _bind(host: str, port: int) -> socket.socket:
    """Bind the port before anything else starts, so that one in use is reported at once.

    The socket does not listen yet: until Redis is up, callers are refused and not left hanging.
    """
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise RaincastError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _memory_redis() -> Redis:
    from fakeredis import FakeAsyncRedis

    return FakeAsyncRedis()


@asynccontextmanager
async def _worker_in_process(store: Store, settings: Settings) -> AsyncIterator[None]:
    """Run a worker in this process, because no other can reach an in-memory store."""
    stop = asyncio.Event()
    nowcaster = load_model(settings.model, proven_device(settings.device))
    working = asyncio.create_task(work(store, nowcaster, settings, stop))
    try:
        yield
    finally:
        stop.set()
        await working
