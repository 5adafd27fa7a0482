"""The map page and the API's own manual. Neither loads anything from elsewhere, but for a base map."""

import asyncio
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic_core import to_json
from starlette.staticfiles import StaticFiles

from raincast_service.api.common import cached, services
from raincast_service.api.policy import Policy
from raincast_service.products.maps.backdrop import backdrop

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).parents[2] / "page"
SOURCES = "default-src 'self'; img-src * data: blob:; style-src 'self' 'unsafe-inline'; base-uri 'none'"
HEADERS = {"Content-Security-Policy": SOURCES, "Cache-Control": "no-cache"}
RELEASE = version("raincast")

files = StaticFiles(directory=STATIC)

Longitude = Annotated[float, Query(ge=-540, le=540)]
Latitude = Annotated[float, Query(ge=-90, le=90)]


@Policy(public=True)
async def get_page(_: Request) -> Response:
    return FileResponse(STATIC / "index.html", headers=HEADERS)


@Policy(public=True)
async def get_docs(_: Request) -> Response:
    return FileResponse(STATIC / "docs.html", headers=HEADERS)


# Plain routes accept any query. The page's script reads it, and shared links often gain tracking parameters.
router.add_route("/", get_page, include_in_schema=False)
router.add_route("/docs", get_docs, include_in_schema=False)


@router.get("/map/settings")
@Policy(any_region=True)
async def get_map_settings(request: Request) -> dict[str, str | bool | None]:
    settings = services(request).settings
    return {
        "basemap_url": settings.basemap_url,
        "basemap_attribution": settings.basemap_attribution,
        "writes_need_key": any(settings.keys.values()),
    }


@router.get("/map/backdrop")
@Policy(any_region=True)
async def get_backdrop(
    request: Request, west: Longitude, south: Latitude, east: Longitude, north: Latitude
) -> Response:
    async def build() -> bytes:
        async with services(request).heavy:
            bounds = min(west, east), min(south, north), max(west, east), max(south, north)
            return to_json(await asyncio.to_thread(backdrop, bounds))

    return await cached(request, RELEASE, build)
