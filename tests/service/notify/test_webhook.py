import asyncio
from contextlib import suppress

import httpx
from redis.asyncio.lock import Lock

from raincast_service.notify.webhook import Webhook
from raincast_service.settings import Settings
from raincast_service.store.regions import connect


def test_the_sender_stops_even_if_a_call_to_redis_swallows_its_cancellation(redis_server, monkeypatch):
    """Python 3.11's wait_for does that when the reply and the cancellation come together."""
    settings, renewals = Settings(redis_url=redis_server.url, lease_seconds=1), []

    async def stop_while_renewing():
        renewing = asyncio.Event()

        async def reacquire(_):
            renewals.append(1)
            assert len(renewals) == 1, "it went on"
            renewing.set()
            with suppress(asyncio.CancelledError):
                await asyncio.Future()

        monkeypatch.setattr(Lock, "reacquire", reacquire)
        async with connect(settings) as redis, httpx.AsyncClient() as http:
            task = asyncio.create_task(Webhook(redis, http, "http://127.0.0.1/", settings).run())
            await renewing.wait()
            while not task.done():
                task.cancel()
                await asyncio.wait([task], timeout=1)
            assert task.cancelled()

    asyncio.run(stop_while_renewing())
