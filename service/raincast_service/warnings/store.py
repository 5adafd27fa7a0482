"""Places and warnings in Redis. They lie beside a region's state, which every poll has to parse.

    raincast:region:NAME:watch:state         JSON of a `Watch`
    raincast:region:NAME:watch:places        hash of `Place`s
    raincast:region:NAME:watch:geometries    hash of their GeoJSON geometries
    raincast:region:NAME:watch:history       sorted set of the warnings that have ended, by when
    raincast:region:NAME:watch:changes       sorted set of the newest changes, by their event's number
    raincast:region:NAME:watch:rain          each place's rain; see `place_rain`
    raincast:region:NAME:watch:full          set while Redis is full, and until the watch is next written
    raincast:watch:due                       sorted set of watched regions, by when each turns stale

Each change is one transaction on the region's state, which also queues its events and messages.
What is overdue is judged by Redis's clock, so processes whose clocks differ still agree.
"""

import json
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from redis.asyncio.client import Pipeline
from redis.exceptions import OutOfMemoryError

from raincast_service.errors import RaincastError, TooLarge
from raincast_service.region.records import Event, utc
from raincast_service.region.state import FORMAT, NotFound, Region
from raincast_service.store import migrations, outbox
from raincast_service.store.regions import WATCH_DUE, Store, UnknownFormat, key
from raincast_service.warnings.rules.bulletin import Bulletin
from raincast_service.warnings.rules.places import MAX_PLACES, MAX_RULES, Geometry, Place, check_limits
from raincast_service.warnings.rules.warning import EXERCISE, RainWarning
from raincast_service.warnings.rules.watch import Notice, WarningChange, Watch

HISTORY_SECONDS = 30 * 24 * 3600
MAX_HISTORY = 10_000
MAX_CHANGES = 2 * MAX_PLACES * MAX_RULES  # one forecast can have every rule raised and reached
CHANGES_SECONDS = 24 * 3600

Edits = Mapping[str, tuple[Place, Geometry] | None]  # None removes a place


class _Versioned(BaseModel):
    format: int = 3  # which had no number


def _key(region: str, part: str) -> str:
    return key(region, f"watch:{part}")


def _watch(region: str, state: bytes | None, was_full: object) -> Watch:
    watch = _parse(region, state)
    if was_full:
        watch.blind, watch.interrupted = "full", True
    return watch


def _parse(region: str, state: bytes | None) -> Watch:
    if state is None:
        return Watch(region=region)
    if (found := _Versioned.model_validate_json(state).format) > FORMAT:
        raise UnknownFormat(
            f"the warnings of region {region!r} are stored in format {found}, and this release reads up to "
            f"format {FORMAT}: upgrade raincast"
        )
    if found < FORMAT:
        return Watch.model_validate(migrations.upgrade_watch(json.loads(state)))
    return Watch.model_validate_json(state)


def _places(found: Mapping[bytes, bytes]) -> dict[str, Place]:
    return {name.decode(): Place.model_validate_json(place) for name, place in sorted(found.items())}


def _no_place(region: str, name: str) -> NotFound:
    return NotFound(f"region {region!r} has no place {name!r}; /v1/regions/{region}/places lists them")


class Watches:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis

    async def regions(self) -> set[str]:
        """Those that have had places."""
        return {name.decode() for name in await self._redis.zrange(WATCH_DUE, 0, -1)}

    async def watch(self, region: str) -> Watch:
        return _watch(region, *await self._redis.mget(_key(region, "state"), _key(region, "full")))

    async def clock(self) -> float:
        seconds, microseconds = await self._redis.time()
        return seconds + microseconds / 1e6

    async def names(self, region: str) -> list[str]:
        return sorted(name.decode() for name in await self._redis.hkeys(_key(region, "places")))

    async def places(self, region: str) -> dict[str, tuple[Place, bytes]]:
        """Each with its geometry's JSON."""
        reads = self._redis.pipeline().hgetall(_key(region, "places")).hgetall(_key(region, "geometries"))
        places, geometries = await reads.execute()
        return {name: (place, geometries[name.encode()]) for name, place in _places(places).items()}

    async def chosen(self, region: str, names: list[str]) -> dict[str, Place]:
        """The places of those names, or all if none is given."""
        places = _places(await self._redis.hgetall(_key(region, "places")))
        if missing := [name for name in names if name not in places]:
            raise _no_place(region, missing[0])
        return {name: places[name] for name in names} or places

    async def properties(self, region: str, names: list[str]) -> dict[str, dict[str, Any]]:
        """Of those of the places that exist."""
        found = await self._redis.hmget(_key(region, "places"), names) if names else []
        return {
            name: json.loads(one).get("properties", {}) for name, one in zip(names, found, strict=True) if one
        }

    async def place(self, region: str, name: str) -> tuple[Place, Geometry]:
        reads = self._redis.pipeline().hget(_key(region, "places"), name)
        place, geometry = await reads.hget(_key(region, "geometries"), name).execute()
        if place is None:
            raise _no_place(region, name)
        return Place.model_validate_json(place), json.loads(geometry)

    async def record(
        self, region: str, seconds: float = HISTORY_SECONDS
    ) -> tuple[list[RainWarning], list[bytes]]:
        """The warnings in force, and the JSON of those that ended in the last `seconds`, newest first."""
        reads = self._redis.pipeline().mget(_key(region, "state"), _key(region, "full"))
        reads.zrevrangebyscore(_key(region, "history"), math.inf, time.time() - seconds)
        state, ended = await reads.execute()
        return _watch(region, *state).warnings[::-1], ended

    async def warning(self, region: str, warning_id: str) -> RainWarning:
        """In force or ended."""
        in_force, ended = await self.record(region)
        start = b'{"id":%b' % to_json(warning_id)  # which spares parsing the others
        found = [one for one in in_force if one.id == warning_id]
        found += [RainWarning.model_validate_json(one) for one in ended if one.startswith(start)]
        if not found:
            raise NotFound(f"region {region!r} has no warning {warning_id[:80]!r}")
        return found[0]

    async def take_history(self, region: str) -> list[bytes]:
        """Empties it, for a caller that keeps more warnings than the history can."""
        ended = await self._redis.zpopmin(_key(region, "history"), MAX_HISTORY)
        if len(ended) == MAX_HISTORY:
            raise TooLarge(f"{MAX_HISTORY:,} warnings or more ended at once, which is too many to keep")
        return [warning for warning, _ in ended]

    async def changes(self, region: str, event: Event, after: int) -> list[tuple[int, str]]:
        """The number and the JSON of each change that an event stands for."""
        first = max(event.number - event.warnings, after) + 1
        found = await self._redis.zrangebyscore(_key(region, "changes"), first, event.number)
        parts = (change.decode().partition(" ") for change in found)
        return [(int(number), data) for number, _, data in parts]

    async def edit(self, name: str, edits: Edits) -> None:
        """All or nothing. A worker then assesses the places, without waiting for the next scan."""
        old: dict[str, Place] = {}

        def change(region: Region, watch: Watch, writes: Pipeline) -> list[WarningChange]:
            new = dict(old)
            for label, edit in edits.items():
                if edit:
                    new[label] = edit[0]
                elif not new.pop(label, None):
                    raise _no_place(name, label)
            vertices, km2 = sum(one.vertices for one in new.values()), sum(one.km2 for one in new.values())
            check_limits(places=len(new), vertices=vertices, km2=km2)
            if new == old:
                return []
            for label, edit in edits.items():
                if not edit:
                    writes.hdel(_key(name, "places"), label).hdel(_key(name, "geometries"), label)
                elif edit[0] != old.get(label):
                    writes.hset(_key(name, "places"), label, edit[0].model_dump_json())
                    writes.hset(_key(name, "geometries"), label, to_json(edit[1]))
            region.call_worker()
            return watch.edit(old, new, region.totals.until or 0, utc(int(time.time())))

        await self.update(name, change, old)

    async def acknowledge(self, name: str, warning_id: str, by: str) -> RainWarning:
        found = []

        def change(_: Region, watch: Watch, __: Pipeline) -> list[WarningChange]:
            found.append(watch.find(warning_id))
            return watch.acknowledge(warning_id, by, utc(int(time.time())))

        await self.update(name, change)
        return found[-1]

    async def withdraw_all(self, name: str) -> None:
        """Before a region is deleted, which must also work if it is damaged or Redis is full."""
        with suppress(RaincastError, ValidationError, OutOfMemoryError):
            if (await self.watch(name)).warnings:
                await self.edit(name, dict.fromkeys(await self.names(name)))

    async def sweep(self) -> None:
        """Turn blind the regions that get no job: their forecasts have stopped, or Redis is full."""
        if await outbox.is_full(self._redis):
            chore, names = self._report_full, await self.regions()
        else:
            clock = await self.clock()
            chore = partial(self._expire, clock)
            names = {name.decode() for name in await self._redis.zrangebyscore(WATCH_DUE, 0, clock)}
        for name in names:
            with suppress(RaincastError, ValidationError):  # just deleted, or not for this release to read
                await chore(name)

    async def _expire(self, clock: float, name: str) -> None:
        def check(region: Region, watch: Watch, _: Pipeline) -> list[WarningChange]:
            reason = watch.why_blind(region, clock)
            return watch.lose(reason, region) if reason else []

        await self.update(name, check)

    async def _report_full(self, name: str) -> None:
        """No transaction can run, so a marker stands in for the change until one can."""
        if await self._redis.exists(_key(name, "full")) or not await self._redis.exists(_key(name, "places")):
            return
        watch, region = await self.watch(name), await self._store.region(name)
        watch.lose("full", region)
        watch.mark(exercise=region.settings.drill)
        if bulletin := Bulletin.of(watch, [], {}):
            news = _notice_message(watch, watch.notices[0]), bulletin.model_dump_json()
            await outbox.add_once(self._redis, _key(name, "full"), name, news if _sends(region) else None)

    async def update(
        self,
        name: str,
        change: Callable[[Region, Watch, Pipeline], list[WarningChange]],
        places: dict[str, Place] | None = None,
    ) -> None:
        """`places` is filled with the region's, before `change` is called."""
        state, was_full, webhook, people = None, False, False, False

        async def read(_: Region, reads: Pipeline) -> None:
            nonlocal state, was_full, webhook, people
            state, was_full, webhook, people = await reads.mget(
                _key(name, "state"), _key(name, "full"), outbox.WEBHOOK.wanted, outbox.PEOPLE.wanted
            )
            if places is not None:
                places.clear()
                places.update(_places(await reads.hgetall(_key(name, "places"))))

        def write(region: Region, writes: Pipeline) -> None:
            watch = _watch(name, state, was_full)
            if was_full:
                writes.delete(_key(name, "full"))
            watch.mark(exercise=region.settings.drill)
            changes = change(region, watch, writes)
            writes.set(_key(name, "state"), watch.model_dump_json(round_trip=True))
            writes.zadd(WATCH_DUE, {name: math.inf if watch.interrupted else watch.expires_at(region)})
            if changes:
                _announce(region, changes, writes)
                _keep(name, [warning for _, warning in changes if warning.ended_at], writes)
            if webhook and _sends(region):
                messages = [
                    outbox.fields(f"{name}/{one.place}", f"warning.{kind}", one) for kind, one in changes
                ]
                outbox.add(writes, messages + [_notice_message(watch, notice) for notice in watch.notices])
            if people and _sends(region) and (bulletin := Bulletin.of(watch, changes, places or {})):
                outbox.add_bulletin(writes, name, bulletin.model_dump_json(round_trip=True))

        await self._store.update(name, write, prepare=read)


def _sends(region: Region) -> bool:
    return region.settings.drill or not region.settings.replay


def _notice_message(watch: Watch, notice: Notice) -> dict[str, str | bytes]:
    data = {
        "region": watch.region,
        "reason": notice.reason,
        "places": notice.places,
        "issued_at": None if watch.issued_at is None else utc(watch.issued_at),
        "exercise": watch.exercise,
        "text": EXERCISE * watch.exercise + notice.text,
    }
    return outbox.fields(watch.region, f"watch.{notice.kind}", data)


def _announce(region: Region, changes: list[WarningChange], writes: Pipeline) -> None:
    """The region's state gets one event for all of them."""
    region.announce(int(time.time()), warnings=len(changes))
    numbered = {
        b"%d %b" % (number, to_json({"change": kind, **warning.model_dump()})): number
        for number, (kind, warning) in enumerate(changes, region.events[-1].number - len(changes) + 1)
    }
    recent = _key(region.name, "changes")
    writes.zadd(recent, numbered).zremrangebyrank(recent, 0, -MAX_CHANGES - 1).expire(recent, CHANGES_SECONDS)


def _keep(region: str, ended: list[RainWarning], writes: Pipeline) -> None:
    if ended:
        history, now = _key(region, "history"), time.time()
        writes.zadd(history, {warning.model_dump_json(): now for warning in ended})
        writes.zremrangebyscore(history, 0, now - HISTORY_SECONDS).expire(history, HISTORY_SECONDS)
        writes.zremrangebyrank(history, 0, -MAX_HISTORY - 1)
