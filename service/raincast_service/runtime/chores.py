"""What warnings need between jobs. Every process takes part, so that any one that lives is enough."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from redis.exceptions import RedisError

from raincast_service.notify import heartbeat
from raincast_service.notify.connection import client_for
from raincast_service.notify.sender import Sender
from raincast_service.notify.webhook import Webhook
from raincast_service.settings import Settings
from raincast_service.store.outbox import Outbox
from raincast_service.store.regions import Store
from raincast_service.warnings.store import Watches

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1
HEARTBEAT_SECONDS = 5


@asynccontextmanager
async def warning_chores(store: Store, settings: Settings) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        senders = [_people(store, settings)] if settings.notify_file else []
        if settings.webhook_url:
            url = str(settings.webhook_url.get_secret_value())
            http = await stack.enter_async_context(client_for(url))
            senders.append(Webhook(store.redis, http, url, settings))
        for sender in senders:
            with suppress(RedisError):
                await sender.want()  # before this process can change a warning
            await stack.enter_async_context(_repeated(sender.run, settings.lease_seconds / 4))
        if settings.heartbeat_url:
            url = str(settings.heartbeat_url.get_secret_value())
            beat = partial(heartbeat.beat, store.redis, await stack.enter_async_context(client_for(url)), url)
            await stack.enter_async_context(_repeated(beat, HEARTBEAT_SECONDS))
        await stack.enter_async_context(_repeated(Watches(store).sweep, SWEEP_SECONDS))
        await stack.enter_async_context(_repeated(Outbox(store.redis).shed, SWEEP_SECONDS))
        yield


def _people(store: Store, settings: Settings) -> Sender:
    """Only a process that has someone to tell loads Apprise."""
    from raincast_service.notify.letters import destinations
    from raincast_service.notify.people import People
    from raincast_service.notify.routes import read_routes

    assert settings.notify_file
    return People(store, destinations(read_routes(settings.notify_file)), settings)


@asynccontextmanager
async def _repeated(chore: Callable[[], Awaitable[None]], pause_seconds: float) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            try:
                await chore()
            except* RedisError:
                log.debug("A background task is waiting for Redis")
            except* Exception:
                log.exception("A background task failed, and will be tried again")
            await asyncio.sleep(pause_seconds)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        while not task.done():  # an error that comes with the cancellation takes its place
            task.cancel()
            await asyncio.wait([task], timeout=1)
