"""What a GRIB2 field is, and when it holds: its product definition. The tables are those of WMO's FM 92."""

import math
import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from raincast.units import Quantity
from raincast_service.errors import NoObservation, UnsupportedFormat
from raincast_service.ingest.readers.grib import jma
from raincast_service.ingest.readers.grib.sections import IDENTIFICATION, PRODUCT, Sections, signed
from raincast_service.ingest.settings import ReadSettings

# Code table 4.0: the templates that can hold observations, and what some of the others hold.
_INSTANT, _INTERVAL, _AREA = 0, 8, 15
_RADAR_OR_SATELLITE = (20, 30, 31)
_OTHER_TEMPLATES = {
    **dict.fromkeys((1, 2, 3, 4, 11, 12, 13, 14, 60, 61, 71, 73), "an ensemble forecast"),
    **dict.fromkeys((5, 9), "a probability forecast"),
    **dict.fromkeys((6, 10), "a percentile forecast"),
    7: "the error of an analysis or forecast",
}
# Code table 4.3: the processes that give no observation. Analyses and retrievals count as observations.
_OBSERVATION = 8
_OTHER_PROCESSES = {
    **dict.fromkeys((2, 3, 10), "a forecast"),
    **dict.fromkeys((4, 11), "an ensemble forecast"),
    1: "the start of a forecast",
    5: "a probability forecast",
    6: "the error of a forecast",
    7: "the error of an analysis",
    9: "a climatology",
    13: "a post-processed forecast",
    14: "a nowcast, which is a forecast",
    15: "a hindcast",
    18: "a difference between forecasts",
    19: "a first guess, which is a forecast",
    **dict.fromkeys((20, 21), "an increment"),
}
_FORECAST_DATA = (1, 3, 4, 5, 8)  # code table 1.4: forecasts, ensemble members and probabilities
# Code table 4.10.
AVERAGE, ACCUMULATION, _SUMMATION, _MISSING = 0, 1, 11, 255
_OTHER_STATISTICS = {
    AVERAGE: "an average of depths",
    2: "a maximum",
    3: "a minimum",
    **dict.fromkeys((4, 8), "a difference"),
    5: "a root mean square",
    6: "a standard deviation",
}
_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 3 * 3600, 11: 6 * 3600, 12: 12 * 3600, 13: 1}  # code table 4.4
_MISSING_COUNT = 2**32 - 1  # which is also -1 in two's complement
_US_CENTRES, _STAGE_IV = (7, 8, 9, 161), 182  # this process labels its observed depths as forecasts


@dataclass(frozen=True)
class Product:
    """One field's. Octets are numbered from 1, as in WMO's templates."""

    sections: Sections

    @property
    def template(self) -> int:
        return self._number(8, 9)

    @property
    def can_be_observed(self) -> bool:
        return self.template in (_INSTANT, _INTERVAL, _AREA, *_RADAR_OR_SATELLITE)

    @property
    def statistic(self) -> int | None:
        """What was taken over an interval of time. None for an instant."""
        return self._number(47) if self.template == _INTERVAL else None

    @property
    def time(self) -> datetime:
        """For an interval, its end."""
        if self.template != _INTERVAL:
            return self._start
        try:
            return _date(self.sections[PRODUCT][34:41])
        except ValueError:  # the end is left blank
            return self._start + timedelta(seconds=self._length_seconds)

    def period_seconds(self, settings: ReadSettings) -> float | None:
        """The length of the interval, which is stated both as such and by its start and end."""
        if self.template != _INTERVAL:
            return None
        length, span = abs(self._length_seconds), max((self.time - self._start).total_seconds(), 0)
        if length and span and not math.isclose(length, span, rel_tol=0.05):
            settings.require(
                "period_seconds",
                f"the field's period is given as {length:g} s, but its start and end are {span:g} s apart",
            )
            return None
        return length or span or None

    def check_template(self) -> None:
        if not self.can_be_observed:
            what = _OTHER_TEMPLATES.get(self.template, "of a kind that is not read")
            raise UnsupportedFormat(
                f"the field is {what} (GRIB product template 4.{self.template}); send observations, in "
                "template 4.0 or 4.8"
            )

    def check_observed(self, quantity: Quantity, settings: ReadSettings) -> None:
        """Refuse a field that is not what the radar saw, or what fell, at its time."""
        self.check_template()
        # An observed sum may be dated by its start, so it is the start that must not lie ahead.
        if min(self._start, self.time) > self._reference:
            raise NoObservation("the file is a forecast, valid after its reference time; send observations")
        if what := self._other_process() or self._other_statistic(quantity):
            settings.refuse_product(f"the field is marked as {what}")

    def _other_process(self) -> str | None:
        process, identification = self._number(12), self.sections[IDENTIFICATION]
        from_us = int.from_bytes(identification[5:7]) in _US_CENTRES
        if process == _OBSERVATION or (from_us and self._number(14) == _STAGE_IV):
            return None
        return _OTHER_PROCESSES.get(process, "a forecast" if identification[20] in _FORECAST_DATA else None)

    def _other_statistic(self, quantity: Quantity) -> str | None:
        if self.template == _AREA:  # over the pixels around each one
            statistic, usable = self._number(35), [AVERAGE]
        elif self.template == _INTERVAL:
            if self._number(42) > 1:
                return "a statistic over several intervals"
            statistic = self._number(47)
            usable = [ACCUMULATION, _SUMMATION if quantity == "accumulation" else AVERAGE]
            usable += [jma.REPRESENTATIVE] * jma.is_jma(self.sections)
        else:
            return None
        if statistic in (*usable, _MISSING):
            return None
        return _OTHER_STATISTICS.get(statistic, f"statistic {statistic} of GRIB's code table 4.10")

    @property
    def _reference(self) -> datetime:
        return _date(self.sections[IDENTIFICATION][12:19])

    @property
    def _start(self) -> datetime:
        """The reference time plus the forecast time."""
        if self.template not in (_INSTANT, _INTERVAL, _AREA):
            return self._reference
        count, unit = self._count(19), _SECONDS.get(self._number(18))
        if self.template != _INTERVAL and self._number(19, 22) == _MISSING_COUNT:
            return self._reference
        if count and not unit:
            raise UnsupportedFormat("the field's forecast time is in months or longer; send observations")
        return self._reference + timedelta(seconds=count * (unit or 0))

    @property
    def _length_seconds(self) -> int:
        """Canada's analyses count backwards: a forecast time of 24 hours, and a length of -24."""
        if self._number(50, 53) == _MISSING_COUNT and self._count(19) != 1:
            return 0
        return self._count(50) * _SECONDS.get(self._number(49), 0)

    def _count(self, first: int) -> int:
        """Negative numbers come with GRIB's sign bit or in two's complement. The smaller one is meant."""
        octets = self.sections[PRODUCT][first - 1 : first + 3]
        return min(signed(octets), int.from_bytes(octets, signed=True), key=abs)

    def _number(self, first: int, last: int | None = None) -> int:
        return int.from_bytes(self.sections[PRODUCT][first - 1 : last or first])


def _date(octets: memoryview) -> datetime:
    year, month, day, hour, minute, second = struct.unpack(">H5B", octets)
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
