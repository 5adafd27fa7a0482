"""What the newest scan can support, whatever a network makes of it.

A network that is shown what training never showed it can forecast a flood from nothing. These bounds lie
beyond what it forecasts for real storms. Rates here are Marshall-Palmer's, with no hail cap.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import constant
from raincast.distribution import Distribution
from raincast.forecasting.expectation import HAIL_DBZ, expected_rate
from raincast.motion.fields import blur, dilate, places, pool, resize, sample_each
from raincast.networks.guided.features import DBZ_UNIT, FLOOR_DBZ, PATCH
from raincast.rainfall import AS_SENT
from raincast.scans import NO_ECHO

HIGH = 0.9  # the quantile that bounds the sharp field, and is bounded by the peak
DB_PER_LOG_RATE = 10 * AS_SENT.b / math.log(10)

# Chosen on the validation storms. Reaches are in patches.
PEAK_REACH, PEAK_FACTOR, PEAK_MM_H = 3, 1.4, 1.0
GROWN_MM_H = 65.0  # the peak passes this only where an echo has
CEILING_DB, CEILING_DB_PER_STEP = 4.0, 2.0  # above the peak
MEAN_REACH, MEAN_FACTOR, MEAN_FACTOR_PER_STEP, MEAN_MM_H = 1, 1.3, 0.07, 0.05
MEAN_BIN_DB = 8.0  # coarse, since the mean is only compared with a bound
MAX_COEFFICIENT = 60.0  # linear or quadratic: more than the network gives, under the 64 that the store holds


class Bounds:
    """Three bounds for each step, from the rain near a cell or near where its air comes from.

    `peak_dbz` is exceeded with a chance of 10% at most, and `ceiling_dbz` never. Both are (steps, y, x)
    per cell. The third is on the expected rate over the surrounding area.
    """

    def __init__(self, dbz: Tensor, shift: Tensor) -> None:
        """`dbz` is the (1, 1, y, x) newest scan without NaN, and `shift` is as in `CellDistributions`."""
        self._size = shift.shape[3:]
        self._origins = places(pool(shift[0], PATCH)[None] / PATCH)  # (1, steps, 2, y, x) per patch
        side = dbz.shape[2] // self._origins.shape[3]  # pixels along a patch
        steps = torch.arange(1, shift.shape[1] + 1, device=dbz.device)[:, None, None]

        rates = _rate(dbz)
        strongest = rates.unflatten(2, (-1, side)).amax(3).unflatten(3, (-1, side)).amax(4)
        strongest = self._nearby(strongest, PEAK_REACH)
        peak = _dbz((PEAK_FACTOR * strongest + PEAK_MM_H).clamp(max=GROWN_MM_H).maximum(strongest))
        # Nothing passes the hail cap unless an echo has, so the cap makes no difference until then.
        ceiling = (peak + CEILING_DB + CEILING_DB_PER_STEP * steps).clamp(max=HAIL_DBZ)
        ceiling = ceiling.maximum(_dbz(strongest))
        self.ceiling_dbz = self._per_cell(ceiling).mul_(4).round_().div_(4)  # the store holds quarters
        self.peak_dbz = self._per_cell(peak)

        mean = self._nearby(blur(pool(rates, side), 1), MEAN_REACH)
        self._max_mean = (MEAN_FACTOR + MEAN_FACTOR_PER_STEP * steps) * mean + MEAN_MM_H

    def constrain(self, cells: Distribution) -> None:
        """Bring a (steps, y, x) distribution within the peak and the area mean, in place."""
        intercept, linear, quadratic, *_ = cells
        # A larger quadratic term pulls the upper quantiles down to the peak, but not the chance of any rain.
        too_high = (intercept - self.max_intercept(cells)).relu_()
        quadratic.addcdiv_(too_high, (self.peak_dbz / DBZ_UNIT).square_()).clamp_(max=MAX_COEFFICIENT)
        intercept.clamp_(max=self.max_intercept(cells))
        # Shifting the distribution down in dBZ divides every rate by the same factor.
        shift_db = self._excess_db(expected_rate(cells, AS_SENT, MEAN_BIN_DB))
        intercept.copy_(cells.logit_at(shift_db))
        linear.addcmul_(quadratic, shift_db, value=2 / DBZ_UNIT).clamp_(max=MAX_COEFFICIENT)

    def constrain_fields(self, fields: Tensor) -> Tensor:
        """(steps, y, x) dBZ, on the scan's grid, brought within the peak and the area mean."""
        size = fields.shape[1:]
        fields = fields.minimum(resize(self.peak_dbz[None], size)[0])
        excess = self._excess_db(_rate(fields))
        return F.threshold(fields - resize(excess[None], size)[0], FLOOR_DBZ - 1e-3, NO_ECHO)

    def max_intercept(self, cells: Distribution) -> Tensor:
        """The intercept at which the `HIGH` quantile of a (steps, y, x) distribution is `peak_dbz`."""
        high = constant((math.log(HIGH / (1 - HIGH)),), self.peak_dbz.device)
        return -cells._replace(intercept=high).logit_at(self.peak_dbz)

    def _excess_db(self, rates: Tensor) -> Tensor:
        """(steps, y, x) per cell: the dB that bring the area means of `rates`, on any grid, in bounds."""
        ratio = blur(pool(rates, rates.shape[1] // self._max_mean.shape[1]), 1) / self._max_mean
        return self._per_cell(ratio.clamp_(min=1).log_().mul_(DB_PER_LOG_RATE))

    def _nearby(self, field: Tensor, reach: int) -> Tensor:
        """(steps, y, x): the maximum of a (1, 1, y, x) field around each patch or its air's origin."""
        field = dilate(field, reach)
        return sample_each(field, self._origins)[0, :, 0].maximum(field[0])

    def _per_cell(self, field: Tensor) -> Tensor:
        return resize(field[None], self._size)[0]


def _rate(dbz: Tensor) -> Tensor:
    return AS_SENT.log_rate(dbz).exp_()


def _dbz(mm_h: Tensor) -> Tensor:
    return mm_h.log() * DB_PER_LOG_RATE + 10 * math.log10(AS_SENT.a)
