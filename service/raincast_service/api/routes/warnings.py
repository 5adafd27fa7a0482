"""The warnings for a region's places."""

import asyncio
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from raincast_service.api.common import (
    MEDIA_TYPES,
    RegionName,
    WarningId,
    replies_with,
    services,
    tagged_body,
)
from raincast_service.api.policy import Policy
from raincast_service.errors import BadRequest
from raincast_service.fields.values import Moment
from raincast_service.warnings.replies import WarningList, WarningsResponse, history_of, warnings_of
from raincast_service.warnings.rules.places import PlaceName, StoredName
from raincast_service.warnings.rules.warning import RainWarning
from raincast_service.warnings.store import MAX_HISTORY, Watches

router = APIRouter(tags=["warnings"])

Format = Annotated[Literal["json", "csv"], Query()]


class Acknowledging(BaseModel, extra="forbid"):
    by: PlaceName = Field(description="Who has seen it: one line of up to 100 characters.", examples=["Ada"])


@router.get(
    "/v1/regions/{region}/warnings", response_model=WarningsResponse, responses=replies_with("text/csv")
)
async def get_warnings(request: Request, region: RegionName, format: Format = "json") -> Response:
    """The warnings in force, the most urgent first.

    No warning is an all-clear only for a place that is not listed in `unknown`.
    The CSV has a row for each warning, and one with no rule for each place in `unknown`.
    """
    watches = Watches(store := services(request).store)
    watch = await watches.watch(region)  # first, so that the region is sure to hold the forecast it names
    reply = await warnings_of(watches, await store.region(region), watch, await watches.clock())
    return await _answer(request, reply, format, stale=reply.stale)


@router.get(
    "/v1/regions/{region}/warnings/history", response_model=WarningList, responses=replies_with("text/csv")
)
async def get_history(
    request: Request,
    region: RegionName,
    place: Annotated[StoredName | None, Query(description="Only this place's.")] = None,
    since: Annotated[Moment | None, Query(description="Only those in force at or after this time.")] = None,
    until: Annotated[Moment | None, Query(description="Only those in force at or before this time.")] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_HISTORY)] = 1000,
    format: Format = "json",
) -> Response:
    """The warnings that ended in the last 30 days, newest first, each with what fell and its `outcome`.

    With `since` or `until`, those still in force come first, so that no rule that was met is missing.
    """
    if since and until and since > until:
        raise BadRequest("since is after until")
    shared = services(request)
    await shared.cache.get(region)
    async with shared.heavy:
        in_force, ended = await Watches(shared.store).record(region)
        found = islice(history_of(in_force if since or until else [], ended, place, since, until), limit)
        reply = await asyncio.to_thread(lambda: WarningList(warnings=list(found)))
        return await _answer(request, reply, format)


@router.post("/v1/regions/{region}/warnings/{id}/acknowledge")
@Policy(operators=True)
async def acknowledge(
    request: Request, region: RegionName, id: WarningId, body: Acknowledging
) -> RainWarning:
    """Say that someone has seen a warning in force, which stops its escalation. The first name stays."""
    return await Watches(services(request).store).acknowledge(region, id, body.by)


async def _answer(
    request: Request, reply: WarningList, format: str, *, stale: bool | None = None
) -> Response:
    body = await asyncio.to_thread(
        reply.table if format == "csv" else lambda: reply.model_dump_json().encode()
    )
    return tagged_body(request, body, MEDIA_TYPES[format], stale=stale)
