"""Accumulations as they lie in Redis. This is part of the stored format.

Layer 0 is the mean rate over the accumulation's time, in which unobserved time counts as 0. A rate keeps
round numbers round, where the depth of a step would not. Layer 1 is the share of the time that was observed.

A tile of rates is a header and then whole numbers, under zstd. The numbers are differences between
neighbouring pixels, first down the columns and then along the rows, with the sign in the lowest bit. Smooth
rain then has mostly small numbers, which makes it up to a half smaller.
"""

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field
from raincast_service import tiles
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import Address, TileId
from raincast_service.totals.rules.accumulations import HOUR, Accumulation, TimeSpan

# Rates are in hundredths of a mm/h. Totals that a radar sent get thousandths, so that their sum stays exact.
STEPS, FINE_STEPS = 100, 1000
MAX_STORED = 2**27  # leaves room for the differences and their sign
COVERED = tiles.Packing("<u2", HOUR)
_HEADER = struct.Struct("<HH")  # steps for each mm/h, and columns

Blobs = dict[Accumulation, tuple[bytes, bytes]]  # both layers of each, for one tile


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
    store: Store, region: Region, windows: Sequence[TimeSpan], tile_ids: list[TileId]
) -> list[Blobs]:
    """What `add_up` needs for each of those tiles."""
    held = list({piece.accumulation: None for window in windows for piece in window.pieces})
    found = await store.blobs(
        region.name, [(address, tile_ids) for one in held for address in addresses(one)]
    )
    return [
        {one: (found[2 * n][index], found[2 * n + 1][index]) for n, one in enumerate(held)}
        for index in range(len(tile_ids))
    ]


def add_up(windows: Sequence[TimeSpan], blobs: Blobs, tile: tiles.Window) -> list[Rain]:
    """The rain of each window in one tile. Tiles that are alike, such as dry ones, are unpacked once."""
    hours: dict[bytes, NDArray] = defaultdict(lambda: np.zeros(len(windows)))
    shares: dict[bytes, NDArray] = defaultdict(lambda: np.zeros(len(windows)))
    for index, (since, until, pieces) in enumerate(windows):
        for accumulation, start, end, share in pieces:
            rates, covered = blobs[accumulation]
            hours[rates][index] += share * accumulation.seconds / HOUR
            shares[covered][index] += (end - start) / (until - since)
    shape = [span.stop - span.start for span in tile]
    sums = np.zeros((len(windows), 2, *shape), np.float32)
    for blob, weights in hours.items():
        sums[:, 0] += np.multiply.outer(weights.astype(np.float32), _decode_rates(blob))
    for blob, weights in shares.items():
        covered_share = COVERED.unpack(COVERED.decode(blob)).reshape(shape)
        sums[:, 1] += np.multiply.outer(weights.astype(np.float32), covered_share)
    return [Rain(*fields) for fields in sums]
