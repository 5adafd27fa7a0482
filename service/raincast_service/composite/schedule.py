"""Which scans each composite is made from, and when it is due. Times are Unix seconds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from raincast_service import tiles
from raincast_service.composite.mosaic import View
from raincast_service.geo.grid import Grid
from raincast_service.ingest import Beam, Scan
from raincast_service.ingest.beam import is_outranked

NEAR_STEPS = 0.75  # how far a scan may be from a composite's time: enough for a radar that is a little slower
KEPT_SECONDS = 3600  # a live composite takes late scans for so long, and waits for radars seen so recently

Site = tuple[float, float]


@dataclass(frozen=True)
class Held:
    """A scan, compressed."""

    time: int
    beam: Beam
    grid: Grid
    pixels: bytes
    observes: bool  # anything at all

    def view(self) -> View:
        dbz = np.frombuffer(tiles.decompress(self.pixels), np.float32).reshape(self.grid.shape)
        return View(dbz, self.grid, self.beam)


@dataclass
class Schedule:
    step: int
    wait_seconds: float  # for the other radars, after the first one's scan for a time has come
    radars: dict[Site, dict[int, Held]] = field(default_factory=dict)  # each one's scans, by time
    _changed: dict[int, float] = field(default_factory=dict)  # composites to make, and since when
    _made: set[int] = field(default_factory=set)

    def add(self, scan: Scan, beam: Beam, site: Site, now: float) -> None:
        """Of a volume that comes in several files, only the lowest sweep is kept."""
        scans, time = self.radars.setdefault(site, {}), round(scan.time.timestamp())
        if is_outranked(beam, time, scans.values()):
            return
        higher = [other for other, held in scans.items() if beam.outranks(held.beam, other - time)]
        for other in higher:
            del scans[other]
        pixels = tiles.compress(scan.dbz.tobytes(), quick=True)
        scans[time] = Held(time, beam, scan.grid, pixels, not np.isnan(scan.dbz).all())
        for slot in (slot for changed in (time, *higher) for slot in self._slots(changed)):
            self._changed.setdefault(slot, now)

    def due(self, now: float) -> Iterator[tuple[int, dict[Site, Held]]]:
        """Each composite that is ready, oldest first. It comes again if a late scan has changed it."""
        newest = max((time for scans in self.radars.values() for time in scans), default=0)
        for slot, since in sorted(self._changed.items()):
            scans = self._scans(slot)
            if not scans or slot > newest + self.step / 2:  # no radar has got there yet
                self._changed[slot] = now
            elif slot in self._made or now - since >= self.wait_seconds or self._is_whole(slot):
                del self._changed[slot]
                self._made.add(slot)
                yield slot, scans

    def forget(self) -> None:
        """Let go of what is too old to change a live composite."""
        oldest = max(self._made, default=0) - KEPT_SECONDS
        keep_from = min([oldest, *(slot for slot in self._changed if self._scans(slot))]) - self.step
        self._made = {slot for slot in self._made if slot >= oldest}
        self._changed = {slot: since for slot, since in self._changed.items() if slot > keep_from}
        # Each radar's last scan stays, to show which ground is its own for as long as it is missing.
        self.radars = {
            site: {time: held for time, held in scans.items() if time >= min(keep_from, max(scans))}
            for site, scans in self.radars.items()
        }

    def is_too_late(self, time: float) -> bool:
        """Whether the scans that it would be joined with have been forgotten."""
        return time < max(self._made, default=-np.inf) - KEPT_SECONDS + self.step

    def _slots(self, time: int) -> list[int]:
        """The composites that a scan could be part of."""
        before = time // self.step * self.step
        return [slot for slot in (before, before + self.step) if abs(slot - time) <= NEAR_STEPS * self.step]

    def _scans(self, slot: int) -> dict[Site, Held]:
        """Each radar's nearest."""
        times = {site: min(scans, key=lambda time: abs(time - slot)) for site, scans in self.radars.items()}
        return {site: self.radars[site][time] for site, time in times.items() if slot in self._slots(time)}

    def _is_whole(self, slot: int) -> bool:
        """Until one composite has been made, nobody knows how many radars there are."""
        latest = (max(scans) for scans in self.radars.values())
        return bool(self._made) and not any(
            slot - KEPT_SECONDS < time < slot - self.step / 2 for time in latest
        )
