"""Unbroken runs of scans, held at one byte per pixel, and where in them it rains."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from raincast.scans import HISTORY, NO_ECHO, Field, missing_scans

FEWEST_LEADS = 4  # with a truth, in an example
FEWEST_SCANS = HISTORY + FEWEST_LEADS
JITTER = 0.25  # of a step
BLOCK = 32  # pixels along the squares in which rain is counted
UNOBSERVED = 255
DBZ_OF_BYTE = np.append(np.arange(UNOBSERVED) / 2 + NO_ECHO, np.nan).astype(np.float32)


def pack(dbz: Field) -> NDArray[np.uint8]:
    """Half-dB steps, which DBZ_OF_BYTE turns back."""
    return np.nan_to_num(np.rint((dbz - NO_ECHO) * 2).clip(0, UNOBSERVED - 1), nan=UNOBSERVED).astype(
        np.uint8
    )


@dataclass(frozen=True)
class Run:
    """Evenly spaced scans on one grid."""

    packed: NDArray[np.uint8]  # (time, y, x)
    step_minutes: float
    pixel_km: float

    def interest(self) -> NDArray[np.float64]:
        """(time, y / BLOCK, x / BLOCK): how much there is to learn, which grows with area and intensity."""
        worth = np.interp(np.nan_to_num(DBZ_OF_BYTE), [12, 20, 35, 48], [0, 1, 4, 16]).astype(np.float32)
        few = worth[self.packed[:, ::4, ::4]]
        for axis in (1, 2):
            few = np.add.reduceat(few, np.arange(0, few.shape[axis], BLOCK // 4), axis)
        return few.astype(np.float64)


class Series:
    """Scans of one grid, gathered in any order."""

    def __init__(self, pixel_km: float) -> None:
        self._pixel_km = pixel_km
        self._scans: dict[datetime, NDArray[np.uint8]] = {}

    def __len__(self) -> int:
        return len(self._scans)

    def add(self, time: datetime, dbz: Field) -> None:
        self._scans[time] = pack(dbz)

    def overlaps(self, other: "Series") -> bool:
        return not self._scans.keys().isdisjoint(other._scans)

    def merge(self, other: "Series") -> None:
        self._scans |= other._scans

    def pop_runs(self) -> Iterator[Run]:
        """The runs that are long enough to learn from. A gap, or a change of step, starts a new one."""
        times = sorted(self._scans)
        steps = np.diff([time.timestamp() for time in times])
        first = 0
        while first < len(steps):
            last = first + 1
            while last < len(steps) and abs(steps[last] / steps[first] - 1) < JITTER:
                last += 1
            if last - first + 1 < FEWEST_SCANS:
                first = last
                continue
            packed = np.stack([self._scans.pop(time) for time in times[first : last + 1]])
            packed[missing_scans(DBZ_OF_BYTE[packed[:, ::4, ::4]])] = UNOBSERVED
            yield Run(packed, float(steps[first:last].mean()) / 60, self._pixel_km)
            first = last + 1
