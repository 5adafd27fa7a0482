"""A region's readings, and the report on them, in Redis."""

import asyncio
import time
from weakref import WeakValueDictionary

from redis.asyncio.client import Pipeline

from raincast.gauges import Readings
from raincast_service import tiles
from raincast_service.gauges.rules.intake import GaugesReceipt, merge
from raincast_service.gauges.rules.report import GaugesResponse
from raincast_service.region.records import Gauges, token
from raincast_service.region.state import Region
from raincast_service.store.regions import Replaced, Store, key

# Uploads to one region take turns within a process, or they would keep undoing each other's merges.
_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def add_readings(store: Store, name: str, new: Readings) -> GaugesReceipt:
    """Store them and queue their job, in one step."""
    async with _turns.setdefault(name, asyncio.Lock()):
        while True:
            try:
                return await _add(store, await store.region(name), new)
            except Replaced:
                continue


async def _add(store: Store, seen: Region, new: Readings) -> GaugesReceipt:
    """The merge is outside the transaction, so that a long one holds up no scan."""
    before = await store.redis.get(key(seen.name, Gauges.READINGS))
    stored, receipt = await asyncio.to_thread(merge, seen, before, new, time.time())

    def write(region: Region, writes: Pipeline) -> None:
        if (region.gauges and region.gauges.version) != (seen.gauges and seen.gauges.version):
            raise Replaced("another upload came first")
        writes.set(key(region.name, Gauges.READINGS), stored)
        region.gauges = region.gauges or Gauges(version="")
        region.gauges.version = token()
        region.call_worker()

    if len(new) and stored != before:
        await store.update(seen.name, write)
    return receipt


async def forget(store: Store, name: str) -> None:
    def change(region: Region, _: Pipeline) -> None:
        region.gauges = None
        region.call_worker()

    await store.update(name, change)


async def read_readings(store: Store, region: Region) -> Readings:
    """The newest, which may have come after that state."""
    stored = await store.redis.get(key(region.name, Gauges.READINGS)) if region.gauges else None
    return await asyncio.to_thread(Readings.from_bytes, stored) if stored else Readings.empty()


def write_report(writes: Pipeline, name: str, report: bytes) -> None:
    writes.set(key(name, Gauges.REPORT), tiles.compress(report))


async def read_report(store: Store, name: str) -> bytes:
    """The JSON of a `GaugesResponse`."""
    stored = await store.redis.get(key(name, Gauges.REPORT))
    return tiles.decompress(stored) if stored else GaugesResponse().model_dump_json().encode()
