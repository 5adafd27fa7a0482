"""A grid as CF coordinate variables, for NetCDF files and xarray datasets alike."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.georef.axes import METRES
from raincast.georef.projection import metres_per_unit, parse_crs
from raincast_service.geo.grid import Grid

GRID_MAPPING = "crs"

_LATITUDE = {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"}
_LONGITUDE = {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"}


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    values: NDArray
    attrs: dict[str, Any]


def coordinates(grid: Grid) -> dict[str, Coordinate]:
    """`y` and `x`; the projection if there is one; and 2-D `lat` and `lon` if CF cannot work them out."""
    mapping = _grid_mapping(grid.crs) if grid.crs and not grid.bend else {}
    units, scale = str(grid.units), 1.0
    if mapping and grid.crs and (metres := metres_per_unit(grid.crs)) and metres != METRES[grid.units]:
        # GDAL takes the axes to be in the unit of the WKT, and without WKT takes a false origin to be in
        # metres, against CF. So a sender's km can be kept only where no WKT and no false origin is needed.
        needs_wkt = any(mapping.get(name) for name in ("false_easting", "false_northing", "towgs84"))
        if needs_wkt or metres != 1 or "grid_mapping_name" not in mapping:
            units, scale = {1.0: "m", 1000.0: "km"}.get(metres, f"{metres} m"), METRES[grid.units] / metres
        else:
            del mapping["crs_wkt"]
    rotated = mapping.get("grid_mapping_name") == "rotated_latitude_longitude"
    found = {}
    for name, values, degrees in (("y", grid.y, _LATITUDE), ("x", grid.x, _LONGITUDE)):
        standard = f"grid_{degrees['standard_name']}" if rotated else f"projection_{name}_coordinate"
        attrs = {"standard_name": standard, "long_name": name, "units": units}
        attrs = degrees if units == "degrees" and not rotated else attrs
        found[name] = Coordinate((name,), values * scale, attrs | {"axis": name.upper()})
    if mapping:
        found[GRID_MAPPING] = Coordinate((), np.array(0, np.int32), mapping)
    if grid.georeferenced and (rotated or "grid_mapping_name" not in mapping):
        lats, lons = grid.lats_lons(*np.indices(grid.shape))
        found["lat"] = Coordinate(("y", "x"), lats.astype(np.float32), _LATITUDE)
        found["lon"] = Coordinate(("y", "x"), lons.astype(np.float32), _LONGITUDE)
    return found


def _grid_mapping(text: str) -> dict[str, Any]:
    """CF's attributes for a CRS. One that CF has no name for gets only its WKT."""
    crs = parse_crs(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about parameters that only the WKT can hold
            mapping = crs.to_cf()
    except KeyError:
        return {"crs_wkt": crs.to_wkt()}
    if crs.coordinate_operation and "Pseudo Mercator" in crs.coordinate_operation.method_name:
        # Web maps project as if the Earth were a sphere, which is a Mercator that CF does know.
        mapping = {"crs_wkt": crs.to_wkt(), "grid_mapping_name": "mercator", "earth_radius": 6378137.0}
        mapping |= {"longitude_of_projection_origin": 0.0, "standard_parallel": 0.0}
    if mapping.get("grid_mapping_name") == "polar_stereographic":  # CF requires this; pyproj can omit it
        mapping.setdefault(
            "latitude_of_projection_origin", np.copysign(90, mapping.get("standard_parallel", 1))
        )
    return mapping
