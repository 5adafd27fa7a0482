"""Forecasts in brief. The newest is the route that dashboards poll."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import BeforeValidator, WithJsonSchema

from raincast_service.api import polled
from raincast_service.api.common import JSON, RegionName, caching, not_modified, services, tagged
from raincast_service.api.policy import Policy
from raincast_service.fields.values import Moment
from raincast_service.products.forecasts import ForecastResponse, HeldList, describe, held_forecasts
from raincast_service.products.maps.layers import LATEST
from raincast_service.region.state import Region

router = APIRouter(tags=["forecasts"])

IssueTime = Annotated[
    Moment | None,
    Path(description="ISO 8601 with a zone, or `latest`.", openapi_examples={LATEST: {"value": LATEST}}),
    BeforeValidator(lambda text: None if text == LATEST else text),
    WithJsonSchema({"type": "string"}),
]


def forecast_reply(region: Region) -> tuple[str, bytes]:
    """The ETag and the body."""
    reply = describe(region, region.find_forecast())
    state = "replay" if reply.replay else "stale" if reply.stale else "fresh"
    return f'W/"{reply.id}-{reply.members}-{state}"', reply.model_dump_json().encode()


@polled.router.get(
    "/v1/regions/{region}/forecast",
    tags=router.tags,
    response_model=ForecastResponse,
    responses={304: {"description": "The forecast that If-None-Match names is still the newest."}},
)
@Policy(compress=False)
async def get_forecast(request: Request, region: RegionName) -> Response:
    """The newest forecast, with a summary of each lead. Poll it with If-None-Match."""
    etag, body = (await services(request).cache.get(region)).once(forecast_reply)
    return not_modified(request, etag) or Response(body, 200, caching(etag), JSON)


@router.get("/v1/regions/{region}/forecasts", response_model=HeldList)
async def list_forecasts(request: Request, region: RegionName) -> Response:
    """The forecasts that are still held, oldest first."""
    return tagged(request, held_forecasts((await services(request).cache.get(region)).region))


@router.get("/v1/regions/{region}/forecasts/{issued_at}", response_model=ForecastResponse)
async def get_held_forecast(request: Request, region: RegionName, issued_at: IssueTime) -> Response:
    """One of the forecasts that are still held, by its issue time."""
    state = (await services(request).cache.get(region)).region
    return tagged(request, describe(state, state.find_forecast(issued_at)), ignoring={"age_seconds"})
