"""Observed and forecast rain over polygons."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import Field
from pydantic_core import to_json

from raincast_service.api.common import MEDIA_TYPES, RegionName, SeriesParams, replies_with, services
from raincast_service.api.policy import MAX_GEOJSON_BYTES, Policy
from raincast_service.errors import BadRequest
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.timeline import heading, timeline
from raincast_service.geo.catchment import FeatureCollection, GeoJSON, lay_all_over, lay_over, shape_of
from raincast_service.products.series.areas import (
    AreaResponse,
    AreasResponse,
    describe_areas,
    name_areas,
    table,
)
from raincast_service.products.series.depths import DepthColumns

router = APIRouter(tags=["forecasts"])

WEST = {"type": "Polygon", "coordinates": [[[5, 52], [5.6, 52], [5.6, 52.4], [5, 52.4], [5, 52]]]}
EAST = {"type": "Polygon", "coordinates": [[[5.6, 52], [6, 52], [6, 52.4], [5.6, 52.4], [5.6, 52]]]}
BOTH = {
    "type": "FeatureCollection",
    "features": [
        {"type": "Feature", "id": "west", "geometry": WEST},
        {"type": "Feature", "id": "east", "geometry": EAST},
    ],
}


class AreaParams(SeriesParams):
    id_property: str | None = Field(
        None, min_length=1, max_length=200, description="The property that holds each feature's id."
    )


@router.post(
    "/v1/regions/{region}/area",
    response_model=AreaResponse | AreasResponse,
    responses=replies_with("text/csv"),
)
@Policy(max_bytes=MAX_GEOJSON_BYTES, reads_only=True)
async def post_area(
    request: Request,
    region: RegionName,
    geojson: Annotated[
        GeoJSON,
        Body(
            discriminator="type",
            openapi_examples={"a district": {"value": WEST}, "two catchments": {"value": BOTH}},
        ),
    ],
    params: Annotated[AreaParams, Query()],
) -> Response:
    """Rates, depths and chances over a GeoJSON Polygon or MultiPolygon, bare or in a Feature.

    A FeatureCollection of up to 500 is answered in `areas`, each under its id. Pixels that an outline cuts
    count in part. What is unobserved or outside the region is left out of the means, and lowers
    `covered_share`.
    """
    shared = services(request)

    async def read(snapshot: Snapshot) -> bytes:
        line, grid = timeline(snapshot, params.issued_at), snapshot.region.grid
        alone = len(shapes) == 1
        catchments = await asyncio.to_thread(
            lambda: [lay_over(grid, shapes[0])] if alone else lay_all_over(grid, shapes)
        )
        areas = await describe_areas(snapshot, line, catchments, params)
        head, named = heading(line, params.depths_mm), name_areas(ids, areas) if ids else None
        if params.format == "csv":
            return await asyncio.to_thread(table, head, named or areas, DepthColumns(params, line.members))
        reply = {**head, **(areas[0] if alone else {}), **({"areas": named} if named else {})}
        return to_json(reply, inf_nan_mode="null")

    async with shared.heavy:
        if isinstance(geojson, FeatureCollection):
            ids = geojson.ids(params.id_property)
            shapes = await asyncio.to_thread(geojson.shapes, ids)
        elif params.id_property:
            raise BadRequest(f"id_property is for a FeatureCollection, and this is a {geojson.type}")
        else:
            ids, shapes = [], [await asyncio.to_thread(shape_of, geojson)]
        return Response(await shared.cache.read(region, read), media_type=MEDIA_TYPES[params.format])
