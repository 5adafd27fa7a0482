"""The worker process."""

import asyncio
import logging
import os
import signal
import socket
from typing import TYPE_CHECKING

from redis.exceptions import RedisError

from raincast_service import job_metrics
from raincast_service.archive.archivist import archiving
from raincast_service.errors import RaincastError
from raincast_service.forecasting.loaded import Models
from raincast_service.forecasting.models import load_model
from raincast_service.runtime.chores import warning_chores
from raincast_service.runtime.device import proven_device
from raincast_service.runtime.memory import keep_freed_memory
from raincast_service.runtime.redis_check import wait_for_redis
from raincast_service.settings import Settings
from raincast_service.store.jobs import live_workers
from raincast_service.store.regions import Store, connect
from raincast_service.worker.loop import Worker

if TYPE_CHECKING:
    from raincast import Nowcaster

log = logging.getLogger(__name__)


async def work(store: Store, nowcaster: Nowcaster, settings: Settings, stop: asyncio.Event) -> None:
    """Run a worker until `stop` is set, whatever errors come.

    A worker that fails is replaced by one with another name. So its job counts as a failed attempt, as if
    the process had been killed, and is set aside if it keeps failing.
    """
    models = Models(nowcaster, settings)
    async with archiving(settings, "forecasts", job_metrics.ARCHIVE_FAILURES) as archivist:
        while not stop.is_set():
            try:
                await Worker(store, models, settings.lease_seconds, archivist).run(stop)
            except Exception:
                log.exception("The worker failed, and starts again")
                job_metrics.FAILURES.inc()
                await asyncio.sleep(1)


async def run_worker(settings: Settings, parent: int | None) -> None:
    """Work until SIGTERM or SIGINT, or until process `parent` has gone."""
    keep_freed_memory()
    nowcaster = load_model(settings.model, proven_device(settings.device))
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    def orphaned() -> bool:
        return parent not in (None, os.getppid())

    async with connect(settings) as redis:
        await wait_for_redis(redis, lambda: stop.is_set() or orphaned())
        store = Store(redis, settings.max_regions)
        async with warning_chores(store, settings):
            working = asyncio.create_task(work(store, nowcaster, settings, stop))
            while not working.done():
                await asyncio.wait([working], timeout=1)
                if orphaned():
                    stop.set()
        working.result()


async def check_worker(settings: Settings) -> None:
    """Raise unless a worker on this host is alive. This is a container's health check."""
    try:
        async with connect(settings) as redis:
            workers = await live_workers(Store(redis, settings.max_regions))
    except RedisError as error:
        raise RaincastError(f"Redis is not available: {error}") from None
    if not any(worker.name.startswith(f"{socket.gethostname()}:") for worker in workers):
        raise RaincastError("no worker on this host is alive")
