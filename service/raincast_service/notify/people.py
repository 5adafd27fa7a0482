"""Delivers each region's bulletins to the operator's destinations.

Each destination reads the bulletins at its own pace, so one that fails holds up no other. An escalation is a
destination that reads them late, and passes on only the red warnings that nobody has acknowledged by then.
"""

import asyncio
import logging
from collections.abc import Sequence
from itertools import groupby

from raincast_service.notify.channels import Letter
from raincast_service.notify.letters import Destination
from raincast_service.notify.sender import Faults, Sender, pause_after
from raincast_service.settings import Settings
from raincast_service.store import outbox
from raincast_service.store.outbox import BULLETINS
from raincast_service.store.regions import Store
from raincast_service.warnings.rules.bulletin import Bulletin
from raincast_service.warnings.rules.warning import RainWarning
from raincast_service.warnings.store import Watches

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
MAX_BULLETINS = 300  # in one message: a day's worth, for a destination that has been away


def _position(entry: bytes) -> tuple[int, ...]:
    return tuple(map(int, entry.split(b"-")))


class People(Sender):
    def __init__(self, store: Store, destinations: Sequence[Destination], settings: Settings) -> None:
        super().__init__(store.redis, outbox.PEOPLE, settings.lease_seconds)
        self._watches, self._destinations, self._url = Watches(store), destinations, settings.public_base
        self._faults = {one.id: Faults(f"The destination {one.label}") for one in destinations}

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        found = self._redis.scan_iter(f"{BULLETINS}*", count=5000, _type="stream")
        regions = {key.decode().removeprefix(BULLETINS) async for key in found}
        running: dict[tuple[str, str], asyncio.Task[None]] = {}
        while True:
            watched = await self._watches.regions()
            names = sorted(regions | watched)
            reads = self._redis.pipeline(transaction=False)
            for name in names:
                reads.xlen(BULLETINS + name)
            waiting = {name for name, size in zip(names, await reads.execute(), strict=True) if size}
            regions = watched | waiting  # a region that is deleted may still have news
            running = {pair: task for pair, task in running.items() if not task.done()}
            for name in waiting:
                for one in await self._behind(name):
                    if (name, one.id) not in running:
                        running[name, one.id] = tasks.create_task(self._catch_up(name, one))
            await asyncio.sleep(POLL_SECONDS)

    async def _behind(self, region: str) -> list[Destination]:
        """Those that have not had all of a region's bulletins. What all have had is removed."""
        stream = BULLETINS + region
        sent = await self._redis.hgetall(f"{stream}:sent")
        own = [one for one in self._destinations if any(route.covers_region(region) for route in one.routes)]
        if not own:
            await self._redis.delete(stream)
            return []
        last = {one.id: _position(sent.get(one.id.encode(), b"0-0")) for one in own}
        milliseconds, number = min(last.values())
        await self._redis.xtrim(stream, minid=f"{milliseconds}-{number + 1}", approximate=False)
        newest = await self._redis.xrevrange(stream, count=1)
        return [one for one in own if newest and last[one.id] < _position(newest[0][0])]

    async def _catch_up(self, region: str, to: Destination) -> None:
        """Send one message with all that is due, however many tries it takes."""
        stream, failures = BULLETINS + region, 0
        while self._sending:
            last = await self._redis.hget(f"{stream}:sent", to.id) or b"0-0"
            due_ms = int((await self._watches.clock() - to.delay_seconds) * 1000)
            if not (entries := await self._redis.xrange(stream, b"(" + last, due_ms, MAX_BULLETINS)):
                return
            read = [(entry, Bulletin.model_validate_json(fields[b"body"])) for entry, fields in entries]
            # An exercise never shares a message with real news.
            read = list(next(groupby(read, lambda pair: pair[1].exercise))[1])
            fresh = [bulletin for entry, bulletin in read if not outbox.is_too_old(entry)]
            letter = await self._letter(region, to, fresh)
            if letter:
                self._faults[to.id].report(fault := await to.channel.send(letter))
                if fault:
                    await asyncio.sleep(pause_after(failures := failures + 1))
                    continue
            if len(fresh) < len(read):
                log.error("News of region %s for %s was dropped, because it is a day old", region, to.label)
            await outbox.force(self._redis, "HSET", f"{stream}:sent", to.id, read[-1][0])
            await self._redis.expire(f"{stream}:sent", 2 * outbox.MAX_AGE_SECONDS)
            return

    async def _letter(self, region: str, to: Destination, bulletins: list[Bulletin]) -> Letter | None:
        if to.delay_seconds:
            bulletins = await self._unacknowledged(region, bulletins)
        properties = {name: own for bulletin in bulletins for name, own in bulletin.properties.items()}
        if any(route.where for route in to.routes):
            names = {warning.place for bulletin in bulletins for warning in bulletin.warnings}
            names |= {name for one in bulletins for notice in one.notices for name in notice.places or ()}
            properties |= await self._watches.properties(region, sorted(names))
        return to.letter(region, bulletins, properties, self._url)

    async def _unacknowledged(self, region: str, bulletins: list[Bulletin]) -> list[Bulletin]:
        """The warnings that turned red in those bulletins and still wait for someone, as they stand now."""
        red = {one.id for bulletin in bulletins for one in bulletin.warnings if _has_turned_red(one)}
        if not red:
            return []
        waiting = [
            one
            for one in (await self._watches.watch(region)).warnings
            if one.id in red and one.rule.level == "red" and not one.acknowledged
        ]
        return [bulletins[-1].model_copy(update={"warnings": waiting, "notices": []})]


def _has_turned_red(warning: RainWarning) -> bool:
    """At its newest changes, which are two if it was raised for rain that had already fallen."""
    newest = warning.alerts[-1]
    return newest.level == "red" and (newest.change != "reached" or warning.notice_minutes == 0)
