"""Brings the distributions of chosen cells to full resolution, so that dry cells cost nothing."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from raincast.devices import chunk_size, large_empty
from raincast.distribution import Distribution, EchoRange
from raincast.motion.fields import resize, sample
from raincast.networks.guided.distribution import SHIFT, with_detail


class Piece(NamedTuple):
    """Some cells. Fields are (pixels of a cell, cells)."""

    corners: Tensor  # (cells): the index of each one's first pixel in flattened (steps, y, x) fields
    distribution: Distribution
    cut: Tensor  # the logit of the chance at which the sharp field is read


def table(values: Tensor, max_intercept: Tensor, ceiling_dbz: Tensor, cut: Tensor) -> Tensor:
    """(channels, steps, y + 2, x + 2) for `refine`: all that is interpolated, with a rim of cells.

    `values` are one forecast's, as in `CellDistributions`. The others are (steps, y, x).
    """
    steps, rows, cols = cut.shape
    cells = large_empty((values.shape[1] + 3, steps, rows + 2, cols + 2), cut.device)
    inside = cells[..., 1:-1, 1:-1]
    inside[:-3], inside[-3], inside[-2], inside[-1] = values.transpose(0, 1), max_intercept, ceiling_dbz, cut
    cells[..., :: rows + 1, :] = cells[..., 1 : rows + 1 : rows - 1, :].clone()  # the rim repeats the edge
    cells[..., :: cols + 1] = cells[..., 1 : cols + 1 : cols - 1].clone()
    for origin, side, shape in zip(cells[SHIFT], cut.shape[:0:-1], ((-1,), (-1, 1)), strict=True):
        centres = torch.arange(-0.5, side + 1, device=cut.device).view(shape)
        origin.add_(centres - side / 2).mul_(2 / side)  # shifts become origins, on the scale of `places`
    return cells


@lru_cache(maxsize=32)
def _blend(cell: int, device: torch.device) -> Tensor:
    """(pixels of a cell, 9): bilinear interpolation is the same sum over nine neighbours in every cell."""
    weights = resize(torch.eye(9, device=device).view(1, 9, 3, 3), (3 * cell, 3 * cell))
    return weights[0, :, cell:-cell, cell:-cell].flatten(1).T


def square(side: int, width: int, device: torch.device) -> Tensor:
    """(side * side, 1): the flat indices of a square at the corner of a grid of this width."""
    along = torch.arange(side, device=device)
    return along.add(along[:, None], alpha=width).view(-1, 1)


def refine(
    cells: Tensor, fine: Tensor, standing: Tensor, wanted: Tensor, echoes: EchoRange
) -> Iterator[Piece]:
    """`CellDistributions.at` for every pixel of some cells of a `table`, within the bounds.

    `wanted` is (cell, 3): the step, row and column of each. `standing` is `Standing.detail`.
    """
    down, across, device = cells.shape[2] - 2, cells.shape[3] - 2, fine.device
    cell = fine.shape[2] // down
    steps, rows, cols = wanted.unbind(1)
    firsts = (steps * (down + 2) + rows) * (across + 2) + cols  # of each cell's nine neighbours
    corners = ((steps * down + rows) * across * cell + cols) * cell
    neighbours, within = square(3, across + 2, device), square(cell, across * cell, device)
    on_ground = corners % standing.numel()
    at_once = chunk_size(device, on_cpu=32_000, bytes_each=160) // cell**2
    for start in range(0, len(firsts), at_once):
        part = slice(start, start + at_once)
        values = cells.flatten(1).gather(1, (firsts[part] + neighbours).flatten().expand(len(cells), -1))
        values = _blend(cell, device) @ values.view(len(cells), 9, -1)  # (channel, pixels of a cell, cells)
        *_, max_intercept, ceiling_dbz, cut = values
        stood = standing.view(-1).index_select(0, (on_ground[part] + within).view(-1)).view(cell**2, -1)
        pixels = with_detail(values, sample(fine, values[None, SHIFT])[0], stood)
        pixels.intercept.clamp_(max=max_intercept)
        yield Piece(
            corners[part], pixels._replace(echoes=echoes, ceiling_dbz=ceiling_dbz.clone()), cut.clone()
        )


def paint(background: Tensor, cell: int, pieces: Iterable[Piece], value: Callable[[Piece], Tensor]) -> Tensor:
    """(steps, y, x) pixels: each piece's `value`, and elsewhere the (steps, y, x) background of the cell."""
    steps, rows, cols = background.shape
    fields = large_empty((steps, rows, cell, cols, cell), background.device)
    fields.flatten(3).copy_(background[..., None].expand(-1, -1, -1, cell).flatten(2)[:, :, None])
    # A flat scatter takes a quarter of the time of indexing by step, row and column.
    within = square(cell, cols * cell, fields.device)
    for piece in pieces:
        fields.view(-1).scatter_(0, (piece.corners + within).view(-1), value(piece).flatten())
    return fields.view(steps, rows * cell, cols * cell)


def cropped(fields: Tensor, shape: tuple[int, int]) -> Tensor:
    """The north-west part of (steps, y, x) fields, contiguous. On a CPU it takes over their memory."""
    part = fields[:, : shape[0], : shape[1]]
    if part.is_contiguous() or fields.device.type != "cpu":
        return part.contiguous()
    packed = fields.view(-1)[: part.numel()].view(part.shape)
    for target, field in zip(packed, part, strict=True):
        target.copy_(field.clone())  # the two may overlap
    return packed
