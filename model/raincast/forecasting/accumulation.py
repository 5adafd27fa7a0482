"""The expected depth of rain by each lead, from the predictive distribution."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from raincast.coarse import WHOLE, Coarse
from raincast.distribution import Distribution
from raincast.forecasting.bounds import HIGH
from raincast.forecasting.expectation import HAIL_DBZ, expected_rate
from raincast.forecasting.forecast import rate_of, swath
from raincast.forecasting.history import History
from raincast.forecasting.pixels import square
from raincast.motion.fields import blur, dilate, resize, sample
from raincast.networks.guided.standing import MEAN, PEAK
from raincast.rainfall import ZR

BIN_DB = 3.0  # of the sum that gives the expected rate
# Steps, and samples along a cell. The expected rain grows smoother with lead, so later steps need fewer.
STRETCHES = ((slice(0, 1), 4), (slice(1, 3), 2), (slice(3, None), 1))
# Rain is narrow if what has stood in a cell is this much more intense than around it: about 8 dB.
NARROW = 0.25


def expected_depths(
    distribution: Distribution, unknown: Tensor, history: History, zr: ZR, *, standing: bool
) -> list[Coarse]:
    """The parts that `coarse.depth` reads, from (steps, y, x) fields per pixel or per cell.

    They are the number of leads that each cell is known for and then, for each stretch of leads, the mm since
    the stretch began. With `standing`, the two parts of `_standing_depths` may come before them.
    """
    narrow = _narrow_rain(history) if standing else history.flow.new_zeros(history.flow.shape[2:])
    # Along the motion, standing rain would be smeared over its neighbours.
    moving = history.flow * (1 - dilate(narrow, int(history.extremes.speed / 2)))
    known = (~unknown[history.late :]).float().cumprod(0).sum(0, keepdim=True)
    parts, spacings, last = [known], [float(history.cell)], rate_of(history.newest, zr)
    for (steps, per_cell), rates in zip(STRETCHES, _rates(distribution, unknown.shape, zr), strict=False):
        last = resize(last, rates.shape[2:])
        before = torch.cat([last.where(~last.isnan(), rates[:, :1]), rates[:, :-1]], 1)
        flow = resize(moving * per_cell, rates.shape[2:])
        widths = history.extremes.speed * per_cell / (1 + per_cell / 4)
        means = swath(rates, before, flow, widths=widths, period=history.period)
        if len(ahead := means[0, max(history.late - steps.start, 0) :]):
            parts.append(ahead.mul_(history.step_minutes / 60).cumsum_(0))
            spacings.append(history.cell / per_cell)
        last = rates[:, -1:]
    if len(cells := narrow.nonzero()):
        parts[:0] = _standing_depths(distribution, cells, history, zr)
        spacings[:0] = 1, history.cell
    parts = _split(_joined(parts).cpu(), [part.shape for part in parts])
    return [
        Coarse.of(part.numpy(), apart, history.shape) for part, apart in zip(parts, spacings, strict=True)
    ]


def _narrow_rain(history: History) -> Tensor:
    """(y, x): 1 in and beside the cells where rain has stood that is too narrow for the `STRETCHES`."""
    mean, excess = history.standing.cells[0, MEAN], history.standing.cells[0, PEAK]
    return dilate((mean + excess / 2 - blur(mean, 1) > NARROW).float(), 1)


def _standing_depths(distribution: Distribution, cells: Tensor, history: History, zr: ZR) -> list[Tensor]:
    """Depths that are added up pixel by pixel, in the (cell, 2) rows and columns given, and 0 elsewhere.

    First come the (1, y, x) mm of each pixel by the last lead. Then comes the (lead, y, x) share of them that
    each cell has had by each lead.
    """
    *fields, echoes, ceiling = distribution
    (height, width), side = fields[0].shape[1:], history.cell
    rows, cols = cells[:, :1] * side, cells[:, 1:] * side
    pixels = rows * width + cols + square(side, width, cells.device).T  # (cell, pixels of a cell)
    at = torch.stack([(2 * (pixels % width) + 1) / width, (2 * (pixels // width) + 1) / height])[None] - 1
    linear, quadratic, ceiling = sample(torch.cat([*fields[1:], ceiling])[None], at)[0].chunk(3)
    rates = _expected(Distribution(fields[0].flatten(1)[:, pixels], linear, quadratic, echoes, ceiling), zr)
    now = rate_of(history.newest.take(pixels), zr)
    before = torch.cat([now.where(~now.isnan(), rates[0])[None], rates[:-1]])
    # Fields that are means over a period already cover that much of the step before them.
    means = before.lerp(rates, min(0.5 + history.period / 2, 1))[history.late :]
    depths = means.mul_(history.step_minutes / 60).cumsum_(0)
    totals = depths.sum(2) + 1e-9
    by_last_lead, shares = (
        rates.new_zeros(1, height, width),
        rates.new_zeros(len(depths), height // side, width // side),
    )
    by_last_lead.view(-1)[pixels] = depths[-1]
    shares[:, cells[:, 0], cells[:, 1]] = WHOLE * totals / totals[-1]
    return [by_last_lead, shares]


def _expected(samples: Distribution, zr: ZR) -> Tensor:
    """mm/h. Rates above the hail cap count only where they are likely, or they would outweigh all else."""
    if min(zr.cap_dbz, samples.echoes.max_dbz) > HAIL_DBZ:
        likely = samples.quantile_dbz(HIGH).nan_to_num_(0)
        samples = samples._replace(ceiling_dbz=likely.maximum(samples.ceiling_dbz.clamp(max=HAIL_DBZ)))
    return expected_rate(samples, zr, BIN_DB)


def _rates(distribution: Distribution, cells: Sequence[int], zr: ZR) -> list[Tensor]:
    """(1, steps, y, x) mm/h for each of the `STRETCHES` that has steps, and 0 where nothing is known."""
    (count, rows, cols), (*fields, echoes, ceiling) = cells, distribution
    sizes = [(steps, (rows * each, cols * each)) for steps, each in STRETCHES if steps.start < count]
    intercept, linear, quadratic, ceiling = (
        _joined(resize(field[None, steps], size) for steps, size in sizes) for field in (*fields, ceiling)
    )
    samples = Distribution(intercept, linear, quadratic, echoes, ceiling)
    shapes = [torch.Size([1, len(range(count)[steps]), *size]) for steps, size in sizes]
    return _split(_expected(samples, zr), shapes)


def _joined(parts: Iterable[Tensor]) -> Tensor:
    """Tensors of any shapes in one row, so that a GPU waits once for them all."""
    return torch.cat([part.flatten() for part in parts])


def _split(row: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    parts = row.split([shape.numel() for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
