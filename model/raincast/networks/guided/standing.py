"""Rain that stays in one place, at full resolution.

Everything else that the network knows moves with the rain and is averaged over cells. That would lose a band
that is narrower than a cell, and carry off one that is fed from upwind. Such storms cause flash floods.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from raincast.motion.fields import blur, pool, resize

STANDING = 5  # channels of `Standing.cells`
MEAN, PEAK = 0, 1  # two of those channels


class Standing(NamedTuple):
    """What has stood at a pixel is the lesser of its mean intensities in the older and the newer scans.

    A passing shower is in only one of the two halves, so it leaves little.
    """

    # (n, STANDING, y, x): each cell's mean of what has stood, how far its peak exceeds that, the change from
    # the older half to the newer, and how alike the halves' patterns are in the cell and far around it.
    cells: Tensor
    detail: Tensor  # (n, 1, y, x) pixels: what has stood, less the smooth field of its cell means


class Halves:
    """Adds up the older and the newer half of `count` scans, which may come a few at a time."""

    def __init__(self, count: int) -> None:
        self._older_left = count // 2
        self._sums: dict[bool, tuple[Tensor, Tensor]] = {}  # of rain and of observations, by "is older"

    def add(self, rain: Tensor, seen: Tensor) -> None:
        """The next (n, time, y, x) intensities, and a mask that is 1 where they were observed."""
        older = min(self._older_left, rain.shape[1])
        self._older_left -= older
        for is_older, times in ((True, slice(0, older)), (False, slice(older, rain.shape[1]))):
            if times.start < times.stop:
                self._add(is_older, (rain[:, times], seen[:, times]))

    def _add(self, is_older: bool, fields: Iterable[Tensor]) -> None:
        if is_older not in self._sums:
            rain, seen = (field.sum(1, keepdim=True) for field in fields)
            self._sums[is_older] = rain, seen
            return
        for total, field in zip(self._sums[is_older], fields, strict=True):
            total += field if field.shape[1] == 1 else field.sum(1, keepdim=True)

    def standing(self, cell: int) -> Standing:
        """Pixels that either half has not observed count for nothing. This uses up the sums."""
        (older, seen_older), (newer, seen_newer) = self._sums.pop(True), self._sums.pop(False)
        seen = seen_older.minimum(seen_newer).clamp_(max=1)
        older = older.div_(seen_older.clamp_(min=1)).mul_(seen)
        newer = newer.div_(seen_newer.clamp_(min=1)).mul_(seen)
        stood = older.minimum(newer)
        share = pool(seen, cell).clamp(min=1e-3)

        def mean(field: Tensor) -> Tensor:
            return pool(field, cell) / share

        usual, before, lately = mean(stood), mean(older), mean(newer)
        peak = mean(stood.square().square_()).sqrt().sqrt()
        covariance = mean(older * newer) - before * lately
        variance = (mean(older.square_().addcmul_(newer, newer)) - before.square() - lately.square()) / 2
        moments = torch.cat([covariance, variance], 1) * share
        shared, total = torch.stack([blur(moments, 0.7), blur(moments, 6)], 2).unbind(1)
        cells = torch.cat([usual, 2 * (peak - usual), lately - before, shared / (total + 1e-3)], 1)
        return Standing(cells, stood.sub_(resize(usual, stood.shape[2:])).mul_(seen))
