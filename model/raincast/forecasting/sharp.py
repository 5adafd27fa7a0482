"""The sharp field: one reflectivity per pixel, for maps, from its distribution.

The median loses heavy rain as soon as its place is in doubt. So an intensity is drawn wherever its chance
passes a cut, which is lower for heavy rain and where the forecast is less sure. Each pixel then shows one of
its own quantiles, and never one above the `HIGH` quantile.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import chunk_size, constant
from raincast.distribution import Distribution
from raincast.forecasting.bounds import HIGH
from raincast.motion.fields import blur, pool, resize
from raincast.networks.guided.features import PATCH
from raincast.scans import NO_ECHO

# Fitted for CSI on the validation and training storms, with a penalty on frequency bias at each lead.
# `CUTS` were then adjusted on whole forecasts of the validation storms.
LEVELS_DBZ = (18.2, 27.8, 34.2, 39.0, 46.6)  # 0.5 to 30 mm/h
CUTS = (-0.33, -0.22, 0.08, 0.14, -0.5)  # logits at each level, for a sure forecast of 5 minutes
PER_LOG_MINUTES = (0.08, -0.04, -0.16, -0.28, -0.41)
PER_LOG_CONFIDENCE = 0.53
FITTED_MINUTES = 2, 120  # shorter and longer leads get the cuts of these
REGION_KM = 200.0  # Gaussian sigma of the area over which confidence is measured

MIN_CUT = math.log(1 / HIGH - 1) + 0.02  # with a margin, since the store rounds the field up


def cuts(cells: Distribution, step_minutes: float, cell_km: float) -> Tensor:
    """(steps, y, x): the logit of the chance of the reflectivity that each cell shows."""
    steps, device = len(cells.intercept), cells.intercept.device
    minutes = (step_minutes * torch.arange(1, steps + 1, device=device)).clamp(*FITTED_MINUTES)[:, None, None]
    at_once = max(chunk_size(device, on_cpu=50_000, bytes_each=120) // cells.intercept[0].numel(), 1)
    parts = zip(*(field.split(at_once) for field in (*cells[:3], minutes)), strict=True)
    return torch.cat([_cuts(Distribution(a, b, c, cells.echoes), some, cell_km) for a, b, c, some in parts])


def _cuts(cells: Distribution, minutes: Tensor, cell_km: float) -> Tensor:
    """Of the steps that are so many (steps, 1, 1) minutes ahead."""
    size, device = cells.intercept.shape[1:], minutes.device
    by_level = LEVELS_DBZ, CUTS, PER_LOG_MINUTES
    levels, base, slopes = (constant(values, device)[:, None, None, None] for values in by_level)
    logits = cells.logit_at(levels)

    # Confidence is the mean chance of a level, over the pixels that are expected to reach it.
    chances = logits[..., ::2, ::2].clamp(min=-20).sigmoid_()  # every other cell is enough
    moments = pool(torch.cat([chances, chances.square()]), PATCH // 2)
    area, weighted = blur(moments, REGION_KM / (PATCH * cell_km)).chunk(2)
    confidence = (weighted / area).clamp(min=0.01)
    needed = resize(base + slopes * (minutes / 5).log() + PER_LOG_CONFIDENCE * confidence.log(), size)

    # Interpolate to the level at which the logit falls through its cut.
    margins = logits.sub_(needed)
    above, below = margins[:-1].relu(), margins[1:].clamp_(max=-1e-6)
    passed = above.div_(above - below)  # the share of the way from each level to the next
    return passed.mul_(needed.diff(dim=0)).sum(0).add_(needed[0]).clamp_(min=MIN_CUT)


def draw(pixels: Distribution, cut: Tensor, floor_dbz: float) -> Tensor:
    """dBZ, and no echo where that would be `floor_dbz` or less."""
    return F.threshold(pixels.echo_at(-cut), floor_dbz + 0.01, NO_ECHO, inplace=True)
