"""The network's output: a `Distribution` per cell, and what it takes to bring that to full resolution."""

from typing import NamedTuple

from torch import Tensor

from raincast.distribution import Distribution, EchoRange
from raincast.motion.fields import offsets, sample, sample_each
from raincast.networks.guided.features import DBZ_UNIT, FLOOR_DBZ, TOP_DBZ

ECHOES = EchoRange(DBZ_UNIT, FLOOR_DBZ, TOP_DBZ)  # of a radar that reports all that the network can see

# The channels of `CellDistributions.values`.
COEFFICIENTS = slice(0, 3)  # intercept, linear and quadratic
GAINS = slice(3, 5)  # how far a unit of detail raises the intercept: the finest detail, then the coarser
CARRIED = 5  # the cell mean that arrives, which detail is measured from
STANDING_GAIN = 6  # how far a unit of `Standing.detail` raises the intercept
SHIFT = slice(7, 9)  # east and south, in cells: from where the air arrives to where it is at the issue time
CHANNELS = 9
STAY = 9  # in decoded leads only: from 0 where the rain moves with the air, to 1 where it stays in place
DRY = (-10.0, 5.0, 1.0) + (0.0,) * (CHANNELS - 3)  # a chance of under 0.0001 of any echo


class CellDistributions(NamedTuple):
    values: Tensor  # (n, leads, channels, y, x) on the grid of cells

    def at(self, places: Tensor, fine: Tensor, standing: Tensor) -> Distribution:
        """(n, leads, y, x) at (2, y, x) places. `standing` is the (n, 1, y, x) `Standing.detail` there."""
        count, leads, _, *cells = self.values.shape
        values = sample(self.values.flatten(0, 1), places.expand(count * leads, -1, -1, -1))
        values = values.unflatten(0, (count, leads))
        origins = places + offsets(values[:, :, SHIFT], cells)
        return with_detail(values.movedim(2, 0), sample_each(fine, origins).movedim(2, 0), standing)


def with_detail(values: Tensor, fine: Tensor, standing: Tensor) -> Distribution:
    """At some pixels, from the channels of `CellDistributions` and `Standing.detail` there.

    `fine` holds the `fine_fields` at the places that the pixels' air comes from.
    """
    intercept, linear, quadratic, finest_gain, coarser_gain, carried, standing_gain, *_ = values
    sharp, smooth = fine
    intercept = intercept.addcmul(standing_gain, standing)
    intercept.addcmul_(finest_gain, sharp - smooth).addcmul_(coarser_gain, smooth - carried)
    return Distribution(intercept, linear.clone(), quadratic.clone(), ECHOES)  # views would keep `values`
