"""A variable with CF attributes, and what those say of it as a coordinate."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from raincast.georef.axes import AxisUnits, Floats
from raincast.georef.errors import GridError

# What CF and common usage call each coordinate: as a `standard_name`, `units`, a name or an `axis`.
_ROLES = {
    "lon": r"longitude|degrees?_?e(ast)?|lons?\d?|longitudes|xlong|nav_lon",
    "lat": r"latitude|degrees?_?n(orth)?|lats?\d?|latitudes|xlat|nav_lat",
    "x": r"projection_x_coordinate|grid_longitude|n?x[c\d]?|rlon|easting|west_east|col(umn)?s?",
    "y": r"projection_y_coordinate|grid_latitude|n?y[c\d]?|rlat|northing|south_north|rows?",
}
_LENGTH = re.compile(r"(?:(?P<multiple>\d+(?:\.\d*)?) )?(?P<kilo>k|kilo)?(?:m|meters?|metres?)")


@dataclass(eq=False)
class CfVariable(ABC):
    """A variable of a NetCDF file, or a DataArray or one of its coordinates."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    attrs: dict[str, Any]
    numeric: bool
    scope: Mapping[str, "CfVariable"]  # the variables that it can refer to, by name

    @abstractmethod
    def values(self) -> Floats:
        """All of a coordinate, unpacked, with NaN where it is missing."""

    @abstractmethod
    def sample(self, rows: NDArray[Any], cols: NDArray[Any]) -> Floats:
        """The values of a 2-D coordinate where some rows cross some columns."""

    def text(self, attribute: str) -> str:
        return str(self.attrs.get(attribute, "")).strip()

    @property
    def role(self) -> str | None:
        """Which of lon, lat, x and y this is, if any."""
        return role_of(self.text("standard_name"), self.text("units"), self.name, self.text("axis"))

    def axis_units(self) -> tuple[AxisUnits | None, float]:
        """The units of an axis, and the multiple of them that it counts in: a foot is 0.3048 m."""
        text = self.text("units").lower()
        if length := _LENGTH.fullmatch(text):
            return "km" if length["kilo"] else "m", float(length["multiple"] or 1)
        if not text.startswith("deg") and text not in ("", "1", "pixel", "pixels"):
            raise GridError(f"{self.name!r} is in {text!r}; axes must be in m, km or degrees")
        return "degrees" if text.startswith("deg") or self.role in ("lon", "lat") else None, 1

    def axis(self, dim: str) -> "CfVariable | None":
        """A field's coordinate along a dimension: the one of that name, or else any horizontal one."""
        along = [one for one in self.scope.values() if one.dims == (dim,) and one.numeric]
        named = next((one for one in along if one.name == dim and one.role), None)
        return named or next((one for one in along if one.role or one.name == dim), None)

    def lat_lon(self) -> "tuple[CfVariable, CfVariable] | None":
        """A field's 2-D latitude and longitude."""
        maps = {v.role: v for v in self.scope.values() if len(v.dims) == 2 and set(v.dims) <= set(self.dims)}
        if "lat" in maps and "lon" in maps and maps["lat"].dims == maps["lon"].dims:
            return maps["lat"], maps["lon"]
        return None


@lru_cache(maxsize=1024)
def role_of(*clues: str) -> str | None:
    """lon, lat, x or y, by the first clue that names one."""
    for clue in clues:
        for role, pattern in _ROLES.items():
            if re.fullmatch(pattern, clue.lower()):
                return role
    return None
