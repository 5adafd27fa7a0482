"""Changes that make an example pass for another radar's, for a faulty feed's, or for rare weather.

The chances and ranges are judgements of what feeds are like, not measurements. Scans are (time, y, x) dBZ.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from raincast.motion.fields import places, sample
from raincast.training.dataset import DBZ_OF_BYTE


def turned(window: np.ndarray, rng: Generator) -> np.ndarray:
    """In any orientation that keeps its shape."""
    window = window[:, :: rng.choice([1, -1]), :: rng.choice([1, -1])]
    return window.swapaxes(1, 2) if window.shape[1] == window.shape[2] and rng.random() < 0.5 else window


def another_radar(rng: Generator) -> np.ndarray:
    """dBZ by stored byte, as a radar with another calibration, floor and resolution would report it."""
    dbz = (DBZ_OF_BYTE - 25) * rng.uniform(0.92, 1.12) + 25 + rng.uniform(-2, 4)
    if rng.random() < 0.12:  # shallow showers, as in a cold climate, are weak but last as others do
        dbz -= rng.uniform(3, 12)
    if rng.random() < 0.2:
        step = rng.uniform(1, 3)
        dbz = np.round(dbz / step) * step
    floor = rng.uniform(5, 18) if rng.random() < 0.3 else 5
    return np.where(dbz < floor, 0, dbz).astype(np.float32)


def steady_rain(scan: Tensor, leads: np.ndarray, max_speed: float, rng: Generator) -> Tensor:
    """A (y, x) scan, or a plain band, that moves without change at up to `max_speed` pixels a step."""
    if rng.random() < 0.4:
        half_width = math.exp(rng.uniform(0, 3))
        scan = (_distance_from_a_line(scan, rng).abs() < half_width) * rng.uniform(20, 48)
    heading, speed = rng.uniform(0, 2 * math.pi), rng.uniform(0, max_speed)
    shifts = torch.tensor(np.outer(leads, [math.cos(heading), math.sin(heading)]) * speed, dtype=scan.dtype)
    origins = places(shifts[..., None, None].expand(-1, -1, *scan.shape))
    return sample(scan.nan_to_num(0).expand(len(leads), 1, -1, -1), origins, "reflection")[:, 0]


def drop_a_radar(past: Tensor, rng: Generator) -> None:
    """Hide a square in one scan or in all, while its truth stays known."""
    (row, col), reach = rng.integers(past.shape[1:]), int(rng.integers(4, max(min(past.shape[1:]) // 3, 5)))
    scans = slice(None) if rng.random() < 0.5 else rng.choice([-1, int(rng.integers(len(past)))])
    past[scans, max(row - reach, 0) : row + reach, max(col - reach, 0) : col + reach] = torch.nan


def spoil(past: Tensor, rng: Generator) -> None:
    """One of the faults that quality control can miss. The truth stays as it was."""
    faults = _store_as_dry, _miscalibrate, _add_specks, _start_suddenly
    faults[rng.integers(len(faults))](past, rng)


def _store_as_dry(past: Tensor, rng: Generator) -> None:
    scan = past[rng.integers(len(past))]
    scan *= _distance_from_a_line(scan, rng) > 0


def _miscalibrate(past: Tensor, rng: Generator) -> None:
    """One scan is off, or all that came before a recalibration."""
    index = int(rng.integers(len(past)))
    scans = past[index if rng.random() < 0.5 else slice(index)]
    scans += rng.uniform(-12, 12) * (scans > 0)


def _add_specks(past: Tensor, rng: Generator) -> None:
    """Noise, which differs from scan to scan."""
    specks = torch.from_numpy(rng.random(past.shape, np.float32) < 10 ** rng.uniform(-3.5, -1.5))
    past.clamp_(min=specks * rng.uniform(10, 50))


def _start_suddenly(past: Tensor, rng: Generator) -> None:
    """Rain that appears in the last scans, as a first shower does, and then goes on as usual."""
    past[: -rng.integers(1, 4)] *= 0


def _distance_from_a_line(scan: Tensor, rng: Generator) -> Tensor:
    """(y, x) pixels from a random line across the scan, negative on one side."""
    rows, cols = (torch.arange(side) - side * rng.uniform(0.2, 0.8) for side in scan.shape)
    angle = rng.uniform(0, 2 * math.pi)
    return rows[:, None] * math.cos(angle) + cols * math.sin(angle)
