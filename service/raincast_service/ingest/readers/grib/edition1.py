"""GRIB edition 1, in which the US river forecast centres publish their rain. Octets are numbered from 1."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from raincast_service.errors import NoObservation, SettingNeeded, UnreadableFile, UnsupportedFormat
from raincast_service.ingest.limits import MAX_OBJECTS, at_most, check_size
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers import gdal
from raincast_service.ingest.settings import ReadSettings
from raincast_service.ingest.settle import Stated, settle_encoding

_PARAMETERS = {59: ("PRATE", "kg m-2 s-1"), 61: ("APCP", "kg m-2")}  # table 2
_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 3 * 3600, 11: 6 * 3600, 12: 12 * 3600, 254: 1}  # table 4
_INSTANTS, _AVERAGE, _ACCUMULATION = (0, 1, 10), 3, 4  # table 5
_NCEP, _FIELD_OFFICES = 7, 9
# Processes of NCEP's table A. Stages II to IV are analyses, though dated by the start of their period.
_STAGES, _FORECASTS = (152, 153, 182), (180, 181, 183)


class Message(NamedTuple):
    data: bytes

    def octet(self, number: int) -> int:
        """Of the product definition."""
        return self.data[7 + number]

    @property
    def parameter(self) -> tuple[str, str]:
        """The name and the units. Numbers from 128 on, and whole tables from 128 on, are a centre's own."""
        standard = self.octet(4) < 128 or self.octet(5) in (_NCEP, _FIELD_OFFICES)
        return (standard and _PARAMETERS.get(self.octet(9))) or (f"parameter{self.octet(9)}", "")

    @property
    def shape(self) -> tuple[int, int]:
        if not self.octet(8) & 0x80:
            raise UnsupportedFormat("the GRIB 1 field only names its grid; convert it to GRIB2 with cnvgrib")
        grid = self.data[8 + int.from_bytes(self.data[8:11]) :]
        return int.from_bytes(grid[8:10]), int.from_bytes(grid[6:8])

    def when(self, settings: ReadSettings) -> tuple[datetime, int | None]:
        """The time, which for an interval is its end, and the seconds of that interval."""
        year = (self.octet(25) - 1) * 100 + self.octet(13)
        month, day, hour, minute, unit, start, end, kind = map(self.octet, range(14, 22))
        if kind not in (*_INSTANTS, _AVERAGE, _ACCUMULATION) or unit not in _SECONDS:
            raise UnsupportedFormat(
                f"GRIB 1's time range {kind} in unit {unit} is not read; send sums or rates"
            )
        if start or (kind == 10 and end):
            raise NoObservation("the file is a forecast, valid after its reference time; send observations")
        seconds = 0 if kind in _INSTANTS else end * _SECONDS[unit]
        centre, process = self.octet(5), self.octet(6)
        is_analysis = (
            process in _STAGES if centre == _NCEP else centre == _FIELD_OFFICES and process not in _FORECASTS
        )
        if seconds and not is_analysis:
            settings.refuse_product("the field's period lies after its reference time, as a forecast's does")
        return datetime(year, month, day, hour, minute, tzinfo=UTC) + timedelta(
            seconds=seconds
        ), seconds or None


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    messages = _choose(list(_messages(data)), settings)
    for message in messages:
        check_size(*message.shape, scans=len(messages))
    dated = {message.when(settings): message for message in messages}
    if len({time for time, _ in dated}) < len(messages):
        raise SettingNeeded("the file has several fields for one time; set `variable` to the number of one")
    for (time, period), message in sorted(dated.items()):
        with gdal.opened(message.data, "GRIB") as file:
            name, units = message.parameter
            missing = () if file.nodata is None else (file.nodata,)
            stated = Stated(name, np.dtype("f4"), units, unobserved=missing, is_mean=bool(period))
            values = partial(gdal.window, file, 1, out_dtype=np.float32)
            yield Raster(
                values, settle_encoding(stated, settings), gdal.place(file, settings), time, name, period
            )


def _messages(data: bytes) -> Iterator[Message]:
    start = count = 0
    while start >= 0:
        end = start + int.from_bytes(data[start + 4 : start + 7])
        if end <= start or data[start + 7] != 1 or data[end - 4 : end] != b"7777":
            raise UnreadableFile("a GRIB message is cut off, or is not of edition 1; send the file whole")
        at_most(MAX_OBJECTS, count := count + 1, "or more GRIB fields")
        yield Message(data[start:end])
        start = data.find(b"GRIB", end)


def _choose(messages: list[Message], settings: ReadSettings) -> list[Message]:
    named = [(str(number), one.parameter[0]) for number, one in enumerate(messages, 1)]
    if settings.variable:
        found = [one for one, names in zip(messages, named, strict=True) if settings.variable in names]
    else:
        found = [one for one in messages if one.parameter[1]] or messages
    if len({one.parameter for one in found}) != 1:
        listing = ", ".join(map(": ".join, named[:20]))
        raise SettingNeeded(
            f"the file has {listing}; set `variable` to the name or number of one field of precipitation"
        )
    return found
