"""Dense Lucas-Kanade optical flow, in pixels per step, and the paths that follow it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import constant
from raincast.motion.fields import blur, dilate, offsets, places, pool, resize, sample

PAIRS = 3  # of the newest scans: enough to average noise out, and few enough to follow a turn
WINDOW = 2.0  # Gaussian sigma, in pixels of each pyramid level
LEVELS = 4  # of the pyramid; each doubles the speed that can be found
# Each runs from no trust to full trust. Aligned real storms correlate by 0.5 or more, and noise by about 0.2.
MATCHED_RATIO, MATCHED_CORRELATION = (0.2, 0.5), (0.3, 0.5)
TRACE = 1e-4  # a mean intensity that is as good as dry


def well_inside(seen: Tensor, steepness: int = 20) -> Tensor:
    """1 where all is `seen`, falling steeply to 0. The edge of coverage would look like rain at rest."""
    return (seen * steepness - (steepness - 1)).clamp(min=0)


def normal_equations(earlier: Tensor, later: Tensor, weight: Tensor, steps: Tensor) -> Tensor:
    """The Lucas-Kanade terms xx, xy, yy, xt and yt of scans `steps` apart, as (n, pairs, 5, y, x)."""
    both = F.pad((earlier + later) / 4, (1, 1, 1, 1), mode="replicate")
    east = both[..., 1:-1, 2:] - both[..., 1:-1, :-2]  # central differences of the pair's mean
    south = both[..., 2:, 1:-1] - both[..., :-2, 1:-1]
    fall = (earlier - later) / steps
    x, y = east * weight, south * weight
    return torch.stack([x * east, x * south, y * south, x * fall, y * fall], 2)


def solve(terms: Tensor, damping: float = 0.05) -> Tensor:
    """The least-squares vector of window-averaged (..., 5, y, x) terms, with ridge regularisation."""
    diagonal, xy, target = terms[..., 0:3:2, :, :], terms[..., 1:2, :, :], terms[..., 3:, :, :]
    diagonal = diagonal.add(diagonal.sum(-3, keepdim=True), alpha=damping) + 2e-6  # xx and yy
    determinant = diagonal.prod(-3, keepdim=True).addcmul(xy, xy, value=-1)
    return (diagonal.flip(-3) * target).addcmul(xy, target.flip(-3), value=-1) / determinant


def steps_between(ages: Sequence[float], device: torch.device) -> Tensor:
    """(pairs, 1, 1): the steps from each scan to the next."""
    return constant(tuple(older - newer for older, newer in pairwise(ages)), device)[:, None, None]


def estimate(rain: Tensor, seen: Tensor, ages: Sequence[float]) -> Tensor:
    """A smooth (n, 2, y, x) flow from (n, time, y, x) scans that are `ages` steps old, oldest first.

    It is 0 where the scans have nothing in common.
    """
    pyramid = [torch.stack([rain, seen], 2)[:, -PAIRS - 1 :].flatten(1, 2)]
    while len(pyramid) < LEVELS and min(pyramid[-1].shape[-2:]) >= 12:
        pyramid.append(F.avg_pool2d(pyramid[-1], 2, ceil_mode=True))
    steps = steps_between(ages[-PAIRS - 1 :], rain.device)
    flow = rain.new_zeros(len(rain), 2, 1, 1)
    for level in reversed(pyramid):  # coarse to fine
        flow = 2 * resize(flow, level.shape[-2:])
        scans = blur(level, 0.8).unflatten(1, (-1, 2))  # (n, time, 2, y, x): rain and seen
        earlier, later, weight = _aligned(flow, scans, steps)
        matched = _matched(earlier, later, weight)
        for iteration in range(3 if level is pyramid[-1] else 1):  # finer levels start close to the answer
            if iteration:
                earlier, later, weight = _aligned(flow, scans, steps)
            flow = _improve(flow, earlier, later, weight * matched, steps)
    earlier, later, weight = _aligned(flow, scans, steps)
    return flow * _confidence(earlier, later, weight * matched)


def _aligned(flow: Tensor, scans: Tensor, steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(n, pairs, y, x): each pair's earlier scan moved along the flow, its later scan, and a weight."""
    origins = places(flow[:, None] * -steps[:, None]).flatten(0, 1)
    earlier = sample(scans[:, :-1].flatten(0, 1), origins, "zeros").unflatten(0, (len(flow), -1))
    (earlier, seen_earlier), (later, seen_later) = earlier.unbind(2), scans[:, 1:].unbind(2)
    return earlier, later, well_inside(seen_earlier * seen_later)


def _matched(earlier: Tensor, later: Tensor, weight: Tensor) -> Tensor:
    """0 around rain that only one scan of a pair has, else 1. No motion explains such rain."""
    first, second = blur(torch.stack([earlier, later]) * weight, WINDOW) + TRACE
    unmatched = _ramp(first.minimum(second) / first.maximum(second), *reversed(MATCHED_RATIO))
    return 1 - dilate(unmatched, 2)  # the edge of such rain would look like fast motion


def _confidence(earlier: Tensor, later: Tensor, weight: Tensor) -> Tensor:
    """(n, 1, y, x) from 0 to 1: how well the detail of aligned scans correlates. That of noise does not."""
    scans = torch.stack([earlier, later])
    first, second = scans - blur(scans, WINDOW)
    moments = torch.stack([2 * first * second, first.square() + second.square()], 2)
    moments = (moments * weight[:, :, None]).mean(1)
    shared, total = (blur(moments, 4 * WINDOW) + 0.3 * moments.mean((2, 3), keepdim=True)).chunk(2, 1)
    return _ramp(shared / (total + 1e-12), *MATCHED_CORRELATION)


def _ramp(values: Tensor, none: float, full: float) -> Tensor:
    """From 0 at `none` to 1 at `full`, and level beyond them."""
    return ((values - none) / (full - none)).clamp(0, 1)


def _improve(flow: Tensor, earlier: Tensor, later: Tensor, weight: Tensor, steps: Tensor) -> Tensor:
    """The flow after one Lucas-Kanade iteration on scans that it has aligned."""
    matrix, residual = normal_equations(earlier, later, weight, steps).mean(1).split([3, 2], 1)
    # Average the equations of the whole vector, not those of its correction, so that the result is smooth.
    terms = torch.cat([matrix, residual + _product(matrix, flow)], 1)
    # Wider windows, at small weights, lend dry areas the motion of the nearest rain.
    everywhere = terms.mean((2, 3), keepdim=True)
    terms = blur(terms, WINDOW).add_(blur(terms, 4 * WINDOW), alpha=0.1).add_(everywhere, alpha=0.003)
    matrix, target = terms.split([3, 2], 1)
    return flow + solve(torch.cat([matrix, target - _product(matrix, flow)], 1), 0.02)


def _product(matrix: Tensor, flow: Tensor) -> Tensor:
    return (matrix[:, :2] * flow[:, :1]).addcmul(matrix[:, 1:], flow[:, 1:])


def upstream(flow: Tensor, steps: int) -> Tensor:
    """(n, steps + 1, 2, y / 2, x / 2) shifts to where the air was 0, 1, ... steps before.

    The paths are smooth, so they are traced on a grid of half the size; shifts stay in the flow's pixels.
    """
    back = -pool(flow, 2)
    back = sample(back, places(back / 4))  # the midpoint rule, so that paths follow curves
    step, start = offsets(back / 2, back.shape[2:]), places(torch.zeros_like(back))
    origins = [start, start + step]
    for _ in range(steps - 1):
        origins.append(origins[-1] + sample(step, origins[-1]))
    return (torch.stack(origins, 1) - start[:, None]) / offsets(back.new_full((), 0.5), back.shape[2:])
