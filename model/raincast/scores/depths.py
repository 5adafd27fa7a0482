"""Scores of rain depths, in pixels and in catchments: the expected depth's error, CRPS and ranks."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field
from raincast.scores.windows import Box
from raincast.verification import ratio

MIN_OBSERVED = 0.9  # of a catchment's pixels
TRACE_MM = 0.05  # less is dry when depths are ranked: a gauge would read 0.0


@dataclass(frozen=True)
class DepthSums:
    """The sums behind the scores of depths. Add those of several forecasts with `+`.

    A score is None where it would divide by zero.
    """

    places: int
    expected_mm: float
    observed_mm: float
    absolute_errors: float
    squared_errors: float
    ensemble_errors: float  # the CRPS, summed over places
    ranks: NDArray[np.float64]  # (members + 1,): wet places, by how many members are below the observation

    @classmethod
    def of(cls, observed: Field, expected: Field, members: Field) -> Self:
        """From the mm at each place, with no NaN. `members` are (member, place)."""
        count, errors = len(members), (expected - observed).astype(np.float64)
        # Where every member is dry, the CRPS is the observed depth, and there is nothing to sort.
        highest = members.max(0)
        wet, ranked = highest > 0, np.maximum(highest, observed) >= TRACE_MM
        ordered = np.sort(members.T[wet], 1)
        distance = np.abs(ordered - observed[wet, None]).sum(dtype=np.float64) / count
        # Half the mean distance between two members is a weighted sum of the sorted members.
        spread = ordered.sum(0, np.float64) @ (2 * np.arange(count) - count + 1) / count**2
        return cls(
            places=len(observed),
            expected_mm=expected.sum(dtype=np.float64),
            observed_mm=observed.sum(dtype=np.float64),
            absolute_errors=np.abs(errors).sum(),
            squared_errors=float(errors @ errors),
            ensemble_errors=distance - spread + observed[~wet].sum(dtype=np.float64),
            ranks=_ranks(observed[ranked], members.compress(ranked, 1)),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    @property
    def members(self) -> int:
        return len(self.ranks) - 1

    @property
    def mae(self) -> float | None:
        """Mean absolute error of the expected depth, in mm: best 0."""
        return ratio(self.absolute_errors, self.places)

    @property
    def rmse(self) -> float | None:
        """Root mean squared error of the expected depth, in mm: best 0."""
        return math.sqrt(self.squared_errors / self.places) if self.places else None

    @property
    def bias(self) -> float | None:
        """The expected depth over the observed: best 1; None if no rain fell."""
        return ratio(self.expected_mm, self.observed_mm)

    @property
    def crps(self) -> float | None:
        """Continuous ranked probability score, mean |x - o| - mean |x - x'| / 2 over members x and x'.

        In mm, best 0. For one member it is the mean absolute error.
        """
        return ratio(self.ensemble_errors, self.places)

    @property
    def rank_histogram(self) -> list[float] | None:
        """The share of wet places at each rank, from below every member to above them all.

        It is flat for a calibrated ensemble. None for one member, or with no wet place.
        """
        return (self.ranks / total).tolist() if self.members > 1 and (total := self.ranks.sum()) else None

    @property
    def outside(self) -> float | None:
        """The share of wet places at the first or last rank: 2 / (members + 1) when calibrated."""
        return shares[0] + shares[-1] if (shares := self.rank_histogram) else None


def _ranks(observed: Field, members: Field) -> NDArray[np.float64]:
    """An observation that ties with some members is shared equally among the ranks that it could have."""
    size, wet = len(members) + 1, observed >= TRACE_MM
    first = (members < observed * wet).sum(0, np.uint16)
    last = (members <= np.where(wet, observed, np.nextafter(np.float32(TRACE_MM), 0))).sum(0, np.uint16)
    places = np.bincount(first.astype(np.intp) * size + last, minlength=size**2).reshape(size, size)
    rank = np.arange(size)
    shares = places / (np.abs(rank - rank[:, None]) + 1)  # (first, last)
    # Rank r gets the shares of all with first <= r <= last.
    return np.triu(shares.cumsum(0)).sum(1)


class DepthComparison:
    """An observed (y, x) depth in mm, and a forecast of it that may come piece by piece.

    For each of `sides`, the grid is cut into squares of that many pixels a side, which stand for catchments.
    Their depth is the mean of their observed pixels. An unknown forecast counts as dry.
    """

    def __init__(self, observed: Field, sides: tuple[int, ...] = (1,)) -> None:
        if min(sides, default=0) < 1:
            raise ValueError(f"a catchment is at least 1 pixel wide, and the sides are {sides}")
        self._observed, self._sides = observed, sides
        self._pixels: list[DepthSums] = []
        self._totals: dict[int, Field] = {}  # by side: the sums of `add`'s layers in each catchment

    def add(self, expected: Field, members: Field | None = None, box: Box = np.s_[0:, 0:]) -> None:
        """Add the (y, x) and (member, y, x) mm of one box. With no members, `expected` is the only one."""
        observed = self._observed[box]
        seen = ~np.isnan(observed)
        members = expected[None] if members is None else members
        layers = np.concatenate([[seen, observed, expected], members], dtype=np.float32)
        np.fmax(layers, 0, out=layers)
        layers *= layers[0].copy()
        pixels = layers.reshape(len(layers), -1)
        self._pixels.append(_score(pixels if seen.all() else pixels.compress(seen.ravel(), 1)))
        for side in set(self._sides) - {1}:
            if side not in self._totals:
                shape = (math.ceil(length / side) for length in self._observed.shape)
                self._totals[side] = np.zeros((len(layers), *shape), np.float32)
            (rows, down), (cols, across) = map(_catchments, box, seen.shape, (side, side))
            self._totals[side][:, rows, cols] += down.T @ (layers @ across)

    def sums(self) -> list[DepthSums]:
        """One `DepthSums` for each size of catchment. Call it once the whole grid has been added."""
        by_side = {1: sum(self._pixels[1:], self._pixels[0])}
        for side, totals in self._totals.items():
            kept = totals[:, totals[0] >= MIN_OBSERVED * side**2]
            by_side[side] = _score(kept / kept[0])
        return [by_side[side] for side in self._sides]


def _score(layers: Field) -> DepthSums:
    return DepthSums.of(layers[1], layers[2], layers[3:])


def _catchments(span: slice, length: int, side: int) -> tuple[slice, Field]:
    """Along one axis: the catchments that `span` touches, and a matrix that sums pixels into them."""
    numbers = ((span.start or 0) + np.arange(length)) // side
    first, end = numbers[0], numbers[-1] + 1
    return slice(first, end), (numbers[:, None] == np.arange(first, end)).astype(np.float32)
