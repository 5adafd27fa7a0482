"""From volumes in folders to composites in a folder or a region."""

import math
import time as clock
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from raincast.rainfall import AS_SENT
from raincast_service.composite.mosaic import grid_around, join
from raincast_service.composite.schedule import Held, Schedule, Site
from raincast_service.datasets import outputs
from raincast_service.datasets.reading import read_file
from raincast_service.errors import NoObservation, RaincastError, SettingNeeded, UnsupportedFormat
from raincast_service.geo.grid import Grid
from raincast_service.ingest import Quantity, Scan
from raincast_service.ingest.beam import PIXEL_KM
from raincast_service.products.netcdf.writers import write_scan
from raincast_service.region.records import utc
from raincast_service.region.settings import RegionSettings
from raincast_service.store.intake import MAX_AHEAD_SECONDS


@dataclass(frozen=True)
class Composite:
    scan: Scan
    used: list[Site]  # the radars that observed something
    missing: list[Site]

    def describe(self) -> str:
        absent = "; ".join(f"{lat:.2f}, {lon:.2f}" for lat, lon in self.missing)
        radars = f"{len(self.used)} of {len(self.used) + len(self.missing)} radars"
        return f"{self.scan.time:%FT%TZ}: {radars}" + f", without {absent}" * bool(absent)

    def save(self, folder: Path) -> Path:
        path = folder / f"composite_{self.scan.time:%Y%m%dT%H%M%SZ}.nc"
        outputs.check(path, outputs.COMPOSITE)
        sites = "; ".join(f"{lat}, {lon}" for lat, lon in self.used)
        with outputs.writing(path) as part:
            write_scan(part, self.scan, {"title": outputs.COMPOSITE_TITLE, "radars": sites})
        return path

    def as_netcdf(self) -> bytes:
        with TemporaryDirectory(prefix="raincast-") as folder:
            return self.save(Path(folder)).read_bytes()


class Compositor:
    """Takes volumes in any order. Unless it is given a `grid`, the radars that it has at first decide it."""

    def __init__(self, settings: RegionSettings, schedule: Schedule, grid: Grid | None) -> None:
        self._settings, self._schedule, self.grid = settings, schedule, grid
        # `crop` is for the composite: a radar must stay in the middle of its own grid.
        self._reading = settings.model_copy(update={"crop": None})
        self._quantity: Quantity | None = None

    def add(self, path: Path, stream: Callable[..., Iterator[Scan]]) -> None:
        """A file with no rain in it, such as a sweep of winds, is passed over."""
        try:
            scans = list(islice(read_file(path, self._reading, through=stream), 1))
        except NoObservation:
            return
        scan, time = scans[0], scans[0].time.timestamp()
        if not scan.beam:
            raise UnsupportedFormat(f"{path}: the file is a map; a composite is made from polar volumes")
        if not scan.beam.site:
            raise UnsupportedFormat(f"{path}: the volume does not say where its radar stands")
        if scan.quantity != (self._quantity or scan.quantity):
            raise SettingNeeded(
                f"{path}: it holds {scan.quantity}, and others {self._quantity}; set `variable`"
            )
        if time > clock.time() + MAX_AHEAD_SECONDS:
            raise RaincastError(f"{path}: its time, {scan.time:%FT%TZ}, is in the future")
        if self._schedule.is_too_late(time):
            raise RaincastError(f"{path}: its time, {scan.time:%FT%TZ}, is an hour behind the other radars'")
        self._quantity = scan.quantity
        self._schedule.add(scan, scan.beam, scan.beam.site, clock.monotonic())

    def due(self, *, finish: bool = False) -> Iterator[Composite]:
        """With `finish`, no more files will come, so nothing is waited for."""
        for time, scans in self._schedule.due(math.inf if finish else clock.monotonic()):
            yield self._make(time, scans)
        self._schedule.forget()

    def _make(self, time: int, scans: dict[Site, Held]) -> Composite:
        radars, settings, quantity = self._schedule.radars, self._settings, self._quantity or "reflectivity"
        if not self.grid:
            beams = {held.beam for each in radars.values() for held in each.values()}
            self.grid = grid_around(beams, settings.pixel_km or PIXEL_KM, settings.crop)
        used = sorted(site for site, held in scans.items() if held.observes)
        zr = settings.relation() if quantity == "reflectivity" else AS_SENT
        missing = sorted(radars.keys() - used)
        others = (next(iter(radars[site].values())).view() for site in missing)
        dbz = join((scans[site].view() for site in used), others, self.grid, zr)
        return Composite(Scan(utc(time), dbz, self.grid, quantity, None), used, missing)
