"""The rain so far: its depth over the last 1, 3, 6 and 24 hours, and how much of that time was observed."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from raincast.scans import Field
from raincast_service import tiles
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.values import iso
from raincast_service.geo.grid import Grid
from raincast_service.region.records import fingerprint
from raincast_service.region.settings import Relation
from raincast_service.region.state import Region
from raincast_service.tiles import Derived, TileId
from raincast_service.totals.rules.accumulations import WINDOWS, TimeSpan, Totals
from raincast_service.totals.sums import Measured, Stored, Sums

SHARE = tiles.Packing("<u2", 10_000)
MIN_DRY_SHARE = 0.5  # of a window, for a map to show a pixel with no rain as dry


@dataclass(frozen=True)
class TotalsView:
    windows: dict[str, TimeSpan]
    grid: Grid
    held: Totals
    relation: Relation | None

    @classmethod
    def of(cls, held: Totals, relation: Relation | None, until: int, grid: Grid) -> TotalsView:
        windows = {name: held.window(relation, seconds, until) for name, seconds in WINDOWS.items()}
        return cls(windows, grid, held, relation)

    def sums(self, windows: Sequence[TimeSpan]) -> Sums:
        return Sums(self.held, self.relation, windows, self.grid.shape)

    @cached_property
    def id(self) -> str:
        """Changes whenever a value does, so an address with this id can be cached for good."""
        parts = [
            (since, until, [(piece.accumulation.version, *piece[1:]) for piece in pieces])
            for since, until, pieces in self.windows.values()
        ]
        if self.held.adjustment or self.held.relations:
            return fingerprint(parts, self.grid, self.held.adjustment, self.relation)
        return fingerprint(parts, self.grid)

    @cached_property
    def times(self) -> list[tuple[str, str, str]]:
        """Each window's name, start and end."""
        return [(name, iso(since), iso(until)) for name, (since, until, _) in self.windows.items()]


def present(region: Region) -> TotalsView | None:
    """Up to the newest scan. While a worker has yet to count just that one, up to the one before."""
    if not (times := [frame.time for frame in region.frames[-2:]]):
        return None
    held = region.totals
    if held.awaits_correction and held.until_before in times:
        held = held.before()
    until = held.until if held.until in times else None
    return TotalsView.of(held, region.scoring.relation, until or times[-1], region.grid)


def previous(region: Region) -> TotalsView | None:
    """Those that the present ones took the place of."""
    before = region.totals.before()
    if before.until is None:
        return None
    return TotalsView.of(before, region.scoring.relation, before.until, region.grid)


async def read_tiles(snapshot: Snapshot, sums: Sums, tile_ids: list[TileId]) -> list[list[bytes]]:
    """For each place, a tile of each window's rain. `DEPTH`, `COVERED` and `RADAR_DEPTH` read them."""
    found = await sums.read(snapshot.store, snapshot.region.name, tile_ids)

    def add_up(tile_id: TileId, stored: Stored) -> list[bytes]:
        return [tiles.compress(np.stack(rain).tobytes(), quick=True) for rain in sums.add_up(tile_id, stored)]

    return await asyncio.to_thread(lambda: list(map(add_up, tile_ids, found, strict=True)))


def _rain(blob: bytes) -> Measured:
    return Measured(*tiles.EXACT.decode(blob).reshape(3, -1))


def _depth(blob: bytes, min_mm: float = 0) -> Field:
    """NaN where nothing was observed, and where too little was to say that less than `min_mm` fell."""
    depth_mm, covered, _ = _rain(blob)
    unknown = (covered == 0) | ((depth_mm.round(3) < min_mm) & (covered < MIN_DRY_SHARE))
    return np.where(unknown, np.float32("nan"), depth_mm)


def _radar_depth(blob: bytes) -> Field:
    _, covered, radar_mm = _rain(blob)
    return np.where(covered == 0, np.float32("nan"), radar_mm)


DEPTH = Derived(tiles.DEPTH_MM, _depth)
RADAR_DEPTH = Derived(tiles.DEPTH_MM, _radar_depth)
COVERED = Derived(SHARE, lambda blob: _rain(blob).covered)


def drawn_depth(min_mm: float) -> Derived:
    """For a picture, in which anything below `min_mm` would pass for dry."""
    return Derived(tiles.DEPTH_MM, partial(_depth, min_mm=min_mm))
