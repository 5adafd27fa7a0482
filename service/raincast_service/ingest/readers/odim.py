"""ODIM HDF5 composites and images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import h5py
import numpy as np

from raincast.georef.projection import from_lon_lat, metres_per_unit
from raincast.units import parse_unit
from raincast_service.errors import NoObservation, SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import MAX_PIXEL_KM, MIN_PIXEL_KM, Grid
from raincast_service.ingest.encoding import as_written
from raincast_service.ingest.formats import volume
from raincast_service.ingest.placement import FileGrid, from_bounds, settle_place
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers.groups import attribute, check_image, numbered, raster_of
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding, settle_unit

# The units of each quantity, in order of preference: corrected before uncorrected, an instant before a sum.
QUANTITIES = {
    "DBZH": "dBZ",
    "RATE": "mm/h",
    "ACRR": "mm",
    "DBZV": "dBZ",
    "DBZ": "dBZ",
    "TH": "dBZ",
    "TV": "dBZ",
}
_SIDE_PANELS = ("HSP", "VSP")  # the maxima seen from the side, which come with the one seen from above


@dataclass
class Layer:
    """A `/datasetN/dataM` group, or the root."""

    file: h5py.File
    path: str = ""
    inherits: bool = True  # the attributes of the groups above it

    def get(self, section: str, name: str) -> Any:
        """Each attribute is looked up on its own, in the nearest group that has it."""
        parts = self.path.split("/")
        for depth in range(len(parts), 0, -1) if self.inherits else [len(parts)]:
            value = attribute(self.file.get("/".join([*parts[:depth], section])), name)
            if value is not None:
                return value
        return None

    @property
    def data(self) -> h5py.Dataset:
        return self.file[self.path]["data"]

    def quantity(self) -> str:
        """It belongs in `what`, but Denmark's DMI puts it on the data group, or in `product`."""
        stated = self.get("what", "quantity") or attribute(self.file[self.path], "quantity")
        return str(stated or self.get("what", "product"))

    def declared_shape(self) -> tuple[int, ...]:
        sizes = zip((self.get("where", "ysize"), self.get("where", "xsize")), self.data.shape, strict=False)
        return tuple(int(declared or actual) for declared, actual in sizes)

    def code(self, name: str) -> tuple[float, ...]:
        """A float32 code gives two numbers: its exact value, and the decimal that float64 data may hold."""
        code = self.get("what", name)
        return () if code is None else tuple({float(code), as_written(code)})

    def time(self, prefix: str = "") -> datetime | None:
        date, time = self.get("what", f"{prefix}date"), self.get("what", f"{prefix}time")
        if not (date and time):
            return None
        return datetime.strptime(f"{date}{time:0<6}", "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def is_odim(file: h5py.File) -> bool:
    """By its structure: NetCDF converted from ODIM often keeps the `Conventions` attribute."""
    return "what" in file and ("dataset1" in file or "object" in file["what"].attrs)


def read(file: h5py.File, settings: ReadSettings) -> Iterator[Raster]:
    if (kind := Layer(file).get("what", "object")) in ("PVOL", "SCAN"):
        yield from volume("odim", file, settings)
        return
    if kind not in ("COMP", "IMAGE"):
        raise UnsupportedFormat(f"the ODIM object is {kind}; COMP, IMAGE, PVOL or SCAN is needed")
    settings.refuse("the file is ODIM", "level", *IMAGE_ONLY)
    name, layers = _choose(file, settings)
    # Side panels that are not labelled as such are known by their size.
    layers = [layer for layer in layers if layer.data.shape == layer.declared_shape()] or layers
    title, units = f"the ODIM quantity {name}", QUANTITIES.get(name, "")
    at_end = settle_unit(title, units, settings).quantity == "accumulation" or len(layers) > 1
    by_time = {(at_end and layer.time("end")) or layer.time(): layer for layer in layers}
    if len(by_time) < len(layers):
        paths = ", ".join(f"{layer.path}/data" for layer in layers[:20])
        raise SettingNeeded(
            f"the file has several {name} fields for one time ({paths}); set `variable` to one"
        )
    for layer in layers:
        _refuse_forecast(layer)
        check_image(layer.data, len(layers))
        if (shape := layer.data.shape) != (declared := layer.declared_shape()):
            raise UnreadableFile(
                f"the data is {shape[0]}x{shape[1]}, but /where says {declared[0]}x{declared[1]}"
            )

    for time, layer in sorted(by_time.items(), key=lambda item: str(item[0])):
        data, gain, offset = layer.data, layer.get("what", "gain"), layer.get("what", "offset")
        scale = (as_written(1 if gain is None else gain), as_written(offset or 0))
        stated = Stated(
            title,
            data.dtype,
            units,
            None if gain is None and offset is None else scale,
            layer.code("nodata"),
            layer.code("undetect"),
            unscaled_means_values=True,
        )
        placement = settle_place(data.shape, partial(_place, layer, data.shape), settings)
        start, end = layer.time("start"), layer.time("end")
        period = (end - start).total_seconds() if start and end and start < end else None
        yield raster_of(data, settle_encoding(stated, settings), placement, time, period)


def _choose(file: h5py.File, settings: ReadSettings) -> tuple[str, list[Layer]]:
    """One quantity and its layers: by name, never by position, since quality fields sit beside them."""
    found: dict[str, list[Layer]] = {}
    for dataset in numbered(file, "dataset"):
        for data in numbered(file[dataset], "data"):
            layer = Layer(file, f"/{dataset}/{data}")
            if f"/{(settings.variable or '').strip('/')}" in (layer.path, f"{layer.path}/data"):
                return layer.quantity(), [layer]
            if layer.get("what", "product") not in _SIDE_PANELS:
                found.setdefault(layer.quantity(), []).append(layer)
    listing = ", ".join(found) or "no data"
    if settings.variable:
        if settings.variable not in found:
            raise SettingNeeded(f"`variable` is {settings.variable!r}, but the file has {listing}")
        return settings.variable, found[settings.variable]
    if not (known := [name for name in QUANTITIES if name in found]):
        raise UnsupportedFormat(
            f"the ODIM file has {listing}; one of {', '.join(QUANTITIES)} is needed, "
            "or else set `variable` and `units`"
        )
    wanted = (n for n in known if (unit := parse_unit(QUANTITIES[n])) and unit.quantity == settings.quantity)
    name = next(wanted, known[0])
    return name, found[name]


def _refuse_forecast(layer: Layer) -> None:
    """A forecast carries its issue time in /what, and would replace the observation of that time."""
    nominal, start = layer.time(), layer.time("start")
    if str(layer.get("how", "simulated")).lower() == "true":
        raise NoObservation("the file is a forecast or a simulation (how/simulated); send observations")
    if nominal and start and start - nominal > timedelta(minutes=5):
        raise NoObservation(
            f"the file is a forecast, dated {nominal:%H:%M} but starting at {start:%H:%M}; send observations"
        )


def _place(layer: Layer, shape: tuple[int, int], told_crs: str | None) -> FileGrid:
    crs = told_crs or layer.get("where", "projdef")
    scales = np.array([layer.get("where", "xscale"), layer.get("where", "yscale")], np.float64)
    for corners in (("LL", "UR"), ("UL", "LR")):
        lons, lats = (
            np.array([layer.get("where", f"{c}_{axis}") for c in corners], np.float64)
            for axis in ("lon", "lat")
        )
        if crs and np.isfinite(np.array([lons, lats])).all():
            break
    else:
        # The scale should be in metres. One below 10 is in km, or in degrees if the projection is.
        size = math.sqrt(scales.prod()) if (scales > 0).all() else 0
        in_km = 0.1 <= size < 10 and not (crs and metres_per_unit(str(crs)) is None)
        km = size if in_km else size / 1000
        if told_crs or not MIN_PIXEL_KM <= km <= MAX_PIXEL_KM:
            raise SettingNeeded("/where has no projdef and corners")
        return FileGrid(Grid.plain(shape, km))

    points = np.array(from_lon_lat(str(crs)).transform(lons, lats))
    centre, extent = points.mean(axis=1), np.ptp(points, axis=1)
    if (metres := metres_per_unit(str(crs))) and (scales > 0).all():
        stated = scales / metres * shape[::-1]
        # Some producers give the centres of the corner pixels, and some their edges. The middle is the same.
        if (np.abs(extent - stated) <= 2 * scales / metres).all():
            extent = stated
        # Otherwise the corners are believed in two cases. Their pixels may have the scale's proportions,
        # if the scale is in km or on the ground. Or they may be square, if one of the two scales is wrong.
        elif not any(
            np.ptp(ratio) < 0.05 * ratio.mean() for ratio in (extent / stated, extent / shape[::-1])
        ):
            raise SettingNeeded(f"the corners in /where do not fit {shape[0]}x{shape[1]} pixels of its scale")
    (west, south), (east, north) = centre - extent / 2, centre + extent / 2
    return FileGrid(from_bounds(shape, (west, south, east, north), str(crs)))
