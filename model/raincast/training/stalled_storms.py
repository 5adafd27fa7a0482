"""Made-up storms that stand still, of any shape, since a few months of radar hold too few real ones.

Each is a blob, or a straight or bent band, through which cells of heavier rain pass. It began at some time
and ends at another. Nothing in the scans tells when it will end, so the network learns that such a storm will
probably stay, but not surely. The ranges are judgements, not measurements.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from raincast.networks.guided.features import CELL, FLOOR_DBZ

MEAN_LIFE_MINUTES = 140.0  # what a storm has left, on average, however long it has stood
MAX_KM_PER_MINUTE = 1.2  # of the cells that pass through


def add(
    past: Tensor,
    truth: Tensor,
    minutes: np.ndarray,
    pixel_km: float,
    cell: int,
    offset: tuple[int, int],
    rng: Generator,
) -> None:
    """Add a few storms to an example's dBZ, in place, or put them in the place of its rain.

    `minutes` has the time of each past and true scan, from the issue time. `cell` and `offset` say which
    pixels the truth holds, as in `Batch`.
    """
    if rng.random() < 0.3:
        past *= 0
        truth *= 0
    rows, cols = (torch.arange(side, dtype=torch.float32) for side in past.shape[1:])
    times = torch.tensor(minutes, dtype=torch.float32)[:, None, None]
    for _ in range(rng.integers(1, 4)):
        storm = _Storm.random(past.shape[1:], minutes, pixel_km, cell, rng)
        past.clamp_(min=storm.dbz(times[: len(past)], rows, cols, rng))
        truth.clamp_(min=storm.dbz(times[len(past) :], rows[offset[0] :: cell], cols[offset[1] :: cell], rng))


class _Storm(NamedTuple):
    """Distances are in pixels, and times in minutes from the issue time."""

    centre: tuple[float, float]
    angle: float
    half_length: float
    half_width: float
    bend: float  # how far the band's ends lie to one side of its middle
    edge_power: float  # 2 gives a bell across the band, and high powers a sharp edge
    peak_dbz: float
    waves: np.ndarray  # (wave, 5): dB, radians per pixel along and across, radians per minute, and phase
    speckle_db: float
    start: float
    end: float
    fading_db: float  # per minute, before the start and after the end

    @classmethod
    def random(
        cls, shape: tuple[int, ...], minutes: np.ndarray, pixel_km: float, cell: int, rng: Generator
    ) -> "_Storm":
        def spread(low: float, high: float) -> float:
            """Even on a logarithmic scale."""
            return math.exp(rng.uniform(math.log(low), math.log(high)))

        size = cell / CELL
        half_width = size * spread(0.6, 7)
        half_length = half_width * spread(1, 3) if rng.random() < 0.25 else size * spread(12, 120)
        # Cells run along the band, or cross it at any angle.
        heading = rng.normal(0, 0.15) if rng.random() < 0.5 else rng.uniform(0, 2 * math.pi)
        speed = rng.uniform(0, MAX_KM_PER_MINUTE) / pixel_km * (rng.random() < 0.85)
        count = rng.integers(1, 6)
        wavenumbers = rng.normal(0, spread(0.08, 0.7) / size, (count, 2))
        rates = wavenumbers @ [speed * math.cos(heading), speed * math.sin(heading)]
        strengths = np.full(count, spread(0.7, 7) / math.sqrt(count))
        return cls(
            centre=(rng.uniform(0.15, 0.85) * shape[0], rng.uniform(0.15, 0.85) * shape[1]),
            angle=rng.uniform(0, 2 * math.pi) if rng.random() < 0.85 else rng.integers(4) * math.pi / 2,
            half_length=half_length,
            half_width=half_width,
            bend=rng.normal(0, 0.3) * half_length * (rng.random() < 0.5),
            edge_power=rng.choice([1.5, 2, 4, 16]),
            peak_dbz=rng.uniform(24, 54),
            waves=np.column_stack([strengths, wavenumbers, rates, rng.uniform(0, 2 * math.pi, count)]),
            speckle_db=rng.uniform(0, 2) * (rng.random() < 0.6),
            start=min(minutes[0], -30) * spread(0.5, 6),
            end=rng.exponential(MEAN_LIFE_MINUTES) - 5,
            fading_db=spread(0.3, 2),
        )

    def dbz(self, times: Tensor, rows: Tensor, cols: Tensor, rng: Generator) -> Tensor:
        """(time, y, x) at (time, 1, 1) times, and 0 where there is no echo."""
        south, east = rows[:, None] - self.centre[0], cols - self.centre[1]
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        along, across = east * cos + south * sin, south * cos - east * sin
        aside = across - self.bend * (along / self.half_length).square()
        distance = torch.hypot(aside, (along.abs() - self.half_length + self.half_width).relu())
        outline = self.peak_dbz - 5 * (distance / self.half_width).clamp(max=10) ** self.edge_power
        inside = outline > 0
        dbz = (
            outline[inside] - self.fading_db * ((self.start - times).relu() + (times - self.end).relu())[:, 0]
        )
        for strength, per_along, per_across, rate, phase in self.waves.tolist():
            dbz += (
                strength
                * (per_along * along[inside] + per_across * across[inside] + phase - rate * times[:, 0]).sin()
            )
        dbz += self.speckle_db * torch.from_numpy(rng.standard_normal(dbz.shape, np.float32))
        scans = torch.zeros(len(times), *inside.shape)
        scans[:, inside] = dbz * (dbz >= FLOOR_DBZ)
        return scans
