"""Scans and forecasts as map tiles, images and a loop."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Request, Response

from raincast.scans import Field as Values
from raincast_service.api import polled
from raincast_service.api.common import RegionName, cached, replies_with, services, tagged
from raincast_service.api.policy import Policy
from raincast_service.errors import BadRequest
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.timeline import timeline
from raincast_service.products.maps import layers, mercator, picture
from raincast_service.products.maps.drawing import Legend, TileJSON, draw_loop, draw_tile, tile_json
from raincast_service.products.maps.layers import MapLayer
from raincast_service.region.staleness import is_stale

router = APIRouter(tags=["maps"])

LAYER = "/v1/regions/{region}/layers/{source}/{variable}/{lead}"
PNG, GIF = "image/png", "image/gif"


def _path(description: str, example: object, **limits: int) -> object:
    return Path(description=description, openapi_examples={str(example): {"value": example}}, **limits)  # type: ignore[arg-type]


Source = Annotated[
    str, _path("The id of a forecast, a scan or totals, or `latest`.", "latest", max_length=16)
]
Name = Annotated[
    str,
    _path(
        "rain_rate, accumulation, probability-MM_H, member-N (the rain rate of one member, from 0), "
        "doubts (what is not believed of a scan), or past-1h and covered-1h (also 3h, 6h and 24h).",
        "rain_rate",
        max_length=40,
    ),
]
Lead = Annotated[int, _path("From 1. 0 is the scan, or the rain so far.", 1)]
Zoom = Annotated[int, _path("Zoom.", 8, ge=0, le=mercator.MAX_ZOOM)]
Column = Annotated[int, _path("From 0 in the west.", 131, ge=0)]
Row = Annotated[int, _path("From 0 in the north.", 84, ge=0)]
Draw = Callable[[Snapshot, MapLayer, bool], Awaitable[bytes]]  # the last argument says whether it is stale
Encode = Callable[[Values, picture.Scale, bool], bytes]


async def drawn(request: Request, name: str, address: tuple[str, str, int], draw: Draw) -> Response:
    # A layer that is addressed by an id never changes, so it is cached for good and never marked stale.
    forever = address[0] != layers.LATEST

    async def read(snapshot: Snapshot) -> Response:
        layer = layers.find(snapshot, *address)
        stale = None if forever else is_stale(snapshot.region, layer.origin)
        build = partial(draw, snapshot, layer, bool(stale))
        return await cached(request, layer.source, build, PNG, forever=forever, stale=stale)

    return await services(request).cache.read(name, read)


async def whole(
    request: Request, name: str, address: tuple[str, str, int], encode: Encode, *, exact: bool = False
) -> Response:
    async def draw(snapshot: Snapshot, layer: MapLayer, stale: bool) -> bytes:
        async with services(request).heavy:
            stored = await layer.whole(snapshot, layer.codec if exact else layer.picture_codec or layer.codec)
            return await asyncio.to_thread(lambda: encode(layer.values(stored.field()), layer.scale, stale))

    return await drawn(request, name, address, draw)


@polled.router.get(
    LAYER + "/{z}/{x}/{y}.png", tags=router.tags, response_class=Response, responses=replies_with(PNG)
)
@Policy(compress=False)
async def get_tile(
    request: Request,
    region: RegionName,
    source: Source,
    variable: Name,
    lead: Lead,
    z: Zoom,
    x: Column,
    y: Row,
) -> Response:
    """A Web Mercator tile of 256 pixels. Dry is transparent, and what is not known is hatched."""
    if max(x, y) >= 2**z:
        raise BadRequest(f"x {x}, y {y}: at zoom {z} both run from 0 to {2**z - 1}")
    return await drawn(request, region, (source, variable, lead), partial(draw_tile, z=z, x=x, y=y))


@router.get(LAYER + "/tile.json", response_model=TileJSON)
async def get_tilejson(
    request: Request, region: RegionName, source: Source, variable: Name, lead: Lead
) -> Response:
    """TileJSON, for MapLibre and QGIS. That of `latest` names the newest forecast's own tiles."""
    snapshot = await services(request).cache.get(region)
    query = f"?{urlencode({'key': key})}" if (key := request.state.url_key) else ""
    reply = tile_json(snapshot, source, variable, lead, str(request.base_url).rstrip("/"), query)
    return tagged(request, reply, stale=reply.stale)


@router.get(LAYER + "/image.png", response_class=Response, responses=replies_with(PNG))
@Policy(compress=False)
async def get_image(
    request: Request, region: RegionName, source: Source, variable: Name, lead: Lead
) -> Response:
    """The field in the legend's colours, pixel for pixel on the region's own grid, with north at the top."""
    return await whole(request, region, (source, variable, lead), picture.image_png)


@router.get(LAYER + "/data.png", response_class=Response, responses=replies_with(PNG))
@Policy(compress=False)
async def get_data(
    request: Request, region: RegionName, source: Source, variable: Name, lead: Lead
) -> Response:
    """The field in hundredths, as 16-bit grey on the region's own grid. 65535 is not known."""
    return await whole(request, region, (source, variable, lead), picture.data_png, exact=True)


@router.get("/v1/regions/{region}/loop.gif", response_class=Response, responses=replies_with(GIF))
async def get_loop(request: Request, region: RegionName) -> Response:
    """The scans and then the forecast as an animated GIF, with times and a legend."""
    shared = services(request)

    async def read(snapshot: Snapshot) -> Response:
        line = timeline(snapshot)

        async def build() -> bytes:
            async with shared.heavy:
                return await draw_loop(snapshot, line)

        return await cached(request, line.version, build, GIF, stale=line.stale)

    return await shared.cache.read(region, read)


@router.get("/v1/legend", response_model=Legend)
@Policy(any_region=True)
async def get_legend(request: Request) -> Response:
    """The colours of tiles and images, and the scale of data PNGs."""
    return tagged(request, Legend())
