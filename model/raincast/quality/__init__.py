"""Quality control: what the radar can see. Nothing here needs torch.

`ClutterMap` takes fixed echoes out of a scan, and `Judge` decides which parts of the rest to believe.
Forecasts, scores, totals, warnings, training and evaluation all take their verdict.
"""

import numpy as np

from raincast.quality.clutter import ClutterMap, Repairs
from raincast.quality.doubts import CODES, FAULTS, Fault
from raincast.quality.memory import Memory
from raincast.quality.summary import Mask, Summary, block_km, block_pixels, summarise, to_pixels
from raincast.quality.verdicts import Judge, Verdict, either, judge, may_replace, superseded
from raincast.scans import Field

__all__ = [
    "CODES",
    "FAULTS",
    "ClutterMap",
    "Fault",
    "Judge",
    "Mask",
    "Memory",
    "Repairs",
    "Screening",
    "Summary",
    "Verdict",
    "block_km",
    "block_pixels",
    "judge",
    "judge_scans",
    "may_replace",
    "screen",
    "summarise",
    "superseded",
    "to_pixels",
]


class Screening:
    """All of quality control for one feed, whose scans come oldest first."""

    def __init__(self, shape: tuple[int, ...], pixel_km: float) -> None:
        self.clutter, self._judge = ClutterMap.blank(shape, pixel_km), Judge(block_km(shape, pixel_km))
        self.verdicts = self._judge.verdicts  # a later scan can change the earlier ones
        self.repairs: list[Repairs | None] = []

    def add(self, dbz: Field, minute: float) -> None:
        """A (y, x) scan, and its time on any clock."""
        doubted = self.verdicts[-1].rejected if self.verdicts else None
        self.clutter, repairs = self.clutter.clean(dbz, minute, doubted)
        summary = summarise(repairs.apply(dbz) if repairs else dbz, self.clutter.pixel_km)
        self._judge.add(summary, minute, cleaned=repairs.learned if repairs else None)
        self.repairs.append(repairs)


def judge_scans(dbz: Field, step_minutes: float, pixel_km: float) -> list[Verdict]:
    """`judge` for evenly spaced (time, y, x) scans."""
    minutes = [step_minutes * index for index in range(len(dbz))]
    return judge([summarise(scan, pixel_km) for scan in dbz], minutes, block_km(dbz.shape[1:], pixel_km))


def screen(dbz: Field, step_minutes: float, pixel_km: float, verdicts: list[Verdict] | None = None) -> Field:
    """Evenly spaced (time, y, x) scans, with NaN wherever a forecast must not rely on them."""
    verdicts = verdicts or judge_scans(dbz, step_minutes, pixel_km)
    outdated = superseded([verdict.restart for verdict in verdicts])
    masks = [either(verdict.rejected, mask) for verdict, mask in zip(verdicts, outdated, strict=True)]
    if all(mask is None for mask in masks):
        return dbz
    dbz, side = dbz.copy(), block_pixels(dbz.shape[1:], pixel_km)
    for scan, mask in zip(dbz, masks, strict=True):
        if mask is not None:
            scan[to_pixels(mask, side, scan.shape)] = np.nan
    left = [index for index, mask in enumerate(masks) if mask is None or not mask.all()]
    if len(left) == 1 and left[0] and verdicts[left[0]].restart is not None:
        dbz[left[0] - 1] = dbz[left[0]]  # no motion can be seen yet, so the rain stands still
    return dbz
