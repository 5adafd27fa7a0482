"""Regions in Redis.

    raincast:regions                 set of names
    raincast:jobs                    stream, at most one entry per region
    raincast:changes                 channel, with the name of each region that changes
    raincast:region:NAME:state       JSON of a `Region`, which carries the format version
    raincast:region:NAME:scores      hash of `Scorecard`s
    raincast:region:NAME:scan:...    hash of tiles
    raincast:region:NAME:forecast:...
    raincast:region:NAME:past:...
    raincast:region:NAME:gauges:...  readings, the report on them, and hashes of tiles
    raincast:region:NAME:memory:...  string, what quality control remembers
    raincast:region:NAME:clutter:... string, the clutter map
    raincast:region:NAME:watch:...   places and warnings; see `watch`

A region's state lists all the tiles that it owns. Each change is one transaction on that state, which
also removes the tiles that the state no longer lists and queues the job that it now calls for.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from functools import cache
from urllib.parse import quote
from weakref import WeakValueDictionary

from pydantic import BaseModel, ValidationError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.client import Pipeline
from redis.exceptions import WatchError

from raincast.quality import Fault, Memory
from raincast_service import tiles
from raincast_service.errors import RaincastError
from raincast_service.region.buffer import Summaries
from raincast_service.region.settings import RegionSettings
from raincast_service.region.state import FORMAT, NotFound, Region
from raincast_service.settings import Settings
from raincast_service.store import migrations
from raincast_service.store.intake import Intake
from raincast_service.tiles import scaled
from raincast_service.tiles.scans import REPAIRS, SUMMARY, corrected, pack_summary, unpack_summary

REGIONS = "raincast:regions"
JOBS = "raincast:jobs"
CHANGES = "raincast:changes"
WATCH_DUE = "raincast:watch:due"
STATES_PER_READ = 20  # polls get a turn between reads

# A script, because a full Redis refuses every transaction, and deleting is the way to make room.
_DELETE = """
local seen, fresh, name = ARGV[1], ARGV[2], ARGV[3]
if redis.call('GET', KEYS[4]) ~= seen then return 0 end
redis.call('UNLINK', unpack(KEYS, 4))
if fresh == '' then
    redis.call('SREM', KEYS[1], name)
    redis.call('ZREM', KEYS[3], name)
else
    redis.call('SET', KEYS[4], fresh)
    redis.call('ZADD', KEYS[3], 'XX', 0, name)
end
if #ARGV > 3 then redis.call('XDEL', KEYS[2], unpack(ARGV, 4)) end
return 1
"""

_FIELD_OF_EACH = """
local found = {}
for place, hash in ipairs(KEYS) do found[place] = redis.call('HGET', hash, ARGV[1]) end
return found
"""


class Replaced(RaincastError):
    """Tiles were dropped between reading a region's state and reading them."""


class TooManyRegions(RaincastError):
    """A new region would pass the limit."""


class UnknownFormat(RaincastError):
    """A later release wrote this data."""


def connect(settings: Settings) -> Redis:
    """A client that fails at once while Redis is away, and reconnects by itself."""
    own = f"unix://{quote(str(settings.redis_socket))}"
    url = settings.redis_url.get_secret_value() if settings.redis_url else own
    return Redis.from_pool(
        BlockingConnectionPool.from_url(
            url, max_connections=64, timeout=5, socket_timeout=5, socket_connect_timeout=2
        )
    )


def key(region: str, part: str) -> str:
    return f"raincast:region:{region}:{part}"


class _Versioned(BaseModel):
    format: int


def _parse(name: str, state: bytes | None) -> Region:
    if state is None:
        raise NotFound(f"there is no region {name!r}; its first scan, or a PUT of its settings, creates it")
    if (found := _Versioned.model_validate_json(state).format) not in range(1, FORMAT + 1):
        raise UnknownFormat(
            f"region {name!r} is stored in format {found}, and this release reads up to format {FORMAT}: "
            "upgrade raincast"
        )
    if found < FORMAT:
        return Region.model_validate(migrations.upgrade(json.loads(state)))
    return Region.model_validate_json(state)


class Store:
    def __init__(self, redis: Redis, max_regions: int) -> None:
        self.redis = redis
        self._max_regions = max_regions
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def region(self, name: str) -> Region:
        return _parse(name, await self.redis.get(key(name, "state")))

    async def survey(self) -> tuple[list[Region], list[str]]:
        """Every region that can be read, and the names of the others."""
        names = sorted(name.decode() for name in await self.redis.smembers(REGIONS))
        regions, unreadable = [], []
        for start in range(0, len(names), STATES_PER_READ):
            some = names[start : start + STATES_PER_READ]
            states = await self.redis.mget([key(name, "state") for name in some])
            for name, state in zip(some, states, strict=True):
                try:
                    regions += [_parse(name, state)] if state else []
                except UnknownFormat, ValidationError:
                    unreadable.append(name)
        return regions, unreadable

    async def layer(
        self, region: Region, address: tiles.Address, window: tiles.Window | None = None
    ) -> tiles.Layer:
        return (await self.layers(region, [address], window))[0]

    async def layers(
        self, region: Region, wanted: list[tiles.Address], window: tiles.Window | None = None
    ) -> list[tiles.Layer]:
        shapes = [address.shape or region.grid.shape for address in wanted]
        windows = [window or tiles.whole(shape) for shape in shapes]
        found = await self.blobs(region.name, list(zip(wanted, map(tiles.covering, windows), strict=True)))
        return [
            tiles.Layer(blobs, address.codec, shape, part)
            for address, blobs, shape, part in zip(wanted, found, shapes, windows, strict=True)
        ]

    async def blobs(
        self, name: str, wanted: list[tuple[tiles.Address, list[tiles.TileId]]]
    ) -> list[list[bytes]]:
        """Some tiles of each layer, in one round trip. A tile that several layers share is read once."""
        names = [
            [tiles.name(address.number, *tile_id) for tile_id in tile_ids] for address, tile_ids in wanted
        ]
        stacks: dict[str, dict[str, None]] = defaultdict(dict)
        for (address, tile_ids), fields in zip(wanted, names, strict=True):
            if address.factor:
                stacks[address.factor] |= {tiles.name(0, *tile_id): None for tile_id in tile_ids}
            stacks[address.stack] |= dict.fromkeys([*fields, REPAIRS] if address.repaired else fields)
        reads = self.redis.pipeline(transaction=False)
        for stack, held in stacks.items():
            reads.hmget(key(name, stack), list(held))
        found = {}
        for (stack, held), blobs in zip(stacks.items(), await reads.execute(), strict=True):
            if None in blobs:
                raise Replaced(f"region {name!r} changed while it was being read; ask again")
            found[stack] = dict(zip(held, blobs, strict=True))
        layers = []
        for (address, tile_ids), fields in zip(wanted, names, strict=True):
            blobs, repairs = (
                [found[address.stack][field] for field in fields],
                found[address.stack].get(REPAIRS),
            )
            if address.hidden or address.repaired:
                blobs = corrected(blobs, tile_ids, address, repairs)
            if address.factor:
                factors = (found[address.factor][tiles.name(0, *tile_id)] for tile_id in tile_ids)
                blobs = list(map(scaled.joined, factors, blobs, strict=True))
            layers.append(blobs)
        return layers

    async def configure(self, name: str, settings: RegionSettings) -> Region:
        return await self._judge(name, lambda region, summaries: region.configure(settings, summaries))

    async def end_doubts(self, name: str, faults: Collection[Fault]) -> None:
        await self._judge(name, lambda region, summaries: region.end_doubts(faults, summaries), create=False)

    async def clutter(self, region: Region) -> bytes | None:
        """Its stored map. That of an older state may have gone, and then the newest is read."""
        while region.clutter and not (blob := await self.redis.get(key(region.name, region.clutter.stack))):
            region.clutter = (
                newest if (newest := (await self.region(region.name)).clutter) != region.clutter else None
            )
        return blob if region.clutter else None

    async def add_scans(self, name: str, intake: Intake, *, if_new: bool = False) -> tuple[Region, list[int]]:
        """Store scans and queue their job, in one step. The times are those that `Region.admit` ignored."""
        frames, ignored = [frame for frame, _ in intake.scans], list[int]()

        def admit(region: Region, summaries: Summaries) -> None:
            ignored[:] = region.admit(intake.feed, frames, intake.times, summaries, if_new=if_new)
            if intake.clutter and region.clutter == intake.old_clutter:
                region.clutter = intake.clutter[0]

        return await self._judge(name, admit, intake), ignored

    async def _judge(
        self,
        name: str,
        change: Callable[[Region, Summaries], None],
        intake: Intake | None = None,
        *,
        create: bool = True,
    ) -> Region:
        """`update`, for a change that needs quality control's memory and its summaries of the scans."""
        arrivals = {frame.stack: packed for frame, packed in intake.scans} if intake else {}
        summaries = {stack: packed[SUMMARY] for stack, packed in arrivals.items()}

        async def read(region: Region, reads: Pipeline) -> None:
            stacks = [key(name, frame.stack) for frame in region.frames]
            blobs = await reads.eval(_FIELD_OF_EACH, len(stacks), *stacks, SUMMARY)
            for frame, blob in zip(region.frames, blobs, strict=True):
                if blob is None:  # an earlier release stored this scan
                    dbz = (await self.layer(region, tiles.Address(frame.stack, 0, tiles.EXACT))).field()
                    blob = pack_summary(dbz, region.grid)
                summaries[frame.stack] = blob
            if region.memory_stack and (memory := await reads.get(key(name, region.memory_stack))):
                region.memory = Memory.from_bytes(tiles.decompress(memory))

        def write(region: Region, writes: Pipeline) -> None:
            held = region.stacks
            summary = cache(lambda stack: unpack_summary(summaries[stack], region.grid))
            change(region, lambda frame: summary(frame.stack))
            new = region.stacks - held
            for stack in new & arrivals.keys():
                writes.hset(key(name, stack), mapping=arrivals[stack])
            if region.memory and region.memory_stack in new:
                writes.set(key(name, region.memory_stack), tiles.compress(region.memory.to_bytes()))
            if intake and intake.clutter and intake.clutter[0].stack in new:
                writes.set(key(name, intake.clutter[0].stack), intake.clutter[1])

        return await self.update(name, write, create=create, prepare=read)

    async def delete(self, name: str, *, keep_settings: bool = False) -> None:
        """With its settings, a region also keeps its places and warnings."""
        script, done = self.redis.register_script(_DELETE), False
        while not done:
            state, fresh = await self.redis.get(key(name, "state")), ""
            if keep_settings or state is None:  # a region that cannot be read can still be deleted whole
                fresh = Region(name=name, settings=_parse(name, state).settings).model_dump_json()
            jobs = [
                job for job, fields in await self.redis.xrange(JOBS) if fields[b"region"] == name.encode()
            ]
            # By pattern, because a worker that died in mid-job leaves tiles that no state lists.
            owned = [part async for part in self.redis.scan_iter(key(name, "*"), count=5000)]
            if keep_settings:
                owned = [part for part in owned if not part.startswith(key(name, "watch:").encode())]
            keys = [REGIONS, JOBS, WATCH_DUE, key(name, "state"), *owned]
            done = await script(keys, [state, fresh, name, *jobs])
        await self.redis.publish(CHANGES, name)

    async def update(
        self,
        name: str,
        change: Callable[[Region, Pipeline], object],
        *,
        create: bool = False,
        prepare: Callable[[Region, Pipeline], Awaitable[None]] | None = None,
    ) -> Region:
        """Apply `change` and the writes it queues, all or nothing. On a race it is run again.

        `prepare` may first read what `change` needs.
        """

        async def attempt(writes: Pipeline) -> Region:
            state = await writes.get(key(name, "state"))
            if state is None and create:
                await writes.watch(REGIONS)  # or regions that start at once could all take the last place
                if await writes.scard(REGIONS) >= self._max_regions:
                    raise TooManyRegions(
                        f"the service holds its limit of {self._max_regions} regions: delete one, or raise "
                        "RAINCAST_MAX_REGIONS"
                    )
                region = Region(name=name)
            else:
                region = _parse(name, state)
            held, queued = region.stacks, region.job and region.job.id
            if prepare:
                try:
                    await prepare(region, writes)
                except Replaced:
                    if await writes.get(key(name, "state")) == state:
                        raise
                    raise WatchError from None  # the race has shown early
            writes.multi()
            change(region, writes)
            writes.set(key(name, "state"), region.model_dump_json())
            if state is None:
                writes.sadd(REGIONS, name)
            if dropped := held - region.stacks:
                writes.unlink(*(key(name, stack) for stack in dropped))
            if region.job and region.job.id != queued:
                writes.xadd(JOBS, {"region": name, "ticket": region.job.id})
            writes.publish(CHANGES, name)
            return region

        # WATCH alone is correct. Taking turns spares many uploads at once from undoing each other's tries.
        async with self._turns.setdefault(name, asyncio.Lock()):
            return await self.redis.transaction(attempt, key(name, "state"), value_from_callable=True)
