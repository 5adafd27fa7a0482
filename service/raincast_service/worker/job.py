"""One attempt at a region's job. Any step may be cut short or run twice without harm."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import groupby, islice
from operator import itemgetter

from redis.asyncio.client import Pipeline
from redis.exceptions import OutOfMemoryError, RedisError

from raincast.scans import Field, TooFewScans
from raincast_service import job_metrics
from raincast_service.archive.archivist import Archivist
from raincast_service.errors import RaincastError
from raincast_service.forecasting.job import make_forecast, rescaled
from raincast_service.forecasting.loaded import Models
from raincast_service.forecasting.models import ModelRefused
from raincast_service.gauges import job as gauges
from raincast_service.region.records import ForecastRecord, Ticket, token
from raincast_service.region.state import Region
from raincast_service.scoring import job as scoring
from raincast_service.store.jobs import Job
from raincast_service.store.regions import Replaced, Store, key
from raincast_service.tiles import Tiles, scaled
from raincast_service.tiles.layout import address, scan_address
from raincast_service.totals import job as totals
from raincast_service.warnings import job as watching

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
STAGING_SECONDS = 900  # for the tiles of a worker that dies before it publishes them
TILES_PER_WRITE = 1000  # one huge write would hold up every other client


class Obsolete(RaincastError):
    """The job is done, or its region has started afresh."""


class TakenOver(RaincastError):
    """Another worker has the job now."""


def _exit_on_device_fault(error: Exception) -> None:
    """Unlike running out of memory, such a fault would fail every later job of this process too."""
    import torch

    if isinstance(error, torch.AcceleratorError):
        raise SystemExit(os.EX_SOFTWARE)


class Attempt:
    def __init__(
        self, store: Store, models: Models, job: Job, worker: str, archivist: Archivist | None = None
    ) -> None:
        self._store, self._models, self._job, self._worker = store, models, job, worker
        self._archivist = archivist

    async def run(self) -> None:
        """Returns once the region no longer waits for this job."""
        seen = await self._store.update(self._job.region, self._begin)
        attempts = self._ticket(seen).attempts
        if attempts > MAX_ATTEMPTS:
            await self._finish(seen, None, "the job ended the worker that ran it", attempts)
            return
        failure, changes = None, None
        try:
            try:
                try:
                    await self._adjust(seen)
                finally:
                    seen = await self._forecast(seen)
            finally:
                # Rain is counted and earlier forecasts are scored even if no new one can be made.
                seen = await self._rescale(seen)
                async with self._archiving(seen):
                    await totals.count(self._store, seen, self._models, self._update)
                    await watching.review(self._store, seen)
                    counted, seen.live_scores = await scoring.score(self._store, seen, self._models)
                    changes = counted | await scoring.age(self._store, seen)
        except Replaced:
            log.info("A scan of region %s was corrected meanwhile; the next job takes it up", seen.name)
        except ModelRefused as error:
            log.error("No forecast for region %s: %s", seen.name, error)
            job_metrics.FAILURES.inc()
            failure, attempts = str(error), MAX_ATTEMPTS
        except RedisError, RaincastError:
            raise
        except Exception as error:
            log.exception("Attempt %d for region %s failed", attempts, seen.name)
            job_metrics.FAILURES.inc()
            _exit_on_device_fault(error)
            failure = f"{type(error).__name__}; the worker's log has the details"
        await self._finish(seen, changes, failure, attempts)

    @asynccontextmanager
    async def _archiving(self, seen: Region) -> AsyncIterator[None]:
        """A child process writes the forecasts meanwhile. The job ends only once they are on disk."""
        if not self._archivist:
            yield
            return
        writing = asyncio.create_task(self._archivist.keep_forecasts(self._store, seen.model_copy(deep=True)))
        try:
            yield
        except asyncio.CancelledError:
            writing.cancel()
            raise
        finally:
            await writing

    def _begin(self, region: Region, _: Pipeline) -> None:
        ticket = self._ticket(region)
        if ticket.owner != self._worker:  # going on after Redis was away is no new attempt
            ticket.owner = self._worker
            ticket.attempts += 1
        region.horizon = region.reach()

    async def _adjust(self, seen: Region) -> None:
        """Gauges need the newest rain counted. They go before the forecast, so that it is issued once."""
        if seen.needs_adjusting:
            await totals.count(self._store, seen, self._models, self._update)
            await gauges.adjust(self._store, seen, self._update)

    async def _rescale(self, seen: Region) -> Region:
        """Issue the newest forecast again if the scale has changed since. The model need not run for that."""
        if not (old := seen.forecast) or old.scale == seen.scale:
            return seen
        wanted = [address(old.plain, "dbz", lead) for lead in range(len(old.leads))]
        leads, factor = await self._store.layers(seen, wanted), await self._factor(seen)
        return await self._publish(seen, await asyncio.to_thread(rescaled, old, leads, seen.scale, factor))

    async def _factor(self, seen: Region) -> Field | None:
        if seen.scale is None:
            return None
        return await asyncio.to_thread((await self._store.layer(seen, scaled.factor(seen.scale))).field)

    async def _forecast(self, seen: Region) -> Region:
        """Publish the forecast from the scans of `seen`. Returns `seen` with the forecasts now held."""
        step, name = seen.step, seen.name
        nowcaster = await self._models.run(self._models.get, seen.settings.model)
        if step is None or seen.lacks():
            return seen
        if seen.forecasts and seen.forecasts[-1].plain.id == seen.forecast_id(step, nowcaster.name):
            return seen
        frames = [frame for frame in seen.inputs(step) if frame]
        layers = await self._store.layers(seen, [scan_address(frame) for frame in frames])
        scans = {frame.time: layer for frame, layer in zip(frames, layers, strict=True)}
        factor = await self._factor(seen)
        try:
            record, stacks = await self._models.run(make_forecast, nowcaster, seen, step, scans, factor)
        except TooFewScans:
            return seen
        try:
            await self._stage({key(name, record.stack(variable)): stacks[variable] for variable in stacks})
            seen = await self._publish(seen, record)
        except RaincastError, OutOfMemoryError:  # left there, the tiles would keep Redis full
            await self._store.redis.unlink(*(key(name, stack) for stack in record.stacks))
            raise
        job_metrics.DELAY.observe(time.time() - seen.revised_at)
        log.info("Issued forecast %s for region %s from %d scans", record.id, name, record.frames_used)
        return seen

    async def _publish(self, seen: Region, record: ForecastRecord) -> Region:
        def publish(region: Region, writes: Pipeline) -> None:
            if any((held.storage, held.id) == (record.storage, record.id) for held in region.forecasts):
                return  # the connection broke after the first try had landed
            for stack in record.stacks:
                writes.persist(key(seen.name, stack))
            for replaced in region.publish(record, seen.scans_received):
                writes.hdel(key(seen.name, "scores"), str(replaced.time))

        region = await self._update(publish)
        return seen.model_copy(update={"forecasts": region.forecasts, "superseded": region.superseded})

    async def _stage(self, stacks: dict[str, Tiles]) -> None:
        """In few writes, because each waits for the disk."""
        remaining = ((stack, tile) for stack, packed in stacks.items() for tile in packed.items())
        while batch := list(islice(remaining, TILES_PER_WRITE)):
            writes = self._store.redis.pipeline()
            for stack, some in groupby(batch, itemgetter(0)):
                writes.hset(stack, mapping=dict(tile for _, tile in some)).expire(stack, STAGING_SECONDS)
            await writes.execute()

    async def _finish(
        self, seen: Region, changes: scoring.Changes | None, failure: str | None, attempts: int
    ) -> None:
        def finish(region: Region, writes: Pipeline) -> None:
            if changes is not None:
                for name, card in changes.items():
                    if card:
                        writes.hset(key(region.name, "scores"), name, card.model_dump_json())
                    else:
                        writes.hdel(key(region.name, "scores"), name)
                region.settle(seen)
                region.live_scores = seen.live_scores
            region.scores_version = token()
            # A new job goes to the back of the stream, so a busy or failing region holds up no other.
            if failure and attempts < MAX_ATTEMPTS:
                region.job = Ticket(attempts=attempts)
            else:
                region.failure = failure
                region.job = Ticket() if region.revision != seen.revision else None

        await self._update(finish)

    async def _update(self, change: Callable[[Region, Pipeline], None]) -> Region:
        def as_owner(region: Region, writes: Pipeline) -> None:
            if self._ticket(region).owner != self._worker:
                raise TakenOver(f"another worker took over region {region.name!r}")
            change(region, writes)

        return await self._store.update(self._job.region, as_owner)

    def _ticket(self, region: Region) -> Ticket:
        if region.job is None or region.job.id != self._job.ticket:
            raise Obsolete(f"region {region.name!r} no longer waits for this job")
        return region.job
