"""What training minimises."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import constant
from raincast.distribution import Distribution
from raincast.rainfall import MARSHALL_PALMER
from raincast.training.recipes import Loss

# Each band of dBZ gets one threshold per example, drawn at random. Rarer rain weighs more.
BAND_EDGES = (6, 15, 22, 30, 36, 42, 50, 60)
BAND_WEIGHTS = (0.3, 1.0, 1.4, 2.0, 3.0, 4.0, 3.0)

# HKO-7's weights (Shi et al., NeurIPS 2017): 1 below the first rate, then the rate in mm/h itself.
RAIN_WEIGHTS = (1.0, 2.0, 5.0, 10.0, 30.0)


def exceedance_loss(distribution: Distribution, truth_dbz: Tensor, floor_dbz: Tensor) -> Tensor:
    """Cross-entropy of the chances that the observed pixels of (n, leads, y, x) scans reach thresholds."""
    edges, weights = (constant(values, truth_dbz.device) for values in (BAND_EDGES, BAND_WEIGHTS))
    draws = torch.rand(*truth_dbz.shape[:2], len(weights), device=edges.device)
    levels = (edges[:-1] + draws * edges.diff()).permute(2, 0, 1)[..., None, None].maximum(floor_dbz)
    weights = weights[:, None, None, None, None] * ~truth_dbz.isnan()
    reached = (truth_dbz >= levels).float()  # (band, n, leads, y, x)
    return F.binary_cross_entropy_with_logits(distribution.logit_at(levels), reached, weights)


def pixel_loss(loss: Loss, predicted: Tensor, wanted: Tensor, truth_dbz: Tensor) -> Tensor:
    """The mean error of values from 0 to 1. Pixels that `truth_dbz` did not observe add nothing."""
    error = predicted - wanted
    if loss == "cross-entropy":
        errors = F.binary_cross_entropy(predicted.clamp(1e-6, 1 - 1e-6), wanted, reduction="none")
    else:
        errors = error.square() if loss == "mse" else error.square() + error.abs()
    if loss == "weighted":
        edges = error.new_tensor([MARSHALL_PALMER.threshold_dbz(mm_h) for mm_h in RAIN_WEIGHTS[1:]])
        bands = torch.bucketize(truth_dbz.contiguous(), edges, right=True)
        errors = errors * error.new_tensor(RAIN_WEIGHTS)[bands]
    return (errors * ~truth_dbz.isnan()).mean()


def decoupling_loss(adapter: torch.nn.Module, increments: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The mean absolute cosine between what enters the two memories, per channel, step and layer."""
    dc, dm = (adapter(torch.cat(parts)).float().flatten(2) for parts in zip(*increments, strict=True))
    sizes = (dc.square().sum(2) * dm.square().sum(2)).clamp(min=1e-24).sqrt()
    return ((dc * dm).sum(2).abs() / sizes).mean()
