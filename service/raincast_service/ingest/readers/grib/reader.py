"""GRIB2, through rasterio."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import numpy as np

from raincast.units import parse_unit
from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers import gdal
from raincast_service.ingest.readers.grib import sections
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

Tags = dict[str, str]

# Hail size and liquid water are in mm or kg m-2 too, so units alone do not make a field rain.
_WET = re.compile(r"precipitation|rain|reflectivi?ty|QPE", re.IGNORECASE)
_NOT_WET = re.compile(r"column|percent|probab|evapor|height|differential|forecast", re.IGNORECASE)
_MRMS = "209"  # its local discipline
_STAGE_IV = 182  # NCEP's generating process for observed depths, which it labels as forecasts
_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 3 * 3600, 11: 6 * 3600, 12: 12 * 3600, 13: 1}  # code table 4.4


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    settings.refuse("the file is GRIB", "level", *IMAGE_ONLY)
    data = data[data.index(b"GRIB") :]
    fields = sections.fields(data)
    with gdal.opened(data, "GRIB") as file:
        if file.count != len(fields):
            raise UnreadableFile(
                f"only {file.count} of the {len(fields)} GRIB fields can be read; it is damaged"
            )
        bands = _choose({band: file.tags(band) for band in file.indexes}, settings)
        check_size(*file.shape, scans=len(bands))
        for tags in bands.values():
            _refuse_forecast(tags)
        placement = gdal.place(file, settings, partial(sections.anchored, fields[0]))
        for band, tags in sorted(bands.items(), key=lambda item: _time(item[1])):
            nodata, name = file.nodatavals[band - 1], tags["GRIB_ELEMENT"]
            # MRMS' codes need no names: -1 and -3 are negative rain, -999 dBZ is implausible, and -99 is dry.
            codes = () if nodata is None else (nodata,)
            encoding = settle_encoding(Stated(name, np.dtype("f4"), _units(tags), None, codes), settings)
            by_gdal = partial(gdal.window, file, band, out_dtype=np.float32)
            stored = sections.png_values(fields[band - 1], file.shape) or by_gdal
            yield Raster(stored, encoding, placement, _time(tags), name, _period(tags))


def _choose(bands: dict[int, Tags], settings: ReadSettings) -> dict[int, Tags]:
    """The bands of one element, each at another time."""
    if settings.variable:
        found = {n: tags for n, tags in bands.items() if settings.variable in (str(n), tags["GRIB_ELEMENT"])}
    else:
        units = {n: parse_unit(_units(tags)) for n, tags in bands.items() if _sounds_wet(tags)}
        found = {n: bands[n] for n, unit in units.items() if unit}
        found = {
            n: bands[n] for n, unit in units.items() if unit and unit.quantity == settings.quantity
        } or found
        # Local parameters, which are in no table of GDAL's, have no units.
        found = found or {n: tags for n, tags in bands.items() if not gdal.grib_units(tags)}
    elements, times = {tags["GRIB_ELEMENT"] for tags in found.values()}, set(map(_time, found.values()))
    if len(elements) != 1 or len(times) < len(found):
        listing = ", ".join(
            f"{n}: {tags['GRIB_ELEMENT']} {tags['GRIB_UNIT']} at {tags['GRIB_SHORT_NAME']}"
            for n, tags in list((found or bands).items())[:20]
        )
        raise SettingNeeded(
            f"the file has {listing}; set `variable` to the name or number of one field of precipitation"
        )
    return found


def _sounds_wet(tags: Tags) -> bool:
    words = f"{tags['GRIB_ELEMENT']} {tags['GRIB_COMMENT']}"
    return bool(_WET.search(words) and not _NOT_WET.search(words))


def _time(tags: Tags) -> datetime:
    """For a sum over an interval, GDAL gives its end."""
    return datetime.fromtimestamp(int(tags["GRIB_VALID_TIME"].split()[0]), UTC)


def _product(tags: Tags) -> list[int]:
    """The numbers of the product definition template. Those of 4.8 are those of 4.0 and an interval."""
    return [int(number) for number in tags.get("GRIB_PDS_TEMPLATE_ASSEMBLED_VALUES", "").split()]


def _units(tags: Tags) -> str:
    """A rate that is accumulated over an interval is a depth."""
    units = gdal.grib_units(tags)
    if tags["GRIB_PDS_PDTN"] == "8" and _product(tags)[23] == 1:
        return re.sub(r"^kg/\(m\^2[ *]s\)$|^kg m-2 s-1$", "kg m-2", units)
    return units


def _refuse_forecast(tags: Tags) -> None:
    ahead = _time(tags).timestamp() > int(tags["GRIB_REF_TIME"].split()[0])
    if ahead and tags["GRIB_PDS_PDTN"] == "8":  # an observed sum may be dated by its start
        _, _, process_type, _, process, _, _, _, lead, *_ = _product(tags)
        ahead = lead > 0 or (process_type == 2 and process != _STAGE_IV)
    if ahead:
        raise UnsupportedFormat("the file is a forecast, valid after its reference time; send observations")


def _period(tags: Tags) -> float | None:
    if tags["GRIB_PDS_PDTN"] == "8":
        unit, length = _product(tags)[25:27]
        return _SECONDS.get(unit, 0) * length or None
    # MRMS gives it only in the name, as in RadarOnly_QPE_01H.
    if tags["GRIB_DISCIPLINE"].startswith(_MRMS) and (
        match := re.search(r"QPE_?(\d+)([HM])", tags["GRIB_ELEMENT"])
    ):
        return int(match[1]) * (3600 if match[2] == "H" else 60)
    return None
