"""Random training examples, varied so that they pass for other radars, steps and pixel sizes.

The chances and ranges of the variations are judgements of what feeds are like, not measurements.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from raincast.networks.guided.features import CELL, PATCH, cell_pixels
from raincast.scans import HISTORY, MAX_LEADS
from raincast.training import augmentation, stalled_storms
from raincast.training.dataset import DBZ_OF_BYTE, MIN_LEADS, Run, draw
from raincast.training.recipes import Recipe

LEADS = 10
MAX_STEP_MINUTES = 15  # scans are skipped to imitate slower feeds, up to this step
# Rain looks alike at all scales, so a storm can pass for one that is so many times smaller, with this chance.
SHRINKS = {1: 0.88, 2: 0.05, 4: 0.035, 8: 0.025, 16: 0.01}
LIFETIME_POWER = 2 / 3  # a feature's lifetime grows with this power of its size, as in turbulence
MAX_WIDENING = 3  # of a crop in pixels, where cells are wider than usual
MAX_KM_PER_MINUTE = 1.5  # of steady rain
STALLED = 0.1  # the share of examples that get made-up storms which stand still


class Batch(NamedTuple):
    past: Tensor  # (n, time, y, x) dBZ
    ages: list[int]  # of the past scans, in steps
    truth: Tensor  # (n, leads, y / cell, x / cell) dBZ: one pixel of each cell
    offset: tuple[int, int]  # the row and column of that pixel
    scale: Tensor  # (n, 2): minutes per step and km per cell
    cell: int  # pixels along a cell

    def to(self, device: torch.device) -> "Batch":
        return self._replace(
            past=self.past.to(device).float(), truth=self.truth.to(device), scale=self.scale.to(device)
        )


class _Layout(NamedTuple):
    """What the examples of a batch have in common."""

    ages: list[int]
    leads: int
    shape: tuple[int, int]
    cell: int
    offset: tuple[int, int]
    shrink: int


class Crops:
    """`grid` fixes the crops' shape. A network that works on `cells` gets those that it would in service."""

    def __init__(
        self, runs: Sequence[Run], recipe: Recipe, grid: tuple[int, int] | None, *, cells: bool
    ) -> None:
        self._runs, self._recipe, self._grid, self._cells = runs, recipe, grid, cells
        self._gaps, self._full = recipe.augment != "none", recipe.augment == "full"
        # Crops are chosen by the rain at the issue time alone: choosing by the future biases the chances.
        # The root is because one long storm teaches less than several short ones.
        self._weights = np.sqrt([run.issue_rain.sum() for run in runs])
        self._longest = np.array([max(run.shape) for run in runs])

    def batch(self, rng: Generator) -> Batch:
        """About as many cells as the recipe asks for: the sides vary, as users' grids do."""
        shrink = int(rng.choice([*SHRINKS], p=[*SHRINKS.values()])) if self._full and self._cells else 1
        cells = np.array([cell_pixels(run.pixel_km / shrink, run.shape) for run in self._runs])
        cells = cells if self._cells else np.ones_like(cells)
        cell = int(cells[draw(self._weights, rng)])
        widening, unit = np.clip(cell / CELL, 1, MAX_WIDENING), max(cell, CELL) * PATCH
        stretch = rng.choice([2 / 3, 1, 4 / 3], p=[0.15, 0.45, 0.4]) if self._full and not self._grid else 1
        side = min(self._recipe.side * widening, self._longest[cells == cell].max() + unit // 2)
        side = max(round(side * stretch / unit), 2) * unit
        leads = MAX_LEADS if self._gaps and rng.random() < 0.05 else LEADS
        offset = int(rng.integers(cell)), int(rng.integers(cell))
        layout = _Layout(self._ages(rng), leads, self._grid or (side, side), cell, offset, shrink)
        examples = (
            self._example(self._runs[draw(self._weights * (cells == cell), rng)], layout, rng)
            for _ in range(max(round(self._recipe.batch / stretch**2), 1))
        )
        past, truth, scale = zip(*examples, strict=True)
        return Batch(torch.stack(past), layout.ages, torch.stack(truth), offset, torch.tensor(scale), cell)

    def _ages(self, rng: Generator) -> list[int]:
        ages = list(range(HISTORY - 1, -1, -1))
        if self._gaps and rng.random() < 0.12:  # a feed that has only just started
            ages = ages[-rng.choice([2, 2, 3, 4, 5, 6, 8]) :]
        if self._gaps and rng.random() < 0.12:  # missing scans
            lost = rng.choice(ages[:-1], rng.integers(1, 4))
            ages = [age for age in ages[:-1] if age not in lost] or [int(rng.integers(2, 5))]
            ages.append(0)
        return ages

    def _example(
        self, run: Run, layout: _Layout, rng: Generator
    ) -> tuple[Tensor, Tensor, tuple[float, float]]:
        ages, leads, shape, cell, (row, col), shrink = layout
        max_stride = min(int(MAX_STEP_MINUTES // run.step_minutes), len(run) // (HISTORY + 7))
        skips = self._full and max_stride > 1 and rng.random() < 0.3
        stride = int(rng.integers(2, max_stride + 1)) if skips else 1
        first = (HISTORY - 1) * stride
        now = first + draw(run.rain[first : -MIN_LEADS * stride], rng)
        steps = np.array([-age for age in ages] + list(range(1, leads + 1)))
        zoom = 1.0  # the pixel size, as a multiple of the radar's
        if self._full and not self._grid and shrink == 1 and rng.random() < 0.6:
            zoom = math.exp(rng.uniform(-0.6 if run.pixel_km > 1.5 else -0.25, 0.4))
        minutes, pixel_km = run.step_minutes * stride / shrink**LIFETIME_POWER, run.pixel_km * zoom / shrink
        cut = round(shape[0] * zoom), round(shape[1] * zoom)
        corner = run.rainy_place(now, rng) - rng.uniform(0.25, 0.75, 2) * cut
        window, radar = run.window(now + stride * steps, corner, cut), DBZ_OF_BYTE
        if self._full:
            window, radar = augmentation.turned(window, rng), augmentation.another_radar(rng)

        known, scored = np.s_[: len(ages)], np.s_[len(ages) :, row::cell, col::cell]
        steady = self._full and rng.random() < 0.02
        stalled = self._gaps and self._cells and not steady and rng.random() < STALLED
        if zoom == 1 and not steady:
            past, truth = (torch.from_numpy(radar.take(part)) for part in (window[known], window[scored]))
        else:
            mode = "bilinear" if zoom < 1 or rng.random() < 0.3 else "nearest-exact"
            frames = F.interpolate(torch.from_numpy(radar.take(window))[None], shape, mode=mode)[0]
            if steady:
                max_speed = MAX_KM_PER_MINUTE * minutes / pixel_km
                frames = augmentation.steady_rain(frames[known][-1], steps, max_speed, rng)
            past, truth = frames[known], frames[scored]
        if stalled:  # also in fine-tuning, or a network would forget them
            stalled_storms.add(past, truth, steps * minutes, pixel_km, cell, (row, col), rng)
        if self._full and rng.random() < 0.08:
            augmentation.spoil(past, rng)
        if self._gaps and rng.random() < 0.1:
            augmentation.drop_a_radar(past, rng)
        return past, truth, (minutes, pixel_km * cell)
