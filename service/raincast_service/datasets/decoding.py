"""Fills the cache in child processes, so that one damaged file among thousands cannot hang the rest."""

import asyncio
import os
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from rich.console import Console
from rich.progress import track

from raincast_service.datasets import cache
from raincast_service.datasets.cache import CachedScan
from raincast_service.datasets.files import Timing, expand
from raincast_service.datasets.reading import DEADLINE_SECONDS, passed_over
from raincast_service.errors import NoObservation, TooLarge, UnreadableFile, UnsupportedFormat
from raincast_service.ingest import ReadSettings
from raincast_service.process_pool import ProcessPool
from raincast_service.region.feed import Feed

MAX_PROCESSES, FILES_AT_ONCE = 4, 16


@dataclass
class Source:
    """Radar files or folders, and how to read them."""

    paths: list[Path]
    settings: ReadSettings
    timing: Timing = field(default_factory=Timing)
    skip_damaged: bool = False

    @property
    def identity(self) -> object:
        """What a checkpoint records of its data. Adding files to the folders does not change it."""
        paths = [path.resolve() for path in self.paths]
        return [paths, self.settings.model_dump(), self.timing.time, self.timing.step_seconds]

    async def decode[S: CachedScan](
        self, kind: type[S], folder: Path, console: Console
    ) -> tuple[list[list[S]], list[str]]:
        """The scans of each file, cached in `folder`, and a sentence for each file that was skipped."""
        paths, skipped = expand(self.paths), []
        refusals: list[NoObservation] = []
        files: list[list[S]] = []
        feeds: dict[Feed, Feed] = {}  # scans share equal feeds, which take most of their memory

        async def read(position: int, path: Path) -> list[S]:
            time = self.timing.of(path, position)
            scans = await pool.run(cache.read, kind, folder, path, self.settings, time)
            for scan in scans:
                scan.feed = feeds.setdefault(scan.feed, scan.feed)
            return scans

        firsts, quiet = range(0, len(paths), FILES_AT_ONCE), not console.is_terminal
        processes = min(os.cpu_count() or 1, MAX_PROCESSES, len(paths))
        async with ProcessPool(processes, deadline_seconds=DEADLINE_SECONDS) as pool:
            for first in track(firsts, "Reading", console=console, transient=True, disable=quiet):
                batch = paths[first : first + FILES_AT_ONCE]
                results = await asyncio.gather(*map(read, count(first), batch), return_exceptions=True)
                for path, result in zip(batch, results, strict=True):
                    if isinstance(result, NoObservation):
                        refusals.append(result)
                    elif isinstance(result, BaseException):
                        skipped.append(self._pass_over(path, result))
                    else:
                        files.append(result)
        return files, [*skipped, *filter(None, [passed_over(refusals, len(paths))])]

    def _pass_over(self, path: Path, error: BaseException) -> str:
        if not isinstance(error, UnreadableFile | UnsupportedFormat | TooLarge):
            raise error
        # The message starts with the file's name, unless the child was stopped before it could answer.
        cause = f"{path}: {str(error).removeprefix(f'{path}: ')}"
        if not self.skip_damaged:
            raise type(error)(f"{cause} (--skip-damaged goes on without it)")
        return f"Left out {cause}."
