"""What warnings need between jobs. Every process takes part, so that any one that lives is enough."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import httpx
from redis.exceptions import RedisError

from raincast_service.notify.webhook import Webhook
from raincast_service.settings import Settings
from raincast_service.store.regions import Store
from raincast_service.warnings.store import Watches

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1


@asynccontextmanager
async def warning_chores(store: Store, settings: Settings) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if settings.webhook_url:
            http = await stack.enter_async_context(httpx.AsyncClient(timeout=None))
            webhook = Webhook(store.redis, http, str(settings.webhook_url.get_secret_value()), settings)
            with suppress(RedisError):
                await webhook.outbox.want()  # before this process can change a warning
            await stack.enter_async_context(_repeated(webhook.run, settings.lease_seconds / 4))
        await stack.enter_async_context(_repeated(Watches(store).sweep, SWEEP_SECONDS))
        yield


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
