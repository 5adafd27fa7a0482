"""Scores of yes/no rain forecasts. Add up the counts of all forecasts first, and divide last."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import Field

THRESHOLDS_MM_H = (0.5, 2.0, 5.0, 10.0, 30.0)
MIN_PIXELS = 500  # of observed rain per lead. With fewer, the CSI at a threshold is mostly luck.
# Of two equal models, one or the other wins five days out of five 6% of the time, and six out of six 3%.
# So six days are the fewest that can show a difference at the 5% level.
MIN_DAYS = 6


class Counts(NamedTuple):
    """A contingency table. Each score is None where its denominator is zero."""

    hits: int
    misses: int
    false_alarms: int
    correct_negatives: int

    @property
    def csi(self) -> float | None:
        """Critical success index, H / (H + M + F): 0 to 1, best 1."""
        return ratio(self.hits, self.hits + self.misses + self.false_alarms)

    @property
    def pod(self) -> float | None:
        """Probability of detection, H / (H + M): 0 to 1, best 1."""
        return ratio(self.hits, self.hits + self.misses)

    @property
    def far(self) -> float | None:
        """False alarm ratio (not rate), F / (H + F): 0 to 1, best 0."""
        return ratio(self.false_alarms, self.hits + self.false_alarms)

    @property
    def bias(self) -> float | None:
        """Frequency bias, (H + F) / (H + M): forecast over observed area, best 1."""
        return ratio(self.hits + self.false_alarms, self.hits + self.misses)

    @property
    def hss(self) -> float | None:
        """Heidke skill score, 2 (HN - MF) / ((H + M)(M + N) + (H + F)(F + N)): -1 to 1, chance is 0."""
        h, m, f, n = map(int, self)  # numpy integers would overflow on a month of counts
        return ratio(2 * (h * n - m * f), (h + m) * (m + n) + (h + f) * (f + n))


def csi_by_lead(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each lead's mean CSI over thresholds, from (lead, threshold, 4) counts. NaN where no rain fell.

    A threshold is included if the observed rain reaches it at every lead that has rain, and on MIN_PIXELS
    per lead on average. That depends on the observations alone, so all models get the same thresholds. The
    most often reached is always included, so that a small data set has a score too.
    """
    observed = counts[..., :2].sum(-1)
    rainy, totals = observed.any(1), observed.sum(0)
    scored = (totals >= MIN_PIXELS * rainy.sum()) & observed[rainy].all(0)
    scored[totals.argmax()] = True
    csi = counts[..., 0] / counts[..., :3].sum(-1).clip(1)
    return np.where(rainy, csi[:, scored].mean(1), np.nan)


def mean_csi(counts: NDArray[np.int64]) -> float | None:
    """The headline score: the mean of `csi_by_lead`. Any axes before the thresholds are taken for leads."""
    by_lead = csi_by_lead(counts.reshape(-1, *np.atleast_2d(counts).shape[-2:]))
    return ratio(np.nansum(by_lead), int(np.isfinite(by_lead).sum()))


class Margin(NamedTuple):
    """How far one model's mean CSI is above another's."""

    gain: float
    interval: tuple[float, float] | None  # 95%; None with under MIN_DAYS days of rain
    days_ahead: int
    days_behind: int

    @property
    def doubt(self) -> str | None:
        """Why the first model cannot be called the better one, if so."""
        if self.interval is None:
            return "on too few days to be sure"
        return None if self.interval[0] > 0 else "the difference could be chance"


def margin(ours: NDArray[np.int64], theirs: NDArray[np.int64]) -> Margin:
    """Compare two models' (day, lead, threshold, 4) counts.

    The interval comes from resampling whole days, because the forecasts of one storm are not independent.
    """

    def gain(weights: NDArray) -> float:
        first, second = (mean_csi(np.tensordot(weights, days, 1)) or 0 for days in (ours, theirs))
        return first - second

    days = len(ours)
    daily, interval = np.array([gain(day) for day in np.eye(days)]), None
    if ours[..., :2].any((1, 2, 3)).sum() >= MIN_DAYS:
        draws = np.random.default_rng(0).multinomial(days, np.full(days, 1 / days), size=1000)
        low, high = np.quantile([gain(draw) for draw in draws], [0.025, 0.975]).tolist()
        interval = low, high
    return Margin(gain(np.ones(days)), interval, int((daily > 0).sum()), int((daily < 0).sum()))


def ratio(part: float, whole: float) -> float | None:
    """None where there is nothing to divide by: such a score is undefined, not 0 or 1."""
    return float(part / whole) if whole else None


class Truth:
    """One observed (y, x) dBZ scan, ready to verify any number of forecasts."""

    def __init__(
        self, dbz: Field, *, thresholds_mm_h: Sequence[float] = THRESHOLDS_MM_H, zr: ZR = MARSHALL_PALMER
    ) -> None:
        self._zr, self._thresholds = zr, thresholds_mm_h
        self._seen = ~np.isnan(dbz)
        self._observed = [zr.reaches(dbz, mm_h) for mm_h in thresholds_mm_h]
        self._wet = [np.count_nonzero(observed) for observed in self._observed]
        self.observed_pixels = int(np.count_nonzero(self._seen))

    def count(self, forecast_dbz: Field) -> NDArray[np.int64]:
        """One row of `Counts` per threshold. Unobserved pixels are left out; a NaN forecast is dry."""
        if forecast_dbz.shape != self._seen.shape:
            raise ValueError(f"the forecast is {forecast_dbz.shape}, but the scan is {self._seen.shape}")
        rows = []
        for predicted, observed, wet in zip(
            self._predicted(forecast_dbz), self._observed, self._wet, strict=True
        ):
            hits = np.count_nonzero(predicted & observed)
            false_alarms = np.count_nonzero(predicted) - hits
            rows.append((hits, wet - hits, false_alarms, self.observed_pixels - wet - false_alarms))
        return np.array(rows, np.int64)

    def squared_error(self, probability: Field, threshold_index: int) -> float:
        """The Brier error of (y, x) chances, summed over the observed pixels. A NaN chance counts as 0.

        Divided by the pixels, that is the Brier score: 0 to 1, best 0.
        """
        error = (np.fmax(probability, 0) - self._observed[threshold_index]) * self._seen
        return float(np.square(error, out=error).sum(dtype=np.float64))

    def unknown(self, forecast_dbz: Field) -> int:
        """How many observed pixels the forecast left as NaN."""
        return int(np.count_nonzero(np.isnan(forecast_dbz) & self._seen))

    def _predicted(self, forecast_dbz: Field) -> Iterator[NDArray[np.bool_]]:
        """For each threshold, the observed pixels at which the forecast reaches it."""
        return (self._zr.reaches(forecast_dbz, mm_h) & self._seen for mm_h in self._thresholds)
