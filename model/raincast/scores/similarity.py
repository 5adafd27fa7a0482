"""The sums behind the structural similarity index, with scikit-image's default window and constants."""

import numpy as np

from raincast.scans import Field
from raincast.scores.windows import bands, window_sums

WIDTH = 7
RANGE_DBZ = 70.0

_AREA = WIDTH**2
# The constants of the formula, scaled so that it can be worked on sums and not on means.
_C1 = (0.01 * RANGE_DBZ * _AREA) ** 2
_C2 = (0.03 * RANGE_DBZ) ** 2 * _AREA * (_AREA - 1)


class Structure:
    """The local means and variances of an observed scan."""

    def __init__(self, dbz: Field) -> None:
        self._echo, self._grey = dbz > 0, _grey(dbz)
        self._whole = window_sums(np.isnan(dbz).view(np.uint8), WIDTH) == 0
        self._windows = int(np.count_nonzero(self._whole))
        self._sum, self._squares = np.zeros((2, *self._whole.shape), np.float32)
        for windows, pixels in bands(self._echo, WIDTH):
            self._sum[windows] = window_sums(self._grey[pixels], WIDTH)
            self._squares[windows] = window_sums(self._grey[pixels] ** 2, WIDTH)

    def compare(self, forecast_dbz: Field) -> tuple[float, int]:
        """The sum of the index over the windows that were wholly observed, and their number."""
        shortfall = 0.0  # the sum of 1 - index, to which windows with no echo in either field add nothing
        for windows, pixels in bands(self._echo | (forecast_dbz > 0), WIDTH):
            grey = _grey(forecast_dbz[pixels])
            predicted, seen = window_sums(grey, WIDTH), self._sum[windows]
            product, power = 2 * predicted * seen, predicted**2 + seen**2
            covariance = 2 * _AREA * window_sums(grey * self._grey[pixels], WIDTH) - product
            variance = _AREA * (window_sums(grey**2, WIDTH) + self._squares[windows]) - power
            index = (product + _C1) * (covariance + _C2) / ((power + _C1) * (variance + _C2))
            shortfall += float(((1 - index) * self._whole[windows]).sum())
        return self._windows - shortfall, self._windows


def _grey(dbz: Field) -> Field:
    return np.fmax(dbz, 0).clip(max=RANGE_DBZ)
