"""What GIS programs export beyond plain GeoJSON polygons, made plain or refused in plain words."""

import math
from typing import Any, Self

import shapely
from pydantic import BaseModel, ModelWrapValidatorHandler, ValidationError, model_validator

_NO_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")


def flat(position: object) -> object:
    """Without its height and its measure, which may be null."""
    return position[:2] if isinstance(position, list) and len(position) <= 4 else position


def areas_only(geometries: object) -> object:
    """The members of a GeometryCollection, and of those within it, that are not points or lines."""
    if not isinstance(geometries, list):
        return geometries
    found, waiting = [], geometries[::-1]
    while waiting:
        match waiting.pop():
            case {"type": "GeometryCollection", "geometries": list(inner)}:
                waiting += inner[::-1]
            case {"type": kind} if kind in _NO_AREA:
                pass
            case geometry:
                found.append(geometry)
    if not found:
        raise ValueError("the GeometryCollection holds no polygon")
    return found


def mended(shape: shapely.Geometry) -> shapely.Geometry:
    """A valid form of an outline that only touches itself, and otherwise the shape as it is.

    An outline that crosses itself has no clear inside. It is told by its area, which mending would change.
    """
    if shape.is_valid:
        return shape
    valid = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    return valid if valid.area > 0 and math.isclose(valid.area, shape.area, rel_tol=1e-6) else shape


def first_fault(error: ValidationError) -> str:
    return error.errors()[0]["msg"].removeprefix("Value error, ")


class NamesItsFaults(BaseModel):
    """A GeoJSON feature whose refusal says which one it is, by the name that its user knows."""

    @model_validator(mode="wrap")
    @classmethod
    def _named(cls, feature: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(feature)
        except ValidationError as error:
            if not isinstance(feature, dict):
                raise
            raise ValueError(f"{_label(feature)} {_fault(feature, error)}") from None


def _label(feature: dict[str, Any]) -> str:
    properties = feature["properties"] if isinstance(feature.get("properties"), dict) else {}
    texts = (value for key, value in properties.items() if isinstance(value, str) and key != "rules")
    names = properties.get("name"), feature.get("id"), properties.get("id"), next(texts, None)
    return next((f"feature {str(name)[:100]!r}" for name in names if name is not None), "the feature")


def _fault(feature: dict[str, Any], error: ValidationError) -> str:
    where, geometry = error.errors()[0]["loc"], feature.get("geometry")
    if where[:1] == ("geometry",):
        if not isinstance(geometry, dict) or geometry.get("coordinates") == []:
            return "has no geometry: give it one, or leave it out"
        if len(where) == 1:
            return f"is a {str(geometry.get('type'))[:40]}, which has no area: draw it as a polygon"
    return f"cannot be used: {'.'.join(map(str, where))}: {first_fault(error)}"
