"""The expected rain rate of a predictive distribution."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import chunk_size
from raincast.distribution import Distribution
from raincast.rainfall import MARSHALL_PALMER, ZR

HAIL_DBZ = MARSHALL_PALMER.cap_dbz
MIN_LOGIT = -9.0  # a distribution whose weakest echo is less likely than this counts as dry


def expected_rate(distribution: Distribution, zr: ZR, bin_db: float) -> Tensor:
    """mm/h, and 0 for NaN: the sum, over bins of about `bin_db`, of each rise in rate times its chance."""
    intercept, linear, quadratic, echoes, ceiling_dbz = distribution
    min_dbz = max(zr.floor_dbz, echoes.min_dbz)
    wet = (distribution.logit_at(min_dbz) > MIN_LOGIT).flatten().nonzero()[:, 0]
    # The bins do not depend on the hail cap, so relations that differ only in that agree below it.
    span = max(HAIL_DBZ - min_dbz, bin_db)
    width = span / round(span / bin_db)
    bins = max(math.ceil((min(zr.cap_dbz, echoes.max_dbz) - min_dbz - 1e-3) / width), 0)
    edges = torch.linspace(min_dbz, min_dbz + bins * width, bins + 1, device=wet.device)[:, None]
    # The first bin is the jump from dry to the weakest echo. The others' chances are taken at their middles.
    at_edges = F.pad(zr.log_rate(edges).exp_(), (0, 0, 1, 0))
    starts, rises = at_edges[:-1], at_edges.diff(dim=0)  # (bin, 1) mm/h
    middles = (edges - width / 2).clamp_(min=min_dbz)
    fields = [field.flatten() for field in (intercept, linear, quadratic, ceiling_dbz)]
    rates = torch.zeros_like(fields[0])
    for part in wet.split(chunk_size(wet.device, on_cpu=8192, bytes_each=16 * len(middles))):
        intercept, linear, quadratic, ceiling = (field.index_select(0, part) for field in fields)
        logits = Distribution(intercept, linear, quadratic, echoes).logit_at(middles)  # (bin, pixel)
        chances = logits.clamp_(min=-30).sigmoid_()  # denormal numbers are slow
        under_ceiling = (zr.log_rate(ceiling).exp_() - starts).clamp_(min=0).clamp_(max=rises)
        rates.index_copy_(0, part, chances.mul_(under_ceiling).sum(0))
    return rates.view(ceiling_dbz.shape)
