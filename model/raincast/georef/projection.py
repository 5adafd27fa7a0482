"""Coordinate reference systems from untrusted text."""

import re
from functools import lru_cache

from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from raincast.georef.errors import GridError

LON_LAT = "EPSG:4326"

# PROJ opens whatever path these name, so a FIFO would hang it and a real grid would shift the result.
_NAMES_A_FILE = re.compile(
    r"""init\s*=(?!\s*epsg:\d+(\s|$)) | grids\s*=(?!\s*@null(\s|"|$)) | (file|model)\s*=  # PROJ strings
    | parameterfile | geoidmodel | (parameter|extension)\s*[\[(]\s*"[^"]*(grids|file|model)"  # WKT
    | ^\s*\{  # JSON, whose escapes could hide any of those""",
    re.IGNORECASE | re.VERBOSE,
)


def refuse_files(text: str) -> None:
    if _NAMES_A_FILE.search(text):
        raise GridError("the projection refers to another file; give its parameters or an EPSG code")


@lru_cache(maxsize=256)
def parse_crs(text: str) -> CRS:
    """A map projection, or longitude and latitude, from an EPSG code, a PROJ string or WKT."""
    refuse_files(text)
    try:
        crs = CRS(re.sub(r"^\s*\+init=(epsg:\d+).*", r"\1", text, flags=re.IGNORECASE))
        refuse_files(crs.to_wkt())
        if crs.is_projected or crs.is_geographic:
            Transformer.from_crs(crs, LON_LAT)
            return crs
    except ProjError:
        pass
    raise GridError(
        f"{text[:200]!r} is not a map projection of the Earth; an EPSG code, a PROJ string or WKT is needed"
    )


@lru_cache(maxsize=256)
def from_lon_lat(crs: str) -> Transformer:
    return Transformer.from_crs(LON_LAT, parse_crs(crs), always_xy=True)


@lru_cache(maxsize=256)
def metres_per_unit(crs: str) -> float | None:
    """The length of the CRS's own unit; None where it is in degrees."""
    parsed = parse_crs(crs)
    return None if parsed.is_geographic else parsed.axis_info[0].unit_conversion_factor
