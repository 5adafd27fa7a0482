"""The newest forecast in brief. This is the route that dashboards poll."""

from datetime import datetime

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from raincast_service.api.common import Figure, RegionName, age, not_modified, revalidate, services, utc
from raincast_service.store.records import Issue
from raincast_service.store.region import NotFound, Region
from raincast_service.store.settings import Relation

router = APIRouter(tags=["forecasts"])

STALE_STEPS = 3


class Lead(BaseModel):
    valid_time: datetime
    lead_minutes: float
    max_mm_h: Figure
    mean_mm_h: Figure
    wet_share: Figure = Field(description="Of the known pixels, those at the lowest threshold or above.")
    unknown_share: Figure = Field(description="Of all pixels, those too far from radar coverage to forecast.")


class ForecastResponse(BaseModel):
    id: str = Field(description="Changes with the scans, the settings and the model.")
    region: str
    issued_at: datetime = Field(description="Time of the newest scan used.")
    made_at: datetime
    age_seconds: int
    stale: bool = Field(description="The newest scan used is more than three steps old.")
    replay: bool
    model: str
    frames_used: int
    step_seconds: int
    zr: Relation | None = Field(description="Null where the region is sent rain, and not reflectivity.")
    thresholds_mm_h: tuple[float, ...]
    leads: list[Lead]
    links: dict[str, str]


def newest_forecast(region: Region) -> Issue:
    if region.forecast:
        return region.forecast
    failed = region.failure and f"its job was set aside: {region.failure}"
    cause = region.lacks() or failed or "a worker has yet to make it; /readyz shows whether one is running"
    raise NotFound(f"region {region.name!r} has no forecast yet: {cause}")


def is_stale(region: Region, issue: Issue) -> bool:
    return not region.settings.replay and age(issue.time) > STALE_STEPS * issue.step


def forecast_reply(region: Region) -> tuple[str, bytes]:
    """The ETag and the body."""
    issue = newest_forecast(region)
    reply = ForecastResponse(
        id=issue.id,
        region=region.name,
        issued_at=utc(issue.time),
        made_at=utc(issue.made_at),
        age_seconds=age(issue.time),
        stale=is_stale(region, issue),
        replay=region.settings.replay,
        model=issue.model,
        frames_used=issue.frames_used,
        step_seconds=issue.step,
        zr=issue.basis.relation,
        thresholds_mm_h=issue.basis.thresholds_mm_h,
        leads=[
            Lead(valid_time=utc(valid), lead_minutes=(valid - issue.time) / 60, **lead.model_dump())
            for valid, lead in zip(issue.valid_times, issue.leads, strict=True)
        ],
        links={
            name: f"/v1/regions/{region.name}/{route}"
            for name, route in [("netcdf", "forecast.nc"), ("point", "point"), ("scores", "scores")]
        },
    )
    state = "replay" if reply.replay else "stale" if reply.stale else "fresh"
    return f'W/"{issue.id}-{state}"', reply.model_dump_json().encode()


@router.get(
    "/v1/regions/{region}/forecast",
    response_model=ForecastResponse,
    responses={304: {"description": "The forecast that If-None-Match names is still the newest."}},
)
async def get_forecast(request: Request, region: RegionName) -> Response:
    """The newest forecast, with a summary of each lead. Poll it with If-None-Match."""
    etag, body = (await services(request).views.get(region)).once(forecast_reply)
    return not_modified(request, etag) or Response(
        body, headers=revalidate(etag), media_type="application/json"
    )
