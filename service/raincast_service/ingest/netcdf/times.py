"""When each step of a field was observed."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import netCDF4
import numpy as np

from raincast_service.errors import UnreadableFile, UnsupportedFormat
from raincast_service.ingest.limits import MAX_FRAMES, at_most
from raincast_service.ingest.netcdf.variables import Variable
from raincast_service.ingest.units import SECONDS

_SECONDS = SECONDS | {"milliseconds": 1e-3, "ms": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}
_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
# The zone is parsed here because cftime silently ignores names such as CET, and offsets such as -6:00.
_UNITS = re.compile(
    r"(?P<step>\w+)\s+since\s+(?P<date>\d{1,4}-\d\d?-\d\d?)"
    r"(?:[T\s]+(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?P<sign>[+-]?)(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?\s*(?:Z|UTC|GMT)?",
    re.IGNORECASE,
)
_START, _END = re.compile("start|begin", re.IGNORECASE), re.compile("(?<![a-z])end|stop", re.IGNORECASE)


class Step(NamedTuple):
    time: datetime | None
    period_seconds: float | None
    position: int  # along the time dimension


def _clocks(field: Variable) -> list[Variable]:
    """The variables that could hold a time of this field."""
    bounds = {variable.text("bounds") for variable in field.scope.values()}
    return [
        v
        for v in field.scope.values()
        if v.numeric
        and " since " in v.text("units").lower()
        and v.name not in bounds
        and (math.prod(v.shape) == 1 or (len(v.dims) == 1 and v.dims[0] in field.dims))
    ]


def _is_reference(variable: Variable) -> bool:
    return "forecast_reference_time" in (variable.name, variable.text("standard_name"))


def time_variable(field: Variable, accumulation: bool) -> Variable | None:
    def rank(variable: Variable) -> tuple[bool, ...]:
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


def steps(field: Variable, time: Variable | None, accumulation: bool) -> list[Step]:
    """Oldest first. An accumulation is stamped with the end of its period."""
    if time is None:
        return [Step(None, None, 0)]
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
        end: Step(end, (end - begin).total_seconds() if begin and begin < end else None, position)
        for position, (begin, end) in enumerate(zip(starts, ends, strict=True))
        if end
    }
    if not found:
        raise UnreadableFile(f"{time.name!r} holds no times; the file has no scans yet")
    return [found[end] for end in sorted(found)]


def refuse_forecast(field: Variable, last: datetime | None, file_attrs: dict[str, Any]) -> None:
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
        raise UnsupportedFormat("the file is a forecast, valid after its reference time; send observations")


def _decode(variable: Variable, described_by: Variable, per_scan: int = 1) -> list[datetime | None]:
    at_most(MAX_FRAMES, math.prod(variable.shape) // per_scan, "scans")
    # Some writers leave stray bytes after the end of the text.
    units = re.split(r"[^ -~]", described_by.text("units"))[0]
    calendar: Any = described_by.text("calendar").lower() or "standard"
    match = _UNITS.fullmatch(units)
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
    seconds = np.round(variable.values().ravel() * _SECONDS[match["step"].lower()] + shift)
    epoch = datetime.fromtimestamp(0, UTC)
    return [None if math.isnan(value) else epoch + timedelta(seconds=value) for value in seconds]
