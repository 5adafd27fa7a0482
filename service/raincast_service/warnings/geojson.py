"""Watched places as GeoJSON: checked on their way in, laid over a grid, and listed."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import shapely
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from raincast_service.errors import BadRequest, RaincastError, TooLarge
from raincast_service.geo.catchment import (
    EARTH_KM,
    BadPolygon,
    Catchment,
    GeometryCollection,
    MultiPolygon,
    Polygon,
    Position,
    lay_all_over,
    shape_of,
)
from raincast_service.geo.exports import NamesItsFaults, first_fault
from raincast_service.geo.grid import Grid
from raincast_service.region.records import fingerprint
from raincast_service.region.state import Region
from raincast_service.warnings.rules.places import (
    MAX_PLACES,
    Geometry,
    Place,
    PlaceName,
    PlaceProperties,
    Rules,
    check_limits,
    highest_rate,
)

Checked = dict[str, tuple[Place, Geometry]]

_NAME = TypeAdapter(PlaceName, config=ConfigDict(coerce_numbers_to_str=True))


class PointGeometry(BaseModel):
    type: Literal["Point"]
    coordinates: Position


Shape = PointGeometry | Polygon | MultiPolygon | GeometryCollection
Outline = Annotated[Shape, Field(discriminator="type")]


class PlaceBody(BaseModel, extra="forbid"):
    name: PlaceName | None = Field(None, description="In a request it must be the one in the URL.")
    geometry: Outline
    rules: Rules
    properties: PlaceProperties = Field({}, description="Kept as they are. Routes can choose places by them.")


class PlaceReply(BaseModel):
    name: str
    geometry: Outline
    rules: Rules
    properties: dict[str, Any]


def _from_text(rules: object) -> object:
    return from_json(rules) if isinstance(rules, str) else rules  # a GIS keeps a list as text


class Properties(BaseModel, extra="allow"):
    rules: Annotated[Rules | None, BeforeValidator(_from_text)] = None


class PlaceFeature(NamesItsFaults):
    type: Literal["Feature"]
    id: Any = Field(None, description="The name, unless the property `name` gives it.")
    properties: Properties | None = None
    geometry: Outline

    @property
    def extra(self) -> dict[str, Any]:
        """Its properties, but for the rules."""
        return self.properties.model_extra or {} if self.properties else {}

    def name(self, name_property: str | None) -> str:
        properties = self.extra
        name = properties.get(name_property or "name")
        if name is None and (name_property or (name := self.id) is None):
            raise BadRequest(
                f"it has no property {name_property or 'name'!r} to name it by; its properties are "
                f"{', '.join(properties)[:300] or 'none'}"
            )
        try:
            return _NAME.validate_python(name)
        except ValidationError as error:
            raise BadRequest(f"its name: {first_fault(error)}") from None


class PlaceCollection(BaseModel):
    type: Literal["FeatureCollection"]
    features: list[PlaceFeature] = Field(max_length=MAX_PLACES, fail_fast=True)
    rules: Rules | None = Field(None, description="For the features that have no property `rules`.")

    def bodies(self, name_property: str | None) -> dict[str, PlaceBody]:
        bodies = {}
        for number, feature in enumerate(self.features):
            try:
                if (name := feature.name(name_property)) in bodies:
                    raise BadRequest(f"an earlier one is also named {name!r}")
                if not (rules := (feature.properties and feature.properties.rules) or self.rules):
                    raise BadRequest("it has no property 'rules', and the collection has no rules for it")
                # GET gives the name as a property, and what it gives must make the same place again.
                own = {key: value for key, value in feature.extra.items() if (key, value) != ("name", name)}
                bodies[name] = PlaceBody(geometry=feature.geometry, rules=rules, properties=own)
            except BadRequest as error:
                raise BadRequest(f"feature {number}: {error}") from None
            except ValidationError as error:
                raise BadRequest(f"place {name!r}: {first_fault(error)}") from None
        return bodies


def check_places(region: Region, bodies: Mapping[str, PlaceBody]) -> Checked:
    """One bad place refuses them all. Before a region's first scan, no place can be outside it."""
    outlines = [body.geometry for body in bodies.values() if not isinstance(body.geometry, PointGeometry)]
    check_limits(vertices=sum(len(ring) for one in outlines for rings in one.parts() for ring in rings))
    checked: Checked = {}
    shapes, max_mm_h = [], highest_rate(region)
    for name, body in bodies.items():
        try:
            if body.name not in (None, name):
                raise BadRequest(f"the body names it {body.name!r}")
            _check_rules(body.rules, max_mm_h)
            shapes.append(shape := _shape(body.geometry))
        except RaincastError as error:
            raise type(error)(f"place {name!r}: {error}") from None
        geometry = _stored(body.geometry)
        vertices = int(shapely.get_num_coordinates(shape))
        place = Place(
            rules=body.rules,
            outline=fingerprint(geometry),
            vertices=vertices,
            km2=_box_km2(shape),
            properties=body.properties,
        )
        checked[name] = place, geometry
    check_limits(km2=sum(place.km2 for place, _ in checked.values()))
    if region.feed:
        if not region.grid.georeferenced:
            raise BadRequest("the region's scans have no place on the map, so it can have no places")
        for name, catchment in zip(checked, lay_places(region.grid, shapes), strict=True):
            if catchment is None:
                raise BadPolygon(f"place {name!r} lies outside the region, which is {region.grid.describe()}")
    return checked


def _check_rules(rules: Rules, max_mm_h: float) -> None:
    for rule in rules:
        if not rule.can_be_met(max_mm_h):
            raise BadRequest(
                f"{rule.text} can never be met: the hail cap allows {max_mm_h:.0f} mm/h, which is "
                f"{max_mm_h * rule.minutes / 60:.1f} mm in that time. Lower the depth, or raise cap_dbz "
                "in the region's setting zr"
            )


def _shape(outline: Shape) -> shapely.Geometry:
    if not isinstance(outline, PointGeometry):
        return shape_of(outline)
    lon, lat = outline.coordinates
    if not (-180 <= lon <= 360 and -90 <= lat <= 90):
        raise BadRequest(f"the point is {[lon, lat]}; GeoJSON is longitude and then latitude, in degrees")
    return shapely.Point(lon, lat)


def _stored(outline: Shape) -> Geometry:
    if isinstance(outline, GeometryCollection):
        return {"type": "MultiPolygon", "coordinates": outline.parts()}
    return outline.model_dump()


def _box_km2(shape: shapely.Geometry) -> float:
    """Of the box around a shape, which is what it takes on a grid."""
    west, south, east, north = map(math.radians, shape.bounds)
    return EARTH_KM**2 * (east - west) * (math.sin(north) - math.sin(south))


def lay_places(grid: Grid, shapes: Sequence[shapely.Geometry]) -> list[Catchment | None]:
    """None for each that is not on the grid. A point stands for its pixel."""
    if not grid.georeferenced:
        return [None] * len(shapes)
    areas = iter(_lay_areas(grid, [shape for shape in shapes if not isinstance(shape, shapely.Point)]))
    return [_lay_point(grid, shape) if isinstance(shape, shapely.Point) else next(areas) for shape in shapes]


def _lay_point(grid: Grid, point: shapely.Point) -> Catchment | None:
    pixel = grid.locate(point.y, point.x)
    return Catchment.at(*pixel) if pixel else None


def _lay_areas(grid: Grid, shapes: list[shapely.Geometry]) -> list[Catchment | None]:
    try:
        return lay_all_over(grid, shapes) if shapes else []
    except BadPolygon, TooLarge:  # no place may keep the others from being watched
        half = len(shapes) // 2
        return _lay_areas(grid, shapes[:half]) + _lay_areas(grid, shapes[half:]) if half else [None]


def collection_json(places: Mapping[str, tuple[Place, bytes]]) -> bytes:
    """A `PlaceCollection`, from geometries that are JSON already."""
    features = (
        b'{"type":"Feature","id":%b,"properties":%b,"geometry":%b}'
        % (to_json(name), to_json({**place.properties, "name": name, "rules": place.rules}), geometry)
        for name, (place, geometry) in places.items()
    )
    return b'{"type":"FeatureCollection","features":[%b]}' % b",".join(features)
