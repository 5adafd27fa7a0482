"""Fills the archive for a running process. Whatever goes wrong is logged and counted, and stops nothing."""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from prometheus_client import Counter

from raincast_service.archive.folder import Folder, Kind, NotArchived, Upload
from raincast_service.process_pool import ProcessPool
from raincast_service.products.netcdf import export
from raincast_service.region.records import token
from raincast_service.region.state import Region
from raincast_service.settings import Settings
from raincast_service.store.regions import Store

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 120  # the limit for one write, not counting its wait in the queue
REST_SECONDS = 900  # the pause after a write times out, so that a hung disk does not delay every write
PRUNE_SECONDS = 3600
MAX_WAITING_BYTES = 4 * 2**30


class Archivist:
    def __init__(self, folder: Folder, writer: ProcessPool, failures: Counter, queue: Path) -> None:
        """`queue` is a private folder, in which uploads wait for their turn."""
        self._folder, self._writer, self._failures, self._queue = folder, writer, failures, queue
        self.waiting: dict[asyncio.Task[None], int] = {}  # the size in bytes of each queued upload
        self._turn = asyncio.Lock()
        self._resting_until = 0.0

    def keep_scans(self, region: str, upload: Upload) -> None:
        """Move the upload's file to the queue, and return at once. Files are archived in order."""
        with self._reporting("A file of scans was not archived"):
            size = upload.path.stat().st_size
            if sum(self.waiting.values()) + size > MAX_WAITING_BYTES:
                raise NotArchived(f"{MAX_WAITING_BYTES / 2**30:g} GiB of scans are waiting for the disk")
            upload = upload._replace(path=upload.path.move(self._queue / token()))
            task = asyncio.create_task(self._write_scans(region, upload))
            self.waiting[task] = size
            task.add_done_callback(self.waiting.pop)

    async def _write_scans(self, region: str, upload: Upload) -> None:
        with self._reporting("A file of scans was not archived"):
            async with self._turn_at_disk():
                await self._writer.run(self._folder.keep_scans, region, upload)
        upload.path.unlink()

    async def keep_forecasts(self, store: Store, region: Region) -> None:
        """Archive every forecast that the archive lacks and Redis still holds in full.

        That is usually the newest, but a killed worker or a full disk can leave earlier ones out.
        """
        with self._reporting("A forecast was not archived"):
            async with self._turn_at_disk():
                lacking = await asyncio.to_thread(self._folder.lacks, region)
            for record in lacking:
                cut = export.Cut.whole(region, record)
                with tempfile.TemporaryDirectory(prefix="raincast-") as spooled:
                    await export.spool_forecast(store, Path(spooled), region, record, cut)
                    async with self._turn_at_disk():
                        await self._writer.run(self._folder.keep_forecast, region, record, Path(spooled), cut)

    async def prune(self, kind: Kind, days: float) -> None:
        """Remove files older than `days`, once an hour, until cancelled."""
        while True:
            with self._reporting(f"Old {kind} were not removed from the archive"):
                # Pruning opens every old file, so it gets its own process and delays no write.
                async with ProcessPool(1, deadline_seconds=PRUNE_SECONDS) as pruner:
                    await pruner.run(self._folder.prune, kind, days)
            await asyncio.sleep(PRUNE_SECONDS)

    @asynccontextmanager
    async def _turn_at_disk(self) -> AsyncIterator[None]:
        """Use the disk alone, within a time limit. Time in the queue does not count: it shows no hang."""
        slow = NotArchived(f"a write took over {PATIENCE_SECONDS} s, so none is tried for {REST_SECONDS} s")
        async with self._turn:
            if time.monotonic() < self._resting_until:
                raise slow
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    yield
            except TimeoutError:
                self._resting_until = time.monotonic() + REST_SECONDS
                raise slow from None

    @contextmanager
    def _reporting(self, failure: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failures.inc()
            log.error("%s: %s", failure, error)


@asynccontextmanager
async def archiving(settings: Settings, kind: Kind, failures: Counter) -> AsyncIterator[Archivist | None]:
    """None unless there is an archive. The API keeps the scans, and workers keep the forecasts."""
    if settings.archive_dir is None:
        yield None
        return
    folder = Folder(settings.archive_dir.absolute(), settings.archive_reserve_gb * 1e9)
    days = settings.archive_days
    if kind == "forecasts":
        days = min(days, settings.archive_forecast_days)
    async with ProcessPool(1, deadline_seconds=2 * PATIENCE_SECONDS) as writer:
        with tempfile.TemporaryDirectory(prefix="raincast-") as queue:
            archivist = Archivist(folder, writer, failures, Path(queue))
            pruning = asyncio.create_task(archivist.prune(kind, days))
            try:
                yield archivist
            finally:
                pruning.cancel()
                await asyncio.wait([pruning, *archivist.waiting])
