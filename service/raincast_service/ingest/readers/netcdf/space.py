"""A field's horizontal axes, and its place on the map."""

import json
import re
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import ProjError

from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.geo.grid import METRES, AxisUnits, Floats
from raincast_service.geo.projection import LON_LAT, metres_per_unit, parse_crs, refuse_files
from raincast_service.ingest.formats import polar
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.placement import FileGrid, Samples, from_axes, from_samples, settle_place
from raincast_service.ingest.readers.netcdf.variables import Variable
from raincast_service.ingest.settings import ReadSettings

_ROLES = {
    "lon": r"longitude|degrees?_?e(ast)?|lons?\d?|longitudes|xlong|nav_lon",
    "lat": r"latitude|degrees?_?n(orth)?|lats?\d?|latitudes|xlat|nav_lat",
    "x": r"projection_x_coordinate|grid_longitude|n?x[c\d]?|rlon|easting|west_east|col(umn)?s?",
    "y": r"projection_y_coordinate|grid_latitude|n?y[c\d]?|rlat|northing|south_north|rows?",
}
_IN_METRES = r"(\d+\.\d+) m"  # how feet and the like are written
_UNITS: dict[AxisUnits, str] = {
    "m": rf"m|met(er|re)s?|{_IN_METRES}",
    "km": r"km|kilomet(er|re)s?",
    "degrees": r"deg.*",
}
_CRS_TEXT = ("crs_wkt", "spatial_ref", "proj4", "proj4_params", "proj4_string", "proj4text", "proj_string")
_CRS_TEXT_OR_CODE = (*_CRS_TEXT, "projdef", "epsg_code", "esri_pe_string", "gdal_projection", "projection")
_DEFINES_CRS = re.compile(r"proj=|epsg:|\[", re.IGNORECASE)  # `projection` is often just a word


def role(variable: Variable) -> str | None:
    """Which of lon, lat, x and y a variable is, by the strongest clue that it gives."""
    return _role(variable.text("standard_name"), variable.text("units"), variable.name, variable.text("axis"))


@lru_cache(maxsize=1024)
def _role(*clues: str) -> str | None:
    found = (
        name for clue in clues for name, pattern in _ROLES.items() if re.fullmatch(pattern, clue.lower())
    )
    return next(found, None)


def _axis(field: Variable, dim: str) -> Variable | None:
    """The coordinate along a dimension: the one of its name, or else any horizontal one."""
    along = [v for v in field.scope.values() if v.dims == (dim,) and v.numeric]
    return next((v for v in along if v.name == dim and role(v)), None) or next(
        (v for v in along if role(v) or v.name == dim), None
    )


def _lat_lon(field: Variable) -> tuple[Variable, Variable] | None:
    """The field's 2-D latitude and longitude."""
    maps = {role(v): v for v in field.scope.values() if len(v.dims) == 2 and set(v.dims) <= set(field.dims)}
    if "lat" in maps and "lon" in maps and maps["lat"].dims == maps["lon"].dims:
        return maps["lat"], maps["lon"]
    return None


def horizontal_dims(field: Variable, time_dims: tuple[str, ...]) -> tuple[str, str]:
    """The names of the (y, x) dimensions, in whatever order the file stores them."""
    if {"range", "azimuth"} & {dim.lower() for dim in field.dims}:
        raise polar(f"{field.name!r} has the dimensions {field.dims}")
    roles = {(axis and role(axis)) or _role(dim): dim for dim in field.dims for axis in [_axis(field, dim)]}
    y, x = roles.get("y") or roles.get("lat"), roles.get("x") or roles.get("lon")
    if y and x:
        return y, x
    if pair := _lat_lon(field):
        lat = pair[0]
        check_size(*lat.shape)
        lats = lat.sample(*map(_spread, lat.shape))
        first, second = (abs(np.nanmean(np.diff(lats, axis=axis))) / lat.shape[axis] for axis in (0, 1))
        return (lat.dims[0], lat.dims[1]) if first >= second else (lat.dims[1], lat.dims[0])
    others = [dim for dim in field.dims if dim not in time_dims]
    if len(others) < 2:
        raise UnsupportedFormat(
            f"{field.name!r} has the dimensions {field.dims}; a map with y and x is needed"
        )
    return others[-2], others[-1]


def place(
    field: Variable, dims: tuple[str, str], file_attrs: dict[str, Any], settings: ReadSettings
) -> FileGrid:
    shape = (field.shape[field.dims.index(dims[0])], field.shape[field.dims.index(dims[1])])
    y, x = (_axis(field, dim) for dim in dims)
    own = partial(_own_place, field, dims, shape, file_attrs, settings.overrules("grid"))
    rising, falling = y and np.diff(y.values())[0] > 0, x and np.diff(x.values())[0] < 0
    labelled = y and (y.text("standard_name") or y.text("axis") or role(y) == "lat")
    # Rows and pixels are counted from the top, as in an image.
    counted = y and not labelled and (y.text("units").startswith("pixel") or y.name.lower().startswith("row"))
    placement = settle_place(shape, own, settings, (bool(rising and not counted), bool(falling)))
    if y and not (labelled or counted or settings.first_row or _lat_lon(field)) and _is_index(y):
        raise SettingNeeded(
            f"{y.name!r} only numbers the rows, so north could be at either end; "
            "set `first_row` to north or south"
        )
    return placement


def _is_index(axis: Variable) -> bool:
    values = axis.values()
    return axis.text("units") in ("", "1") and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _own_place(
    field: Variable,
    dims: tuple[str, str],
    shape: tuple[int, int],
    file_attrs: dict[str, Any],
    overruled: bool,
    told_crs: str | None,
) -> FileGrid:
    """By the first that the file has of: axes in a projection, each pixel's position, and bare axes."""
    y, x = (_axis(field, dim) for dim in dims)
    bare = None
    if x and y:
        xs, ys = _positions(x), _positions(y)
        units = _axis_units(x)
        if units != _axis_units(y):
            raise UnsupportedFormat(
                f"x is in {x.text('units')!r} and y in {y.text('units')!r}; they must agree"
            )
        mapping = _named_mapping(field, x)
        crs = told_crs or (LON_LAT if role(x) == "lon" else _stated_crs(field, mapping, file_attrs, units))
        if crs and not units:  # axes without units are in the projection's, unless they only count pixels
            metres = metres_per_unit(crs)
            if abs(xs[1] - xs[0]) * (metres or 0) >= 20:
                xs, ys, units = xs * (metres or 1), ys * (metres or 1), "m"
            elif not metres and abs(xs[1] - xs[0]) < 1:
                units = "degrees"
        if crs and units and (units == "degrees") == (metres_per_unit(crs) is None):
            placement = from_axes(xs, ys, units, crs)
            # A projection that the field does not name must agree with the positions in the file.
            trusted = overruled if told_crs else mapping
            samples = None if trusted and placement else _samples(field, dims, shape, x, y)
            if placement and not (samples and samples.misfit(placement) > 1):
                return placement
        bare = from_axes(xs, ys, units, None) if units in ("m", "km") else None
    if not told_crs and (samples := _samples(field, dims, shape, x, y)):
        return from_samples(shape, samples)
    if x and y and units in ("m", "km") and not bare:
        raise UnsupportedFormat(f"{x.name!r} and {y.name!r} are not evenly spaced; regrid the field")
    if not bare or told_crs:
        raise SettingNeeded(f"{field.name!r} has no coordinates with {'its ' * bool(told_crs)}units")
    return bare


def _positions(axis: Variable) -> Floats:
    unit = re.fullmatch(_IN_METRES, axis.text("units"))
    return axis.values() * float(unit[1]) if unit else axis.values()


def _axis_units(axis: Variable) -> AxisUnits | None:
    text = axis.text("units").lower()
    found = next((units for units, pattern in _UNITS.items() if re.fullmatch(pattern, text)), None)
    if not found and text not in ("", "1", "pixel", "pixels"):
        raise UnsupportedFormat(f"{axis.name!r} is in {text!r}; axes must be in m, km or degrees")
    return found or ("degrees" if role(axis) in ("lon", "lat") else None)


def _samples(
    field: Variable, dims: tuple[str, str], shape: tuple[int, int], x: Variable | None, y: Variable | None
) -> Samples | None:
    down, across = map(_spread, shape)
    rows, cols = np.meshgrid(down, across, indexing="ij")
    if x and y and (role(x), role(y)) == ("lon", "lat"):
        return Samples(rows, cols, y.values()[rows], x.values()[cols])
    if (pair := _lat_lon(field)) and set(pair[0].dims) == set(dims):
        lats, lons = (v.sample(down, across) if v.dims == dims else v.sample(across, down).T for v in pair)
        return Samples(rows, cols, lats, lons)
    return None


def _spread(size: int) -> NDArray[Any]:
    """An odd number of positions, so that one is the centre, where a single radar stands."""
    return np.linspace(0, size - 1, 15).round().astype(int)


def _named_mapping(field: Variable, x: Variable) -> Variable | None:
    """Follow `grid_mapping`, in its short form or its long one: `crs: x y wgs84: lat lon`."""
    text = field.text("grid_mapping")
    for name, axes in re.findall(r"(\S+):\s*(.*?)(?=\S+:|$)", text):
        if x.name in axes.split():
            return field.scope.get(name)
    return field.scope.get(text)


def _stated_crs(
    field: Variable,
    mapping: Variable | None,
    file_attrs: dict[str, Any],
    units: AxisUnits | None,
) -> str | None:
    scope = field.scope
    # Py-ART grids are on a sphere, although the CF mapping beside them names an ellipsoid.
    if not mapping and any(v.text("proj") == "pyart_aeqd" for v in scope.values()):
        lat, lon = (scope[f"origin_{name}"].values().flat[0] for name in ("latitude", "longitude"))
        return f"+proj=aeqd +lat_0={lat} +lon_0={lon} +R=6370997"
    lone = [v for v in scope.values() if v.attrs.keys() & {"grid_mapping_name", *_CRS_TEXT}]
    mapping = mapping or (lone[0] if len(lone) == 1 else None)
    attrs = mapping.attrs if mapping else file_attrs
    texts = [
        str(attrs[name])
        for name in _CRS_TEXT_OR_CODE
        if name in attrs and (name != "projection" or _DEFINES_CRS.search(str(attrs[name])))
    ]
    if "grid_mapping_name" in attrs and not attrs.keys() & {"crs_wkt", "spatial_ref"}:
        plain = json.dumps(
            {name: np.asarray(value).tolist() for name, value in attrs.items()}, ensure_ascii=False
        )
        texts.insert(0, _from_cf(plain, METRES.get(units or "m", 1)))
    problem = None
    for text in texts:
        try:
            if text and parse_crs(text):
                return text
        except UnsupportedFormat as error:
            problem = error
    if texts and not _lat_lon(field):
        reason = problem or f"the grid mapping {attrs.get('grid_mapping_name')!r} is unknown or incomplete"
        raise SettingNeeded(f"{reason}, and `crs` does not give the projection of the x and y axes")
    return None


# PROJ searches its database for the datum, which takes far longer than reading a scan.
@lru_cache(maxsize=256)
def _from_cf(attributes: str, axis_metres: float) -> str:
    """WKT for CF grid mapping attributes; empty if they do not define a projection."""
    attrs = json.loads(attributes)
    for name, value in attrs.items():
        if name.endswith("_name"):
            refuse_files(str(value))
    if attrs["grid_mapping_name"] == "polar_stereographic" and "longitude_of_projection_origin" in attrs:
        # pyproj knows only the name that CF has deprecated.
        attrs.setdefault("straight_vertical_longitude_from_pole", attrs["longitude_of_projection_origin"])
    try:
        for name in ("false_easting", "false_northing"):
            # CF puts these in the axis unit, but no offset is 20,000 km: that one is in metres already.
            if abs(offset := float(attrs.get(name, 0))) < 20_000:
                attrs[name] = offset * axis_metres
        return CRS.from_cf(attrs).to_wkt()
    except ProjError, KeyError, ValueError, TypeError:
        return ""
