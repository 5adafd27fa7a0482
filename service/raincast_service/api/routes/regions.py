"""Regions: their settings and their status."""

import asyncio
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.openapi.models import Example

from raincast_service.api.common import RegionName, services, tagged
from raincast_service.api.policy import Policy
from raincast_service.products.status import Status, StatusList, status_of
from raincast_service.region.settings import RegionSettings
from raincast_service.warnings.store import Watches

router = APIRouter(tags=["regions"])

Lasting = Literal["vanished", "nonsense", "frozen", "blind", "clutter"]

EXAMPLES: dict[str, Example] = {
    "reflectivity": {"value": {"zr": "wsr-88d", "thresholds_mm_h": [1, 5, 20], "leads": 12}},
    "png": {
        "summary": "16-bit PNGs of rain rate",
        "value": {
            "quantity": "rain_rate",
            "units": "mm/h",
            "pixel_km": 2,
            "png": {"gain": 0.1, "offset": -3, "valid_min": 30},
        },
    },
}


@router.get("/v1/regions", response_model=StatusList)
async def list_regions(request: Request) -> Response:
    """Every region's status, with the age of its newest scan."""
    regions, unreadable = await services(request).store.survey()
    statuses = await asyncio.to_thread(lambda: [status_of(region) for region in regions])
    reply = StatusList(regions=statuses, unreadable=unreadable)
    return tagged(request, reply, ignoring={"regions": {"__all__": {"age_seconds"}}})


@router.put("/v1/regions/{region}")
async def put_settings(
    request: Request, region: RegionName, settings: Annotated[RegionSettings, Body(openapi_examples=EXAMPLES)]
) -> RegionSettings:
    """Create a region, or replace all of its settings.

    A change of `zr` or `thresholds_mm_h` has the forecast made again, and starts a separate series of scores.
    So does a change of `model`. Reader settings apply to the files sent from now on.
    """
    stored = await services(request).store.configure(region, settings)
    services(request).cache.forget(region)
    return stored.settings


@router.get("/v1/regions/{region}", response_model=RegionSettings)
async def get_settings(request: Request, region: RegionName) -> Response:
    """The settings, in a form that PUT takes back."""
    return tagged(request, (await services(request).store.region(region)).settings)


@router.get("/v1/regions/{region}/status", response_model=Status)
@Policy(compress=False)
async def get_status(request: Request, region: RegionName) -> Response:
    """Where the region stands right now. Once `pending` is false, forecast and scores reflect every scan."""
    cache = services(request).cache
    cache.forget(region)
    return tagged(request, status_of((await cache.get(region)).region), ignoring={"age_seconds"})


@router.delete("/v1/regions/{region}/doubts", status_code=204)
async def end_doubts(
    request: Request,
    region: RegionName,
    fault: Annotated[Lasting | None, Query(description="Default: all but `clutter`.")] = None,
) -> None:
    """End a doubt that was wrong, and believe the newest scan there. If the fault is found again, it returns.

    With `fault=clutter` the region forgets its clutter, and takes hours to learn it again.
    """
    await services(request).store.end_doubts(region, [fault] if fault else get_args(Lasting)[:-1])
    services(request).cache.forget(region)


@router.delete("/v1/regions/{region}", status_code=204)
async def delete_region(request: Request, region: RegionName) -> None:
    """Remove the region with its settings, scans, forecasts, scores and places. Warnings are withdrawn."""
    await Watches(services(request).store).withdraw_all(region)
    await services(request).store.delete(region)
    services(request).cache.forget(region)
