"""The reflectivity of a sweep's gates, without the echoes that are not weather."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xarray import DataArray, Dataset

from raincast.georef.axes import Floats
from raincast.scans import NO_ECHO, Field
from raincast.units import Quantity
from raincast_service.errors import UnreadableFile, UnsupportedFormat
from raincast_service.ingest.encoding import as_written
from raincast_service.ingest.readers.polar.volume import CORRECTED, CORRELATION, QUALITY, UNCORRECTED, scaled
from raincast_service.ingest.settings import ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

# Rain and snow correlate by over 0.95, and melting snow by over 0.8. Hail goes lower, but its echo is strong.
WEATHER_CORRELATION, HAIL_CORRELATION, HAIL_DBZ = 0.8, 0.7, 45
HIDES_RAIN_DBZ = 20  # a weaker false echo cannot hide more than drizzle
POOR_QUALITY = 0.3
_NOT_WEATHER = re.compile(r"non_?met|clutter|insect|bird|biolog|chaff|interference", re.IGNORECASE)

Mask = NDArray[np.bool_]


class Gates(NamedTuple):
    dbz: Field  # (ray, gate); NaN is not observed
    azimuths: Floats  # of the middle of each ray, in rising degrees from 0 to 360
    ranges_km: Floats  # along the beam, to the middle of each gate
    quantity: Quantity


def read_gates(sweep: Dataset, name: str, settings: ReadSettings) -> Gates:
    field, ranges = sweep[name], scaled(sweep["range"]).astype(np.float64) / 1000
    # Of rays that point the same way the first is kept, and rays that point nowhere are dropped.
    azimuths, rays = np.unique(scaled(sweep["azimuth"]).astype(np.float64) % 360, return_index=True)
    azimuths, rays = azimuths[known := np.isfinite(azimuths)], rays[known]
    if min(len(rays), len(ranges)) < 2 or not (np.diff(ranges) > 0).all():
        raise UnreadableFile("the sweep's azimuths or ranges are missing or out of order")

    stored, (stated, shared_codes) = field.to_numpy()[rays], _stated(field, name)
    encoding = settle_encoding(stated, settings)
    if encoding.unit.quantity == "accumulation":
        raise UnsupportedFormat(f"{name} is an accumulation; from a volume, send reflectivity or a rain rate")
    dbz = encoding.dbz(stored)
    if settings.missing_means_dry and not settings.coverage_km:
        dbz[np.isnan(dbz)] = NO_ECHO
    elif shared_codes and not settings.named("undetect"):
        empty = np.isin(stored, shared_codes) | np.isnan(stored)
        dbz[_unobserved(dbz, empty)] = np.nan
    _drop_false_echoes(dbz, {str(key): one for key, one in sweep.items() if one.shape == field.shape}, rays)
    return Gates(dbz, azimuths, ranges, encoding.unit.quantity)


def _stated(field: DataArray, name: str) -> tuple[Stated, tuple[float, ...]]:
    """What the file says of the field, and the codes that it uses both for no echo and for no data."""

    def codes(*names: str) -> tuple[float, ...]:
        found = (field.attrs[name] for name in names if field.attrs.get(name) is not None)
        return tuple(
            {form(code) for each in found for code in np.ravel(each) for form in (float, as_written)}
        )

    dry, missing = codes("_Undetect"), codes("_FillValue", "missing_value")
    shared = (*missing, np.nan) if not dry else tuple(set(dry) & set(missing))
    gain, offset = field.attrs.get("scale_factor"), field.attrs.get("add_offset", 0)
    units = "mm/h" if name == "RATE" else "dBZ" if name in CORRECTED + UNCORRECTED else ""
    stated = Stated(
        f"the field {name}",
        field.dtype,
        units or str(field.attrs.get("units", "")),
        None if gain is None else (as_written(gain), as_written(offset)),
        tuple(code for code in missing if code not in shared and dry),
        dry + shared,
        unscaled_means_values=True,
    )
    return stated, shared


def _unobserved(dbz: Field, empty: Mask) -> Mask:
    """Which of the `empty` gates were not observed, in a format that marks no echo in the same way.

    All were, if the field has values of its own for no echo. Otherwise it is the sectors that were blanked:
    runs of empty rays, with echo along both sides, which weather does not give.
    """
    if np.mean((dbz <= NO_ECHO + 0.5) & ~empty) > 0.1:
        return empty
    blank, rich = empty.all(axis=1), empty.mean(axis=1) < 0.75
    if blank.mean() > 0.5:
        return np.zeros_like(empty)
    others = np.flatnonzero(~blank)
    after = np.searchsorted(others, np.arange(len(blank)))
    return empty & (blank & rich[others[after - 1]] & rich[others[after % len(others)]])[:, None]


def _drop_false_echoes(dbz: Field, fields: dict[str, DataArray], rays: NDArray[Any]) -> None:
    """A gate that cannot be believed is not observed, since rain may lie behind a false echo."""
    false, poor = np.zeros(dbz.shape, bool), np.zeros(dbz.shape, bool)
    if name := min(filter(CORRELATION.fullmatch, fields), key=len, default=None):
        false |= scaled(fields[name])[rays] < np.where(dbz < HAIL_DBZ, WEATHER_CORRELATION, HAIL_CORRELATION)
    for name, field in fields.items():
        if name.startswith(QUALITY):
            # The poorest quality is stored as 0, which files also name as their code for no echo.
            plain = field.copy(deep=False)
            plain.attrs = {key: value for key, value in field.attrs.items() if key != "_Undetect"}
            poor |= scaled(plain)[rays] < POOR_QUALITY
        elif meanings := str(field.attrs.get("flag_meanings", "")).split():
            classes = zip(np.ravel(field.attrs.get("flag_values", ())), meanings, strict=False)
            if codes := [code for code, meaning in classes if _NOT_WEATHER.search(meaning)]:
                false |= np.isin(field.to_numpy()[rays], codes)
    dbz[false & (dbz < HIDES_RAIN_DBZ)] = NO_ECHO
    dbz[poor | (false & (dbz >= HIDES_RAIN_DBZ))] = np.nan
