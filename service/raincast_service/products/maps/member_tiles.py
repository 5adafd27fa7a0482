"""One ensemble member's rain rate, as tiles that a map layer reads like stored ones."""

import asyncio
import threading

from cachetools import LRUCache, cached

from raincast_service import tiles
from raincast_service.fields.members import Members, read_members
from raincast_service.fields.snapshot import Snapshot
from raincast_service.region.records import ForecastRecord
from raincast_service.tiles import TileId

RATE = tiles.Packing("<u2", 100)  # hundredths of mm/h, as in a data PNG
CACHE_BYTES = 64 * 2**20


async def read_tiles(
    record: ForecastRecord, member: int, lead: int, snapshot: Snapshot, tile_ids: list[TileId]
) -> list[bytes]:
    """`member` and `lead` count from 0."""
    region = snapshot.region
    windows = [tiles.window_of(tile_id, region.grid.shape) for tile_id in tile_ids]
    members = await read_members(snapshot.store, region, record, windows)
    return await asyncio.to_thread(lambda: [_draw(members, member, tile_id)[lead] for tile_id in tile_ids])


@cached(
    LRUCache[tuple, list[bytes]](CACHE_BYTES, lambda leads: sum(len(blob) + 100 for blob in leads)),
    lambda members, member, tile_id: (members.record.storage, members.record.scale, member, tile_id),
    condition=threading.Condition(),  # neighbouring map tiles ask for the same place at once
)
def _draw(members: Members, member: int, tile_id: TileId) -> list[bytes]:
    """A tile of each lead. They are drawn together, and a loop soon asks for the others."""
    (rates,) = members.rates(tiles.window_of(tile_id, members.grid.shape), range(member, member + 1))
    return list(tiles.encode(rates, RATE).values())
