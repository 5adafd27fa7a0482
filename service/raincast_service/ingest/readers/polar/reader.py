"""A volume as one scan of the rain near the ground."""

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime

import h5py
import numpy as np
from xarray import Dataset

from raincast.rainfall import AS_SENT
from raincast.scans import MIN_SIDE, Field
from raincast.units import Unit, dbz_of_rain
from raincast_service.errors import NoObservation, SettingNeeded
from raincast_service.geo.grid import Grid
from raincast_service.ingest.beam import CEILING_KM, PIXEL_KM, RANGE_KM, Beam, ground_km, reach_km, uncapped
from raincast_service.ingest.encoding import Encoding
from raincast_service.ingest.limits import MAX_VOLUME_SIDE
from raincast_service.ingest.placement import FileGrid, around_site, from_bounds
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers.polar import formats, odim
from raincast_service.ingest.readers.polar.gates import read_gates
from raincast_service.ingest.readers.polar.gridding import rain_on_grid
from raincast_service.ingest.readers.polar.volume import MAX_SWEEPS, UNCORRECTED, Sweep, choose_field, scaled
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings

SAME_DEGREES = 0.08  # sweeps this close have one elevation
LOW_DEGREES = 2  # a lowest sweep up to this angle is believed to its last gate, and any other to CEILING_KM
STEEP_DEGREES = 60  # a steeper sweep looks at the sky above the radar


def read(kind: str, source: bytes | h5py.File, settings: ReadSettings) -> Iterator[Raster]:
    """`kind` is the format. ODIM comes as an open file, and the others as bytes."""
    settings.refuse("the file is a polar volume", "level", "crs", "bounds", "first_row", *IMAGE_ONLY)
    with ExitStack() as files, warnings.catch_warnings(action="ignore"):
        found = formats.sweeps(kind, source, files) if isinstance(source, bytes) else odim.sweeps(source)
        if not (sweeps := [sweep for sweep in found if abs(sweep.elevation) < STEEP_DEGREES]):
            raise NoObservation(f"the volume has no turn of the antenna below {STEEP_DEGREES} degrees")
        name = choose_field(sweeps, settings)
        raster = _raster(_lowest_first([sweep for sweep in sweeps if name in sweep.fields]), name, settings)
    yield raster


def _lowest_first(sweeps: list[Sweep]) -> list[Sweep]:
    """Of those at the lowest angle, the one that can tell weather from clutter leads, or else the longest."""
    angle = min(sweep.elevation for sweep in sweeps)
    lowest = max(
        (sweep for sweep in sweeps if sweep.elevation <= angle + SAME_DEGREES),
        key=lambda sweep: (not sweep.fault, sweep.has_correlation, round(sweep.range_km)),
    )
    # A sweep with no correlation would bring back the echoes that were dropped from the lowest.
    others = (one for one in sweeps if one is not lowest and one.has_correlation >= lowest.has_correlation)
    return [lowest, *sorted(others, key=lambda sweep: sweep.elevation)][:MAX_SWEEPS]


def _raster(sweeps: list[Sweep], name: str, settings: ReadSettings) -> Raster:
    """Each pixel comes from the lowest sweep that has observed it."""
    side, pixel_km = _size(settings)
    lowest, first = sweeps[0], sweeps[0].open(name)
    rain, used = np.full((side, side), np.nan, np.float32), []
    for sweep in sweeps:
        is_low = sweep.elevation <= min(lowest.elevation + SAME_DEGREES, LOW_DEGREES)
        reach = math.inf if is_low else reach_km(CEILING_KM, sweep.elevation)
        if sweep is not lowest and not _has_holes(rain, _reach_km(sweep, reach) / pixel_km):
            continue
        gates = read_gates(first if sweep is lowest else sweep.open(name), name, settings)
        zr = uncapped(settings.relation() if gates.quantity == "reflectivity" else AS_SENT)
        if not sweep.fault or settings.overrules("product"):
            np.copyto(
                rain, rain_on_grid(gates, sweep.elevation, side, pixel_km, reach, zr), where=np.isnan(rain)
            )
            used.append(f"{sweep.elevation:.1f}")
    dbz = dbz_of_rain(rain, zr)
    dbz[np.isnan(rain)] = np.nan

    site = _site(first, settings)
    return Raster(
        lambda rows, cols: [dbz[rows, cols]],
        Encoding(Unit("reflectivity"), missing_is_dry=True, sent_as=gates.quantity),
        FileGrid(_grid(side, pixel_km, site)),
        _start(first),
        f"{name} at {', '.join(used)} degrees" if used else f"{name}, not believed: {lowest.fault}",
        beam=Beam(
            round(lowest.elevation, 2),
            name not in UNCORRECTED,
            site,
            _number(first, "altitude") / 1000,
            round(_reach_km(lowest, side * pixel_km / 2)),
        ),
    )


def _size(settings: ReadSettings) -> tuple[int, float]:
    """The pixels along each side of the grid, and their size."""
    pixel_km, range_km = settings.pixel_km or PIXEL_KM, settings.range_km or RANGE_KM
    side = 2 * math.ceil(range_km / pixel_km - 1e-6)
    if not MIN_SIDE <= side <= MAX_VOLUME_SIDE:
        raise SettingNeeded(
            f"`range_km` of {range_km:g} and `pixel_km` of {pixel_km:g} give {side:,} pixels a side, and a "
            f"volume's grid has {MIN_SIDE} to {MAX_VOLUME_SIDE:,}; change one of them"
        )
    return side, pixel_km


def _reach_km(sweep: Sweep, limit_km: float) -> float:
    return min(float(ground_km(sweep.range_km, sweep.elevation)), limit_km)


def _has_holes(rain: Field, radius: float) -> bool:
    """Whether any pixel is unobserved that lies well within so many pixels of the radar."""
    offsets = (np.arange(len(rain), dtype=np.float32) - (len(rain) - 1) / 2) ** 2
    inside = offsets[:, None] < max(min(radius, len(rain) / 2) - 2, 0) ** 2 - offsets
    return bool((np.isnan(rain) & inside).any())


def _number(sweep: Dataset, name: str) -> float:
    """0 if it is not stated, which is also how old NEXRAD volumes leave it out."""
    return float(np.nan_to_num(np.nanmedian(scaled(sweep[name])))) if name in sweep.variables else 0


def _site(sweep: Dataset, settings: ReadSettings) -> tuple[float, float] | None:
    lat, lon = _number(sweep, "latitude"), _number(sweep, "longitude")
    lat, lon = round(lat, 5), round((lon + 180) % 360 - 180, 5)
    if not (lat or lon) or abs(lat) > 90:
        return settings.site
    if settings.site and not np.allclose(settings.site, (lat, lon), rtol=0, atol=0.005):
        settings.contradict("grid", f"the radar stands at latitude {lat:g}, longitude {lon:g}", "site")
        return settings.site
    return lat, lon


def _grid(side: int, pixel_km: float, site: tuple[float, float] | None) -> Grid:
    half = side * pixel_km * 500
    if not site:
        return Grid.plain((side, side), pixel_km).model_copy(
            update={"x0": pixel_km * 500 - half, "y0": half - pixel_km * 500}
        )
    return from_bounds((side, side), (-half, -half, half, half), around_site(*site))


def _start(sweep: Dataset) -> datetime | None:
    """When the sweep began. A volume's own time can be minutes from that."""
    times = sweep["time"].to_numpy()
    if times.dtype.kind != "M" or np.isnat(times).all():
        return None
    return np.nanmin(times).astype("datetime64[s]").item().replace(tzinfo=UTC)
