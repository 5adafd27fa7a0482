"""The archive's files. Everything here waits for the disk, so a server calls it from a thread or a child.

REGION/scans/2024-06-01/20240601T120000Z.nc
REGION/forecasts/2024-06-01/20240601T120000Z-ID.forecast.nc
"""

import re
import shutil
import time as clock
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from raincast.files import replacing
from raincast_service.archive import FORECAST_SUFFIX
from raincast_service.errors import RaincastError
from raincast_service.ingest import ReadSettings, read_scans
from raincast_service.ingest.archived import ARCHIVE_FORMAT, FORMAT_MARK
from raincast_service.products import export, netcdf
from raincast_service.store.cadence import SAME_SCAN
from raincast_service.store.records import Issue, utc
from raincast_service.store.region import Region
from raincast_service.store.scorecards import DAY
from raincast_service.store.settings import REGION_NAME

Kind = Literal["scans", "forecasts"]

_DAYS = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_OURS = re.compile(r"\d{8}T\d{6}Z(-\w+\.forecast)?\.nc|\.\w+\.part")
_MARKS = {FORMAT_MARK: ARCHIVE_FORMAT}


class NotArchived(RaincastError):
    """The disk is full, or will not be written to."""


@dataclass(frozen=True)
class Folder:
    root: Path
    reserve_bytes: float  # left free, because Redis may be on the same disk

    def keep_scans(self, region: str, upload: Path, settings: ReadSettings, given: datetime | None) -> None:
        """Every scan of an uploaded file. As in the buffer, one for the same time takes the other's place."""
        for scan in read_scans(upload.read_bytes(), settings, given):
            time = round(scan.time.timestamp())
            with self._writing(self._path(region, "scans", time, ".nc")) as part:
                netcdf.write_scan(part, scan, _MARKS | {"region": region})
                for other in range(time - SAME_SCAN, time + SAME_SCAN + 1):
                    if other != time:
                        self._path(region, "scans", other, ".nc").unlink(missing_ok=True)

    def lacks(self, region: Region) -> list[Issue]:
        """The forecasts that can still be kept, and are not."""
        held = region.superseded + region.forecasts
        return [issue for issue in held if issue.whole and not self._forecast(region, issue).exists()]

    def keep_forecast(self, region: Region, issue: Issue, parked: Path, cut: export.Cut) -> None:
        with self._writing(self._forecast(region, issue)) as part:
            export.write_forecast(part, parked, region.grid, issue, cut, _MARKS | {"region": region.name})

    def prune(self, kind: Kind, days: float) -> None:
        """By when a day's folder was last written to, so that a replay of the past is kept as long."""
        for day in self.root.glob(f"*/{kind}/{_DAYS}"):
            with suppress(FileNotFoundError):  # another process is pruning too
                if day.stat().st_mtime < clock.time() - days * DAY:
                    for file in day.iterdir():
                        if _OURS.fullmatch(file.name):
                            file.unlink(missing_ok=True)
                    if not any(day.iterdir()):
                        day.rmdir()

    def _forecast(self, region: Region, issue: Issue) -> Path:
        return self._path(region.name, "forecasts", issue.time, f"-{issue.id}{FORECAST_SUFFIX}")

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
        except (OSError, RuntimeError) as error:  # netCDF reports a full disk as the second
            raise NotArchived(f"cannot write {path}: {error}") from None
