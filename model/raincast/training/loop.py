"""The training loop."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.motion import flow as optical
from raincast.motion.fields import places
from raincast.networks import scene as scenes
from raincast.networks.guided import Guided
from raincast.networks.scene import CELL
from raincast.training.archive import Run
from raincast.training.crops import Batch, Crops
from raincast.training.losses import decoupling_loss, exceedance_loss, sampling_mask
from raincast.training.optimiser import RATE, Optimiser

PATCH_WEIGHT, DECOUPLING_WEIGHT = 0.02, 0.002


@dataclass(frozen=True)
class Recipe:
    """A run ends after `steps` updates or `minutes`, whichever comes first."""

    steps: int | None = None
    minutes: float | None = None
    batch: int = 4
    side: int = 192  # pixels along a crop; a multiple of 16
    rate: float = RATE
    bfloat16: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Update:
    step: int
    progress: float  # 0 to 1
    loss: float  # the exceedance loss, without the two helping terms


def train(network: Guided, runs: Sequence[Run], recipe: Recipe, device: torch.device) -> Iterator[Update]:
    """Train the network in place, and report after each update."""
    if not (recipe.steps or recipe.minutes):
        raise ValueError("a training run needs a number of steps or of minutes")
    torch.manual_seed(recipe.seed)
    crops = Crops(runs, np.random.default_rng(recipe.seed))
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, recipe.rate)
    step, progress, start = 0, 0.0, time.monotonic()
    while progress < 1:
        batch = crops.batch(recipe.batch, recipe.side).to(device)
        loss, helping = _losses(network.train(), batch, progress, recipe.bfloat16)
        optimiser.step(loss + helping, progress)
        step += 1
        minutes = (time.monotonic() - start) / 60
        progress = min(max(step / (recipe.steps or np.inf), minutes / (recipe.minutes or np.inf)), 1)
        yield Update(step, progress, loss.item())


def _losses(network: Guided, batch: Batch, progress: float, bfloat16: bool) -> tuple[Tensor, Tensor]:
    count, leads = batch.truth.shape[:2]
    cells = scenes.summarise(batch.past, CELL)
    scene = scenes.build(cells, batch.ages, optical.estimate(cells.mean, cells.seen, batch.ages), leads)
    shown = sampling_mask(batch.ages[0] + 1, leads, count, progress).to(batch.past.device)
    with torch.autocast(batch.past.device.type, torch.bfloat16, enabled=bfloat16):
        memory = network.remember(scene, batch.scale, leads, shown)
        laws = network(scene, memory, slice(None))
        # A third of the steps gives as good a gradient for a third of the work.
        decoupling = decoupling_loss(network.core.adapter, memory.rollout.increments[::3])

    fine = scenes.fine_fields(batch.past[:, -1:], scene.now)
    scored = places(torch.zeros_like(fine[0]))[:, batch.offset[0] :: CELL, batch.offset[1] :: CELL]
    later = [step for step in memory.patches if step]
    predicted = torch.stack([memory.rollout.predictions[step - 1] for step in later]).float()
    patches = F.mse_loss(predicted, torch.stack([memory.patches[step] for step in later]).float())
    helping = PATCH_WEIGHT * patches + DECOUPLING_WEIGHT * decoupling
    floor = scenes.detection_floor(batch.past[:, -1:])
    return exceedance_loss(laws.at(scored, fine), batch.truth, floor), helping
