"""The law of intensity that the guided network predicts for each pixel and lead.

    logit P(intensity >= x) = height - slope * x - bend * x**2

Slope and bend are positive, so a chance never rises with its threshold. The bend thins the upper tail:
where light rain is a toss-up, a cloudburst is still unlikely.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from raincast.motion.fields import offsets, sample, sample_each


class Law(NamedTuple):
    height: Tensor
    slope: Tensor
    bend: Tensor

    def logit(self, level: Tensor | float) -> Tensor:
        return self.height - (self.slope + self.bend * level) * level


class CellLaws(NamedTuple):
    """The law per cell, and how to bring it to full resolution. Fields are (n, leads, channels, y, x)."""

    law: Tensor  # height, slope and bend
    shift: Tensor  # in cells, from where the air arrives to where it is at the issue time
    gains: Tensor  # height per unit of detail: finest, then fine
    carried: Tensor  # the cell mean that arrives, which detail is measured from

    @classmethod
    def dry(cls, shift: Tensor) -> "CellLaws":
        ones = torch.ones_like(shift[:, :, :1])
        return cls(ones * shift.new_tensor([-10, 5, 1])[:, None, None], shift, 0 * shift, 0 * ones)

    def of_cells(self) -> Law:
        """The first example's (leads, y, x) law, without detail."""
        return Law(*self.law[0].unbind(1))

    def at(self, places: Tensor, fine: Tensor) -> Law:
        """The (n, leads, y, x) law at (2, y, x) places, with the detail of `fine_fields` carried there."""
        count, leads = self.law.shape[:2]
        fields = torch.cat([self.law, offsets(self.shift), self.gains, self.carried], 2).flatten(0, 1)
        fields = sample(fields, places.expand(count * leads, -1, -1, -1))
        law, origin, gains, carried = fields.unflatten(0, (count, leads)).split([3, 2, 2, 1], 2)
        sharp, smooth = sample_each(fine, places + origin).unbind(2)
        (height, slope, bend), (finest, finer) = law.unbind(2), gains.unbind(2)
        return Law(height + finest * (sharp - smooth) + finer * (smooth - carried.squeeze(2)), slope, bend)
