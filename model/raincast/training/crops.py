"""Random training examples, varied so that they pass for other radars, steps and pixel sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.networks.scene import CELL, PATCH
from raincast.scans import HISTORY, MAX_LEADS
from raincast.training.archive import BLOCK, DBZ_OF_BYTE, FEWEST_LEADS, FEWEST_SCANS, UNOBSERVED, Run

LONGEST_STEP_MINUTES = 15


@dataclass
class Batch:
    past: Tensor  # (n, time, y, x) dBZ
    ages: list[int]  # of the past scans, in steps
    truth: Tensor  # (n, leads, y / CELL, x / CELL) dBZ: one pixel of each cell
    offset: tuple[int, int]  # that pixel's row and column in its cell
    scale: Tensor  # (n, 2): minutes per step and km per cell

    def to(self, device: torch.device) -> "Batch":
        return replace(
            self, past=self.past.to(device), truth=self.truth.to(device), scale=self.scale.to(device)
        )


class Crops:
    def __init__(self, runs: Sequence[Run], rng: np.random.Generator) -> None:
        self.runs, self.rng = runs, rng
        # Crops are chosen by the rain at the issue time alone: choosing by the future would bias the odds.
        self.interest = [run.interest() ** 0.7 for run in runs]
        # One long storm teaches less than several short ones.
        weights = np.sqrt([interest[HISTORY - 1 : -FEWEST_LEADS].sum() for interest in self.interest])
        if not weights.sum():
            raise ValueError(
                f"no rain to train on: it takes {FEWEST_SCANS} scans in a row, with rain in them"
            )
        self.weights = weights / weights.sum()

    def batch(self, size: int, side: int) -> Batch:
        """About as many pixels as `size` crops of `side`: the sides vary, as users' grids do."""
        rng = self.rng
        stretch = rng.choice([2 / 3, 1, 4 / 3], p=[0.15, 0.45, 0.4])
        size, side = max(round(size / stretch**2), 1), round(side * stretch / (CELL * PATCH)) * CELL * PATCH
        ages = list(range(HISTORY - 1, -1, -1))
        if rng.random() < 0.12:  # a feed that has only just started
            ages = ages[-rng.choice([2, 2, 3, 4, 5, 6, 8]) :]
        if rng.random() < 0.12:  # missing scans
            lost = rng.choice(ages[:-1], rng.integers(1, 4))
            ages = [age for age in ages[:-1] if age not in lost] or [int(rng.integers(2, 5))]
            ages.append(0)
        leads = MAX_LEADS if rng.random() < 0.05 else 10
        offset = int(rng.integers(CELL)), int(rng.integers(CELL))
        past, truth, scale = zip(
            *(self._example(ages, leads, side, offset) for _ in range(size)), strict=True
        )
        return Batch(torch.stack(past), ages, torch.stack(truth), offset, torch.tensor(scale))

    def _example(
        self, ages: list[int], leads: int, side: int, offset: tuple[int, int]
    ) -> tuple[Tensor, Tensor, tuple[float, float]]:
        rng = self.rng
        index = rng.choice(len(self.runs), p=self.weights)
        run = self.runs[index]
        most = min(int(LONGEST_STEP_MINUTES // run.step_minutes), len(run.packed) // (HISTORY + 7))
        stride = int(rng.integers(2, most + 1)) if most > 1 and rng.random() < 0.3 else 1
        first = (HISTORY - 1) * stride
        odds = self.interest[index][first : -FEWEST_LEADS * stride] + 1e-6
        now, *block = np.unravel_index(np.searchsorted(odds.cumsum(), rng.random() * odds.sum()), odds.shape)
        times = first + now + stride * np.array([-age for age in ages] + list(range(1, leads + 1)))
        zoom = math.exp(rng.uniform(-0.6 if run.pixel_km > 1.5 else -0.25, 0.4)) if rng.random() < 0.6 else 1
        window, radar = self._window(run, times, np.array(block), round(side * zoom)), self._another_radar()

        scored = np.s_[len(ages) :, offset[0] :: CELL, offset[1] :: CELL]
        if zoom == 1:
            past, truth = (
                torch.from_numpy(radar.take(part)) for part in (window[: len(ages)], window[scored])
            )
        else:
            mode = "bilinear" if zoom < 1 or rng.random() < 0.3 else "nearest-exact"
            frames = F.interpolate(torch.from_numpy(radar.take(window))[None], (side, side), mode=mode)[0]
            past, truth = frames[: len(ages)], frames[scored]
        if rng.random() < 0.1:
            self._drop_a_radar(past)
        return past, truth, (run.step_minutes * stride, run.pixel_km * zoom * CELL)

    def _window(self, run: Run, times: np.ndarray, block: np.ndarray, side: int) -> np.ndarray:
        """A square around a block, in any of its eight orientations; unobserved past the run's ends."""
        rng = self.rng
        corner = (block + 0.5) * BLOCK + rng.uniform(-0.75, -0.25, 2) * side
        top, left = corner.clip(0, np.subtract(run.packed.shape[1:], side).clip(0)).astype(int)
        part = run.packed[times[times < len(run.packed)], top : top + side, left : left + side]
        window = np.full((len(times), side, side), UNOBSERVED, np.uint8)
        window[tuple(map(slice, part.shape))] = part
        window = window[:, :: rng.choice([1, -1]), :: rng.choice([1, -1])]
        return window.swapaxes(1, 2) if rng.random() < 0.5 else window

    def _drop_a_radar(self, past: Tensor) -> None:
        """Hide a square in one scan or in all, while its truth stays known."""
        rng, side = self.rng, past.shape[1]
        row, col, reach = *rng.integers(0, side, 2), int(rng.integers(4, side // 3))
        scans = slice(None) if rng.random() < 0.5 else rng.choice([-1, int(rng.integers(len(past)))])
        past[scans, max(row - reach, 0) : row + reach, max(col - reach, 0) : col + reach] = torch.nan

    def _another_radar(self) -> np.ndarray:
        """dBZ by stored byte, as a radar with another calibration, floor and resolution would report it."""
        rng = self.rng
        dbz = (DBZ_OF_BYTE - 25) * rng.uniform(0.92, 1.12) + 25 + rng.uniform(-2, 4)
        if rng.random() < 0.2:
            step = rng.uniform(1, 3)
            dbz = np.round(dbz / step) * step
        floor = rng.uniform(5, 18) if rng.random() < 0.3 else 5
        return np.where(dbz < floor, 0, dbz).astype(np.float32)
