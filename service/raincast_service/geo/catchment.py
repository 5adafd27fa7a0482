"""GeoJSON areas, checked and laid over a grid."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
import shapely
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from raincast import scans
from raincast_service.errors import BadRequest, RaincastError, TooLarge
from raincast_service.geo import coverage, footprint
from raincast_service.geo.coverage import Shapes, Window
from raincast_service.geo.exports import NamesItsFaults, areas_only, flat, mended
from raincast_service.geo.grid import Floats, Grid

MAX_VERTICES = 20_000
MAX_PARTS = 500
MAX_SPAN_DEGREES = 90
MAX_OUTLINE_DEGREES = 2000
MAX_CROSSINGS = 500  # of one parallel: checking and clipping take time as the square of this
EDGE_DEGREES = 0.05  # GeoJSON's edges are straight in longitude and latitude, so on a grid they curve
MAX_CATCHMENTS = 500
MAX_ID_LENGTH = 200
MAX_TOTAL_OUTLINE_DEGREES = 5000
MAX_PIXELS = 2**24  # in the catchments' bounding boxes together, unless the grid itself has more
# An outline that runs along the edges of pixels strays into their neighbours by its rounding. So a pixel that
# holds less than this share of what the fullest one does is left out.
SLIVER = 0.01
MIN_INSIDE = 1e-6  # of a polygon; less is rounding too
EARTH_KM = 6371.007

Position = Annotated[
    list[Annotated[float, Field(allow_inf_nan=False)]],
    Field(min_length=2, max_length=4),
    BeforeValidator(flat),
]
Ring = Annotated[list[Position], Field(min_length=4, max_length=MAX_VERTICES, fail_fast=True)]
Rings = Annotated[list[Ring], Field(min_length=1, max_length=MAX_PARTS, fail_fast=True)]
Id = Annotated[str, Field(max_length=MAX_ID_LENGTH)] | int | Annotated[float, Field(allow_inf_nan=False)]
_ID: TypeAdapter[Id] = TypeAdapter(Id, config=ConfigDict(strict=True))


class BadPolygon(RaincastError):
    """It is no area, or none of this region."""


class Polygon(BaseModel):
    type: Literal["Polygon"]
    coordinates: Rings

    def parts(self) -> list[Rings]:
        return [self.coordinates]


class MultiPolygon(BaseModel):
    type: Literal["MultiPolygon"]
    coordinates: list[Rings] = Field(min_length=1, max_length=MAX_PARTS, fail_fast=True)

    def parts(self) -> list[Rings]:
        return self.coordinates


class GeometryCollection(BaseModel):
    """Its polygons. The lines and points that a GIS leaves beside a repaired polygon are dropped."""

    type: Literal["GeometryCollection"]
    geometries: Annotated[
        list[Annotated[Polygon | MultiPolygon, Field(discriminator="type")]],
        Field(max_length=MAX_PARTS, fail_fast=True),
        BeforeValidator(areas_only),
    ]

    def parts(self) -> list[Rings]:
        return [rings for geometry in self.geometries for rings in geometry.parts()]


class Feature(NamesItsFaults):
    type: Literal["Feature"]
    id: Any = Field(None, description="A string or a number.")
    properties: Any = Field(None, description="An object, in which the id may be instead.")
    geometry: Polygon | MultiPolygon | GeometryCollection = Field(discriminator="type")

    def parts(self) -> list[Rings]:
        return self.geometry.parts()

    def name(self, id_property: str | None, position: int) -> Id:
        properties = self.properties if isinstance(self.properties, dict) else {}
        usual = self.id, properties.get("id"), properties.get("name"), position
        for name in [properties.get(id_property)] if id_property else usual:
            with suppress(ValidationError):
                return _ID.validate_python(name)
        raise BadRequest(
            f"feature {position} has no property {id_property!r} that is a number, or text of up to "
            f"{MAX_ID_LENGTH} characters; its properties are {', '.join(properties)[:300] or 'none'}"
        )


class FeatureCollection(BaseModel):
    type: Literal["FeatureCollection"]
    features: list[Feature] = Field(min_length=1, max_length=MAX_CATCHMENTS, fail_fast=True)

    def ids(self, id_property: str | None = None) -> list[Id]:
        """Each feature's `id_property`, or else its id, the property id or name, or its position from 0."""
        ids = [feature.name(id_property, position) for position, feature in enumerate(self.features)]
        name, count = Counter(map(str, ids)).most_common(1)[0]
        if count > 1:
            raise BadRequest(
                f"{count} features have the id {name!r}; give each its own, or choose another id_property"
            )
        return ids

    def shapes(self, ids: Sequence[Id]) -> list[shapely.Geometry]:
        """One bad feature refuses them all, under its id."""
        shapes, degrees = [], 0
        for name, feature in zip(ids, self.features, strict=True):
            try:
                shapes.append(shape_of(feature))
            except RaincastError as error:
                raise type(error)(f"feature {name!r}: {error}") from None
            if (degrees := degrees + shapes[-1].length) > MAX_TOTAL_OUTLINE_DEGREES:
                raise TooLarge(
                    f"the outlines are over {MAX_TOTAL_OUTLINE_DEGREES:,} degrees long together, which is "
                    "the limit, so send them in several requests"
                )
        return shapes


GeoJSON = Polygon | MultiPolygon | GeometryCollection | Feature | FeatureCollection


def shape_of(geojson: Polygon | MultiPolygon | GeometryCollection | Feature) -> shapely.Geometry:
    parts = geojson.parts()
    if (count := sum(len(ring) for rings in parts for ring in rings)) > MAX_VERTICES:
        raise TooLarge(f"the polygon has {count:,} vertices; the limit is {MAX_VERTICES:,}, so simplify it")
    if len(parts) > MAX_PARTS:
        raise TooLarge(f"the polygon has {len(parts):,} parts; the limit is {MAX_PARTS}")
    shape = shapely.multipolygons([_polygon(rings) for rings in parts])
    if shape.length > MAX_OUTLINE_DEGREES:
        raise TooLarge(
            f"the polygon's outline is {shape.length:,.0f} degrees long; the limit is {MAX_OUTLINE_DEGREES:,}"
        )
    if count > MAX_CROSSINGS and (crossings := _most_crossings(parts)) > MAX_CROSSINGS:
        raise TooLarge(
            f"the polygon's outline crosses one parallel {crossings:,} times; the limit is {MAX_CROSSINGS}, "
            "so simplify it"
        )
    if not (shape := mended(shape)).is_valid:
        raise BadPolygon(f"the polygon is broken: {shapely.is_valid_reason(shape)}")
    return shape


def _most_crossings(parts: list[Rings]) -> int:
    edges = [(start[1], end[1]) for rings in parts for ring in rings for start, end in pairwise(ring)]
    souths, norths = np.sort(np.sort(edges, axis=1), axis=0).T
    return int((np.searchsorted(souths, souths, "right") - np.searchsorted(norths, souths, "right")).max())


def _polygon(rings: Rings) -> shapely.Polygon:
    # In plain Python, which for a small catchment takes a fraction of numpy's time.
    shell, *holes = rings
    for ring in (shell, *holes):
        for lon, lat in ring:
            if not (-180 <= lon <= 360 and -90 <= lat <= 90):
                raise BadPolygon(
                    f"the polygon has the position {[lon, lat]}; GeoJSON is longitude and then latitude, in "
                    "degrees"
                )
        if ring[0] != ring[-1]:
            raise BadPolygon("a ring of the polygon is not closed: its last position must repeat its first")
    if (span := max(max(axis) - min(axis) for axis in zip(*shell, strict=True))) > MAX_SPAN_DEGREES:
        raise TooLarge(
            f"the polygon spans {span:g} degrees; the limit is {MAX_SPAN_DEGREES}. Across the antimeridian, "
            "cut it in two or count longitudes on past 180"
        )
    return shapely.polygons(shell, [shapely.linearrings(hole) for hole in holes] or None)


def _km2(shapes: Shapes) -> Floats:
    def equal_area(points: Floats) -> Floats:
        lon, lat = np.radians(points).T
        return np.column_stack([lon, np.sin(lat)]) * EARTH_KM

    return shapely.area(shapely.transform(shapely.segmentize(shapes, EDGE_DEGREES), equal_area))


@dataclass(frozen=True)
class Catchment:
    km2: float
    window: Window
    weights: scans.Field  # the share of the whole area that each pixel of the window holds

    @classmethod
    def at(cls, row: int, col: int) -> Self:
        """A point, which stands for its pixel."""
        return cls(0, (slice(row, row + 1), slice(col, col + 1)), np.ones((1, 1), np.float32))


def lay_over(grid: Grid, shape: shapely.Geometry) -> Catchment:
    (catchment,) = lay_all_over(grid, [shape])
    if catchment is None:
        raise BadPolygon(f"the polygon lies outside the region, which is {grid.describe()}")
    return catchment


def lay_all_over(grid: Grid, shapes: Sequence[shapely.Geometry]) -> list[Catchment | None]:
    """None for each shape that lies outside the grid."""
    if not grid.georeferenced:
        raise BadRequest("the region's scans have no place on the map, so no polygon lies over them")
    whole = np.array(shapes, object)
    # Only what lies near the grid is projected: further out, the projection may not exist.
    west, south, east, north = footprint.padded(grid)
    boxes = np.array([shapely.box(west + turn, south, east + turn, north) for turn in (-360, 0, 360)])
    owners, turns = shapely.intersects(whole[:, None], boxes).nonzero()
    near = whole[owners]
    cut = ~shapely.contains(boxes[turns], near)
    near[cut] = shapely.intersection(near[cut], boxes[turns[cut]])
    pieces, of_near = shapely.get_parts(near, return_index=True)
    real = shapely.area(pieces) > 0
    pieces, owners = pieces[real], owners[of_near[real]]
    placed = shapely.transform(
        shapely.segmentize(pieces, EDGE_DEGREES),
        lambda at: np.column_stack(grid.rows_cols(at[:, 1], at[:, 0])[::-1]) + 0.5,
    )
    if not np.isfinite(shapely.get_coordinates(placed)).all():
        raise BadPolygon("a polygon reaches beyond where the region's projection ends")

    windows = coverage.windows(placed, owners, len(shapes), grid.shape)
    pixels = sum((rows.stop - rows.start) * (cols.stop - cols.start) for rows, cols in windows)
    if pixels > max(MAX_PIXELS, math.prod(grid.shape)):
        raise TooLarge(
            f"the boxes around the polygons hold {pixels:,} pixels together; the limit is {MAX_PIXELS:,}, "
            "so send them in several requests"
        )
    km2, near_km2, near_pixels = (
        _km2(whole),
        np.bincount(owners, _km2(pieces), len(shapes)),
        np.bincount(owners, shapely.area(placed), len(shapes)),
    )
    catchments: list[Catchment | None] = [None] * len(shapes)
    for n, cover in coverage.fractions(placed, owners, windows):
        if (inside := cover.sum()) > MIN_INSIDE * near_pixels[n]:
            cover[cover < SLIVER * cover.max()] = 0
            cover *= near_km2[n] / km2[n] * inside / near_pixels[n] / cover.sum()
            catchments[n] = Catchment(float(km2[n]), windows[n], cover.astype(np.float32))
    return catchments
