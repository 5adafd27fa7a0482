"""The projection that a field's grid mapping states."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.exceptions import ProjError

from raincast.georef.axes import METRES, AxisUnits
from raincast.georef.errors import GridError, GridNotStated
from raincast.georef.projection import parse_crs, refuse_files
from raincast.georef.variables import CfVariable

_CRS_TEXT = ("crs_wkt", "spatial_ref", "proj4", "proj4_params", "proj4_string", "proj4text", "proj_string")
_CRS_TEXT_OR_CODE = (*_CRS_TEXT, "projdef", "epsg_code", "esri_pe_string", "gdal_projection", "projection")
_DEFINES_CRS = re.compile(r"proj=|epsg:|\[", re.IGNORECASE)  # `projection` is often just a word


def is_mapping(variable: CfVariable) -> bool:
    return bool(variable.attrs.keys() & {"grid_mapping_name", *_CRS_TEXT})


def named_mapping(field: CfVariable, x: CfVariable) -> CfVariable | None:
    """Follow `grid_mapping`, in its short form or its long one: `crs: x y wgs84: lat lon`."""
    text = field.text("grid_mapping")
    for name, axes in re.findall(r"(\S+):\s*(.*?)(?=\S+:|$)", text):
        if x.name in axes.split():
            return field.scope.get(name)
    return field.scope.get(text)


def stated_crs(
    field: CfVariable,
    mapping: CfVariable | None,
    file_attrs: Mapping[str, Any],
    units: AxisUnits | None,
) -> str | None:
    """The projection as text: from the mapping that is named, a lone mapping, or the file's attributes."""
    scope = field.scope
    # Py-ART grids are on a sphere, although the CF mapping beside them names an ellipsoid.
    if not mapping and any(v.text("proj") == "pyart_aeqd" for v in scope.values()):
        lat, lon = (scope[f"origin_{name}"].values().flat[0] for name in ("latitude", "longitude"))
        return f"+proj=aeqd +lat_0={lat} +lon_0={lon} +R=6370997"
    lone = list(filter(is_mapping, scope.values()))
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
        except GridError as error:
            problem = error
    if texts and not field.lat_lon():
        reason = problem or f"the grid mapping {attrs.get('grid_mapping_name')!r} is unknown or incomplete"
        raise GridNotStated(f"{reason}, so the projection of the x and y axes is not known")
    return None


# Cached, because PROJ searches its database for the datum, which takes far longer than reading a scan.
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
            # CF gives these in the unit of the axes. One of 20,000 or more cannot be km, so it is metres.
            if abs(offset := float(attrs.get(name, 0))) < 20_000:
                attrs[name] = offset * axis_metres
        return CRS.from_cf(attrs).to_wkt()
    except (ProjError, KeyError, ValueError, TypeError):
        return ""
