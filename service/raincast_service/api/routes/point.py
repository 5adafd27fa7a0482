"""Observed and forecast rain at places."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from raincast_service.api import polled
from raincast_service.api.common import (
    MEDIA_TYPES,
    RegionName,
    SeriesParams,
    cached,
    replies_with,
    services,
)
from raincast_service.api.policy import Policy
from raincast_service.errors import BadRequest
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.timeline import timeline
from raincast_service.products.maps.picture import PALETTE
from raincast_service.products.series.depths import DepthColumns
from raincast_service.products.series.pixels import read_pixels
from raincast_service.products.series.points import (
    OUTSIDE,
    Latitude,
    Location,
    Longitude,
    Point,
    PointResponse,
    PointsResponse,
    describe,
    point_heading,
    table,
)
from raincast_service.totals.replies import at_pixels, totals_of

router = APIRouter(tags=["forecasts"])

MAX_POINTS = 1000
WET_MM_H = min(PALETTE)  # so that it rains where the map has colour

Wet = Annotated[float, Field(gt=0, le=1000, description="The least rate that counts as rain.")]


class PointParams(SeriesParams, Location):
    lat: Latitude | None = Query(
        None, description="Degrees north.", openapi_examples={"demo": {"value": 52.2}}
    )
    lon: Longitude | None = Query(
        None, description="Degrees east.", openapi_examples={"demo": {"value": 5.5}}
    )
    wet_mm_h: Wet = WET_MM_H


class NamedLocation(Location):
    model_config = ConfigDict(extra="forbid")

    id: Annotated[str, Field(max_length=200)] | int | None = Field(None, description="Comes back as sent.")


class PointsBody(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"points": [{"id": "a", "lat": 52, "lon": 5}]}]}
    )

    points: list[NamedLocation] = Field(
        min_length=1, max_length=MAX_POINTS, fail_fast=True, description="The places."
    )
    wet_mm_h: Wet = WET_MM_H


@polled.router.get(
    "/v1/regions/{region}/point",
    tags=router.tags,
    response_model=PointResponse,
    responses=replies_with("text/csv"),
)
@Policy(compress=False)
async def get_point(
    request: Request, region: RegionName, params: Annotated[PointParams, Query()]
) -> Response:
    """Rain at `lat` and `lon`, or at `row` and `col`: the scans in the buffer, then the forecast."""

    async def read(snapshot: Snapshot) -> Response:
        line = timeline(snapshot, params.issued_at)

        async def build() -> bytes:
            if (pixel := params.pixel(snapshot.region.grid)) is None:
                raise BadRequest(params.outside(snapshot.region.grid))
            (series,) = await read_pixels(snapshot, line, [pixel], params)
            (past,) = await at_pixels(snapshot, line, [pixel])
            head, point = (
                point_heading(line, params.depths_mm),
                describe(line, pixel, series, past, params.wet_mm_h),
            )
            if params.format == "csv":
                return table(head, [point], DepthColumns(params, line.members))
            return to_json({**head, **point}, inf_nan_mode="null")

        version = line.version + totals_of(snapshot, line).id
        return await cached(request, version, build, MEDIA_TYPES[params.format], stale=line.stale)

    return await services(request).cache.read(region, read)


@router.post("/v1/regions/{region}/points", response_model=PointsResponse, responses=replies_with("text/csv"))
@Policy(max_bytes=2 * 2**20, reads_only=True)
async def post_points(
    request: Request,
    region: RegionName,
    body: PointsBody,
    params: Annotated[SeriesParams, Query()],
) -> Response:
    """Up to 1,000 points from one forecast, in the order given. One outside the region says so in `now`."""

    async def read(snapshot: Snapshot) -> Response:
        line, grid = timeline(snapshot, params.issued_at), snapshot.region.grid
        pixels = await asyncio.to_thread(lambda: [place.pixel(grid) for place in body.points])
        inside = [pixel for pixel in pixels if pixel]
        series = iter(await read_pixels(snapshot, line, inside, params))
        pasts = iter(await at_pixels(snapshot, line, inside))

        def write() -> bytes:
            points: list[Point] = [
                {
                    **(describe(line, pixel, next(series), next(pasts), body.wet_mm_h) if pixel else OUTSIDE),
                    "id": place.id,
                }
                for place, pixel in zip(body.points, pixels, strict=True)
            ]
            head = point_heading(line, params.depths_mm)
            if params.format == "csv":
                return table(head, points, DepthColumns(params, line.members))
            return to_json({**head, "points": points}, inf_nan_mode="null")

        return Response(await asyncio.to_thread(write), media_type=MEDIA_TYPES[params.format])

    return await services(request).cache.read(region, read)
