"""The training loop of every architecture."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from raincast.networks.architectures import Network
from raincast.networks.guided.network import Guided
from raincast.training.crops import Batch, Crops
from raincast.training.dataset import MIN_SCANS, Run
from raincast.training.objectives import guided_parts, predictor_parts
from raincast.training.optimiser import Optimiser
from raincast.training.process_group import ProcessGroup
from raincast.training.recipes import Recipe


class Losses(NamedTuple):
    error: float  # of the forecast
    auxiliary: float  # the weighted losses on the recurrent core: decoupling, and its next frame


def require_rain(runs: Sequence[Run]) -> None:
    if not runs:
        raise ValueError(f"no rain to train on: it takes {MIN_SCANS} scans in a row, with rain in them")


@dataclass
class _Draws(Dataset[tuple[int, Batch]]):
    """By an update's number, its seed for torch and its crops. They are the same whoever cuts them."""

    crops: Crops
    seed: int
    rank: int

    def __getitem__(self, step: int) -> tuple[int, Batch]:
        rng = np.random.default_rng([self.seed, self.rank, step])
        seed, batch = int(rng.integers(2**63)), self.crops.batch(rng)
        return seed, batch._replace(
            past=batch.past.half()
        )  # half the bytes to hand over, and exact to 0.03 dB


class Loop:
    """Trains a network in place. An update depends only on the weights, the optimiser and its number."""

    def __init__(
        self, network: Network, runs: Sequence[Run], recipe: Recipe, group: ProcessGroup, workers: int = 0
    ) -> None:
        """`workers` are the processes that cut crops. With none, a thread does."""
        if not (recipe.steps or recipe.minutes):
            raise ValueError("a training run needs a number of steps or of minutes")
        require_rain(runs)
        self.network = network.to(group.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = Optimiser(network, recipe.optimiser, recipe.rate)
        self.step, self.minutes = 0, 0.0
        self._recipe, self._group = recipe, group
        self._crops, self._workers = (
            Crops(runs, recipe, network.grid, cells=isinstance(network, Guided)),
            workers,
        )

    @property
    def progress(self) -> float:
        """How much of the run is done, from 0 to 1."""
        steps, minutes = self._recipe.steps or math.inf, self._recipe.minutes or math.inf
        return min(max(self.step / steps, self.minutes / minutes), 1)

    def __iter__(self) -> Iterator[Losses]:
        start = time.monotonic() - 60 * self.minutes
        draws = _Draws(self._crops, self._recipe.seed, self._group.rank)
        batches = iter(DataLoader(draws, None, sampler=count(self.step), num_workers=self._workers))
        with ThreadPoolExecutor(1, "crops") as ahead:  # fetches the next batch during each update
            coming = ahead.submit(next, batches)
            while self.progress < 1:
                drawn, coming = coming.result(), ahead.submit(next, batches)
                losses = self._update(*drawn)
                self.step += 1
                self.minutes = self._group.gather((time.monotonic() - start) / 60)[0]  # all go by one clock
                yield losses

    def _update(self, seed: int, batch: Batch) -> Losses:
        network, recipe = self.network.train(), self._recipe
        torch.manual_seed(seed)
        batch = batch.to(self._group.device)
        parts = guided_parts if isinstance(network, Guided) else predictor_parts
        network.zero_grad()
        totals = batch.past.new_zeros(2)
        for error, auxiliary in parts(network, batch, recipe, self.progress):
            (error + auxiliary).backward()
            totals += torch.stack([error, torch.as_tensor(auxiliary).to(error)]).detach()
        self._group.average_gradients(network)
        self.optimiser.step(self.step + 1, self.progress)
        return Losses(*totals.tolist())
