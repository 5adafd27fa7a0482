"""A worker's life: take jobs until told to stop, and outlast Redis being away."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import ValidationError
from redis.exceptions import RedisError

from raincast_service import job_metrics, logs
from raincast_service.archive.archivist import Archivist
from raincast_service.errors import RaincastError
from raincast_service.forecasting.loaded import Models, Version
from raincast_service.region.records import token
from raincast_service.region.state import NotFound
from raincast_service.store.jobs import Job, Queue, WorkerInfo
from raincast_service.store.regions import Store, UnknownFormat
from raincast_service.worker.job import Attempt, Obsolete, TakenOver

log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, store: Store, models: Models, lease_seconds: float, archivist: Archivist | None = None
    ) -> None:
        name = f"{socket.gethostname()}:{token()}"
        self._info = WorkerInfo(name=name, model=models.default.name, device=str(models.default.device))
        self._store, self._models, self._lease_seconds = store, models, lease_seconds
        self._archivist = archivist
        self._queue = Queue(store, self._info, lease_seconds)
        self._job: Job | None = None
        self._known_models: set[tuple[str, Version]] = set()

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop` is set and the job in hand is done."""
        log.info("Worker %s runs %s on %s", self._info.name, self._info.model, self._info.device)
        chores = [asyncio.create_task(self._repeat(chore)) for chore in (self._renew, self._check_models)]
        try:
            while not stop.is_set():
                try:
                    await self._queue.join()
                    await self._renew()
                    while not stop.is_set():
                        await self._work()
                except RedisError as error:
                    log.warning("Waiting for Redis: %s", error)
                    await asyncio.sleep(1)
        finally:
            for chore in chores:
                chore.cancel()
            with suppress(RedisError):
                await self._queue.leave()

    async def _work(self) -> None:
        logs.context.set({})
        self._job = self._job or await self._queue.take()
        if self._job is None:
            return
        logs.context.set({"region": self._job.region, "job": self._job.ticket})
        try:
            with suppress(Obsolete, NotFound), job_metrics.JOB.time():
                await Attempt(self._store, self._models, self._job, self._info.name, self._archivist).run()
            await self._queue.remove(self._job)
        except (TakenOver, UnknownFormat) as error:
            log.warning("Leaving a job to another worker: %s", error)
        except ValidationError:
            log.exception("The stored state of region %s is damaged", self._job.region)
        self._job = None

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        """Run `chore` four times in each lease period, until cancelled."""
        while True:
            try:
                with suppress(RedisError):  # the main loop reports it
                    await chore()
            except Exception:
                log.exception("A background task of the worker failed, and will be tried again")
            await asyncio.sleep(self._lease_seconds / 4)

    async def _check_models(self) -> None:
        """Queue a job for each region whose model's file has been added, changed or removed."""
        found = await asyncio.to_thread(self._models.versions)
        if changed := {name for name, _ in found ^ self._known_models}:
            for region in (await self._store.survey())[0]:
                if region.settings.model in changed:
                    with suppress(RaincastError, ValidationError):  # just deleted, say
                        await self._store.update(region.name, lambda state, _: state.call_worker())
        self._known_models = found

    async def _renew(self) -> None:
        await self._queue.renew(self._job, job_metrics.report(self._models.default.device))
