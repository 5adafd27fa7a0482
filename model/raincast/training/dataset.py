"""Unbroken runs of scans at one byte per pixel, and where in them it rains."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from raincast import cadence, quality
from raincast.scans import HISTORY, NO_ECHO, Field

MIN_LEADS = 4  # an example has a truth for at least this many leads
MIN_SCANS = HISTORY + MIN_LEADS
BLOCK = 32  # pixels along the squares in which rain is counted
UNOBSERVED = 255
DBZ_OF_BYTE = np.append(np.arange(UNOBSERVED) / 2 + NO_ECHO, np.nan).astype(np.float32)
# How much a pixel counts when crops are drawn. Heavy rain is rare, so it counts for more.
WORTH_OF_BYTE = np.interp(np.nan_to_num(DBZ_OF_BYTE), [12, 20, 35, 48], [0, 1, 4, 16]).astype(np.float32)

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]


class Packed(Protocol):
    """A (y, x) scan as `pack` gives it, in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Bytes: ...


def pack(dbz: Field) -> Bytes:
    """Half-dB steps, which DBZ_OF_BYTE turns back."""
    steps = np.rint((dbz - NO_ECHO) * 2).clip(0, UNOBSERVED - 1)
    return np.nan_to_num(steps, nan=UNOBSERVED).astype(np.uint8)


@dataclass(frozen=True)
class Run:
    """Evenly spaced scans on one grid."""

    scans: Sequence[Packed]
    times: NDArray[np.int64]  # Unix seconds
    rain: NDArray[np.float64]  # each scan's total `interest`
    pixel_km: float

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, scans=self.scans[part], times=self.times[part], rain=self.rain[part])

    @property
    def shape(self) -> tuple[int, int]:
        rows, cols = self.scans[0].shape
        return rows, cols

    @property
    def step_minutes(self) -> float:
        return float(self.times[-1] - self.times[0]) / (len(self) - 1) / 60

    @property
    def issue_rain(self) -> NDArray[np.float64]:
        """`rain` of the scans that have a whole history before them and a truth after, else 0."""
        return np.pad(self.rain[HISTORY - 1 : -MIN_LEADS], (HISTORY - 1, MIN_LEADS))

    def rainy_place(self, now: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """The row and column of a block's centre, drawn by its rain in one scan."""
        weights = interest(self.scans[now][:])
        return (np.array(np.unravel_index(draw(weights, rng), weights.shape)) + 0.5) * BLOCK

    def window(self, times: np.ndarray, corner: np.ndarray, shape: tuple[int, int]) -> Bytes:
        """(time, y, x) bytes, moved to lie within the grid. Past its edges and the run's end, unobserved."""
        top, left = corner.clip(0, np.subtract(self.shape, shape).clip(0)).astype(int)
        rows, cols = slice(top, top + shape[0]), slice(left, left + shape[1])
        window = np.full((len(times), *shape), UNOBSERVED, np.uint8)
        for frame, time in zip(window, times[times < len(self)], strict=False):
            part = self.scans[time][rows][:, cols]
            frame[: len(part), : part.shape[1]] = part
        return window


def draw(weights: np.ndarray, rng: np.random.Generator) -> int:
    """A flat index, with a chance in proportion to its weight, or an even one where all are 0."""
    totals = np.cumsum(weights + 1e-9, dtype=np.float64)
    return int(np.searchsorted(totals, rng.random() * totals[-1]))


def interest(packed: Bytes) -> Field:
    """Per block of a scan, how much there is to learn, which grows with area and intensity."""
    few = WORTH_OF_BYTE[packed[::4, ::4]]  # every fourth pixel is enough
    for axis in (0, 1):
        few = np.add.reduceat(few, np.arange(0, few.shape[axis], BLOCK // 4), axis)
    return few**0.7  # under 1, so that the heaviest blocks do not take every crop


class Dataset:
    """The runs of any number of feeds, and a count of the scans that were dropped, by reason."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.dropped: Counter[str] = Counter()
        self.clutter_pixels = 0

    def add(self, times: Sequence[int], scans: Sequence[Packed], pixel_km: float) -> None:
        """The scans of one grid, oldest first. Times are Unix seconds."""
        # Of two stamps for one scan, the later stands.
        pairs = enumerate(zip_longest(times, times[1:]))
        distinct = [index for index, (time, after) in pairs if not (after and cadence.same_scan(time, after))]
        self.dropped["as copies"] += len(scans) - len(distinct)
        times, scans = [times[index] for index in distinct], [scans[index] for index in distinct]

        screening = quality.Screening(scans[0].shape, pixel_km)
        for time, scan in zip(times, scans, strict=True):
            screening.add(DBZ_OF_BYTE[scan[:]], time / 60)
        verdicts, side = screening.verdicts, quality.block_pixels(scans[0].shape, pixel_km)
        self.clutter_pixels += int(screening.clutter.clutter.sum())
        self.dropped.update(str(verdict.fault) for verdict in verdicts if verdict.missing)
        believed = [index for index, verdict in enumerate(verdicts) if not verdict.missing]
        restarts = [place for place, index in enumerate(believed) if verdicts[index].restart is not None]
        short = len(believed)
        for first, end in pairwise([0, *restarts, len(believed)]):
            for places in cadence.runs([times[index] for index in believed[first:end]]):
                if len(places) < MIN_SCANS:
                    continue
                chosen = [believed[first + place] for place in places]
                kept = [_Believed(scans[n], screening.repairs[n], verdicts[n].rejected, side) for n in chosen]
                rain = np.array([interest(scan[:]).sum() for scan in kept], float)
                run = Run(kept, np.take(times, chosen), rain, pixel_km)
                short -= len(run)
                if run.issue_rain.any():
                    self.runs.append(run)
                else:
                    self.dropped["in runs with no rain"] += len(run)
        self.dropped[f"in runs of under {MIN_SCANS}"] += short


@dataclass(frozen=True)
class _Believed:
    """A scan as a model would see it in service. Quality control's verdict is applied as rows are read."""

    scan: Packed
    repairs: quality.Repairs | None
    rejected: Mask | None
    side: int  # pixels along a block of `rejected`

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.shape

    def __getitem__(self, rows: slice, /) -> Bytes:
        packed = self.scan[rows]
        if self.repairs:
            packed = self.repairs._replace(dbz=pack(self.repairs.dbz)).apply(packed, rows.start or 0)  # type: ignore[arg-type, assignment]
        if self.rejected is not None:
            hidden = quality.to_pixels(self.rejected, self.side, self.shape)[rows]
            packed = np.where(hidden, np.uint8(UNOBSERVED), packed)
        return packed
