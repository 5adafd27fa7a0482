"""Messages, from the transaction that causes them until they have been delivered.

raincast:outbox                  stream of the webhook's messages
raincast:bulletins:NAME          stream of a region's news for people, with one entry for each transaction
raincast:bulletins:NAME:sent     hash of the last entry that each destination has had
raincast:outbox:wanted           exists if some process has had a webhook in the last day
raincast:outbox:people:wanted    the same for a file of people to notify
raincast:outbox:sender           the lock of the one process that sends to the webhook
raincast:outbox:people:sender    the same for people
raincast:heartbeat               set by a job that has assessed a forecast, until the heartbeat is sent

Bulletins lie outside the region's own keys, so that the last of them outlive a region that is deleted.
"""

import logging
import time
from collections import Counter
from typing import Any, NamedTuple

from pydantic_core import to_json
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.exceptions import OutOfMemoryError

from raincast_service.region.records import token, utc
from raincast_service.store.jobs import queued_at

log = logging.getLogger(__name__)

OUTBOX = "raincast:outbox"
BULLETINS = "raincast:bulletins:"
HEARTBEAT = "raincast:heartbeat"
MAX_MESSAGES = 20_000
MAX_AGE_SECONDS = 24 * 3600
PAGE = 1000

# How readily a type of message gives way to others, in sending and when the outbox is full.
URGENT, USUAL, ROUTINE = range(3)
_RANKS = {
    "warning.raised": URGENT,
    "warning.reached": URGENT,
    "watch.interrupted": URGENT,
    "warning.unknown": ROUTINE,
    "warning.resumed": ROUTINE,
}

# The message that Redis is full has to get through it. A full Redis refuses a script's writes only until the
# script has run one, and it always runs DEL. So these scripts start by deleting a key that does not exist.
_NEVER_SET = "raincast:outbox:never-set"
_FORCE = """
redis.call('DEL', KEYS[1])
return redis.call(ARGV[1], KEYS[2], unpack(ARGV, 2))
"""
_ADD_ONCE = """
redis.call('DEL', KEYS[1])
if redis.call('SET', KEYS[2], 1, 'NX') and #ARGV > 0 then
    if redis.call('EXISTS', KEYS[3]) == 1 then redis.call('XADD', KEYS[4], '*', unpack(ARGV, 2)) end
    if redis.call('EXISTS', KEYS[5]) == 1 then redis.call('XADD', KEYS[6], '*', 'body', ARGV[1]) end
end
"""


class Audience(NamedTuple):
    """The keys by which processes agree whether to queue messages for it, and who sends them."""

    wanted: str
    sender: str


WEBHOOK = Audience("raincast:outbox:wanted", "raincast:outbox:sender")
PEOPLE = Audience("raincast:outbox:people:wanted", "raincast:outbox:people:sender")


class Message(NamedTuple):
    id: str
    body: bytes


class Waiting(NamedTuple):
    entry: bytes
    subject: bytes
    rank: int


def fields(subject: str, kind: str, data: object) -> dict[str, str | bytes]:
    """Messages with one `subject` are delivered in order."""
    body = to_json({"type": kind, "timestamp": utc(time.time()), "data": data})
    return {"id": f"msg_{token()}", "subject": subject, "body": body}


def add(writes: Pipeline, messages: list[dict[str, str | bytes]]) -> None:
    for message in messages:
        writes.xadd(OUTBOX, message)
    if messages:
        writes.expire(OUTBOX, MAX_AGE_SECONDS)


def add_bulletin(writes: Pipeline, region: str, bulletin: str) -> None:
    writes.xadd(BULLETINS + region, {"body": bulletin}).expire(BULLETINS + region, 2 * MAX_AGE_SECONDS)


async def add_once(
    redis: Redis, marker: str, region: str, news: tuple[dict[str, str | bytes], str] | None
) -> None:
    """Set the key `marker` and queue a message and a bulletin, unless it is set. Redis may be full."""
    keys = _NEVER_SET, marker, WEBHOOK.wanted, OUTBOX, PEOPLE.wanted, BULLETINS + region
    values = [news[1], *(part for field in news[0].items() for part in field)] if news else []
    await redis.eval(_ADD_ONCE, len(keys), *keys, *values)


async def force(redis: Redis, command: str, key: str, *values: str | bytes | int) -> Any:
    """A small write that works even while Redis is full."""
    return await redis.eval(_FORCE, 2, _NEVER_SET, key, command, *values)


async def want(redis: Redis, audience: Audience) -> None:
    """Have every process queue messages for it, also one that cannot send them itself."""
    await force(redis, "SET", audience.wanted, 1, "EX", MAX_AGE_SECONDS)


async def is_full(redis: Redis) -> bool:
    """Whether Redis refuses writes for lack of memory. Nothing is written to find out."""
    try:
        await redis.set(_NEVER_SET, "", xx=True)
    except OutOfMemoryError:
        return True
    return False


def is_too_old(entry: bytes) -> bool:
    return time.time() - queued_at(entry) > MAX_AGE_SECONDS


class Outbox:
    """The webhook's end."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def after(self, entry: bytes, wait_ms: int | None = None) -> list[Waiting]:
        streams = await self._redis.xread({OUTBOX: entry}, count=PAGE, block=wait_ms)
        return [
            # A body starts with its type, as in {"type":"warning.raised".
            Waiting(found, one[b"subject"], _RANKS.get(one[b"body"].split(b'"', 4)[3].decode(), USUAL))
            for _, entries in streams
            for found, one in entries
        ]

    async def message(self, entry: bytes) -> Message | None:
        """None if it was dropped to make room, or is too old to send."""
        if not (found := await self._redis.xrange(OUTBOX, entry, entry)):
            return None
        if is_too_old(entry):
            log.error("A webhook message was dropped, because it is a day old")
            return None
        return Message(found[0][1][b"id"].decode(), found[0][1][b"body"])

    async def remove(self, entry: bytes) -> None:
        await self._redis.xdel(OUTBOX, entry)

    async def shed(self) -> None:
        """Keep to the limit. Routine messages go first, and of those the oldest."""
        if await self._redis.xlen(OUTBOX) <= MAX_MESSAGES:
            return
        waiting: list[Waiting] = []
        while page := await self.after(waiting[-1].entry if waiting else b"0"):
            waiting += page
        waiting.sort(key=lambda one: -one.rank)
        if (dropped := waiting[:-MAX_MESSAGES]) and await self._redis.xdel(
            OUTBOX, *(one.entry for one in dropped)
        ):
            ranks = Counter(one.rank for one in dropped)
            log.error(
                "The webhook's outbox is full, so %d messages were dropped: %d routine and %d urgent",
                len(dropped),
                ranks[ROUTINE],
                ranks[URGENT],
            )
