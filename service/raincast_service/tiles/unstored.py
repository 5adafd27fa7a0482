"""Stacks of tiles that are not in Redis, read as the store reads them."""

from collections.abc import Mapping
from typing import NamedTuple

from raincast_service import tiles
from raincast_service.tiles import Address, Shape, TileId, scaled


class Unstored(NamedTuple):
    stacks: Mapping[str, tiles.Tiles]
    shape: Shape  # of the grid

    def blob(self, address: Address, tile_id: TileId) -> bytes:
        tile = self.stacks[address.stack][tiles.name(address.number, *tile_id)]
        if address.factor:
            return scaled.joined(self.stacks[address.factor][tiles.name(0, *tile_id)], tile)
        return tile

    def layer(self, address: Address) -> tiles.Layer:
        window = tiles.whole(shape := address.shape or self.shape)
        blobs = [self.blob(address, tile_id) for tile_id in tiles.covering(window)]
        return tiles.Layer(blobs, address.codec, shape, window)
