"""What the guided network is shown: the scans on a grid of cells, with their motion taken out.

Nothing here is learned; start at `build`. Intensities are dBZ / DBZ_UNIT, with 0 for no echo. The widths of
the blurs spread over the scales of rain, and bare factors bring a channel to about unit size. Their exact
values are not special, but the shipped weights were trained with them.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import constant
from raincast.motion import flow as optical
from raincast.motion.fields import blur, places, pool, resize, sample
from raincast.networks.guided.standing import Halves

DBZ_UNIT = 32.0  # scales moderate rain to about 1
FLOOR_DBZ, TOP_DBZ = 5.0, 70.0  # weaker echoes count as dry, and stronger ones are clipped
MAX_FLOOR_DBZ = 18.0  # a scan whose weakest echo is stronger says nothing of its radar's detection limit
CELL = 4  # pixels along a cell, on grids of about 1 km and coarser
PATCH = 4  # cells along a patch
STAND_IN_STEPS = 3  # the age up to which a scan fills holes in the newest
# Training showed the network too few faster changes of an area's intensity, so they are scaled down to these.
MAX_CHANGE = 0.25  # in one step: 8 dB
MAX_GROWTH = 0.3  # of `Static.growth`: about 3 dB in every step
MOVING, MOTIONS, REGIME = 12, 7, 20  # channels of the fields of `Features` with these names


class Cells(NamedTuple):
    """(n, time, y, x) summaries of each cell's observed pixels."""

    mean: Tensor
    peak: Tensor  # the fourth-power mean, in which small cores still show
    seen: Tensor  # the share of pixels observed


class Static(NamedTuple):
    """(n, 1, y, x) statistics of the scans in place, which reveal hills, coasts and blocked beams."""

    newest: Tensor
    mean: Tensor
    minimum: Tensor
    maximum: Tensor
    growth: Tensor  # of the rain that passed over the cell, times 3
    wide_growth: Tensor
    coverage: Tensor


class Features(NamedTuple):
    """Fields are (n, channels, y, x) on the grid of cells, unless another is named."""

    ages: Sequence[int]  # of the scans, in steps, oldest first; the last is 0
    flow: Tensor  # east and south, in cells per step
    paths: Tensor  # (n, steps + 1, 2, y / 2, x / 2), from `upstream`
    now: Tensor  # the newest scan, its holes filled from older scans and from around
    seen: Tensor  # where `now` rests on observations
    changes: Tensor  # each scan moved forward to the issue time, less `now`
    moving: Tensor  # travels with the rain: 3 details, 3 peaks, 5 trends, and the static mean less `now`
    broad: Tensor  # `now` at the two widest scales, which also stand in beyond the edge of coverage
    static: Static
    standing: Tensor  # `Standing.cells`
    motions: Tensor  # (n, MOTIONS, 2, y / 2, x / 2): other estimates of the motion, less `flow`
    regime: Tensor  # per patch: how well each scale has persisted lately, and the rain all around


def cell_pixels(pixel_km: float, shape: Sequence[int]) -> int:
    """Cells stay near 4 km on fine grids, up to 32 pixels, as long as 8 of them fit along each side."""
    return max(CELL, min(round(CELL / pixel_km), 8 * CELL, min(shape) // 8))


def _intensity(dbz: Tensor) -> tuple[Tensor, Tensor]:
    """The intensity, which is 0 where unobserved, and a mask that is 1 where observed."""
    dbz = dbz.clamp(0, TOP_DBZ)
    seen = torch.eq(dbz, dbz, out=torch.empty_like(dbz))  # only NaN is unequal to itself
    return F.threshold(dbz.nan_to_num_(0), FLOOR_DBZ - 1e-3, 0, inplace=True).mul_(1 / DBZ_UNIT), seen


def detection_floor(dbz: Tensor) -> Tensor:
    """The weakest echo, in dBZ, that each of (n, 1, y, x) scans reports. Weaker rain is never observed."""
    echoes = F.threshold(dbz.nan_to_num(0), FLOOR_DBZ - 1e-3, MAX_FLOOR_DBZ)
    return echoes.amin((1, 2, 3), keepdim=True).clamp(FLOOR_DBZ, MAX_FLOOR_DBZ)


def summarise(dbz: Tensor, cell: int, halves: Halves | None = None) -> Cells:
    """The cells of (n, time, y, x) dBZ scans. The scans are also added to the `halves`."""
    rain, seen = _intensity(dbz)
    if halves:
        halves.add(rain, seen)
    seen = pool(seen, cell)
    share = seen.clamp(min=1e-3)
    mean = pool(rain, cell) / share
    return Cells(mean, (pool(rain.square_().square_(), cell) / share).sqrt().sqrt(), seen)


def fine_fields(newest_dbz: Tensor, now: Tensor) -> Tensor:
    """(n, 2, y, x) pixels: the newest scan, its holes filled from `now`, and a smoothed copy."""
    size = newest_dbz.shape[-2:]
    sharp = torch.lerp(resize(now, size), *_intensity(newest_dbz))
    reach = size[0] // now.shape[-2] // CELL
    smooth = F.pad(sharp, [2 * reach] * 4, mode="replicate")
    for axis in (2, 3, 2, 3):  # a running mean, twice
        length = smooth.shape[axis] - 2 * reach
        smooth = reduce(torch.add, (smooth.narrow(axis, first, length) for first in range(2 * reach + 1)))
    return torch.cat([sharp, smooth / (2 * reach + 1) ** 4], 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted (n, 1, y, x) mean over time; 0 where there is no weight."""
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=0.5)


def _scales(field: Tensor, seen: Tensor) -> list[Tensor]:
    """Five ever more blurred copies of a field. Where one has no observations it takes the next wider."""
    known = torch.cat([field * seen, seen], 1)
    scales = [torch.zeros_like(field)]
    for sigma in (16, 6, 2.5, 1, 0):
        total, weight = (blur(known, sigma) if sigma else known).chunk(2, 1)
        scales.insert(0, (total + 0.01 * scales[0]) / (weight + 0.01))
    return scales[:-1]


def _damping(change: Tensor, limit: Tensor | float) -> Tensor:
    """The factor, up to 1, that brings a change's mean over some 10 km within `limit`."""
    return (limit / blur(change, 2.5).abs().clamp(min=1e-6)).clamp(max=1)


def build(cells: Cells, standing: Tensor, ages: Sequence[int], flow: Tensor, paths: Tensor) -> Features:
    """The features of scans whose grid is a whole number of patches.

    The `paths` of the flow must reach both the oldest scan and the last lead.
    """
    count, times, rows, cols = cells.mean.shape
    age = constant(tuple(ages), flow.device)[:, None, None]
    steps = optical.steps_between(ages, flow.device)

    # Move every scan forward to the issue time: what then differs between them is growth and decay.
    stack = torch.stack([cells.mean * cells.seen, cells.peak * cells.seen, cells.seen], 2).flatten(0, 1)
    origins = places(resize(torch.stack([paths[:, age] for age in ages], 1).flatten(0, 1), (rows, cols)))
    moved = sample(stack, origins, "zeros").unflatten(0, (count, times))
    mean, peak, seen = moved.unbind(2)  # each (n, time, y, x)
    mean, peak = (total / seen.clamp(min=1e-3) for total in (mean, peak))

    # A radar that has dropped out of the newest scan is filled in from the scans before.
    fresh = seen * 0.02**age * (age <= STAND_IN_STEPS)  # weights: the newest that saw a cell dominates
    fresh = fresh / fresh.sum(1, keepdim=True).clamp(min=1e-9)
    fresh = torch.where(seen[:, -1:] > 0.5, (age == 0).float(), fresh)
    known = (seen * (age <= STAND_IN_STEPS)).amax(1, keepdim=True)
    scales = _scales((mean * fresh).sum(1, keepdim=True), known)
    now, top = scales[0], (peak * fresh).sum(1, keepdim=True)
    changes, peak_changes = (mean - now) * seen * known, (peak - top) * seen * known
    damping = _damping(changes, MAX_CHANGE * age.clamp(min=1) ** 0.3)  # older scans may differ more
    changes, peak_changes = changes * damping, peak_changes * damping

    # Three trends: against the scan before, the three before that, and the rest.
    spans = [slice(-2, -1), slice(-5, -2), slice(0, -5)]
    trends = torch.cat([_mean(changes[:, span], seen[:, span]) for span in spans], 1)
    peak_trend = _mean(peak_changes[:, -3:-1], seen[:, -3:-1])
    cores = top.square().square()  # peaks are fourth-power means, less the plain mean at a like scale
    peaks = [top - now, *(blur(cores, s).sqrt().sqrt() - scales[i] for i, s in ((1, 1.2), (2, 3.5)))]
    details = [sharp - wide for sharp, wide in pairwise(scales[:4])]  # band-pass filtered, finest first
    _, recent_trend, _ = trends.split(1, 1)
    smooth_trends = blur(trends, 0.8), blur(peak_trend, 0.8), blur(recent_trend, 3)
    static = _static(cells, flow, steps)
    return Features(
        ages=ages,
        flow=flow,
        paths=paths,
        now=now,
        seen=known,
        changes=changes,
        moving=torch.cat([*details, *peaks, *smooth_trends, static.mean - now], 1) * known,
        broad=torch.cat(scales[3:], 1),
        static=static,
        standing=standing,
        motions=_motions(mean, seen, steps, flow),
        regime=_regime(now, top, trends, cells, known, flow),
    )


def _static(cells: Cells, flow: Tensor, steps: Tensor) -> Static:
    count, times = cells.mean.shape[:2]
    stack = torch.stack([cells.mean, cells.seen], 2)[:, :-1].flatten(0, 1)
    origins = places(flow[:, None] * -steps[:, None]).flatten(0, 1)
    before, seen = sample(stack, origins, "zeros").unflatten(0, (count, times - 1)).unbind(2)
    weight = optical.well_inside(seen * cells.seen[:, 1:], 10)
    growth = 3 * _mean((cells.mean[:, 1:] - before) / steps, weight)
    growth = growth * _damping(growth, MAX_GROWTH)
    usual = _mean(cells.mean, cells.seen)
    filled = torch.lerp(usual, cells.mean, cells.seen)
    extremes = filled.amin(1, keepdim=True), filled.amax(1, keepdim=True)
    coverage = cells.seen.amax(1, keepdim=True)
    return Static(filled[:, -1:], usual, *extremes, blur(growth, 0.7), blur(growth, 2.5), coverage)


def _motions(aligned: Tensor, seen: Tensor, steps: Tensor, flow: Tensor) -> Tensor:
    """Corrections to the flow that the network may blend. Five are the motion left in the aligned scans."""
    weight = optical.well_inside(blur(seen[:, :-1] * seen[:, 1:], 1))
    fine = optical.normal_equations(aligned[:, :-1], aligned[:, 1:], weight, steps)
    wide, inside = blur(pool(torch.cat([aligned, seen], 1), 2), 1.25).chunk(2, 1)
    weight = optical.well_inside(inside[:, :-1] * inside[:, 1:])
    systems = optical.normal_equations(wide[:, :-1], wide[:, 1:], weight, steps).mean(1)  # of wide rain
    newest, recent, always = pool(fine[:, -1], 2), pool(fine[:, -3:].mean(1), 2), pool(fine.mean(1), 2)
    near = blur(torch.stack([newest, recent], 1), 1)
    far = blur(torch.stack([always, systems], 1), 2.5)
    near = near + 0.1 * blur(near, 4)
    left = optical.solve(torch.cat([near, far, blur(always, 8)[:, None]], 1), 0.1)
    # `systems` was measured on a grid of half the size, so it is doubled.
    left = (left * constant((1, 1, 1, 2, 1), left.device)[:, None, None, None]).clamp(-1.5, 1.5)
    flow = pool(flow, 2)  # the last two corrections make it smoother, and slower
    return torch.cat([left, (blur(flow, 10) - flow)[:, None], -0.3 * flow[:, None]], 1)


def _regime(now: Tensor, top: Tensor, trends: Tensor, cells: Cells, known: Tensor, flow: Tensor) -> Tensor:
    """What kind of weather a patch is in: steady or showery, widespread or scattered, fast or slow."""
    in_place = (cells.mean[:, -2:-1] - now) * cells.seen[:, -2:-1] * known
    fields = torch.cat([now, trends, in_place], 1)
    smooth = blur(fields, 1.5)
    bands = torch.cat([fields - smooth, smooth - blur(smooth, 4)], 1)
    energy = blur(pool(bands.square(), PATCH), 2).unflatten(1, (2, -1))  # (n, band, field, y, x)
    of_rain, of_changes = energy.split([1, 4], 2)
    changed = of_changes / (of_changes + of_rain + 1e-4)  # 0 where a band persists, towards 1 where not
    totals = blur(pool(torch.cat([now, top.square().square(), trends, known], 1), PATCH), 3)
    rain, cores, growth, coverage = totals.split([1, 1, 3, 1], 1)
    flow = pool(flow, PATCH) / 2
    velocity = torch.cat([flow, flow.square().sum(1, keepdim=True).sqrt()], 1).clamp(-3, 3)  # and speed
    texture = 3 * (of_rain.squeeze(2) / (rain + 0.02)).sqrt()
    ratios = torch.cat([cores / (cores + rain + 0.01), growth / (rain + growth.abs() + 0.02)], 1)
    around = [2 * rain, 2 * blur(rain, 6), 2 * ratios, coverage]
    return torch.cat([2 * changed.flatten(1, 2), texture, *around, velocity], 1)
