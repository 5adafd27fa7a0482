"""What training minimises, and how much of the truth a recurrent network is shown meanwhile."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.networks.law import Law
from raincast.networks.scene import DBZ_UNIT

# Each band of dBZ gets one threshold per example, drawn at random. Rarer rain weighs more.
BAND_EDGES = (6, 15, 22, 30, 36, 42, 53)
BAND_WEIGHTS = (0.3, 1.0, 1.4, 2.0, 3.0, 4.5)


def exceedance_loss(law: Law, truth_dbz: Tensor, floor_dbz: Tensor) -> Tensor:
    """Cross-entropy of the chances that the observed pixels of (n, leads, y, x) scans reach thresholds."""
    edges, weights = truth_dbz.new_tensor(BAND_EDGES), truth_dbz.new_tensor(BAND_WEIGHTS)
    draws = torch.rand(*truth_dbz.shape[:2], len(weights), device=edges.device)
    levels = (edges[:-1] + draws * edges.diff()).permute(2, 0, 1)[..., None, None].maximum(floor_dbz)
    weights = weights[:, None, None, None, None] * ~truth_dbz.isnan()
    return F.binary_cross_entropy_with_logits(
        law.logit(levels / DBZ_UNIT), (truth_dbz >= levels).float(), weights
    )


def decoupling_loss(adapter: torch.nn.Module, increments: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The mean absolute cosine between what enters the two memories, per channel, step and layer."""
    dc, dm = (adapter(torch.cat(parts)).float().flatten(2) for parts in zip(*increments, strict=True))
    sizes = (dc.square().sum(2) * dm.square().sum(2)).clamp(min=1e-24).sqrt()
    return ((dc * dm).sum(2).abs() / sizes).mean()


def chances_of_truth(progress: float) -> tuple[float, float]:
    """The chance that an input scan, and that a future scan, is shown in place of its own prediction.

    This is the paper's reverse scheduled sampling, scaled to a run that is `progress` (0 to 1) done.
    """
    start, end, scale = 0.3125, 0.625, 0.03125
    if progress < start:
        return 0.5, 0.5
    if progress < end:
        return 1 - 0.5 * math.exp((start - progress) / scale), 0.5 * (end - progress) / (end - start)
    return 1.0, 0.0


def sampling_mask(inputs: int, leads: int, examples: int, progress: float) -> Tensor:
    """(steps, examples): where a rollout over `inputs` scans and `leads` predictions reads the truth."""
    past, future = chances_of_truth(progress)
    chance = torch.tensor([1.0] + [past] * (inputs - 1) + [future] * (leads - 1))
    return torch.rand(len(chance), examples) < chance[:, None]
