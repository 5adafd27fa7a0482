"""Runs the guided network where there is rain to follow, and finds where nothing can be known."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from raincast.devices import chunk_size, constant, large_empty
from raincast.forecasting.history import History
from raincast.motion import flow as optical
from raincast.motion.fields import blur, dilate, places, resize, sample_each
from raincast.networks.guided import key_leads
from raincast.networks.guided.distribution import CHANNELS, DRY, SHIFT
from raincast.networks.guided.features import PATCH, STAND_IN_STEPS, Cells, build
from raincast.networks.guided.network import Guided
from raincast.spans import spans

REACH_KM = 60  # how far from beyond the edge of coverage rain may be carried in
MARGIN = 4  # patches around the rain's path in which new rain may grow

Box = tuple[slice, slice]


def predict(network: Guided, history: History, steps: int) -> tuple[Tensor, Tensor]:
    """Every cell's (steps, channels, y, x) values, as in `CellDistributions`, and `Features.now`.

    Far from any rain they are dry, at no cost.
    """
    flow, keys = history.flow, key_leads.covering(steps)
    size, device = flow.shape[2:], flow.device
    paths = optical.upstream(flow, max(keys[-1], history.ages[0]))
    cells_at_once = chunk_size(device, on_cpu=20_000, bytes_each=1200)  # of all leads together
    rainy = _rainy_patches(history, paths[:, 1 : keys[-1] + 1])
    wanted = dilate(rainy, MARGIN)[0, 0].numpy(force=True) > 0
    boxes = [
        (slice(rows.start * PATCH, rows.stop * PATCH), slice(cols.start * PATCH, cols.stop * PATCH))
        for rows, cols in _boxes(wanted, max_patches=cells_at_once // (len(keys) * PATCH**2))
    ]
    results = [_decode(network, history, paths, box, keys, cells_at_once) for box in boxes]

    # The output is made only now, when the network has given back its memory.
    now, output = history.cells.mean[:, -1:].clone(), large_empty((steps, CHANNELS, *size), device)
    if boxes != [(slice(0, size[0]), slice(0, size[1]))]:
        output[:] = constant(DRY, device)[:, None, None]
        output[:, SHIFT] = resize(paths[0, 1 : steps + 1], size)
    for (rows, cols), (decoded, filled) in zip(boxes, results, strict=True):
        key_leads.fill(output[None, ..., rows, cols], keys, decoded)
        now[..., rows, cols] = filled
    # The network takes a box's edge for the edge of coverage. Chances fade to nothing before it shows.
    fade = 1 - blur(dilate(rainy, MARGIN - 1), 0.8)
    output[:, 0] -= resize(8 * fade, size)[0]  # 8 makes a small chance 3,000 times smaller
    return output, now


def _decode(
    network: Guided, history: History, paths: Tensor, box: Box, keys: list[int], cells_at_once: int
) -> tuple[Tensor, Tensor]:
    """The network's output at the key leads, and `Features.now`, in some rows and columns of cells."""
    rows, cols = box
    *cells, standing, flow = (
        field[..., rows, cols] for field in (*history.cells, history.standing.cells, history.flow)
    )
    paths = paths[..., rows.start // 2 : rows.stop // 2, cols.start // 2 : cols.stop // 2]
    features = build(Cells(*cells), standing, history.ages, flow, paths)
    scale = constant((history.step_minutes, history.cell_km), flow.device)[None]
    indices = constant(tuple(key - 1 for key in keys), flow.device, torch.long)
    chunks = indices.split(max(1, cells_at_once // features.now.numel()))
    halved = network.head.weight.dtype == torch.bfloat16  # the layers only: paths and outputs stay float32
    with torch.autocast(flow.device.type, torch.bfloat16, enabled=halved):
        encoding = network.encode(features, scale, keys[-1])
        return torch.cat([network(features, encoding, leads) for leads in chunks], 1), features.now


def _rainy_patches(history: History, paths: Tensor) -> Tensor:
    """(1, 1, y, x): 1 in the patches that the echoes of the last three scans lie in or will pass."""
    echo = F.max_pool2d(history.cells.mean[:, -3:].amax(1, keepdim=True), 2)
    passing = sample_each(dilate(echo, 1), places(paths / 2)).amax(1)
    return F.max_pool2d(echo + passing, 2).sign()


def _boxes(wanted: NDArray[np.bool_], max_patches: int, top: int = 0, left: int = 0) -> Iterator[Box]:
    """Rectangles that cover the True patches.

    One of more than `max_patches` is cut apart wherever a whole row or column is False.
    """
    rows, cols = spans(wanted.any(1)), spans(wanted.any(0))
    if not rows:
        return
    (north, _), (_, south), (west, _), (_, east) = rows[0], rows[-1], cols[0], cols[-1]
    if len(rows) == len(cols) == 1 or (south - north) * (east - west) <= max_patches:
        yield slice(top + north, top + south), slice(left + west, left + east)
        return
    for (north, south), (west, east) in product(rows, cols):
        yield from _boxes(wanted[north:south, west:east], max_patches, top + north, left + west)


def unknown(history: History, shift: Tensor) -> Tensor:
    """(steps, y, x) cells whose air was never observed, unless it enters coverage from within reach.

    `shift` is as in `CellDistributions`.
    """
    covered = (history.cells.seen.amax(1, keepdim=True) > 0).float()
    recent = history.cells.seen[:, -sum(age <= STAND_IN_STEPS for age in history.ages) :]
    seen = (recent.amax(1, keepdim=True) > 0).float()
    reach = min(round(REACH_KM / history.cell_km), max(seen.shape))
    seen = F.pad(seen, [reach] * 4)
    rows, cols = covered.shape[2:]
    shrink = constant((cols / (cols + 2 * reach), rows / (rows + 2 * reach)), seen.device)[:, None, None]
    origins = places(shift) * shrink  # on the padded grid
    observed, in_reach = sample_each(torch.cat([seen, dilate(seen, reach)], 1), origins, "zeros")[0].unbind(1)
    return torch.maximum(observed, in_reach * covered[0]) < 0.5
