import asyncio
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate

import httpx
import pytest
from hooks import receiving
from redis.asyncio.lock import Lock

from raincast_service.errors import RaincastError
from raincast_service.notify import webhook
from raincast_service.notify.connection import client_for, proxy_for
from raincast_service.notify.webhook import Webhook, retry_after
from raincast_service.settings import Settings
from raincast_service.store import outbox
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


async def queue(store, kind, places):
    writes = store.redis.pipeline()
    outbox.add(writes, [outbox.fields(str(one), kind, {"region": "r", "place": one}) for one in places])
    await writes.execute()


async def reaching(probe):
    async with asyncio.timeout(120):
        while not probe():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def sending(store, hook):
    async with client_for(url := hook.settings["webhook_url"]) as http:
        task = asyncio.create_task(Webhook(store.redis, http, url, Settings(**hook.settings)).run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])


@pytest.mark.anyio
async def test_routine_messages_give_way_to_a_raised_warning(store, monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MAX_MESSAGES", 100)
    await queue(store, "warning.raised", ["first"])
    await queue(store, "warning.unknown", range(250))
    await queue(store, "warning.raised", ["last"])
    await outbox.Outbox(store.redis).shed()
    assert "152 messages were dropped: 152 routine and 0 urgent" in caplog.text
    with receiving() as hook:
        async with sending(store, hook):
            await reaching(lambda: len(hook.messages) == 100)
    places = [one["data"]["place"] for one in hook.messages]
    assert set(places) == {"first", "last", *range(152, 250)}
    assert places.index("last") < 50  # it was queued behind all of them


@pytest.mark.anyio
async def test_deliveries_that_hang_hold_up_no_other(store, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 3600)
    await queue(store, "warning.raised", [*range(24), "other"])
    with receiving() as hook:
        hook.answer = lambda _: (awake.wait(), (204, {}))[1]
        awake = threading.Event()
        async with sending(store, hook):
            await reaching(lambda: len(hook.messages) == 25)
        awake.set()


@pytest.mark.anyio
async def test_a_429_holds_back_every_place_until_one_message_is_taken(store, monkeypatch):
    monkeypatch.setattr(webhook, "PATIENCE_SECONDS", 60)  # so that a slow machine starts no more than eight
    await queue(store, "warning.raised", range(60))
    with receiving() as hook:
        tries = []

        def answer(_):
            tries.append(time.monotonic())
            return (429, {"Retry-After": "1"}) if len(tries) <= 9 else (204, {})

        hook.answer = answer
        async with sending(store, hook):
            await reaching(lambda: len(tries) == 69)
    assert tries[8] - tries[0] >= 1 and tries[9] - tries[8] >= 1
    assert Counter(Counter(one["data"]["place"] for one in hook.messages).values()) == {1: 51, 2: 9}


def test_retry_after_may_be_a_date():
    assert retry_after(formatdate(time.time() + 300, usegmt=True)) == pytest.approx(300, abs=30)
    assert [retry_after(text) for text in ("7", "99999", "soon", "")] == [7, 600, 0, 0]


def test_no_proxy_takes_ranges_and_a_bad_proxy_is_refused_unquoted(monkeypatch):
    monkeypatch.setenv("http_proxy", proxy := "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "fd00::/8, .example.org")
    hosts = "[fd00::1]", "ops.example.org:81", "[2001:db8::1]"
    assert [proxy_for(httpx.URL(f"http://{host}/")) for host in hosts] == [None, None, proxy]
    client_for("http://127.0.0.1/")
    monkeypatch.setenv("http_proxy", "ftp://me:private@127.0.0.1")
    with pytest.raises(RaincastError, match="HTTP_PROXY") as error:
        client_for("http://127.0.0.1/")
    assert "private" not in str(error.value)
