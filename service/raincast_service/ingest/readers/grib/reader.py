"""GRIB2, through rasterio."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from raincast.units import parse_unit
from raincast_service.errors import SettingNeeded, UnreadableFile
from raincast_service.ingest.limits import check_size
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers import gdal
from raincast_service.ingest.readers.grib import edition1, jma, sections
from raincast_service.ingest.readers.grib.product import ACCUMULATION, AVERAGE, Product
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

Tags = dict[str, str]

# Hail size and liquid water are in mm or kg m-2 too, so units alone do not make a field rain.
_WET = re.compile(r"precipitation|rain|reflectivi?ty|QPE", re.IGNORECASE)
_NOT_WET = re.compile(r"column|percent|probab|evapor|height|differential|forecast|hourly max", re.IGNORECASE)
_MRMS = "209"  # its local discipline


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    settings.refuse("the file is GRIB", "level", *IMAGE_ONLY)
    data = data[data.index(b"GRIB") :]
    if data[7] == 1:
        yield from edition1.read(data, settings)
        return
    fields = sections.fields(data)
    if any(jma.is_jma(field) or jma.is_run_length(field) for field in fields):
        fields = list(map(jma.standard, fields))
        data = b"".join(map(jma.stand_in, fields))
    products = dict(enumerate(map(Product, fields), 1))  # by band
    if products and not any(product.can_be_observed for product in products.values()):
        products[1].check_template()  # GDAL cannot open every template, and would call the file damaged
    with gdal.opened(data, "GRIB") as file:
        if file.count != len(fields):
            raise UnreadableFile(
                f"only {file.count} of the {len(fields)} GRIB fields can be read; it is damaged"
            )
        every = {band: file.tags(band) | jma.tags(fields[band - 1]) for band in file.indexes}
        bands = _choose(every, products, settings)
        check_size(*file.shape, scans=len(bands))
        encodings = {}
        for band, tags in bands.items():
            stated = _stated(tags, products[band], file.nodatavals[band - 1])
            encodings[band] = settle_encoding(stated, settings)
            products[band].check_observed(encodings[band].unit.quantity, settings)
        placement = gdal.place(file, settings, partial(sections.anchored, fields[0]))
        for band in sorted(bands, key=lambda band: products[band].time):
            tags, product, encoding = bands[band], products[band], encodings[band]
            by_gdal = partial(gdal.window, file, band, out_dtype=np.float32)
            has_period = "accumulation" in (encoding.unit.quantity, encoding.sent_as)
            yield Raster(
                _own_values(fields[band - 1], file.shape) or by_gdal,
                encoding,
                placement,
                product.time,
                tags["GRIB_ELEMENT"],
                (product.period_seconds(settings) or _mrms_period(tags)) if has_period else None,
            )


def _own_values(field: sections.Sections, shape: tuple[int, int]) -> sections.Values | None:
    """The values of the packings that are not left to GDAL."""
    if not jma.is_run_length(field):
        return sections.png_values(field, shape)
    values = jma.run_length_values(field, shape)
    return lambda rows, cols: [values[rows, cols]]


def _choose(bands: dict[int, Tags], products: dict[int, Product], settings: ReadSettings) -> dict[int, Tags]:
    """The bands of one element, each at another time."""
    if settings.variable:
        found = {n: tags for n, tags in bands.items() if settings.variable in (str(n), tags["GRIB_ELEMENT"])}
    else:
        units = {n: parse_unit(_units(tags, products[n])) for n, tags in bands.items() if _sounds_wet(tags)}
        found = {n: bands[n] for n, unit in units.items() if unit}
        found = {
            n: bands[n] for n, unit in units.items() if unit and unit.quantity == settings.quantity
        } or found
        # Local parameters, which are in no table of GDAL's, have no units.
        found = found or {n: tags for n, tags in bands.items() if not gdal.grib_units(tags)}
    elements, times = {tags["GRIB_ELEMENT"] for tags in found.values()}, {products[n].time for n in found}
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


def _stated(tags: Tags, product: Product, nodata: float | None) -> Stated:
    # MRMS' codes need no mention: -1 and -3 are negative rain, -999 dBZ is implausible, and -99 dBZ is dry.
    return Stated(
        tags["GRIB_ELEMENT"],
        np.dtype("f4"),
        _units(tags, product),
        unobserved=() if nodata is None else (nodata,),
        is_mean=product.statistic == AVERAGE,
    )


def _units(tags: Tags, product: Product) -> str:
    """A rate that is accumulated over an interval is a depth."""
    units = gdal.grib_units(tags)
    if product.statistic == ACCUMULATION:
        return re.sub(r"^kg/\(m\^2[ *]s\)$|^kg m-2 s-1$", "kg m-2", units)
    return units


def _mrms_period(tags: Tags) -> float | None:
    """MRMS gives the period only in the name, as in RadarOnly_QPE_01H."""
    match = re.search(r"QPE_?(\d+)([HM])", tags["GRIB_ELEMENT"])
    if match and tags["GRIB_DISCIPLINE"].startswith(_MRMS):
        return int(match[1]) * (3600 if match[2] == "H" else 60)
    return None
