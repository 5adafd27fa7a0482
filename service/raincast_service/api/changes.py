"""An API process's one subscription to Redis, which wakes all of its event streams."""

import asyncio
import logging
from typing import Self
from weakref import WeakValueDictionary

from redis.exceptions import RedisError

from raincast_service.api.cache import RegionCache
from raincast_service.store.regions import CHANGES, Store

log = logging.getLogger(__name__)


class Changes:
    """Listens for the names of regions that have changed.

    The events themselves are in the region's state, so a lost message loses no event.
    """

    def __init__(self, store: Store, cache: RegionCache) -> None:
        self._store, self._cache = store, cache
        self._bells: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self.closed = False

    async def __aenter__(self) -> Self:
        self._listener = asyncio.create_task(self._listen())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
        self._listener.cancel()
        await asyncio.wait([self._listener])

    def next(self, region: str) -> asyncio.Event:
        """An event that the region's next change sets. Get it before reading the region, to miss none."""
        return self._bells.setdefault(region, asyncio.Event())

    def close(self) -> None:
        self.closed = True
        self._ring(*self._bells)

    def _ring(self, *regions: str) -> None:
        for region in regions:
            self._cache.forget(region)
            if bell := self._bells.pop(region, None):
                bell.set()

    async def _listen(self) -> None:
        while not self.closed:
            try:
                async with self._store.redis.pubsub() as channel:
                    await channel.subscribe(CHANGES)
                    while not self.closed:
                        match await channel.get_message(timeout=1):
                            case {"type": "message", "data": region}:
                                self._ring(region.decode())
                            case {"type": "subscribe"}:  # anything may have changed while Redis was away
                                self._ring(*self._bells)
            except RedisError as error:
                log.debug("Event streams are waiting for Redis: %s", error)
                await asyncio.sleep(0.5)
