"""When each step of a field was observed."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import netCDF4
import numpy as np

from raincast import cf
from raincast.units import SECONDS
from raincast_service.errors import NoObservation, SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import Floats
from raincast_service.ingest.limits import MAX_SCANS, at_most
from raincast_service.ingest.readers.netcdf.variables import NetcdfVariable

_SECONDS = SECONDS | {"milliseconds": 1e-3, "ms": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_CALENDARS = ("standard", "gregorian", "proleptic_gregorian", "utc")  # leap seconds are not counted
_CDO_DAYS = "day as %y%m%d.%f"  # in lower case
_USUAL_STEPS = (3600, 900, 600, 300, 360, 150, 120, 60, 30, 10)  # seconds, the likeliest first
_CLOSE_SECONDS = 5  # a time that is out by no more than this still gives the right step
# The zone is parsed here because cftime silently ignores names such as CET, and offsets such as -6:00.
_UNITS = re.compile(
    r"(?P<step>\w+)\s+since\s+(?P<date>\d{1,4}-\d\d?-\d\d?)"
    r"(?:[T\s]+(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-]?)(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?\s*(?:Z|UTC|GMT)?",
    re.IGNORECASE,
)
_START, _END = re.compile("start|begin", re.IGNORECASE), re.compile("(?<![a-z])end|stop", re.IGNORECASE)


class ScanTime(NamedTuple):
    time: datetime | None
    period_seconds: float | None
    position: int  # along the time dimension


def _clocks(field: NetcdfVariable) -> list[NetcdfVariable]:
    """The variables that could hold a time of this field."""
    bounds = {variable.text("bounds") for variable in field.scope.values()}
    return [
        v
        for v in field.scope.values()
        if v.numeric
        and (" since " in v.text("units").lower() or v.text("units").lower() == _CDO_DAYS)
        and v.name not in bounds
        and (math.prod(v.shape) == 1 or (len(v.dims) == 1 and v.dims[0] in field.dims))
    ]


def _is_reference(variable: NetcdfVariable) -> bool:
    return "forecast_reference_time" in (variable.name, variable.text("standard_name"))


def period_variable(field: NetcdfVariable) -> NetcdfVariable | None:
    """The coordinate in which raincast writes how long each total took to fall."""
    period = field.scope.get(cf.PERIOD)
    named = cf.PERIOD in field.text("coordinates").split()
    return period if named and period and period.numeric and period.text("units") in _SECONDS else None


def time_variable(field: NetcdfVariable, accumulation: bool) -> NetcdfVariable | None:
    def rank(variable: NetcdfVariable) -> tuple[bool, ...]:
        return (
            math.prod(variable.shape) != 1,
            not _is_reference(variable),
            not (accumulation and _START.search(variable.name)),
            variable.text("standard_name") == "time" or variable.text("axis") == "T",
            variable.name in (*field.dims, *field.text("coordinates").split()),
            variable.name.lower() in ("time", "valid_time"),
            bool((_END if accumulation else _START).search(variable.name)),
        )

    return max(_clocks(field), key=rank, default=None)


def steps(
    field: NetcdfVariable, time: NetcdfVariable | None, accumulation: bool, file_attrs: dict[str, Any]
) -> list[ScanTime]:
    """Oldest first. An accumulation is stamped with the end of its period."""
    if time is None:
        nominal = file_attrs.get("nominal_product_time")
        stamp = datetime.fromisoformat(str(nominal).strip()) if nominal else None
        return [ScanTime(stamp and stamp.replace(tzinfo=stamp.tzinfo or UTC), None, 0)]
    try:
        return _steps(field, time, accumulation)
    except SettingNeeded:
        if math.prod(time.shape) > 1:
            raise
        return [ScanTime(None, None, 0)]  # too imprecise, but the sender can give one time


def _steps(field: NetcdfVariable, time: NetcdfVariable, accumulation: bool) -> list[ScanTime]:
    ends = _decode(time, time)
    starts: list[datetime | None] = [None] * len(ends)
    if accumulation:
        if bounds := field.scope.get(time.text("bounds")):
            edges = _decode(bounds, bounds if bounds.text("units") else time, per_scan=2)
            if len(edges) != 2 * len(ends):
                raise UnreadableFile(f"{bounds.name!r} must hold two times for each of {time.name!r}")
            pairs = [
                sorted((a, b)) if a and b else (None, None)
                for a, b in zip(edges[::2], edges[1::2], strict=True)
            ]
            starts, ends = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        elif (period := period_variable(field)) and period.dims in ((), time.dims):
            seconds = np.broadcast_to(period.values().ravel() * _SECONDS[period.text("units")], len(ends))
            starts = [
                end - timedelta(seconds=length) if end and length > 0 else None
                for end, length in zip(ends, seconds.tolist(), strict=True)
            ]
        elif start := next(
            (v for v in _clocks(field) if _START.search(v.name) and v.shape == time.shape), None
        ):
            starts = _decode(start, start)
            if start is time:  # only the start is given, which cannot stand for the end
                raise UnsupportedFormat(f"{time.name!r} starts the accumulation; its end is needed too")
        if len(set(ends)) > 1 and len(set(starts)) == 1 and starts[0]:
            raise UnsupportedFormat(f"{field.name!r} is a running total; send the amount of each step")
    # Records that were never written have no time. Of two with one time, the later is the correction.
    found = {
        end: ScanTime(end, (end - begin).total_seconds() if begin and begin < end else None, position)
        for position, (begin, end) in enumerate(zip(starts, ends, strict=True))
        if end
    }
    if not found:
        raise UnreadableFile(f"{time.name!r} holds no times; the file has no scans yet")
    return [found[end] for end in sorted(found)]


def issue_time(field: NetcdfVariable, time: NetcdfVariable) -> datetime | None:
    """A forecast's reference time, or else the time that its `time` axis counts from."""
    if stated := [issued for v in _clocks(field) if _is_reference(v) for issued in _decode(v, v)]:
        return stated[0] if len(set(stated)) == 1 else None
    return datetime.fromtimestamp(round(_unix_seconds(np.zeros(1), time)[0][0]), UTC)


def refuse_forecast(field: NetcdfVariable, last: datetime | None, file_attrs: dict[str, Any]) -> None:
    """Observations carry a reference time too, so that alone does not mark a forecast."""
    ahead = any(
        "forecast_period" in (v.name, v.text("standard_name")) and v.numeric and (v.values() > 0).any()
        for v in field.scope.values()
    )
    words = f"{file_attrs.get('title', '')} {field.text('long_name')}"
    if not ahead and last and re.search("forecast|nowcast", words, re.IGNORECASE):
        issued = [time for v in _clocks(field) if _is_reference(v) for time in _decode(v, v) if time]
        ahead = bool(issued) and last > max(issued)
    if ahead:
        raise NoObservation("the file is a forecast, valid after its reference time; send observations")


def _decode(
    variable: NetcdfVariable, described_by: NetcdfVariable, per_scan: int = 1
) -> list[datetime | None]:
    at_most(MAX_SCANS, math.prod(variable.shape) // per_scan, "scans")
    values = variable.values().ravel()
    seconds, unit_seconds = _unix_seconds(values, described_by)
    if variable.source.dtype == np.float32:
        error = (
            float(np.nan_to_num(np.spacing(np.abs(values, dtype=np.float32))).max(initial=0))
            * unit_seconds
            / 2
        )
        known = ~np.isnan(seconds)
        if error > 0.5:
            seconds[known] = _as_meant(seconds[known], error, variable.name, distinct=per_scan == 1)
    epoch = datetime.fromtimestamp(0, UTC)
    return [None if math.isnan(value) else epoch + timedelta(seconds=value) for value in np.round(seconds)]


def _as_meant(seconds: Floats, error: float, name: str, distinct: bool) -> Floats:
    """The regular times that were meant, before float32 moved them by up to `error` s: 64 for Unix time."""
    if error <= _CLOSE_SECONDS or not distinct or len(set(seconds)) == len(seconds):
        steps = [step for step in _USUAL_STEPS if step > 3 * error]
        steps = steps if len(seconds) > 1 else [step for step in steps if step != 360]  # 12:06 could be 12:05
        # First try round times, such as 12:00 and 12:05. Four or more times can also show another start.
        for step in steps:
            if np.abs((meant := np.round(seconds / step) * step) - seconds).max() <= error:
                return meant
        if error <= _CLOSE_SECONDS:
            return seconds
        for step in steps if len(set(seconds)) >= 4 else ():
            offsets = np.round((seconds - seconds[0]) / step) * step
            if np.ptp(starts := seconds - offsets) <= 2 * error:
                return offsets + (starts.min() + starts.max()) / 2
    raise SettingNeeded(
        f"{name!r} is float32, which is good to only {2 * error:.0f} s here, and no regular step explains "
        "its times; store them as float64 or as integers"
    )


def _unix_seconds(values: Floats, variable: NetcdfVariable) -> tuple[Floats, float]:
    """The times that the variable's units give some values, and the seconds in one of those units."""
    # Some writers leave stray bytes after the end of the text.
    units = re.split(r"[^ -~]", variable.text("units"))[0]
    calendar: Any = variable.text("calendar").lower() or "standard"
    if units.lower() == _CDO_DAYS and calendar in _CALENDARS:
        days = [
            math.nan if math.isnan(day) else datetime.strptime(f"{day:.0f}Z", "%Y%m%d%z").timestamp()
            for day in np.floor(values)
        ]
        return days + values % 1 * 86400, 86400
    match = _UNITS.fullmatch(units)
    # Some products call Unix time Julian, whose leap years are the same from 1901 to 2099.
    if calendar == "utc" or (calendar == "julian" and match and int(match["date"].split("-")[0]) > 1900):
        calendar = "standard"
    if not match or match["step"].lower() not in _SECONDS or calendar not in _CALENDARS:
        raise UnsupportedFormat(
            f"{variable.name!r} is in {units!r} on the {calendar} calendar; it must be seconds, minutes, "
            "hours or days since a date in UTC or with a numeric offset, on the standard calendar"
        )
    hour, minute, second, hours, minutes = (
        float(match[part] or 0) for part in ("hour", "minute", "second", "hours", "minutes")
    )
    zone = (hours * 3600 + minutes * 60) * (-1 if match["sign"] == "-" else 1)
    origin = netCDF4.date2num(datetime(1970, 1, 1), f"days since {match['date']}", calendar)  # noqa: DTZ001
    shift = hour * 3600 + minute * 60 + second - zone - float(origin) * 86400
    unit_seconds = _SECONDS[match["step"].lower()]
    return values * unit_seconds + shift, unit_seconds
