"""The archive's files. Everything here waits for the disk, so a server calls it from a thread or a child.

REGION/scans/2024-06-01/20240601T120000Z.nc
REGION/scans/2024-06-01/20240601T120000Z-FEED.nc   a second scan for that time, of another grid or product
REGION/forecasts/2024-06-01/20240601T120000Z-ID.forecast.nc
"""

import re
import shutil
import time as clock
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from raincast import quality
from raincast.cadence import DAY, SAME_SCAN
from raincast.files import replacing
from raincast_service.errors import RaincastError, UnreadableFile
from raincast_service.ingest import ReadSettings, Scan, read_scans
from raincast_service.ingest.archived import ARCHIVE_FORMAT, FORMAT_MARK
from raincast_service.products.netcdf import export, writers
from raincast_service.region.feed import Feed, same_period
from raincast_service.region.records import ForecastRecord, fingerprint, utc
from raincast_service.region.settings import REGION_NAME
from raincast_service.region.state import Region
from raincast_service.store.intake import read_copy

Kind = Literal["scans", "forecasts"]

_DAYS = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_OURS = re.compile(r"(\d{4})(\d\d)(\d\d)T\d{6}Z(-\w+(\.forecast)?)?\.nc")
_UNFINISHED = re.compile(r"\.[0-9a-f]{32}\.part")
CONTEXT_SCANS = 4  # scans on each side that quality control sees when it judges a correction
_MARKS = {FORMAT_MARK: ARCHIVE_FORMAT}


class NotArchived(RaincastError):
    """The disk is full, or will not be written to."""


class Upload(NamedTuple):
    """The scans of a file that a region has taken in. Times are those of its scans."""

    path: Path  # for `read_copy`
    ignored: Collection[int] = ()  # scans to skip, because the region kept a better one
    only_if_new: Collection[int] = ()  # scans that must not replace a file, which may be their correction


@dataclass(frozen=True)
class Folder:
    root: Path
    reserve_bytes: float  # left free, because Redis may be on the same disk

    def keep_scans(self, region: str, upload: Upload) -> None:
        """Write every scan of an uploaded file. A correction replaces the scan of the same time."""
        for scan in read_copy(upload.path):
            time, ending = round(scan.time.timestamp()), ".nc"
            if time in upload.ignored:
                continue
            rivals = self._scans_at(region, time, ending)
            if not all(_same_product(scan, rival) for rival in rivals.values()):
                ending = f"-{fingerprint(Feed.of(scan), scan.period_seconds)}.nc"
                rivals = self._scans_at(region, time, ending)
            if any(time in upload.only_if_new or not _may_replace(*rival, scan) for rival in rivals.items()):
                continue
            with self._writing(path := self._path(region, "scans", time, ending)) as part:
                writers.write_scan(part, scan, _MARKS | {"region": region})
            for replaced in rivals.keys() - {path}:
                replaced.unlink(missing_ok=True)

    def _scans_at(self, region: str, time: int, ending: str) -> dict[Path, Scan]:
        near = (self._path(region, "scans", time + off, ending) for off in range(-SAME_SCAN, SAME_SCAN + 1))
        return _read(filter(Path.exists, near))

    def lacks(self, region: Region) -> list[ForecastRecord]:
        """The forecasts that are not archived yet, and that Redis still holds in full."""
        held = (record for record in region.superseded + region.forecasts if record.has_depths)
        return [record for record in held if not self._forecast(region, record).exists()]

    def keep_forecast(self, region: Region, record: ForecastRecord, spooled: Path, cut: export.Cut) -> None:
        with self._writing(self._forecast(region, record)) as part:
            export.write_forecast(part, spooled, region.grid, record, cut, _MARKS | {"region": region.name})

    def prune(self, kind: Kind, days: float) -> None:
        """Remove our files from each day's folder that was last written to over `days` ago.

        The scans' own times are not used, so that a replay of old scans is kept as long as a live feed.
        """
        for day in self.root.glob(f"*/{kind}/{_DAYS}"):
            with suppress(FileNotFoundError):  # another process is pruning too
                linked = any(folder.is_symlink() for folder in (day, *day.parents[:2]))
                if not linked and day.stat().st_mtime < clock.time() - days * DAY:
                    files = list(day.iterdir())
                    ours = [file for file in files if _written_here(file)]
                    for file in ours:
                        file.unlink(missing_ok=True)
                    if ours == files:
                        day.rmdir()

    def _forecast(self, region: Region, record: ForecastRecord) -> Path:
        return self._path(region.name, "forecasts", record.time, f"-{record.id}.forecast.nc")

    def _path(self, region: str, kind: Kind, time: int, ending: str) -> Path:
        if not re.fullmatch(REGION_NAME, region):
            raise NotArchived(f"{region!r} is no name for a region")
        moment = utc(time)
        return self.root / region / kind / f"{moment:%F}" / f"{moment:%Y%m%dT%H%M%SZ}{ending}"

    @contextmanager
    def _writing(self, path: Path) -> Iterator[Path]:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if (free := shutil.disk_usage(path.parent).free) < self.reserve_bytes:
                raise NotArchived(
                    f"the disk of {self.root} has {free / 1e9:.1f} GB free, and "
                    f"RAINCAST_ARCHIVE_RESERVE_GB keeps {self.reserve_bytes / 1e9:g}"
                )
            with replacing(path) as part:
                yield part
        except (OSError, RuntimeError) as error:  # netCDF raises RuntimeError for a full disk
            raise NotArchived(f"cannot write {path}: {error}") from None


def _written_here(file: Path) -> bool:
    """Whether raincast wrote it at this very path. A copy under another region or day is the user's."""
    from netCDF4 import Dataset  # only a child process needs the C library

    if file.is_symlink() or not (name := _OURS.fullmatch(file.name)):
        return bool(_UNFINISHED.fullmatch(file.name))
    with suppress(OSError), Dataset(file) as opened:
        marks, place = opened.__dict__, (file.parents[2].name, file.parent.name)
        return FORMAT_MARK in marks and place == (marks.get("region"), "-".join(name.groups()[:3]))
    return False


def _read(paths: Iterable[Path]) -> dict[Path, Scan]:
    """The scans of archived files. A damaged one has none."""
    scans = {}
    for path in paths:
        with suppress(UnreadableFile):
            (scans[path],) = read_scans(path.read_bytes(), ReadSettings())
    return scans


def _same_product(one: Scan, other: Scan) -> bool:
    periods = [scan.period_seconds for scan in (one, other) if scan.period_seconds]
    return not Feed.of(one).misfit(Feed.of(other)) and same_period(*periods)


def _may_replace(path: Path, old: Scan, new: Scan) -> bool:
    """Whether quality control lets `new` replace `old`, judging by the scans around it that day."""
    if np.array_equal(old.dbz, new.dbz, equal_nan=True):
        return True
    day = sorted(file for file in path.parent.iterdir() if _OURS.fullmatch(file.name))
    around = _read(day[max(day.index(path) - CONTEXT_SCANS, 0) : day.index(path) + CONTEXT_SCANS + 1])
    feed = {file: scan for file, scan in around.items() if _same_product(scan, new)}
    km = new.grid.pixel_km
    return quality.may_replace(
        [quality.summarise(scan.dbz, km) for scan in feed.values()],
        [scan.time.timestamp() / 60 for scan in feed.values()],
        quality.block_km(new.grid.shape, km),
        list(feed).index(path),
        quality.summarise(new.dbz, km),
    )
