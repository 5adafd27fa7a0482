"""An observed scan, prepared once for every score."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import Field
from raincast.scores.fractions import Fractions
from raincast.scores.similarity import Structure
from raincast.scores.sums import BINS, Sums
from raincast.verification import THRESHOLDS_MM_H, Truth


class Observation(Truth):
    """A `Truth` that gives the sums for every score. `windows` are the FSS's widths, in pixels."""

    def __init__(
        self,
        dbz: Field,
        *,
        thresholds_mm_h: Sequence[float] = THRESHOLDS_MM_H,
        zr: ZR = MARSHALL_PALMER,
        windows: Sequence[int] = (10, 30),
    ) -> None:
        if min(windows, default=1) < 1:
            raise ValueError(f"a window is at least 1 pixel wide, not {min(windows)}")
        dbz = np.asarray(dbz, np.float32)
        super().__init__(dbz, thresholds_mm_h=thresholds_mm_h, zr=zr)
        self._fractions = [[Fractions(observed, width) for width in windows] for observed in self._observed]
        self._structure = Structure(dbz)
        wet, rates = self._rain(dbz)
        self._rate = np.zeros_like(dbz)
        self._rate[wet] = rates
        self._total, self._power = rates.sum(), rates @ rates

    def compare(self, forecast_dbz: Field, chances: Sequence[Field] | None = None) -> Sums:
        """`chances` are (y, x), one per threshold. Without them, the forecast's chances are 0 and 1."""
        counts = self.count(forecast_dbz)
        if chances is None:
            errors, bins = _certain(counts)
        else:
            given = list(zip(chances, range(len(counts)), strict=True))
            errors = np.array([self.squared_error(*pair) for pair in given])
            bins = np.array([self._bins(*pair) for pair in given])
        fractions = [
            [window.compare(predicted) for window in windows]
            for predicted, windows in zip(self._predicted(forecast_dbz), self._fractions, strict=True)
        ]
        wet, rates = self._rain(forecast_dbz)
        power, overlap = rates @ rates, rates @ self._rate[wet]
        return Sums(
            forecasts=1,
            unknown=self.unknown(forecast_dbz),
            counts=counts,
            chance_errors=errors,
            bins=bins,
            fractions=np.array(fractions),
            moments=np.array([rates.sum(), self._total, power, self._power, overlap]),
            cosines=np.array([overlap and overlap / math.sqrt(power * self._power), self._power > 0]),
            similarity=np.array(self._structure.compare(forecast_dbz), np.float64),
        )

    def _rain(self, dbz: Field) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """The observed pixels at which a field has rain, and its mm/h there."""
        wet = (dbz >= self._zr.floor_dbz) & self._seen
        return wet, self._zr.rain_rate(dbz[wet]).astype(np.float64)

    def _bins(self, chance: Field, threshold: int) -> NDArray[np.float64]:
        # Most pixels fall in the first bin. Only the others are binned, and the first gets the remainder.
        likely = (chance >= 1 / BINS) & self._seen
        chances = chance[likely]
        index = (chances * BINS).astype(np.intp).clip(max=BINS - 1)
        weights = None, chances, self._observed[threshold][likely]
        bins = np.stack([np.bincount(index, each, BINS) for each in weights], 1, dtype=np.float64)
        bins[0] = (
            self.observed_pixels - len(chances),
            (np.fmax(chance, 0) * (self._seen ^ likely)).sum(),
            self._wet[threshold] - bins[:, 2].sum(),
        )
        return bins


def _certain(counts: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The squared errors and the bins of chances that are all 0 or 1."""
    hits, misses, false_alarms, correct_negatives = counts.T.astype(np.float64)
    bins = np.zeros((len(counts), BINS, 3))
    bins[:, 0, 0], bins[:, 0, 2] = misses + correct_negatives, misses
    bins[:, -1] = np.stack([hits + false_alarms, hits + false_alarms, hits], 1)
    return misses + false_alarms, bins
