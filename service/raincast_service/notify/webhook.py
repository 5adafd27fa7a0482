"""Delivers the outbox to the operator's URL, as Standard Webhooks (standardwebhooks.com) describes."""

import asyncio
import base64
import hmac
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import httpx
from redis.asyncio import Redis

from raincast_service.notify.lanes import Lane, Lanes
from raincast_service.notify.sender import Faults, Sender, pause_after
from raincast_service.settings import Settings
from raincast_service.store.outbox import WEBHOOK, Message, Outbox

TIMEOUT_SECONDS = 15
MAX_RETRY_AFTER_SECONDS = 600
# This many deliveries are waited for at once, each only briefly, so that those that hang delay no other.
SLOTS, PATIENCE_SECONDS = 8, 0.25


def signed_headers(message: Message, keys: list[bytes], now: int) -> dict[str, str]:
    content = f"{message.id}.{now}.".encode() + message.body
    signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": str(now),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


def retry_after(header: str) -> float:
    """The seconds that it asks for, as a number or as a date."""
    with suppress(ValueError, OverflowError):
        seconds = (
            float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
        )
        return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)
    return 0


class Webhook(Sender):
    """A message that fails holds up only the later ones about its place. A 429 holds up all of them."""

    def __init__(self, redis: Redis, http: httpx.AsyncClient, url: str, settings: Settings) -> None:
        super().__init__(redis, WEBHOOK, settings.lease_seconds)
        self._http, self._url, self._keys = http, url, settings.webhook_keys
        self._outbox, self._faults = Outbox(redis), Faults("The webhook's receiver")
        self._refusals = 0  # 429s since a message was last taken
        self._resume_at = 0.0  # by the monotonic clock

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        lanes, entry = Lanes(), b"0"
        tasks.create_task(self._start_deliveries(tasks, lanes))
        while True:
            for message in await self._outbox.after(entry, wait_ms=1000):
                lanes.add(message)
                entry = message.entry

    async def _start_deliveries(self, tasks: asyncio.TaskGroup, lanes: Lanes) -> None:
        slots = asyncio.Semaphore(SLOTS)
        while self._sending:
            await slots.acquire()
            lane = await lanes.take()
            if (pause := self._resume_at - time.monotonic()) > 0:
                lanes.release(lane, done=False)  # a more urgent one may come meanwhile
                slots.release()
                await asyncio.sleep(pause)
                continue
            waiting = tasks.create_task(
                asyncio.wait([tasks.create_task(self._deliver(lanes, lane))], timeout=PATIENCE_SECONDS)
            )
            waiting.add_done_callback(lambda _: slots.release())
            if self._refusals:  # one at a time, until the receiver takes one again
                await waiting

    async def _deliver(self, lanes: Lanes, lane: Lane) -> None:
        entry = lane.waiting[0].entry
        message = await self._outbox.message(entry)
        asked = await self._post(message) if message else None
        if asked is None:
            await self._outbox.remove(entry)
            lanes.release(lane, done=True)
        else:
            lane.failures += 1
            pause = max(asked, pause_after(lane.failures))
            asyncio.get_running_loop().call_later(pause, lambda: lanes.release(lane, done=False))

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
            self._faults.report(type(error).__name__)  # its text may name the URL
            return 0
        self._faults.report(None if reply.is_success else f"status {reply.status_code}")
        now = time.monotonic()
        if reply.is_success:
            if now >= self._resume_at:
                self._refusals = 0
            return None
        asked = retry_after(reply.headers.get("retry-after", ""))
        if reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            self._refusals += now >= self._resume_at  # those that were under way together count as one
            self._resume_at = max(self._resume_at, now + (asked or pause_after(self._refusals)))
        return asked
