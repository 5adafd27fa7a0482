"""The places that a region watches, each with its rules."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Request, Response
from fastapi.openapi.models import Example
from pydantic import BaseModel, Field

from raincast_service.api.common import RegionName, cached, services
from raincast_service.api.policy import MAX_GEOJSON_BYTES, Policy
from raincast_service.warnings.geojson import (
    PlaceBody,
    PlaceCollection,
    PlaceReply,
    check_places,
    collection_json,
)
from raincast_service.warnings.rules.places import PlaceName, StoredName
from raincast_service.warnings.store import Watches

router = APIRouter(tags=["warnings"])

_NAME = Path(description="Any text of up to 100 characters.", openapi_examples={"trial": {"value": "trial"}})
NewName = Annotated[PlaceName, _NAME]
Name = Annotated[StoredName, _NAME]

_RULES = [{"depth_mm": 20, "minutes": 60, "chance": 0.4}]
_POINT = {"type": "Point", "coordinates": [5.3, 52.2]}
_FEATURE = {"type": "Feature", "properties": {"name": "trial", "rules": _RULES}, "geometry": _POINT}
ONE: dict[str, Example] = {"trial": {"value": {"geometry": _POINT, "rules": _RULES}}}
MANY: dict[str, Example] = {"trial": {"value": {"type": "FeatureCollection", "features": [_FEATURE]}}}


class PlacesReceipt(BaseModel):
    places: list[str] = Field(description="The names that were stored.")


async def _store(request: Request, region: str, bodies: dict[str, PlaceBody]) -> None:
    shared = services(request)
    async with shared.heavy:
        checked = await asyncio.to_thread(check_places, await shared.store.region(region), bodies)
    await Watches(shared.store).edit(region, checked)
    shared.cache.forget(region)


@router.get("/v1/regions/{region}/places", response_model=PlaceCollection)
async def get_places(request: Request, region: RegionName) -> Response:
    """Every place, as a FeatureCollection that POST takes back."""
    await services(request).cache.get(region)
    watches = Watches(services(request).store)

    async def build() -> bytes:
        return collection_json(await watches.places(region))

    return await cached(request, str((await watches.watch(region)).places_version), build)


@router.post("/v1/regions/{region}/places")
@Policy(max_bytes=MAX_GEOJSON_BYTES, operators=True)
async def post_places(
    request: Request,
    region: RegionName,
    collection: Annotated[PlaceCollection, Body(openapi_examples=MANY)],
    name_property: Annotated[str | None, Query(description="The property that names each place.")] = None,
) -> PlacesReceipt:
    """Add the features as places, or replace those of the same names: all of them, or none. Others stay."""
    bodies = collection.bodies(name_property)
    await _store(request, region, bodies)
    return PlacesReceipt(places=list(bodies))


@router.put("/v1/regions/{region}/places/{name:path}")
@Policy(max_bytes=MAX_GEOJSON_BYTES, operators=True)
async def put_place(
    request: Request,
    region: RegionName,
    name: NewName,
    place: Annotated[PlaceBody, Body(openapi_examples=ONE)],
) -> PlaceReply:
    """Watch a GeoJSON Point, Polygon or MultiPolygon, with up to 20 rules.

    A warning in force stays if the geometry and its rule's depth and minutes do. Otherwise it is withdrawn.
    """
    await _store(request, region, {name: place})
    return PlaceReply(name=name, geometry=place.geometry, rules=place.rules, properties=place.properties)


@router.get("/v1/regions/{region}/places/{name:path}")
async def get_place(request: Request, region: RegionName, name: Name) -> PlaceReply:
    """One place, in a form that PUT takes back."""
    await services(request).cache.get(region)
    place, geometry = await Watches(services(request).store).place(region, name)
    return PlaceReply.model_validate({"name": name, "geometry": geometry, **dict(place)})


@router.delete("/v1/regions/{region}/places/{name:path}", status_code=204)
@Policy(operators=True)
async def delete_place(request: Request, region: RegionName, name: Name) -> None:
    """Stop watching a place. Its warnings are withdrawn, and their history stays."""
    await Watches(services(request).store).edit(region, {name: None})
    services(request).cache.forget(region)
