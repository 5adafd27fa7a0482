"""What fell at a region's places, and the report of an event."""

import asyncio
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from raincast_service.api.common import MEDIA_TYPES, RegionName, replies_with, services, tagged_body
from raincast_service.fields.values import Moment
from raincast_service.region.records import utc
from raincast_service.reports import page, rain
from raincast_service.reports.event import gather
from raincast_service.reports.stretch import Stretch
from raincast_service.warnings.replies import history_of
from raincast_service.warnings.rules.places import StoredName
from raincast_service.warnings.store import MAX_HISTORY, Watches

router = APIRouter(tags=["warnings"])

NO_SCRIPT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}


class StretchParams(BaseModel):
    since: Moment | None = Field(None, description="Default: a day before `until`. At most 30 days before.")
    until: Moment | None = Field(None, description="Default: the newest rain that has been counted.")
    place: list[StoredName] = Field([], description="Only these places. Repeatable.")


class RainParams(StretchParams):
    interval: str = Field(
        "1h", pattern=rain.INTERVAL, description="As in 30m, 6h or 1d, counted from `since`."
    )
    format: Literal["json", "csv"] = "json"


class ReportParams(StretchParams):
    time_zone: ZoneInfo = Field(ZoneInfo("UTC"), description="Of the times shown, as in Europe/London.")


@router.get("/v1/regions/{region}/rain", response_model=rain.RainResponse, responses=replies_with("text/csv"))
async def get_rain(request: Request, region: RegionName, params: Annotated[RainParams, Query()]) -> Response:
    """The depth that fell at each place in each interval. The last ends at `until`, and may be short."""
    shared = services(request)
    stretch = Stretch.asked(await shared.store.region(region), params.since, params.until)
    async with shared.heavy:
        places = await Watches(shared.store).chosen(region, params.place)
        reply = await rain.rain_of(shared.store, region, places, stretch, rain.seconds_of(params.interval))
        body = await asyncio.to_thread(
            lambda: rain.table(reply) if params.format == "csv" else to_json(reply)
        )
    return tagged_body(request, body, MEDIA_TYPES[params.format])


@router.get("/v1/regions/{region}/report", response_class=Response, responses=replies_with("text/html"))
async def get_report(
    request: Request, region: RegionName, params: Annotated[ReportParams, Query()]
) -> Response:
    """One page to print: what fell at each place, how the warnings did, and when the radar was blind."""
    shared = services(request)
    state, watches = await shared.store.region(region), Watches(shared.store)
    stretch = Stretch.asked(state, params.since, params.until)
    async with shared.heavy:
        places = await watches.chosen(region, params.place)
        in_force, ended = await watches.record(region)
        found = history_of(in_force, ended, None, utc(stretch.since), utc(stretch.until))
        warnings = await asyncio.to_thread(
            lambda: [one for one in found if not params.place or one.place in places]
        )
        event = await gather(shared.store, state, places, warnings, stretch)
        if len(ended) >= MAX_HISTORY:
            event.notes.append(f"Only the newest {MAX_HISTORY:,} warnings are kept, so some may be missing.")
        if state.settings.replay:
            event.notes.append("This region replays recorded scans.")
        body = await asyncio.to_thread(page.render, event, params.time_zone)
    return Response(body, media_type="text/html", headers=NO_SCRIPT)
