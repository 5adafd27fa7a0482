"""Observed and forecast rain at one place."""

from datetime import datetime
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from raincast_service.api.common import BadRequest, Figure, RegionName, services, utc
from raincast_service.api.forecast import is_stale
from raincast_service.api.views import View, Views
from raincast_service.ingest import Grid
from raincast_service.store import cadence, tiles
from raincast_service.store.records import PACKINGS, Issue, Variable
from raincast_service.store.region import Region

router = APIRouter(tags=["forecasts"])


Latitude = Annotated[float | None, Query(ge=-90, le=90, allow_inf_nan=False)]
Longitude = Annotated[float | None, Query(ge=-180, le=360, allow_inf_nan=False)]
Index = Annotated[
    int | None,
    Query(ge=0, description="From 0 in the north-west corner.", openapi_examples={"a pixel": {"value": 40}}),
]


def pixel(
    grid: Grid, lat: float | None, lon: float | None, row: int | None, col: int | None
) -> tuple[int, int]:
    match lat, lon, row, col:
        case float(lat), float(lon), None, None:
            if not grid.georeferenced:
                raise BadRequest("the region's scans have no place on the map: give row and col")
            if (found := grid.locate(lat, lon)) is None:
                raise BadRequest(f"lat {lat}, lon {lon} is outside the region, which is {grid.describe()}")
            return found
        case None, None, int(row), int(col):
            if row >= grid.shape[0] or col >= grid.shape[1]:
                raise BadRequest(
                    f"row {row}, col {col} is outside the region, which has rows 0 to "
                    f"{grid.shape[0] - 1} and cols 0 to {grid.shape[1] - 1}"
                )
            return row, col
    raise BadRequest("give either lat and lon, or row and col")


class Observed(BaseModel):
    time: datetime
    mm_h: Figure = Field(description="0 is dry. Null is not known.")


class Expected(Observed):
    lead_minutes: float
    accumulation_mm: Figure = Field(description="Expected depth since `issued_at`.")
    probability: list[Figure] = Field(description="Chance of reaching each of `thresholds_mm_h`.")


class PointResponse(BaseModel):
    row: int
    col: int
    issued_at: datetime | None
    stale: bool | None
    thresholds_mm_h: tuple[float, ...]
    observed: list[Observed]
    forecast: list[Expected]


async def observed(views: Views, region: Region, row: int, col: int) -> list[Observed]:
    dbz = [
        np.nan if frame.missing else (await views.pixel(region, frame.stack, 1, tiles.EXACT, row, col))[0]
        for frame in region.buffer
    ]
    rates = region.basis.zr.rain_rate(dbz).tolist()
    return [
        Observed(time=utc(frame.time), mm_h=mm_h) for frame, mm_h in zip(region.buffer, rates, strict=True)
    ]


async def expected(views: Views, region: Region, issue: Issue, row: int, col: int) -> list[Expected]:
    async def series(variable: Variable, per_lead: int = 1) -> np.ndarray:
        layers = per_lead * len(issue.leads)
        return await views.pixel(region, issue.stack(variable), layers, PACKINGS[variable], row, col)

    thresholds = len(issue.basis.thresholds_mm_h)
    rates = issue.basis.zr.rain_rate(await series("dbz")).tolist()
    depths = (await series("accumulation")).tolist()
    chances = (await series("probability", thresholds)).reshape(thresholds, -1).T.tolist()
    observed_until = region.frames[-1].time + cadence.tolerance(issue.step)
    return [
        Expected(
            time=utc(valid),
            lead_minutes=(valid - issue.time) / 60,
            mm_h=mm_h,
            accumulation_mm=depth,
            probability=chance,
        )
        for valid, mm_h, depth, chance in zip(issue.valid_times, rates, depths, chances, strict=True)
        if valid > observed_until
    ]


@router.get("/v1/regions/{region}/point")
async def get_point(
    request: Request,
    region: RegionName,
    lat: Latitude = None,
    lon: Longitude = None,
    row: Index = None,
    col: Index = None,
) -> PointResponse:
    """Rain in mm/h at `lat` and `lon`, or at `row` and `col`: the scans in the buffer, then the forecast."""
    views = services(request).views

    async def read(view: View) -> PointResponse:
        state, issue = view.region, view.region.forecast
        y, x = pixel(state.grid, lat, lon, row, col)
        return PointResponse(
            row=y,
            col=x,
            issued_at=utc(issue.time) if issue else None,
            stale=is_stale(state, issue) if issue else None,
            thresholds_mm_h=state.settings.thresholds_mm_h,
            observed=await observed(views, state, y, x),
            forecast=await expected(views, state, issue, y, x) if issue else [],
        )

    return await views.read(region, read)
