"""What the webhook and the messages to people share: one process sends at a time, and tries again."""

import asyncio
import logging
import random
from abc import ABC, abstractmethod
from contextlib import suppress

from redis.asyncio import Redis
from redis.asyncio.lock import Lock
from redis.exceptions import RedisError

from raincast_service.store import outbox

log = logging.getLogger(__name__)

# Standard Webhooks suggests pauses of hours, but by then a warning is of no use.
MAX_PAUSE_SECONDS = 60


def pause_after(failures: int) -> float:
    """About a second after the first, and twice as long after each of the next."""
    return min(2 ** min(failures - 1, 10), MAX_PAUSE_SECONDS) * random.uniform(0.75, 1)


class Faults:
    """Logs only changes, because a receiver that is away fails every message again and again."""

    def __init__(self, receiver: str) -> None:
        self._receiver = receiver
        self._fault: str | None = None

    def report(self, fault: str | None) -> None:
        if fault and fault != self._fault:
            log.warning("%s did not take a message (%s); it will be sent again", self._receiver, fault)
        elif self._fault and not fault:
            log.info("%s takes messages again", self._receiver)
        self._fault = fault


class _SenderLock(Lock):
    """It can be taken while Redis is full."""

    async def do_acquire(self, token: str | bytes) -> bool:
        return bool(
            await outbox.force(self.redis, "SET", self.name, token, "NX", "PX", int(self.timeout * 1000))
        )


class Sender(ABC):
    def __init__(self, redis: Redis, audience: outbox.Audience, lease_seconds: float) -> None:
        self._redis, self._audience = redis, audience
        self._lock = _SenderLock(redis, audience.sender, timeout=lease_seconds, thread_local=False)
        self._renew_seconds = lease_seconds / 4
        # Its tasks look at this too, because a call to Redis can swallow a cancellation.
        self._sending = False

    async def want(self) -> None:
        await outbox.want(self._redis, self._audience)

    async def run(self) -> None:
        """Sends for as long as it holds the lock, if it gets it."""
        await self.want()
        if await self._lock.acquire(blocking=False):
            try:
                async with asyncio.TaskGroup() as tasks:
                    self._sending = True
                    tasks.create_task(self._keep_lock())
                    try:
                        await self._dispatch(tasks)
                    finally:
                        self._sending = False
            finally:
                with suppress(RedisError):
                    await self._lock.release()

    async def _keep_lock(self) -> None:
        while self._sending:
            await asyncio.sleep(self._renew_seconds)
            await self._lock.reacquire()
            await self.want()

    @abstractmethod
    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        """Send what waits and what comes, until it is cancelled."""
