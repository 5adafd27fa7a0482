"""One sharp field from a law per pixel.

The median loses heavy rain as soon as its place is in doubt. So each intensity is drawn wherever its chance
passes a cut, and the cut follows the confidence of the surrounding region: where the likeliest places have
one chance in five, places with one in five are drawn. That keeps areas close to those expected.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.motion.fields import blur, pool
from raincast.networks.law import Law
from raincast.networks.scene import DBZ_UNIT, FLOOR_DBZ, PATCH
from raincast.scans import NO_ECHO

LEVELS, LEVEL_DB = 11, 6.0
REGION_KM = 150.0
GAIN, POWER, LEAST = 0.6, 0.65, 0.02  # cut = GAIN * confidence ** POWER, and at least LEAST


class Cuts:
    def __init__(self, cells: Law, known: Tensor, cell_km: float) -> None:
        """`cells` and `known` are (step, y, x)."""
        steps = torch.arange(LEVELS, device=known.device)[:, None, None]
        self._levels = (FLOOR_DBZ + LEVEL_DB * steps) / DBZ_UNIT
        sums = []
        for *law, mask in zip(*cells, known, strict=True):
            chance = Law(*law).logit(self._levels).clamp_(min=-30).sigmoid_() * mask
            sums.append(pool(torch.stack([chance, chance.square()]), PATCH))
        area, overlap = blur(torch.stack(sums, 1), REGION_KM / (PATCH * cell_km))
        confidence = overlap / (area + 1e-7)  # the mean chance of the places where the rain may fall
        self._logits = (GAIN * confidence**POWER).clamp(min=LEAST).logit()

    def field(self, step: int, rows: Tensor, cols: Tensor, law: Law) -> Tensor:
        """dBZ of the (cells, pixels) law of those cells."""
        margins = law.logit(self._levels) - self._logits[step, :, rows // PATCH, cols // PATCH, None]
        above, below = margins[:-1].relu(), margins[1:].clamp_(max=0)
        climbed = (above / (above - below + 1e-6)).sum(0)
        return F.threshold(FLOOR_DBZ + LEVEL_DB * climbed, FLOOR_DBZ, NO_ECHO)
