"""Delivers the outbox to the operator's URL, as Standard Webhooks (standardwebhooks.com) describes."""

import asyncio
import base64
import hmac
import logging
import random
import time
from collections import deque
from contextlib import suppress

import httpx
from redis.asyncio import Redis
from redis.exceptions import RedisError

from raincast_service.notify.outbox import SENDER, Message, Outbox, SenderLock
from raincast_service.settings import Settings

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
MAX_IN_FLIGHT = 8
# The specification suggests pauses of hours, but by then a warning is of no use.
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1, 60
MAX_RETRY_AFTER_SECONDS = 600


def signed_headers(message: Message, keys: list[bytes], now: int) -> dict[str, str]:
    content = f"{message.id}.{now}.".encode() + message.body
    signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": str(now),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


class Webhook:
    """One process sends at a time. A message that fails holds up only the later ones about its place."""

    def __init__(self, redis: Redis, http: httpx.AsyncClient, url: str, settings: Settings) -> None:
        self._http, self._url, self._keys = http, url, settings.webhook_keys
        self.outbox = Outbox(redis)
        self._lock = SenderLock(redis, SENDER, timeout=settings.lease_seconds, thread_local=False)
        self._renew_seconds = settings.lease_seconds / 4
        self._in_flight = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._fault: str | None = None
        # Its tasks look at this too, because a call to Redis can swallow a cancellation.
        self._sending = False

    async def run(self) -> None:
        """Sends for as long as it holds the lock, if it gets it."""
        await self.outbox.want()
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
            await self.outbox.want()

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        waiting: dict[bytes, deque[bytes]] = {}  # each subject's entries, while a task works through them

        async def work_through(subject: bytes) -> None:
            while waiting[subject]:
                await self._deliver(waiting[subject].popleft())
            del waiting[subject]

        entry = b"0"
        while True:
            for entry, subject in await self.outbox.after(entry, wait_seconds=1):  # noqa: B020
                if subject not in waiting:
                    waiting[subject] = deque()
                    tasks.create_task(work_through(subject))
                waiting[subject].append(entry)

    async def _deliver(self, entry: bytes) -> None:
        pause = FIRST_PAUSE_SECONDS
        while self._sending:
            async with self._in_flight:
                if not (message := await self.outbox.message(entry)):
                    log.error("A webhook message was dropped: it is a day old, or the outbox is full")
                retry_after = await self._post(message) if message else None
                if retry_after is None:
                    await self.outbox.remove(entry)
                    return
            await asyncio.sleep(max(retry_after, pause * random.uniform(0.75, 1)))
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def _post(self, message: Message) -> float | None:
        """None if the receiver took it, and otherwise how many seconds it asks to be left alone."""
        headers = signed_headers(message, self._keys, int(time.time()))
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._http.stream("POST", self._url, content=message.body, headers=headers) as reply,
            ):
                pass  # the body is not read, so its size and its speed do not matter
        except (httpx.HTTPError, TimeoutError) as error:
            self._report(type(error).__name__)  # its text may name the URL
            return 0
        self._report(None if reply.is_success else f"status {reply.status_code}")
        if reply.is_success:
            return None
        asked = reply.headers.get("retry-after", "")
        return min(float(asked), MAX_RETRY_AFTER_SECONDS) if asked.isdecimal() else 0

    def _report(self, fault: str | None) -> None:
        """Only changes, because a receiver that is away fails every message again and again."""
        if fault and fault != self._fault:
            log.warning("The webhook's receiver did not take a message (%s); it will be sent again", fault)
        elif self._fault and not fault:
            log.info("The webhook's receiver takes messages again")
        self._fault = fault
