"""The radar's rain at a region's gauges."""

import asyncio
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from raincast.gauges import Network, Readings
from raincast.gauges.hours import MIN_OBSERVED
from raincast.scans import Field
from raincast_service import tiles
from raincast_service.gauges.rules.intake import network_on
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.totals.rules.accumulations import Accumulation, Part, TimeSpan
from raincast_service.totals.sums import Stored, Sums

CACHE_BYTES = 256 * 2**20
# What a sampler holds, roughly: a day's samples and the pixels of each gauge, and the weights in each cell.
GAUGE_BYTES, CELL_BYTES = 2000, 250


class Sampler:
    """It remembers what it has read, so that a job reads only the newest step."""

    def __init__(self, basis: object, network: Network) -> None:
        self.basis, self.network = basis, network
        self._steps: dict[str, Field] = {}
        rows, cols = (axis.ravel() for axis in network.pixels)
        tile_rows, tile_cols = rows // tiles.SIDE, cols // tiles.SIDE
        inside = network.inside.repeat(network.pixels[0].shape[1])
        # For each tile that has a gauge: which of the pixels lie on it, and their rows and columns there.
        self._on_tile = {}
        for row, col in tiles.covering(tiles.whole(network.shape)):
            if (own := np.flatnonzero(inside & (tile_rows == row) & (tile_cols == col))).size:
                self._on_tile[row, col] = own, rows[own] % tiles.SIDE, cols[own] % tiles.SIDE

    @property
    def nbytes(self) -> int:
        cells = int(np.prod(self.network.coarse_shape))
        return min(len(self.network) * GAUGE_BYTES + cells * CELL_BYTES, CACHE_BYTES)

    async def depths(self, store: Store, region: Region, pieces: Sequence[Part]) -> list[Field]:
        """The plain depths of each piece's accumulation, as `Network.sample` gives them."""
        steps = {piece.accumulation.stack: piece.accumulation for piece in pieces}
        self._steps = {stack: found for stack, found in self._steps.items() if stack in steps}
        for stack in steps.keys() - self._steps.keys():
            self._steps[stack] = await self._read(store, region, steps[stack])
        return [self._steps[piece.accumulation.stack] for piece in pieces]

    async def _read(self, store: Store, region: Region, step: Accumulation) -> Field:
        span = TimeSpan.of(step)
        sums = Sums(region.totals, region.scoring.relation, [span], region.grid.shape, adjusted=False)
        stored = await sums.read(store, region.name, list(self._on_tile)) if self._on_tile else []
        return await asyncio.to_thread(self._sample, sums, stored)

    def _sample(self, sums: Sums, stored: list[Stored]) -> Field:
        values = np.full(self.network.pixels[0].shape, np.nan, np.float32)
        for (tile_id, (own, rows, cols)), blobs in zip(self._on_tile.items(), stored, strict=True):
            ((depth_mm, covered, _),) = sums.add_up(tile_id, blobs)
            values.flat[own] = np.where(covered[rows, cols] >= MIN_OBSERVED, depth_mm[rows, cols], np.nan)
        return self.network.sample_values(values)


_samplers = LRUCache[str, Sampler](CACHE_BYTES, lambda held: held.nbytes)


def sampler_for(region: Region, readings: Readings) -> Sampler:
    """The same one for as long as the gauges stay where they are."""
    basis = region.grid, region.scoring.relation, readings.lat.tobytes(), readings.lon.tobytes()
    if not (held := _samplers.get(region.name)) or held.basis != basis:
        held = _samplers[region.name] = Sampler(basis, network_on(region.grid, readings))
    return held
