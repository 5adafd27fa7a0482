"""Some tiles of several layers, read from Redis in one go and unpacked where they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raincast.scans import Field
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import SIDE, Address, Codec, Pixels, Shape, TileId

TILES_PER_READ = 32  # one huge read would hold up every other client of Redis


@dataclass(frozen=True)
class TileStack:
    """Still compressed, so it is cheap to hold and to hand to another process."""

    shape: Shape  # of the grid
    codecs: list[Codec]
    blobs: dict[TileId, list[bytes]]  # a tile of each layer

    def tile(self, tile_id: TileId) -> Field:
        """(layer, y, x)."""
        return self._unpack(tile_id, slice(None)).reshape(len(self.codecs), -1, self._width(tile_id))

    def at(self, tile_id: TileId, pixels: Pixels) -> Field:
        """(layer, pixel), for pixels of the grid that lie on that tile."""
        rows, cols = pixels
        return self._unpack(tile_id, rows % SIDE * self._width(tile_id) + cols % SIDE)

    def _unpack(self, tile_id: TileId, offsets: slice | np.ndarray) -> Field:
        return np.array(
            [codec.at(blob, offsets) for codec, blob in zip(self.codecs, self.blobs[tile_id], strict=True)]
        )

    def _width(self, tile_id: TileId) -> int:
        return min(SIDE, self.shape[1] - tile_id[1] * SIDE)


async def read_stack(
    store: Store, region: Region, addresses: Sequence[Address], tile_ids: Sequence[TileId]
) -> TileStack:
    blobs: dict[TileId, list[bytes]] = {}
    for start in range(0, len(tile_ids), TILES_PER_READ):
        some = list(tile_ids[start : start + TILES_PER_READ])
        layers = await store.blobs(region.name, [(address, some) for address in addresses])
        blobs |= {tile_id: [layer[n] for layer in layers] for n, tile_id in enumerate(some)}
    return TileStack(region.grid.shape, [address.codec for address in addresses], blobs)
