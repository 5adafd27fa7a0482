"""The adjustment of a region: a factor that lasts, and on top of it a correction for each hour."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.gauges.checks import Fault, find_faults
from raincast.gauges.factor import log_factors, recent_sums
from raincast.gauges.fields import Correction, Factor, corrected
from raincast.gauges.hours import HOUR, Hours
from raincast.gauges.network import Network, Weights
from raincast.gauges.readings import Floats, Readings
from raincast.gauges.reasons import reason

RADAR_WEIGHT = 0.1  # against the gauges' weights, of which one on the spot is 1
FLATTENING = 1.5  # how fast the radar's pattern loses its say as the gauges contradict it
MIN_PATTERN = 0.6  # of that say always stays, so that a cell between gauges is never erased
FORECAST_LOCAL = 0.5  # the power of the local factor in a forecast, since it lasts less than the regional one
SILENT_SECONDS = 2 * HOUR  # after a gauge's next reading was due


class Report(NamedTuple):
    """One gauge. The depths are over the time that both it and the radar observed, and None if none."""

    id: str
    state: Literal["used", "rejected", "silent"]
    reason: str | None
    gauge_mm: float | None
    radar_mm: float | None
    last_reading: int


class Errors(NamedTuple):
    """Mean absolute errors of hourly depths, at gauges that were each left out of their own adjustment."""

    gauge_hours: int  # in which the gauge or the radar had rain
    radar_mm: float | None
    adjusted_mm: float | None


class Adjustment:
    """Each hour depends only on itself and earlier ones. After a late reading, make a new adjustment."""

    def __init__(self, network: Network, hours: Hours) -> None:
        if hours.covered.shape[1] != len(network):
            raise ValueError(f"there are {hours.covered.shape[1]} gauges, but {len(network)} positions")
        self.network, self.hours = network, hours
        self._faults = find_faults(network, hours)
        self.trusted = self._faults == Fault.NONE  # (hour, gauge)
        self._radar_mm = (hours.radar_mm + hours.around_mm) / 2
        self._sums = recent_sums(hours, self._radar_mm, self.trusted)

    @property
    def strength(self) -> float:
        """1 while readings are used, fading to 0 after the last of them."""
        return float(self._sums[-1].fresh.max(initial=0))

    def factor(self, hour: int = -1) -> Factor:
        """For a forecast that is issued at the end of an hour."""
        regional, local = log_factors(self._sums[hour], self.network.at_cells)
        return Factor(
            self._samples(regional + FORECAST_LOCAL * local), self.network.spacing, self.network.shape
        )

    def correction(self, hour: int = -1) -> Correction:
        """For the rain that fell in an hour."""
        layers = self._layers(hour, self.network.at_cells, leave_out=False)
        return Correction(self._samples(*layers), self.network.spacing, self.network.shape)

    def left_out(self) -> Floats:
        """The (hour, gauge) adjusted depths that the other gauges give, beside `hours.gauge_mm`."""
        return np.array(
            [
                corrected(radar_mm, *self._layers(hour, self.network.at_gauges, leave_out=True))
                for hour, radar_mm in enumerate(self.hours.radar_mm)
            ]
        )

    def errors(self, rain_factor: float = 1) -> Errors:
        """At the gauges that were used. The plain radar is without a `rain_factor` that its depths have."""
        gauge, radar = self.hours.gauge_mm, self.hours.radar_mm / rain_factor
        scored = self.trusted & (np.maximum(gauge, radar) > 0.05)
        if not scored.any():
            return Errors(0, None, None)
        plain, adjusted = (float(np.abs(depth - gauge)[scored].mean()) for depth in (radar, self.left_out()))
        return Errors(int(scored.sum()), plain, adjusted)

    def reports(self, readings: Readings) -> list[Report]:
        """Each gauge as of the last hour's end, from the readings that the hours were made of."""
        now, newest = self.hours.edges[-1], readings.newest
        paired = self.hours.covered.any(0).tolist()
        depths = zip(self.hours.gauge_mm.sum(0).tolist(), self.hours.radar_mm.sum(0).tolist(), strict=True)
        lasts = zip(readings.end[newest].tolist(), readings.minutes[newest].tolist(), strict=True)
        reports = []
        for gauge, (name, both, (last, minutes)) in enumerate(zip(readings.ids, depths, lasts, strict=True)):
            gauge_mm, radar_mm = both if paired[gauge] else (None, None)
            report = Report(name, "used", None, gauge_mm, radar_mm, last)
            if not self.network.inside[gauge]:
                report = report._replace(state="rejected", reason="it is outside the grid")
            elif now - last > 60 * minutes + SILENT_SECONDS:
                why = f"it has sent nothing for {(now - last) / HOUR:.0f} hours"
                report = report._replace(state="silent", reason=why)
            elif fault := self._faults[-1, gauge]:
                report = report._replace(state="rejected", reason=reason(Fault(fault), self.hours, gauge))
            reports.append(report)
        return reports

    def _layers(self, hour: int, weights: Weights, *, leave_out: bool) -> tuple[Floats, Floats]:
        """The gain and the offset at each place. Depths are compared as roots, so that no peak dominates."""
        root_factor = np.exp(np.add(*log_factors(self._sums[hour], weights, leave_out=leave_out)) / 2)
        used = self.hours.covered[hour] * self.trusted[hour]
        caught, seen = np.sqrt(self.hours.gauge_mm[hour]), np.sqrt(self._radar_mm[hour])
        terms = np.stack([np.ones_like(used), caught, seen, caught**2, caught * seen, seen**2], axis=1)
        weight, *totals = (weights.close @ (terms * used[:, None])).T
        gauge, radar, gauge_squared, product, radar_squared = np.divide(totals, weight + 1e-12)
        radar *= root_factor
        scatter = np.sqrt(np.abs(gauge_squared - 2 * root_factor * product + root_factor**2 * radar_squared))

        # The gauges give the level, and the radar gives the pattern around it as far as they bear it out.
        # Gauges that lie in drizzle say little about that pattern.
        doubt = FLATTENING * scatter * np.minimum(radar, 1) / (radar + 1)
        pattern = np.maximum(1 / (1 + doubt), MIN_PATTERN)
        say = weight / (weight + RADAR_WEIGHT)
        return root_factor * (1 - say * (1 - pattern)) - 1, say * (gauge - pattern * radar)

    def _samples(self, *layers: Floats) -> NDArray[np.float16]:
        """Rounding makes changes too small to matter exactly none, and lets the samples pack well."""
        rounded = np.rint(np.reshape(layers, (len(layers), *self.network.coarse_shape)) * 512) / 512
        return (rounded + 0.0).astype(np.float16)  # adding 0 turns -0 into 0
