"""Accumulations as they lie in Redis. This is part of the stored format.

Layer 0 is the mean rate over the accumulation's time, in which unobserved time counts as 0. A rate keeps
round numbers round, where the depth of a step would not. Layer 1 is the share of the time that was observed.

A tile of rates is a header and then whole numbers, under zstd. The numbers are differences between
neighbouring pixels, first down the columns and then along the rows, with the sign in the lowest bit. Smooth
rain then has mostly small numbers, which makes it up to a half smaller.
"""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from raincast.scans import Field
from raincast_service import tiles
from raincast_service.region.records import unbounded
from raincast_service.region.settings import Relation
from raincast_service.store.regions import Store
from raincast_service.tiles import Address, TileId
from raincast_service.totals.rules.accumulations import HOUR, Accumulation, TimeSpan

# Rates are in hundredths of a mm/h. Totals that a radar sent get thousandths, so that their sum stays exact.
STEPS, FINE_STEPS = 100, 1000
MAX_STORED = 2**27  # leaves room for the differences and their sign
COVERED = tiles.Packing("<u2", HOUR)
_HEADER = struct.Struct("<HH")  # steps for each mm/h, and columns

Conversion = tuple[Relation, Relation]  # from the first to the second
Blobs = dict[str, tuple[bytes, bytes, Conversion | None]]  # for one tile: both layers of each, by storage


class Rain(NamedTuple):
    """Fields of one shape. Neither holds NaN."""

    depth_mm: Field  # what was observed, so 0 where nothing was
    covered: Field  # the share of the time that was observed


def encode(rain: Rain, tile_id: TileId, seconds: int, *, fine: bool) -> tiles.Tiles:
    """Both layers of one (y, x) tile."""
    steps = FINE_STEPS if fine else STEPS
    stored = np.rint(rain.depth_mm * np.float32(steps * HOUR / seconds)).clip(0, MAX_STORED).astype("<i4")
    change = np.diff(np.diff(stored, axis=0, prepend=np.int32(0)), axis=1, prepend=np.int32(0))
    rates = _HEADER.pack(steps, stored.shape[1]) + tiles.byte_planes((change << 1) ^ (change >> 31)).tobytes()
    covered = tiles.byte_planes(COVERED.pack(rain.covered)).tobytes()
    return {tiles.name(layer, *tile_id): tiles.compress(data) for layer, data in enumerate((rates, covered))}


def _decode_rates(blob: bytes) -> Field:
    data = tiles.decompress(blob)
    steps, cols = _HEADER.unpack_from(data)
    folded = tiles.from_byte_planes(np.frombuffer(data, np.uint8, offset=_HEADER.size), "<i4")
    change = ((folded >> 1) ^ -(folded & 1)).reshape(-1, cols)
    return np.divide(change.cumsum(1, np.int32).cumsum(0, np.int32), steps, dtype=np.float32)


def addresses(accumulation: Accumulation) -> list[Address]:
    rates = tiles.Derived(tiles.EXACT, _decode_rates)
    return [Address(accumulation.stack, 0, rates), Address(accumulation.stack, 1, COVERED)]


async def read_blobs(
    store: Store,
    region: str,
    windows: Sequence[TimeSpan],
    tile_ids: list[TileId],
    conversions: Mapping[str, Conversion],
) -> list[Blobs]:
    """What `add_up` needs for each of those tiles. `conversions` are those of `Totals.conversions`."""
    held = {piece.accumulation.storage: piece.accumulation for window in windows for piece in window.pieces}
    found = await store.blobs(
        region, [(address, tile_ids) for one in held.values() for address in addresses(one)]
    )
    return [
        {
            one.storage: (found[2 * n][index], found[2 * n + 1][index], conversions.get(one.relation))
            for n, one in enumerate(held.values())
        }
        for index in range(len(tile_ids))
    ]


def add_up(windows: Sequence[TimeSpan], blobs: Blobs, tile: tiles.Window) -> list[Rain]:
    """The rain of each window in one tile. Tiles that are alike, such as dry ones, are unpacked once."""
    hours: dict[tuple, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    shares: dict[bytes, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for index, (since, until, pieces) in enumerate(windows):
        for accumulation, start, end, share in pieces:
            rates, covered, conversion = blobs[accumulation.storage]
            hours[rates, conversion and covered, conversion][index] += share * accumulation.seconds / HOUR
            shares[covered][index] += (end - start) / (until - since)
    shape = [span.stop - span.start for span in tile]
    sums = np.zeros((len(windows), 2, *shape), np.float32)
    for (rates, covered, conversion), weights in hours.items():
        mm_h = _decode_rates(rates)
        if conversion:
            mm_h = _converted(mm_h, COVERED.at(covered, slice(None)).reshape(shape), conversion)
        for index, weight in weights.items():
            sums[index, 0] += mm_h * weight
    for covered, weights in shares.items():
        covered_share = COVERED.at(covered, slice(None)).reshape(shape)
        for index, weight in weights.items():
            sums[index, 1] += covered_share * weight
    return [Rain(*fields) for fields in sums]


def _converted(mm_h: Field, covered: Field, conversion: Conversion) -> Field:
    """Mean rates under another relation, as if the rain was steady while it was observed."""
    old, new = (relation.as_zr() for relation in conversion)
    dbz = old.dbz(mm_h / np.where(covered > 0, covered, 1))
    return unbounded(new).rain_rate(np.minimum(dbz, new.cap_dbz)) * covered
