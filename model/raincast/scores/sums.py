"""What is kept of a comparison, and the scores that follow from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raincast.verification import Counts, ratio

BINS = 10  # equal ranges of chance, for the reliability diagram


class Bin(NamedTuple):
    """One point of a reliability diagram. Chances are reliable where `frequency` equals `chance`."""

    pixels: int
    chance: float | None  # the mean forecast chance in this bin
    frequency: float | None  # the share of the pixels where the rain came


@dataclass(frozen=True)
class Sums:
    """The sums behind every score. Add those of several forecasts with `+`.

    A score is None where it would divide by zero. Thresholds and windows are given by their index.
    """

    forecasts: int
    unknown: int  # observed pixels that the forecast left as NaN
    counts: NDArray[np.int64]  # (threshold, 4): rows of `Counts`
    chance_errors: NDArray[np.float64]  # (threshold,): the summed squared error of the chance
    bins: NDArray[np.float64]  # (threshold, BINS, 3): pixels, their chances, and those where it rained
    fractions: NDArray[np.float64]  # (threshold, window, 2): 2 f o and f^2 + o^2
    moments: NDArray[np.float64]  # f, o, f^2, o^2 and f o, of forecast and observed mm/h
    cosines: NDArray[np.float64]  # the sum of each scan's correlation, and the number of scans with rain
    similarity: NDArray[np.float64]  # the sum of the SSIM, and the number of windows

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def pixels(self) -> int:
        return int(self.counts[0].sum())

    def table(self, threshold: int) -> Counts:
        return Counts(*self.counts[threshold].tolist())

    def fss(self, threshold: int, window: int) -> float | None:
        """Fractions skill score, 1 - sum (f - o)^2 / sum (f^2 + o^2), of the wet shares of each window.

        0 to 1, best 1; None with no rain in either field (Roberts and Lean, 2008).
        """
        return ratio(*self.fractions[threshold, window])

    def brier(self, threshold: int) -> float | None:
        """Brier score, the mean squared error of the chance: 0 to 1, best 0."""
        return ratio(self.chance_errors[threshold], self.pixels)

    def reliability(self, threshold: int) -> list[Bin]:
        """For chances from 0 to under 0.1, and so on up to 0.9 to 1."""
        return [
            Bin(int(pixels), ratio(chances, pixels), ratio(wet, pixels))
            for pixels, chances, wet in self.bins[threshold]
        ]

    @property
    def mse(self) -> float | None:
        """Mean squared error of the rain rate, in (mm/h)^2: best 0."""
        _, _, ff, oo, fo = self.moments
        return ratio(max(ff - 2 * fo + oo, 0), self.pixels)

    @property
    def correlation(self) -> float | None:
        """The ConvLSTM paper's correlation of rain rates, sum f o / (|f| |o|), which is not centred.

        0 to 1, best 1. It is the mean over the scans with rain, where a dry forecast has 0.
        """
        return ratio(*self.cosines)

    @property
    def pearson(self) -> float | None:
        """Pearson's correlation of rain rates over all pixels: -1 to 1, best 1; None if either is dry."""
        f, o, ff, oo, fo = self.moments
        n = self.pixels
        return ratio(n * fo - f * o, math.sqrt(max(n * ff - f * f, 0) * max(n * oo - o * o, 0)))

    @property
    def ssim(self) -> float | None:
        """Structural similarity of 0 to 70 dBZ in 7x7 windows: -1 to 1, best 1, which a dry pair has."""
        return ratio(*self.similarity)

    @property
    def unknown_share(self) -> float | None:
        return ratio(self.unknown, self.pixels)
