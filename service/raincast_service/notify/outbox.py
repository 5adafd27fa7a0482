"""The webhook's messages, from the transaction that causes one until its receiver has taken it.

raincast:outbox           stream of messages
raincast:outbox:wanted    exists if some process has had a webhook in the last day
raincast:outbox:sender    the lock of the one process that sends
"""

import time
from itertools import chain
from typing import NamedTuple

from pydantic_core import to_json
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.asyncio.lock import Lock
from redis.exceptions import OutOfMemoryError

from raincast_service.region.records import token, utc
from raincast_service.store.jobs import queued_at

OUTBOX = "raincast:outbox"
WANTED = "raincast:outbox:wanted"
SENDER = "raincast:outbox:sender"
MAX_MESSAGES = 20_000  # about 15 MB; beyond it the oldest are dropped
MAX_AGE_SECONDS = 24 * 3600

# The message that Redis is full has to get through it. A full Redis refuses a script's writes only until the
# script has run one, and it always runs DEL. So these scripts start by deleting a key that does not exist.
_NEVER_SET = "raincast:outbox:never-set"
_SET = """
redis.call('DEL', KEYS[1])
return redis.call('SET', KEYS[2], unpack(ARGV))
"""
_ADD_ONCE = """
redis.call('DEL', KEYS[1])
if redis.call('SET', KEYS[2], 1, 'NX') and #ARGV > 0 and redis.call('EXISTS', KEYS[3]) == 1 then
    redis.call('XADD', KEYS[4], '*', unpack(ARGV))
end
"""


class Message(NamedTuple):
    id: str
    body: bytes


def fields(subject: str, kind: str, data: object) -> dict[str, str | bytes]:
    """Messages with one `subject` are delivered in order."""
    body = to_json({"type": kind, "timestamp": utc(time.time()), "data": data})
    return {"id": f"msg_{token()}", "subject": subject, "body": body}


def add(writes: Pipeline, message: dict[str, str | bytes]) -> None:
    writes.xadd(OUTBOX, message, maxlen=MAX_MESSAGES, approximate=False).expire(OUTBOX, MAX_AGE_SECONDS)


async def add_once(redis: Redis, marker: str, message: dict[str, str | bytes] | None) -> None:
    """Set the key `marker` and queue a message, unless it is set already. This works while Redis is full."""
    await redis.eval(_ADD_ONCE, 4, _NEVER_SET, marker, WANTED, OUTBOX, *chain(*(message or {}).items()))


async def is_full(redis: Redis) -> bool:
    """Whether Redis refuses writes for lack of memory. Nothing is written to find out."""
    try:
        await redis.set(_NEVER_SET, "", xx=True)
    except OutOfMemoryError:
        return True
    return False


class SenderLock(Lock):
    """It can be taken while Redis is full."""

    async def do_acquire(self, token: str | bytes) -> bool:
        return bool(
            await self.redis.eval(_SET, 2, _NEVER_SET, SENDER, token, "NX", "PX", int(self.timeout * 1000))
        )


class Outbox:
    """The sender's end."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def want(self) -> None:
        """Have every process queue messages, also one that has no webhook itself."""
        await self._redis.eval(_SET, 2, _NEVER_SET, WANTED, 1, "EX", MAX_AGE_SECONDS)

    async def after(self, entry: bytes, wait_seconds: float) -> list[tuple[bytes, bytes]]:
        """The next entries, each with its subject."""
        streams = await self._redis.xread({OUTBOX: entry}, count=1000, block=int(wait_seconds * 1000))
        return [(found, message[b"subject"]) for _, entries in streams for found, message in entries]

    async def message(self, entry: bytes) -> Message | None:
        """None if it was dropped to make room, or is too old to send."""
        found = await self._redis.xrange(OUTBOX, entry, entry)
        if not found or time.time() - queued_at(entry) > MAX_AGE_SECONDS:
            return None
        return Message(found[0][1][b"id"].decode(), found[0][1][b"body"])

    async def remove(self, entry: bytes) -> None:
        await self._redis.xdel(OUTBOX, entry)
