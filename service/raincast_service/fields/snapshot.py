"""A region at one moment, which is what every product is made from."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from raincast_service import tiles
from raincast_service.region.state import Region
from raincast_service.store.regions import Store

if TYPE_CHECKING:
    from raincast_service.products.maps.mercator import Canvas

COLUMN_BYTES = 256 * 2**20
CANVAS_BYTES = 128 * 2**20


@dataclass
class CachedColumn:
    version: str  # of the timeline that it was read for
    column: tiles.Column
    has_ranges: bool = False
    requests: int = 0


class Decoded:
    """Tiles that a process has unpacked for points and for maps. They outlast a snapshot."""

    def __init__(self) -> None:
        self.columns = LRUCache[tuple, CachedColumn](COLUMN_BYTES, lambda held: held.column.nbytes)
        self.canvases: LRUCache[str, Canvas] = LRUCache(CANVAS_BYTES, lambda canvas: canvas.nbytes)
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task] = set()

    def in_background(self, work: Callable[[], Awaitable[None]]) -> None:
        """For unpacking that no request waits for. One piece runs at a time."""

        async def in_turn() -> None:
            async with self._turn:
                await work()

        self._tasks.add(task := asyncio.create_task(in_turn()))
        task.add_done_callback(self._tasks.discard)


@dataclass
class Snapshot:
    region: Region
    store: Store
    decoded: Decoded
    _results: dict[Callable, Any] = field(default_factory=dict)

    def once[T](self, build: Callable[[Region], T]) -> T:
        """`build(region)`, which every poll of this moment shares."""
        if build not in self._results:
            self._results[build] = build(self.region)
        return self._results[build]

    async def layer(self, address: tiles.Address, window: tiles.Window | None = None) -> tiles.Layer:
        return await self.store.layer(self.region, address, window)
