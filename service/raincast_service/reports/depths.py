"""Depths over any stretch of time, from the rain that is kept for a place. Times are Unix seconds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast_service.geo.grid import Floats
from raincast_service.totals.rules.accumulations import HOUR
from raincast_service.warnings.rules.place_rain import PlaceRain


class Greatest(NamedTuple):
    depth_mm: float
    end: int
    is_whole: bool  # if not, more may have fallen: there are gaps, or rain that is known only by the hour


def edges_of(since: int, until: int, seconds: int) -> Floats:
    """Of intervals from `since`. The last may be shorter."""
    return np.append(np.arange(since, until, seconds), until)


class Series:
    """One place's rain, which is taken to fall evenly within each period."""

    def __init__(self, rain: PlaceRain, row: int) -> None:
        has = rain.covered[row] > 0
        self._periods, self._mm_h, self._covered = (
            rain.periods[has],
            rain.mm_h[row, has],
            rain.covered[row, has],
        )
        self._times = np.column_stack([self._periods["start"], self._periods["end"]]).ravel()

    def depths(self, edges: Floats) -> Floats:
        """What was observed in each interval. NaN if nothing was."""
        return np.where(self.covered(edges) > 0, np.diff(self._sums(self._mm_h, edges)) / HOUR, np.nan)

    def covered(self, edges: Floats) -> Floats:
        return (np.diff(self._sums(self._covered, edges)) / np.diff(edges)).round(4)

    def coarse(self, edges: Floats) -> NDArray[np.bool_]:
        """Whether each interval has only a part of an hour whose rain is known as a whole."""
        cuts = self._cuts(edges)
        return cuts[:-1] | cuts[1:]

    def greatest(self, seconds: int, since: int, until: int) -> Greatest | None:
        """The wettest window within the stretch, which starts or ends on the edge of a period."""
        span = np.array([since, until], float)
        if until - since < seconds or not (covered := self.covered(span)[0]):
            return None
        ends = np.union1d(self._times, self._times + seconds).clip(since + seconds, until)
        depths = (self._sums(self._mm_h, ends) - self._sums(self._mm_h, ends - seconds)).round(3) / HOUR
        has_coarse = np.diff(self._sums(self._periods["coarse"], span))[0] > 0
        is_whole = covered >= 0.99 and not has_coarse
        return Greatest(float(depths.max()), int(ends[depths.argmax()]), bool(is_whole))

    def _sums(self, values: Floats, times: Floats) -> Floats:
        """A value of each period, times its seconds, added up to each time."""
        if not len(values):
            return np.zeros(len(times))
        totals = np.cumsum(values * (self._periods["end"] - self._periods["start"]), dtype=float)
        return np.interp(times, self._times, np.append(0, totals.repeat(2)[:-1]))

    def _cuts(self, times: Floats) -> NDArray[np.bool_]:
        """Whether each time lies inside a coarse period."""
        hours = self._periods[self._periods["coarse"]]
        return np.searchsorted(hours["start"], times, "left") > np.searchsorted(hours["end"], times, "right")
