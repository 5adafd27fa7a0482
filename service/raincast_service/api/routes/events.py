"""New scans, forecasts and changes of warnings, pushed as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from redis.exceptions import RedisError

from raincast_service.api.common import RegionName, services
from raincast_service.fields.values import iso
from raincast_service.region.records import Event
from raincast_service.region.state import NotFound
from raincast_service.warnings.store import Watches

router = APIRouter(tags=["forecasts"])

RETRY_MS = 2000


async def position(
    request: Request, region: RegionName, last_event_id: Annotated[int | None, Header(ge=0, lt=2**63)] = None
) -> int:
    """The number of the event after which the stream starts.

    This is a dependency, so that an unknown region gets its 404 before the stream's 200 is sent.
    """
    events = (await services(request).cache.get(region)).region.events
    newest = events[-1].number if events else 0
    return newest if last_event_id is None else min(last_event_id, newest)


async def hold_a_slot(request: Request) -> AsyncIterator[None]:
    with services(request).streams.occupied():
        yield


def message(region: str, event: Event) -> ServerSentEvent:
    time = iso(event.time)
    if event.forecast_id is None:
        return ServerSentEvent(id=str(event.number), event="scan", data={"region": region, "time": time})
    url = f"/v1/regions/{region}/forecasts/{time}"
    data = {"region": region, "id": event.forecast_id, "issued_at": time, "url": url}
    return ServerSentEvent(id=str(event.number), event="forecast", data=data)


@router.get(
    "/v1/regions/{region}/events", response_class=EventSourceResponse, dependencies=[Depends(hold_a_slot)]
)
async def get_events(
    request: Request, region: RegionName, seen: Annotated[int, Depends(position)]
) -> AsyncIterator[ServerSentEvent]:
    """An endless stream: `scan` with its `time`, and `forecast` with its `id`, `issued_at` and `url`.

    `warning` has the warning's fields and its `change`: raised, unknown, resumed, cleared or withdrawn.
    With Last-Event-ID, which a browser sends by itself, it starts with the events that were missed.

        curl -N http://127.0.0.1:8000/v1/regions/demo/events
    """
    shared = services(request)
    yield ServerSentEvent(id=str(seen), retry=RETRY_MS)  # gives the client an id to resume from
    with suppress(NotFound):
        while not shared.changes.closed:
            changed = shared.changes.next(region)
            try:
                # Shielded, because a caller that hangs up must not cancel a read that others share.
                events = (await asyncio.shield(shared.cache.get(region))).region.events
                for event in events:
                    if event.number <= seen:
                        continue
                    if event.warnings:
                        read = Watches(shared.store).changes(region, event, after=seen)
                        for number, data in await asyncio.shield(read):
                            yield ServerSentEvent(id=str(number), event="warning", raw_data=data)
                    else:
                        yield message(region, event)
                    seen = event.number
            except RedisError:
                await asyncio.sleep(RETRY_MS / 1000)
                continue
            await changed.wait()
