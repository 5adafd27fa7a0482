"""The `past` of points and areas."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from raincast_service import tiles
from raincast_service.fields.snapshot import CachedColumn, Snapshot
from raincast_service.fields.stack import TILES_PER_READ, TileStack
from raincast_service.fields.timeline import Timeline
from raincast_service.fields.values import Time
from raincast_service.fields.zones import Zones
from raincast_service.tiles import Codec, TileId
from raincast_service.totals import windows as totals_windows
from raincast_service.totals.rules.accumulations import WINDOWS
from raincast_service.totals.windows import COVERED, DEPTH, RADAR_DEPTH, TotalsView

_CSV = {"depth_mm": "mm", "covered_share": "covered_share", "since": "since"}


class PastWindow(TypedDict):
    depth_mm: Annotated[
        float | None,
        Field(description="What was observed, so more may have fallen. Null if nothing was observed."),
    ]
    radar_mm: NotRequired[
        Annotated[float | None, Field(description="With gauges or a `rain_factor`: the depth with neither.")]
    ]
    covered_share: Annotated[float, Field(description="Of the time, and of an area, what was observed.")]
    since: Annotated[Time, Field(description="The window of `24h` may start at the nearest whole hour.")]
    until: Annotated[Time, Field(description="The newest scan that has been counted.")]


PastDepths = Annotated[
    dict[str, PastWindow], Field(description="The rain of the last `1h`, `3h`, `6h` and `24h`.")
]


def totals_of(snapshot: Snapshot, line: Timeline) -> TotalsView:
    """Those that go with a timeline: the present ones, or those up to an earlier forecast's issue time."""
    region = snapshot.region
    if line.earlier is None and (totals := snapshot.once(totals_windows.present)):
        return totals
    return TotalsView.of(region.totals, line.scoring.relation, line.earlier or 0, region.grid)


async def at_pixels(
    snapshot: Snapshot, line: Timeline, pixels: Sequence[tuple[int, int]]
) -> list[PastDepths]:
    totals, columns = totals_of(snapshot, line), snapshot.decoded.columns
    written: list[PastDepths] = [{}] * len(pixels)
    for tile_id, (indices, offsets) in tiles.by_tile(pixels, totals.grid.shape[1]).items():
        # Apart from the forecast's column, which would otherwise be built again once the rain is counted.
        key = snapshot.region.name, tile_id, line.earlier, "past"
        if (held := columns.get(key)) is None or held.version != totals.id:
            blobs = (await _read_stack(snapshot, totals, [tile_id])).blobs[tile_id]
            held = columns[key] = CachedColumn(totals.id, tiles.Column(_codecs(totals), blobs))
        for index, depths in zip(indices, _written(totals, held.column.at(offsets)), strict=True):
            written[index] = depths
    return written


async def over_zones(snapshot: Snapshot, line: Timeline, zones: Zones) -> list[PastDepths]:
    """The mean depth of the pixels that were observed at all."""
    totals = totals_of(snapshot, line)
    stack = await _read_stack(snapshot, totals, zones.tile_ids)
    mean, _, share = await asyncio.to_thread(zones.summarise, len(stack.codecs), stack.at)
    shares = np.s_[:, len(WINDOWS) : 2 * len(WINDOWS)]
    mean[shares] = np.nan_to_num(mean[shares]) * share[shares]  # what lies outside the region is unobserved
    return _written(totals, mean)


def csv_columns(places: Iterable[PastDepths]) -> list[str]:
    columns = [f"past_{name}_{ending}" for name in WINDOWS for ending in _CSV.values()]
    if any("radar_mm" in window for depths in places for window in depths.values()):
        columns += [f"past_{name}_radar_mm" for name in WINDOWS]
    return columns


def csv_cells(depths: PastDepths, time: str) -> dict[str, Any]:
    """For the row of the scan at `time`. Only the one that the windows end at has any."""
    return {
        f"past_{name}_{ending}": dict(window).get(field)
        for name, window in depths.items()
        if window["until"] == time
        for field, ending in (_CSV | {"radar_mm": "radar_mm"}).items()
    }


def _codecs(totals: TotalsView) -> list[Codec]:
    """Each window's depth, then each one's coverage, and then the radar's depths if those differ."""
    figures = (DEPTH, COVERED, RADAR_DEPTH) if totals.held.adjustment else (DEPTH, COVERED)
    return [codec for codec in figures for _ in WINDOWS]


async def _read_stack(snapshot: Snapshot, totals: TotalsView, tile_ids: list[TileId]) -> TileStack:
    blobs, codecs, sums = {}, _codecs(totals), totals.sums(list(totals.windows.values()))
    for start in range(0, len(tile_ids), TILES_PER_READ):
        some = tile_ids[start : start + TILES_PER_READ]
        for tile_id, found in zip(some, await totals_windows.read_tiles(snapshot, sums, some), strict=True):
            blobs[tile_id] = found * (len(codecs) // len(found))
    return TileStack(totals.grid.shape, codecs, blobs)


def _written(totals: TotalsView, values: NDArray[np.floating]) -> list[PastDepths]:
    """From (place, layer) values."""
    written, count = [], len(WINDOWS)
    for row in values.astype(np.float64).round(4).tolist():
        depths: PastDepths = {
            name: {"depth_mm": depth_mm, "covered_share": share, "since": since, "until": until}
            for (name, since, until), depth_mm, share in zip(totals.times, row, row[count:], strict=False)
        }
        for window, radar_mm in zip(depths.values(), row[2 * count :], strict=False):
            window["radar_mm"] = radar_mm
        written.append(depths)
    return written
