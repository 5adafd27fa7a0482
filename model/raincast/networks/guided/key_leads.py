"""The network decodes only some leads. Those between are interpolated along the rain's motion."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from raincast.devices import constant
from raincast.motion.fields import places, sample_each
from raincast.networks.guided.distribution import CHANNELS, SHIFT, STANDING_GAIN, STAY

FIRST, APART = (1, 2, 4), 3  # a forecast changes most in its first leads


def covering(steps: int) -> list[int]:
    """The leads to decode, from 1 to `steps` or just beyond. A longer forecast starts with the same ones."""
    keys = [*FIRST, *range(FIRST[-1] + APART, steps + APART, APART)]
    return keys[: 1 + sum(key < steps for key in keys)]


def fill(output: Tensor, keys: Sequence[int], decoded: Tensor) -> None:
    """Write every lead of (n, steps, channels, y, x) `CellDistributions` values, from those of the `keys`."""
    output[:, 0] = decoded[:, 0, :CHANNELS]
    for index, (first, last) in enumerate(pairwise(keys)):
        pair, leads = decoded[:, index : index + 2], output[:, first:last]  # the leads after `first`
        between = min(leads.shape[1], last - first - 1)
        leads[:, between:] = pair[:, 1:, :CHANNELS]
        if between:
            shares = constant(tuple(step / (last - first) for step in range(1, between + 1)), pair.device)
            moving, fixed = _between(pair, shares[:, None, None, None])
            leads[:, :between, :STANDING_GAIN], leads[:, :between, STANDING_GAIN:] = moving, fixed


def _between(pair: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The channels before `STANDING_GAIN`, and the rest, at some shares of the way between two leads."""
    in_place = pair[:, :1].lerp(pair[:, 1:], shares)
    # The air that is at a cell now was, or will be, as far away as the two shifts differ.
    apart = in_place[:, None, :, SHIFT] - pair[:, :, None, SHIFT]
    carried = torch.cat([pair[:, :, :STANDING_GAIN], pair[:, :, STAY:]], 2).flatten(0, 1)
    before, after = sample_each(carried, places(apart.flatten(0, 1))).unflatten(0, (-1, 2)).unbind(1)
    # Rain that stays is not moved. Nor is it copied to the cells whose air passes through it.
    stay = in_place[:, :, STAY:].maximum(before[:, :, -1:]).maximum(after[:, :, -1:])
    moved = before[:, :, :-1].lerp(after[:, :, :-1], shares)
    return moved.lerp(in_place[:, :, :STANDING_GAIN], stay), in_place[:, :, STANDING_GAIN:CHANNELS]
