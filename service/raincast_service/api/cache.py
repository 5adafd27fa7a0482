"""An API process's short-lived copies of what Redis holds, which is what makes polling cheap."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from raincast_service.fields.snapshot import Decoded, Snapshot
from raincast_service.store.regions import Replaced, Store

IDLE_SECONDS = 0.5
BUSY_SECONDS = 0.02  # how long a copy is kept while the region has a job, which will soon change it


class RegionCache:
    def __init__(self, store: Store) -> None:
        self._store, self._decoded = store, Decoded()
        self._snapshots: dict[str, asyncio.Task[Snapshot]] = {}

    def get(self, name: str) -> Awaitable[Snapshot]:
        """Callers that come while a region is being read share that one read."""
        if name not in self._snapshots:
            self._snapshots[name] = asyncio.create_task(self._load(name))
            self._snapshots[name].add_done_callback(partial(self._expire, name))
        return self._snapshots[name]

    def forget(self, name: str) -> None:
        self._snapshots.pop(name, None)

    async def read[T](self, name: str, reader: Callable[[Snapshot], Awaitable[T]]) -> T:
        """Call `reader` on the region. If its tiles were dropped meanwhile, try again on a fresh snapshot."""
        try:
            return await reader(await self.get(name))
        except Replaced:
            self.forget(name)
            return await reader(await self.get(name))

    async def _load(self, name: str) -> Snapshot:
        return Snapshot(await self._store.region(name), self._store, self._decoded)

    def _expire(self, name: str, load: asyncio.Task[Snapshot]) -> None:
        if load.cancelled() or load.exception():
            self.forget(name)
        else:
            seconds = BUSY_SECONDS if load.result().region.job else IDLE_SECONDS
            asyncio.get_running_loop().call_later(seconds, self.forget, name)
