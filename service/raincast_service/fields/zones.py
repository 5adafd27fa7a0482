"""Zonal statistics: the means of many layers over many catchments, in one pass over the tiles."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field
from raincast_service import tiles
from raincast_service.fields.stack import read_stack
from raincast_service.geo.catchment import Catchment
from raincast_service.geo.grid import Floats
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import SIDE, Address, Pixels, TileId, Window


class ZoneMeans(NamedTuple):
    """(catchment, layer) arrays, over the pixels whose value is known."""

    mean: Floats  # NaN if none is
    max: Floats
    share: Floats  # of the whole polygon that those pixels hold


class Zones:
    """Catchments, sorted by the tiles that they lie on."""

    def __init__(self, catchments: Sequence[Catchment]) -> None:
        self.catchments = catchments
        self._on_tile: dict[TileId, list[int]] = defaultdict(list)
        for number, catchment in enumerate(catchments):
            for tile_id in tiles.covering(catchment.window):
                self._on_tile[tile_id].append(number)

    @property
    def tile_ids(self) -> list[TileId]:
        return sorted(self._on_tile)

    @property
    def windows(self) -> Iterator[Window]:
        """For each tile, a window around all the pixels that `summarise` reads there."""
        for (row, col), numbers in self._on_tile.items():
            downs, acrosses = zip(*(self.catchments[number].window for number in numbers), strict=True)
            yield _hull(downs, row * SIDE), _hull(acrosses, col * SIDE)

    def summarise(self, layers: int, read: Callable[[TileId, Pixels], Field]) -> ZoneMeans:
        """`read` gives the (layer, pixel) values of some pixels of one tile."""
        sums, shares = np.zeros((2, len(self.catchments), layers))
        peaks = np.full_like(sums, np.nan)
        for tile_id in self.tile_ids:
            parts, used = list(self._parts(tile_id)), np.zeros(SIDE * SIDE, bool)
            for _, offsets, _ in parts:
                used[offsets] = True
            if not parts:
                continue
            rows, cols = np.divmod(np.flatnonzero(used), SIDE)
            values = np.ascontiguousarray(
                read(tile_id, (rows + tile_id[0] * SIDE, cols + tile_id[1] * SIDE)).T
            )
            positions = used.cumsum() - 1
            for number, offsets, weights in parts:
                own = values.take(positions[offsets], 0)
                np.fmax(peaks[number], np.fmax.reduce(own), out=peaks[number])
                if (unknown := np.isnan(own)).any():
                    own[unknown] = 0
                    shares[number] += weights @ ~unknown
                else:
                    shares[number] += weights.sum()
                sums[number] += weights @ own
        return ZoneMeans(sums / np.where(shares > 0, shares, np.nan), peaks, shares.clip(max=1))

    def _parts(self, tile_id: TileId) -> Iterator[tuple[int, NDArray[np.intp], Floats]]:
        """For each catchment on a tile: its number, its pixels counted row by row, and their weights."""
        for number in self._on_tile[tile_id]:
            (down, across), weights = self.catchments[number].window, self.catchments[number].weights
            top, left = tile_id[0] * SIDE - down.start, tile_id[1] * SIDE - across.start  # within the window
            cut = weights[max(top, 0) : top + SIDE, max(left, 0) : left + SIDE]
            rows, cols = cut.nonzero()
            if rows.size:
                offsets = (rows - min(top, 0)) * SIDE + cols - min(left, 0)
                yield number, offsets, cut[rows, cols].astype(np.float64)


def _hull(spans: Sequence[slice], first: int) -> slice:
    """Of some rows or columns, within the tile that begins at `first`."""
    start, stop = min(span.start for span in spans), max(span.stop for span in spans)
    return slice(max(start, first), min(stop, first + SIDE))


async def summarise_layers(
    store: Store,
    region: Region,
    addresses: Sequence[Address],
    zones: Zones,
    convert: Callable[[Field], Field] = np.asarray,
) -> ZoneMeans:
    """Of stored or derived layers. `convert` is applied to their (layer, pixel) values first."""
    if not addresses:
        return ZoneMeans(*np.empty((3, len(zones.catchments), 0)))
    stack = await read_stack(store, region, addresses, zones.tile_ids)
    return await asyncio.to_thread(zones.summarise, len(addresses), lambda *at: convert(stack.at(*at)))
