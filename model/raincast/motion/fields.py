"""Operations on (n, channels, y, x) fields. Vectors have two channels, east then south, in pixels."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import chunk_size, constant

BAND = 64  # rows that one matrix product blurs on a CPU: on large grids, bands skip most of the zeros


@lru_cache(maxsize=256)
def _gaussian(size: int, sigma: float, device: torch.device) -> list[tuple[slice, Tensor]]:
    """For each band of rows, the rows that it reads and their weights."""
    bands, reach = [], int(3.7 * sigma)  # where the bell falls to the 1e-3 at which it is cut
    with torch.inference_mode(False):  # training may use the same cached matrices
        rows = torch.arange(size, dtype=torch.float32, device=device) / sigma
        height = chunk_size(device, on_cpu=max(BAND, 4 * reach), bytes_each=4 * size)
        count = math.ceil(size / height)  # of equal height, so that none has a single row
        for first, end in pairwise(size * band // count for band in range(count + 1)):
            near = slice(max(first - reach, 0), end + reach)
            apart = rows[near] - rows[first:end, None]
            bell = F.threshold((-0.5 * apart.clamp(-4, 4).square()).exp(), 1e-3, 0)
            bands.append((near, bell / bell.sum(1, keepdim=True)))
    return bands


def blur(field: Tensor, sigma: float) -> Tensor:
    """Gaussian mean over the pixels inside the grid. As matrix products, a wide one costs little more."""
    down, across = (_gaussian(size, sigma, field.device) for size in field.shape[-2:])
    # An axis of one pixel is skipped: on a GPU, torch gives its product to Triton, which needs a C compiler.
    if field.shape[-1] > 1:
        field = _joined([field[..., near] @ weights.T for near, weights in across], -1)
    if field.shape[-2] > 1:
        field = _joined([weights @ field[..., near, :] for near, weights in down], -2)
    return field


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return torch.cat(parts, axis) if len(parts) > 1 else parts[0]


def pool(field: Tensor, factor: int) -> Tensor:
    """The means of whole squares. Two sums take half the time of torch's own pooling."""
    rows = field.unflatten(-2, (-1, factor)).sum(-2)
    means = rows.reshape(-1, factor).mv(constant((factor**-2,) * factor, field.device))
    return means.view(*rows.shape[:-1], -1)


def dilate(field: Tensor, reach: int) -> Tensor:
    """The largest value within `reach` pixels along rows and columns, of a field that is never negative."""
    field, window = F.pad(field, [reach] * 4), 1
    while shift := min(window, 2 * reach + 1 - window):  # the window doubles, up to its full width
        field = field[..., shift:, :].maximum(field[..., :-shift, :])
        field = field[..., shift:].maximum(field[..., :-shift])
        window += shift
    return field


def resize(field: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear. A field that has the size already is returned itself."""
    return field if field.shape[2:] == tuple(size) else F.interpolate(field, tuple(size), mode="bilinear")


@lru_cache(maxsize=32)
def _centres(rows: int, cols: int, device: torch.device) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False):
        pixel = torch.tensor([2 / cols, 2 / rows], device=device)[:, None, None]
        x, y = torch.arange(cols, device=device), torch.arange(rows, device=device)
        return (torch.stack(torch.meshgrid(x, y, indexing="xy")) + 0.5) * pixel - 1, pixel


def places(shift: Tensor) -> Tensor:
    """Each pixel's centre plus its (..., 2, y, x) shift, on a scale of -1 to 1 from edge to edge."""
    centres, pixel = _centres(*shift.shape[-2:], shift.device)
    return torch.addcmul(centres, shift, pixel)


def offsets(shift: Tensor, size: Sequence[int]) -> Tensor:
    """A shift alone, in pixels of a grid of this size, on the scale of `places`."""
    return shift * _centres(*size, shift.device)[1]


def sample(field: Tensor, at: Tensor, outside: str = "border") -> Tensor:
    """A field of any resolution, read at (n, 2, y, x) places. Outside it is "border" or "zeros"."""
    return F.grid_sample(field, at.permute(0, 2, 3, 1), padding_mode=outside, align_corners=False)


def sample_each(field: Tensor, at: Tensor, outside: str = "border") -> Tensor:
    """`sample` at (n, times, 2, y, x) places, as (n, times, channels, y, x)."""
    stacked = sample(field, at.transpose(1, 2).flatten(2, 3), outside)
    return stacked.unflatten(2, (at.shape[1], -1)).transpose(1, 2)
