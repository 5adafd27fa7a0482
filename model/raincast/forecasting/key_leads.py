"""The network decodes only some leads. Those between are interpolated along the rain's motion."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from raincast.motion.fields import places, sample_each
from raincast.networks.guided.distribution import SHIFT

FIRST, APART = (1, 2, 4), 3  # a forecast changes most in its first leads


def covering(steps: int) -> list[int]:
    """The leads to decode, from 1 to `steps` or just beyond. A longer forecast starts with the same ones."""
    keys = [*FIRST, *range(FIRST[-1] + APART, steps + APART, APART)]
    return keys[: 1 + sum(key < steps for key in keys)]


def fill(output: Tensor, keys: Sequence[int], decoded: Tensor) -> None:
    """Write every lead of (steps, channels, y, x) `CellDistributions` values, from those of the `keys`."""
    output[0] = decoded[0]
    for index, (first, last) in enumerate(pairwise(keys)):
        pair, leads = decoded[index : index + 2], output[first:last]  # the leads after `first`
        between = min(len(leads), last - first - 1)
        leads[between:] = pair[1]
        if between:
            shares = torch.arange(1, between + 1, device=pair.device)[:, None, None, None] / (last - first)
            shifts = pair[:, None, SHIFT]
            shift = shifts[0].lerp(shifts[1], shares)
            # The air that is at a cell now was, or will be, as far away as the two shifts differ.
            before, after = sample_each(pair[:, : SHIFT.start], places(shift - shifts))
            leads[:between, : SHIFT.start], leads[:between, SHIFT] = before.lerp(after, shares), shift
