"""KNMI's HDF5 images."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import h5py
import numpy as np

from raincast.units import parse_unit
from raincast_service.errors import NoObservation, SettingNeeded, UnreadableFile
from raincast_service.ingest.encoding import as_written
from raincast_service.ingest.formats import polar
from raincast_service.ingest.placement import FileGrid, from_bounds, settle_place
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers.groups import attribute, check_image, numbered, raster_of
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

_NUMBER = r"[-+]?\d*\.?\d+(?:E[-+]?\d+)?"
_FORMULA = re.compile(rf"GEO=({_NUMBER})\*PV(?:\+?({_NUMBER}))?")


def is_knmi(file: h5py.File) -> bool:
    return "image1/image_data" in file or ("overview" in file and "scan1" in file)


def read(file: h5py.File, settings: ReadSettings) -> Iterator[Raster]:
    if "scan1" in file:
        raise polar("the file is a KNMI volume")
    settings.refuse("the file is KNMI HDF5", "level", *IMAGE_ONLY)
    images = [file[name] for name in numbered(file, "image")]
    if len({attribute(image, "image_datetime_valid") for image in images} - {None}) > 1:
        raise NoObservation("the file is a forecast, with images for several times; send observations")
    image = _choose(images, settings)
    data = image["image_data"]
    check_image(data)
    geographic = file.get("geographic")
    declared = tuple(attribute(geographic, f"geo_number_{name}") for name in ("rows", "columns"))
    if None not in declared and declared != data.shape:
        raise UnreadableFile(
            f"the image is {data.shape[0]}x{data.shape[1]}, but /geographic says {declared[0]}x{declared[1]}"
        )
    start, end = (_time(file, f"product_datetime_{name}") for name in ("start", "end"))
    yield raster_of(
        data,
        settle_encoding(_stated(image, data.dtype), settings),
        settle_place(data.shape, lambda crs: _place(geographic, data.shape, crs), settings),
        end,
        (end - start).total_seconds() if start and end and start < end else None,
    )


def _parameter(image: h5py.Group) -> tuple[str, str]:
    """The name and the units in `ACCUMULATED_PRECIPITATION_[MM]`."""
    name, _, units = str(attribute(image, "image_geo_parameter") or "").partition("[")
    return name.rstrip("_"), units.rstrip("]")


def _choose(images: list[h5py.Group], settings: ReadSettings) -> h5py.Group:
    """The image of rain or reflectivity. A file may also have images of quality or of adjustment factors."""
    if settings.variable:
        wanted = settings.variable.strip("/").removesuffix("/image_data")
        found = [image for image in images if wanted in (image.name[1:], _parameter(image)[0])]
    else:
        wet = [i for i in images if re.search("^$|PRECIP|ACCUM|RAIN|REFLECTIVITY", _parameter(i)[0])]
        units = [parse_unit(_parameter(image)[1]) for image in wet]
        found = [i for i, unit in zip(wet, units, strict=True) if unit and unit.quantity == settings.quantity]
        found = found or wet
    if len(found) != 1:
        listing = ", ".join(f"{image.name[1:]} ({_parameter(image)[0]})" for image in images[:20])
        raise SettingNeeded(f"the file has {listing}; set `variable` to one image of rain or reflectivity")
    return found[0]


def _stated(image: h5py.Group, dtype: np.dtype[Any]) -> Stated:
    calibration = image.get("calibration")
    text = str(attribute(calibration, "calibration_formulas"))
    formula = _FORMULA.fullmatch(re.sub(r"\s", "", text).upper())

    def code(name: str) -> tuple[float, ...]:
        number = attribute(calibration, f"calibration_{name}")
        # Some files of bytes declare 65535.
        largest = np.iinfo(dtype).max if dtype.kind != "f" else np.inf
        return () if number is None else (float(min(number, largest)),)

    missing, outside = code("missing_data"), code("out_of_image")
    # Where "missing" is 0, the bottom of the scale, the radar looked and saw no echo.
    dry = missing if missing == (0,) else ()
    scale = (float(formula[1]), float(formula[2] or 0)) if formula else None
    return Stated(image.name[1:], dtype, _parameter(image)[1], scale, outside + (() if dry else missing), dry)


def _time(file: h5py.File, name: str) -> datetime | None:
    """As in `26-AUG-2010;00:00:00.000`. Midnight may be 24:00."""
    if not (text := attribute(file.get("overview"), name)):
        return None
    date, clock = str(text).split(";")
    hours, minutes, seconds = map(float, clock.split(":"))
    day = datetime.strptime(date, "%d-%b-%Y").replace(tzinfo=UTC)
    return day + timedelta(hours=hours, minutes=minutes, seconds=round(seconds))


def _place(geographic: h5py.Group | None, shape: tuple[int, int], crs: str | None) -> FileGrid:
    names = ("geo_column_offset", "geo_row_offset", "geo_pixel_size_x", "geo_pixel_size_y")
    numbers = [attribute(geographic, name) for name in names]
    proj = attribute(geographic and geographic.get("map_projection"), "projection_proj4_params")
    units = str(attribute(geographic, "geo_dim_pixel") or "KM").upper().split(",")[0]
    corner = attribute(geographic, "geo_pixel_def") or "LU"  # the offsets are those of a pixel's left top
    if None in numbers or not (crs or proj) or units not in ("KM", "M") or corner != "LU":
        raise SettingNeeded("/geographic gives no projection with the pixels' left upper corners in km or m")
    col, row, dx, dy = map(as_written, numbers)
    metres = 1000 if units == "KM" else 1
    west, east = sorted(metres * dx * edge for edge in (col, col + shape[1]))
    south, north = sorted(metres * dy * edge for edge in (row, row + shape[0]))
    grid = from_bounds(shape, (west, south, east, north), crs or _in_metres(str(proj)), metres=1)
    return FileGrid(grid, flip_rows=dy > 0, flip_cols=dx < 0)


def _in_metres(proj: str) -> str:
    """Most files give the Earth's axes in km, which PROJ takes for a small planet. Some drop a plus sign."""
    terms = dict(term.lstrip("+").partition("=")[::2] for term in proj.split())
    if float(terms.get("a") or terms.get("R") or "inf") < 10_000:
        terms |= {
            key: f"{float(terms[key]) * 1000:.3f}" for key in terms.keys() & {"a", "b", "R", "x_0", "y_0"}
        }
    terms["units"] = "m"
    return " ".join(f"+{key}={value}" if value else f"+{key}" for key, value in terms.items())
