"""Tells an outside monitor that forecasts and warnings are being made. Silence is the alarm."""

import asyncio
import logging

import httpx
from redis.asyncio import Redis

from raincast_service.store.outbox import HEARTBEAT

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10


async def beat(redis: Redis, http: httpx.AsyncClient, url: str) -> None:
    """One ping from one process, if a job has assessed a new forecast since the last."""
    if not await redis.delete(HEARTBEAT):
        return
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS), http.stream("GET", url) as reply:
            fault = None if reply.is_success else f"status {reply.status_code}"
    except (httpx.HTTPError, TimeoutError) as error:
        fault = type(error).__name__  # its text may name the URL
    if fault:
        log.warning("The heartbeat was not taken (%s)", fault)
