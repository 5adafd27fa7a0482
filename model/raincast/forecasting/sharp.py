"""The sharp field: one reflectivity per pixel, for maps, from its distribution.

The median loses heavy rain as soon as its place is in doubt. So an intensity is drawn wherever its chance
passes a cut, which is lower for heavy rain and where the forecast is less sure. Each pixel then shows one of
its own quantiles, and never one above the `HIGH` quantile.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import constant
from raincast.distribution import Distribution
from raincast.forecasting.bounds import HIGH
from raincast.motion.fields import blur, pool, resize
from raincast.networks.guided.features import PATCH
from raincast.scans import NO_ECHO

# Fitted for CSI on the validation storms, with a penalty on frequency bias.
LEVELS_DBZ = (10.0, 18.2, 27.8, 34.2, 39.0, 46.6, 60.0)  # those between the ends are 0.5 to 30 mm/h
CUTS = (-0.1, -0.06, 0.02, -0.06, -0.18, -0.5, -0.5)  # logits at each level, for a sure forecast's first lead
PER_LOG_CONFIDENCE, PER_LOG_LEAD = 0.43, -0.21
REGION_KM = 200.0  # Gaussian sigma of the area over which confidence is measured

MIN_CUT = math.log(1 / HIGH - 1) + 0.02  # with a margin, since the store rounds the field up


def cuts(cells: Distribution, cell_km: float) -> Tensor:
    """(steps, y, x): the logit of the chance of the reflectivity that each cell shows."""
    (steps, *size), device = cells.intercept.shape, cells.intercept.device
    levels, base = (constant(values, device)[:, None, None, None] for values in (LEVELS_DBZ, CUTS))
    # Cuts vary as slowly as the distribution does, so every other cell is enough.
    intercept, linear, quadratic = (pool(field, 2) for field in cells[:3])
    logits = Distribution(intercept, linear, quadratic, cells.echoes).logit_at(levels)

    # Confidence is the mean chance of a level, over the pixels that are expected to reach it.
    chances = logits.clamp(min=-20).sigmoid_()
    moments = pool(torch.cat([chances, chances.square()]), PATCH // 2)
    area, weighted = blur(moments, REGION_KM / (PATCH * cell_km)).chunk(2)
    log_lead = torch.arange(1, steps + 1, device=device).log()[:, None, None]
    needed = base + PER_LOG_LEAD * log_lead + PER_LOG_CONFIDENCE * (weighted / area).clamp(min=0.01).log()
    needed = resize(needed, logits.shape[2:])

    # Interpolate to the level at which the logit falls through its cut.
    margins = logits.sub_(needed)
    above, below = margins[:-1].relu(), margins[1:].clamp_(max=-1e-6)
    passed = above.div_(above - below)  # the share of the way from each level to the next
    return resize((needed[:1] + (passed * needed.diff(dim=0)).sum(0)).clamp_(min=MIN_CUT), size)[0]


def draw(pixels: Distribution, cut: Tensor, floor_dbz: float) -> Tensor:
    """dBZ, and no echo where that would be `floor_dbz` or less."""
    return F.threshold(pixels.echo_at(-cut), floor_dbz + 0.01, NO_ECHO, inplace=True)
