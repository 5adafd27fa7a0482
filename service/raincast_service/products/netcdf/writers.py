"""Forecasts, their members and scans as CF NetCDF on the sender's grid, written in bounded memory.

netCDF-C is not thread-safe: a server calls these through a `ProcessPool`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raincast import cf
from raincast.rainfall import AS_SENT, ROUNDING_DB, ZR
from raincast.scans import Field
from raincast.verification import THRESHOLDS_MM_H
from raincast_service.geo.coordinates import Coordinate
from raincast_service.geo.grid import Grid
from raincast_service.ingest import Scan
from raincast_service.ingest.archived import PERIOD_MARK, QUANTITY_MARK, beam_marks
from raincast_service.products.netcdf.file import CHUNK_SIDE, Form, Writer, create
from raincast_service.tiles import Window

# The (member, lead, y, x) values of some members in a window.
Draw = Callable[[Window, range], Field]

MEMBERS_AT_ONCE = 20  # they share much of their work; of 24 leads, they take 126 MB a chunk

_SINCE_1970 = {
    "units": cf.TIME_UNITS,
    "calendar": "standard",
    "units_metadata": "leap_seconds: none",
}
# Rates and depths span too many decades for 16-bit packing. They are floats with few digits, which compress.
_DIGITS, _DECADES = 4, 20
_SCALES = 10.0 ** (_DIGITS - 1 - np.arange(-_DECADES, _DECADES))  # by decade: to whole numbers of _DIGITS
_DECIMALS = 3  # of a step's depth and a member's rate, as in the replies for points and areas
_FORMS = {
    "reflectivity": Form("i2", 0.01),
    "rain_rate": Form(),
    "accumulation": Form(),
    "depth": Form(),
    "probability": Form("i1", 0.01, ("threshold",)),
}


class Lead(NamedTuple):
    """One step of a forecast, or a chunk of it. `probability` has each threshold's chances, lowest first."""

    time: datetime
    dbz: Field
    probability: Iterable[Field]
    accumulation: Field | None  # mm since the issue time
    depth: Field | None = None  # mm in the step
    corner: tuple[int, int] = (0, 0)  # the row and column of its first pixel


def write_forecast(
    path: Path | str,
    leads: Iterable[Lead],
    *,
    grid: Grid,
    issued_at: datetime,
    step: timedelta,
    zr: ZR,
    thresholds_mm_h: Sequence[float] = THRESHOLDS_MM_H,
    variables: Collection[str] = cf.FORECAST_FIELDS,
    attributes: Mapping[str, str] = {},
) -> None:
    """Write a forecast. `zr` is AS_SENT where the scans were rain rates or accumulations.

    A lead needs only the fields of `variables`. `attributes` go on the file: the model's name, say.
    """
    thresholds = sorted(set(thresholds_mm_h))
    forms = {name: form for name, form in _FORMS.items() if name in variables}
    others = _forecast_times(issued_at, bounds="depth" in forms)
    if "probability" in forms:
        others["threshold"] = _coordinate("threshold", ("threshold",), np.array(thresholds, np.float64))
    with create(
        path, grid, forms, others, {**cf.global_attributes(cf.FORECAST_TITLE, zr), **attributes}
    ) as file:
        rows: dict[datetime, int] = {}
        for time, dbz, chances, total, depth, corner in leads:
            if time not in rows:
                _put_times(file, len(rows), time, issued_at, step)
            row = rows.setdefault(time, len(rows))
            _put_field(file, row, dbz, zr, thresholds, corner)
            if "accumulation" in forms and total is not None:
                file.put("accumulation", (row,), _truncated(total, slack=1e-5), corner)
            if "depth" in forms and depth is not None:
                file.put("depth", (row,), depth.round(_DECIMALS), corner)
            unknown = dbz * 0 if np.isnan(dbz.max()) else None  # NaN, or else 0
            for index, chance in enumerate(chances if "probability" in forms else ()):
                file.put("probability", (index, row), chance if unknown is None else chance + unknown, corner)


def write_ensemble(
    path: Path | str,
    draws: Mapping[str, Draw],
    *,
    count: int,
    leads: Sequence[int],
    grid: Grid,
    issued_at: datetime,
    step: timedelta,
    zr: ZR,
    attributes: Mapping[str, str] = {},
) -> None:
    """Write those `leads`, from 0, of `count` members. `draws` has a function for each variable."""
    forms = dict.fromkeys(draws, Form(dims=("realization",)))
    others = _forecast_times(issued_at, bounds="depth" in forms)
    others["realization"] = _coordinate("realization", ("realization",), np.arange(count, dtype=np.int32))
    with create(
        path, grid, forms, others, {**cf.global_attributes(cf.ENSEMBLE_TITLE, zr), **attributes}
    ) as file:
        for row, lead in enumerate(leads):
            _put_times(file, row, issued_at + (lead + 1) * step, issued_at, step)
        rows, cols = (_spans(side, CHUNK_SIDE) for side in grid.shape)
        for down, across, group, name in product(rows, cols, _spans(count, MEMBERS_AT_ONCE), draws):
            members = range(count)[group]
            for member, fields in zip(members, draws[name]((down, across), members), strict=True):
                for row, lead in enumerate(leads):
                    file.put(name, (member, row), fields[lead].round(_DECIMALS), (down.start, across.start))


def write_frames(
    path: Path | str,
    frames: Iterable[tuple[datetime, Field]],
    *,
    grid: Grid,
    zr: ZR,
    thresholds_mm_h: Sequence[float] = THRESHOLDS_MM_H,
    periods_seconds: Sequence[float] = (),
    attributes: Mapping[str, str] = {},
) -> None:
    """Write observed (time, dBZ) scans, oldest first. `read_scans` reads the file with no settings.

    Scans that were sent as totals have one of `periods_seconds` each.
    """
    sent_as = "accumulation" if periods_seconds else "rain_rate" if zr == AS_SENT else "reflectivity"
    forms = {
        "reflectivity": _FORMS["reflectivity"]._replace(attrs={cf.SENT_AS: sent_as}),
        "rain_rate": Form(attrs=cf.TIME_MEAN if periods_seconds else {}),
    }
    attributes = {**cf.scan_attributes(zr), **attributes}
    with create(path, grid, forms, _scan_times(totals=bool(periods_seconds)), attributes) as file:
        for row, (time, dbz) in enumerate(frames):
            _put_scan_time(file, row, time, periods_seconds[row] if periods_seconds else None)
            _put_field(file, row, dbz, zr, thresholds_mm_h)


def write_scan(path: Path, scan: Scan, attributes: Mapping[str, str]) -> None:
    """Write one scan as the service holds it, in dBZ that are not rounded, whatever it was sent as."""
    sent = {**cf.global_attributes(cf.SCANS_TITLE, AS_SENT), QUANTITY_MARK: scan.quantity, **attributes}
    sent |= beam_marks(scan.beam)
    if scan.period_seconds:
        sent[PERIOD_MARK] = f"{scan.period_seconds:g}"
    if scan.quantity == "reflectivity":
        sent["comment"] = cf.MISSING
    forms = {"reflectivity": Form(attrs={cf.SENT_AS: scan.quantity})}
    with create(path, scan.grid, forms, _scan_times(totals=bool(scan.period_seconds)), sent) as file:
        _put_scan_time(file, 0, scan.time, scan.period_seconds)
        file.put("reflectivity", (0,), scan.dbz)


def _spans(size: int, most: int) -> list[slice]:
    return [slice(start, min(start + most, size)) for start in range(0, size, most)]


def _coordinate(name: str, dims: tuple[str, ...], values: np.ndarray, **attrs: Any) -> Coordinate:
    return Coordinate(dims, values, cf.ATTRIBUTES[name] | attrs)


def _time(**attrs: str) -> Coordinate:
    return _coordinate("time", ("time",), np.empty(0, np.int64), **_SINCE_1970, **attrs)


def _scan_times(*, totals: bool) -> dict[str, Coordinate]:
    """A total's period is written twice: as bounds for CF, and as a coordinate, which a DataArray keeps."""
    if not totals:
        return {"time": _time()}
    return {
        "time": _time(bounds=cf.TIME_BOUNDS),
        cf.TIME_BOUNDS: Coordinate(("time", cf.BOUNDS_DIM), np.empty((0, 2), np.int64), {}),
        cf.PERIOD: _coordinate(cf.PERIOD, ("time",), np.empty(0, np.float64), units="seconds"),
    }


def _put_scan_time(file: Writer, row: int, time: datetime, period_seconds: float | None) -> None:
    end = round(time.timestamp())
    file.set_step(row, time=end)
    if period_seconds:
        bounds = end - round(period_seconds), end
        file.set_step(row, **{cf.TIME_BOUNDS: bounds, cf.PERIOD: period_seconds})


def _forecast_times(issued_at: datetime, *, bounds: bool) -> dict[str, Coordinate]:
    issued = np.array(round(issued_at.timestamp()), np.int64)
    times = {
        "time": _time(bounds=cf.TIME_BOUNDS) if bounds else _time(),
        "forecast_reference_time": _coordinate("forecast_reference_time", (), issued, **_SINCE_1970),
        "forecast_period": _coordinate("forecast_period", ("time",), np.empty(0, np.int32)),
    }
    if bounds:
        times[cf.TIME_BOUNDS] = Coordinate(("time", cf.BOUNDS_DIM), np.empty((0, 2), np.int64), {})
    return times


def _put_times(file: Writer, row: int, time: datetime, issued_at: datetime, step: timedelta) -> None:
    start, end, issued = (round(moment.timestamp()) for moment in (time - step, time, issued_at))
    file.set_step(row, time=end, forecast_period=end - issued)
    if "depth" in file.forms:
        file.set_step(row, **{cf.TIME_BOUNDS: (start, end)})


def _put_field(
    file: Writer, row: int, dbz: Field, zr: ZR, thresholds: Sequence[float], corner: tuple[int, int] = (0, 0)
) -> None:
    if "reflectivity" in file.forms:
        file.put("reflectivity", (row,), dbz, corner)
    if "rain_rate" in file.forms:
        file.put("rain_rate", (row,), _rain_rate(dbz, zr, thresholds), corner)


def _rain_rate(dbz: Field, zr: ZR, thresholds: Sequence[float]) -> Field:
    """Rates for which `rate >= threshold` is what the scores counted, in single or double precision."""
    wet = dbz >= zr.floor_dbz
    echoes = dbz[wet]
    rate = _truncated(zr.rain_rate(echoes), slack=10 ** (ROUNDING_DB / (10 * zr.b)) - 1)
    for mm_h in thresholds:
        nearest = np.float32(mm_h)
        above = nearest if float(nearest) >= mm_h else np.nextafter(nearest, np.float32("inf"))
        reaches = zr.reaches(echoes, mm_h)
        rate[reaches & (rate < above)] = above
        rate[~reaches & (rate >= nearest)] = np.nextafter(nearest, np.float32(0))
    field = np.where(np.isnan(dbz), dbz, np.float32(0))
    field[wet] = rate
    return field


def _truncated(values: Field, slack: float) -> Field:
    """Cut to _DIGITS decimal digits. Unlike rounding, that never lifts a value onto a round threshold.

    `slack` is the relative error that the values may carry: with it, 1.9999999 becomes 2, not 1.999.
    """
    wet = values > 10.0**-_DECADES
    amounts = values[wet].astype(np.float64) * (1 + slack)
    decades = np.log(amounts, dtype=np.float32) / np.log(np.float32(10))  # far quicker than log10
    scale = _SCALES.take((decades + _DECADES).astype(np.intp), mode="clip")
    result = values.copy()
    result[wet] = np.floor(amounts * scale) / scale
    return result
