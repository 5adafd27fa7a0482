"""Reading single pixels through time, at a cost that does not depend on the size of the grid.

The first request for a tile puts all its layers into a `Column`. Members are drawn for just the pixels that
are asked for, which takes several times as long as a poll. So once a tile proves busy, the ranges of all its
pixels are worked out in the background, and join its column.
"""

import asyncio
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from redis.exceptions import RedisError

from raincast_service import tiles
from raincast_service.fields.members import Members, has_member_depths, read_members
from raincast_service.fields.snapshot import CachedColumn, Snapshot
from raincast_service.fields.timeline import Timeline
from raincast_service.fields.values import significant
from raincast_service.products.series.depths import Accumulations, DepthParams
from raincast_service.region.records import Variable
from raincast_service.store.regions import Replaced
from raincast_service.tiles import TileId, layout

Pixel = tuple[int, int]

VARIABLES: tuple[Variable, ...] = ("dbz", "low", "high", "accumulation")
RANGES = 3  # figures of `Accumulations.ranges`
BUSY_REQUESTS = 3
UNITS_PER_MM = 1000  # as depths are stored


class Series(NamedTuple):
    """One pixel through time. What the forecast does not know, or no longer holds, is NaN."""

    observed: list[float]  # mm/h of each usable scan
    # For each lead: the rate, its low and high ends, the accumulation, the chances, and the ranges.
    forecast: list[list[float]]
    asked: list[Any] | None  # the `Asked` of each of the timeline's leads


async def read_pixels(
    snapshot: Snapshot, line: Timeline, pixels: list[Pixel], params: DepthParams
) -> list[Series]:
    leads = len(line.record.leads) if line.record else 0
    figures = len(VARIABLES) + len(line.scoring.thresholds_mm_h) + RANGES
    scans = len(line.scans)
    dropped = sorted(map(VARIABLES.index, line.dropped))
    values = np.empty((len(pixels), scans + (figures - len(dropped)) * leads), np.float32)

    to_draw, width = [], snapshot.region.grid.shape[1]
    for tile_id, (indices, offsets) in tiles.by_tile(pixels if values.size else (), width).items():
        held = await _column(snapshot, line, tile_id)
        for index, found in zip(indices, held.column.at(offsets), strict=True):
            values[index, : len(found)] = found
        if leads and (params.needs_members or not held.has_ranges):
            to_draw.append(indices)

    asked = {}
    if to_draw:
        drawn = [index for indices in to_draw for index in indices]
        totals = await _draw(snapshot, line, [np.array([pixels[n] for n in some]).T for some in to_draw])
        values[drawn, -RANGES * leads :] = totals.ranges().swapaxes(1, 2).reshape(len(drawn), -1)
        if params.needs_members:
            asked = dict(zip(drawn, await asyncio.to_thread(totals.asked, params, line.leads), strict=True))

    for figure in dropped:
        values = np.insert(values, [scans + figure * leads] * leads, np.nan, axis=1)
    in_dbz = slice(scans + 3 * leads)
    values[:, in_dbz] = line.zr.rain_rate(values[:, in_dbz])
    rounded = significant(values)
    ahead = rounded[:, scans:].reshape(len(pixels), figures, leads).swapaxes(1, 2)
    return list(
        map(
            Series,
            rounded[:, :scans].tolist(),
            ahead.tolist(),
            map(asked.get, range(len(pixels))),
            strict=True,
        )
    )


async def _draw(snapshot: Snapshot, line: Timeline, groups: list[Any]) -> Accumulations:
    """At groups of (rows, cols) pixels, each of one tile."""
    record = line.record
    assert record
    if not has_member_depths(record):
        shape = sum(len(rows) for rows, _ in groups), len(record.leads), line.members
        return Accumulations(np.full(shape, math.nan, np.float32), UNITS_PER_MM)
    members = await read_members(snapshot.store, snapshot.region, record, map(tiles.bounds, groups))

    def draw() -> Accumulations:
        depths = [members.depths((rows, cols), range(line.members)).T for rows, cols in groups]
        return Accumulations(np.concatenate(depths), UNITS_PER_MM)

    return await asyncio.to_thread(draw)


async def _column(snapshot: Snapshot, line: Timeline, tile_id: TileId) -> CachedColumn:
    decoded = snapshot.decoded
    key = snapshot.region.name, tile_id, line.earlier  # a look back must not push out what the polls read
    held = decoded.columns.get(key)
    if held is None or held.version != line.version:
        column = tiles.Column(*await _read_layers(snapshot, line, tile_id))
        held = decoded.columns[key] = CachedColumn(line.version, column)
    held.requests += 1
    if held.requests == BUSY_REQUESTS and not held.has_ranges:
        decoded.in_background(lambda: _add_ranges(snapshot, line, tile_id, key))
    return held


async def _read_layers(
    snapshot: Snapshot, line: Timeline, tile_id: TileId
) -> tuple[list[tiles.Codec], list[bytes]]:
    wanted = line.scan_addresses
    if record := line.record:
        leads, thresholds = range(len(record.leads)), range(len(record.scoring.thresholds_mm_h))
        held = [variable for variable in VARIABLES if variable not in line.dropped]
        wanted += [layout.address(record, variable, lead) for variable in held for lead in leads]
        wanted += [layout.address(record, "probability", lead, n) for n in thresholds for lead in leads]
    blobs = await snapshot.store.blobs(snapshot.region.name, [(address, [tile_id]) for address in wanted])
    return [address.codec for address in wanted], [blob for (blob,) in blobs]


async def _add_ranges(snapshot: Snapshot, line: Timeline, tile_id: TileId, key: tuple) -> None:
    columns, record = snapshot.decoded.columns, line.record

    def still_wanted() -> bool:
        held = columns.get(key)
        return held is not None and held.version == line.version and not held.has_ranges

    if not (record and has_member_depths(record) and still_wanted()):
        return
    window = tiles.window_of(tile_id, snapshot.region.grid.shape)
    with suppress(Replaced, RedisError):  # requests go on drawing their own pixels, and report the fault
        members = await read_members(snapshot.store, snapshot.region, record, [window])
        codecs, blobs = await _read_layers(snapshot, line, tile_id)
        column = await asyncio.to_thread(_with_ranges, codecs, blobs, members, window, line.members)
        if still_wanted():
            columns[key] = CachedColumn(line.version, column, has_ranges=True)


def _with_ranges(
    codecs: list[tiles.Codec], blobs: list[bytes], members: Members, window: tiles.Window, count: int
) -> tiles.Column:
    rows, cols = np.mgrid[window].reshape(2, -1)
    depths = members.depths((rows, cols), range(count if members.record.echoes else 1)).T
    ranges = Accumulations(depths, UNITS_PER_MM).ranges().T.astype(np.float32, order="C")
    packings = tiles.DEPTH_MM, tiles.DEPTH_MM, tiles.Packing("u1", count)
    more = [(packing, layer) for packing, figure in zip(packings, ranges, strict=True) for layer in figure]
    return tiles.Column(codecs, blobs, more)
