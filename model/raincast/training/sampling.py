"""How much of the truth a recurrent network is shown, in place of its own predictions, while it learns.

The schedules are those of the authors' 80,000 iterations on Moving MNIST, scaled to the run's length.
"""

import math

import torch
from torch import Tensor

from raincast.training.recipes import Sampling

START, END, SCALE = 0.3125, 0.625, 0.03125  # shares of the run


def chances_of_truth(sampling: Sampling, progress: float) -> tuple[float, float]:
    """For an input scan and for a future scan, in a run that is `progress` (0 to 1) done."""
    if sampling == "none" or progress >= END:
        return 1.0, 0.0
    if sampling == "scheduled":
        return 1.0, 1 - progress / END
    if progress < START:
        return 0.5, 0.5
    straight = (progress - START) / (END - START)
    risen = {
        "reverse-linear": straight,
        "reverse-exponential": 1 - math.exp((START - progress) / SCALE),
        "reverse-sigmoid": 1 / (1 + math.exp(((START + END) / 2 - progress) / SCALE)),
    }[sampling]
    return 0.5 + 0.5 * risen, 0.5 - 0.5 * straight


def sampling_mask(sampling: Sampling, progress: float, inputs: int, leads: int, examples: int) -> Tensor:
    """(steps, examples): where a rollout over `inputs` scans and `leads` predictions reads the truth."""
    past, future = chances_of_truth(sampling, progress)
    chance = torch.tensor([1.0] + [past] * (inputs - 1) + [future] * (leads - 1))
    return torch.rand(len(chance), examples) < chance[:, None]
