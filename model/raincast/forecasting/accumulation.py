"""The expected depth of rain by each lead, from the predictive distribution."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from raincast.coarse import Coarse
from raincast.distribution import Distribution
from raincast.forecasting.bounds import HIGH
from raincast.forecasting.expectation import HAIL_DBZ, expected_rate
from raincast.forecasting.forecast import rate_of, swath
from raincast.forecasting.history import History
from raincast.motion.fields import resize
from raincast.rainfall import ZR

BIN_DB = 3.0  # of the sum that gives the expected rate
# Steps, and samples along a cell. The expected rain grows smoother with lead, so later steps need fewer.
STRETCHES = ((slice(0, 1), 4), (slice(1, 3), 2), (slice(3, None), 1))


def expected_depths(distribution: Distribution, unknown: Tensor, history: History, zr: ZR) -> list[Coarse]:
    """The parts that `coarse.depth` reads, from (steps, y, x) fields per pixel or per cell.

    First comes the number of leads that each cell is known for. Then, for each stretch of leads, the mm
    since the stretch began.
    """
    known = (~unknown[history.late :]).float().cumprod(0).sum(0, keepdim=True)
    parts, spacings, last = [known], [float(history.cell)], rate_of(history.newest, zr)
    for (steps, per_cell), rates in zip(STRETCHES, _rates(distribution, unknown.shape, zr), strict=False):
        last = resize(last, rates.shape[2:])
        before = torch.cat([last.where(~last.isnan(), rates[:, :1]), rates[:, :-1]], 1)
        flow = resize(history.flow * per_cell, rates.shape[2:])
        widths = history.extremes.speed * per_cell / (1 + per_cell / 4)
        means = swath(rates, before, flow, widths=widths, period=history.period)
        if len(ahead := means[0, max(history.late - steps.start, 0) :]):
            parts.append(ahead.mul_(history.step_minutes / 60).cumsum_(0))
            spacings.append(history.cell / per_cell)
        last = rates[:, -1:]
    parts = _split(_joined(parts).cpu(), [part.shape for part in parts])
    return [
        Coarse.of(part.numpy(), apart, history.shape) for part, apart in zip(parts, spacings, strict=True)
    ]


def _rates(distribution: Distribution, cells: Sequence[int], zr: ZR) -> list[Tensor]:
    """(1, steps, y, x) mm/h for each of the `STRETCHES` that has steps, and 0 where nothing is known."""
    (count, rows, cols), (*fields, echoes, ceiling) = cells, distribution
    sizes = [(steps, (rows * each, cols * each)) for steps, each in STRETCHES if steps.start < count]
    intercept, linear, quadratic, ceiling = (
        _joined(resize(field[None, steps], size) for steps, size in sizes) for field in (*fields, ceiling)
    )
    samples = Distribution(intercept, linear, quadratic, echoes, ceiling)
    if min(zr.cap_dbz, echoes.max_dbz) > HAIL_DBZ:
        # Rates above the hail cap are so high that a slight chance of them would outweigh likely rain.
        likely = samples.quantile_dbz(HIGH).nan_to_num_(0)
        samples = samples._replace(ceiling_dbz=likely.maximum(ceiling.clamp(max=HAIL_DBZ)))
    shapes = [torch.Size([1, len(range(count)[steps]), *size]) for steps, size in sizes]
    return _split(expected_rate(samples, zr, BIN_DB), shapes)


def _joined(parts: Iterable[Tensor]) -> Tensor:
    """Tensors of any shapes in one row, so that a GPU waits once for them all."""
    return torch.cat([part.flatten() for part in parts])


def _split(row: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    parts = row.split([shape.numel() for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
