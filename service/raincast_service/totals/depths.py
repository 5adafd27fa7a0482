"""The depth of rain in one step, from its scans. torch is imported only for scans of rates."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from raincast import ZR
from raincast.scans import Field
from raincast_service.region.records import Frame
from raincast_service.totals.rules.accumulations import Accumulation
from raincast_service.totals.rules.counting import DueStep

if TYPE_CHECKING:
    import torch

Read = Callable[[int], Field]  # the believed dBZ of the scan at a time


def step_depth(
    step: DueStep, read: Read, zr: ZR, pixel_km: float, device: torch.device
) -> tuple[Field, Accumulation]:
    """Its mm, with NaN where that is not known, and its record."""
    last = step.scans[-1]
    if step.accumulation.kind == "total" and last.period_seconds:
        return zr.rain_rate(read(last.time)) * np.float32(last.period_seconds / 3600), step.accumulation
    return _between_scans(step, cache(read), zr, pixel_km, device)


def _between_scans(
    step: DueStep, dbz: Read, zr: ZR, pixel_km: float, device: torch.device
) -> tuple[Field, Accumulation]:
    """A step's depth and record. Where just one of its scans has a hole, the scan beyond stands in."""
    from raincast.forecasting.depth import depth_between

    accumulation, (first, last), (before, after) = step

    def depth(earlier: Frame, later: Frame) -> Field:
        seconds = later.time - earlier.time
        part = (accumulation.start - earlier.time) / seconds, (accumulation.end - earlier.time) / seconds
        # Where the feed has restarted, the scans before say nothing about the later one.
        start = later.restart.hide(dbz(earlier.time)) if later.restart else dbz(earlier.time)
        return depth_between(
            start, dbz(later.time), minutes=seconds / 60, pixel_km=pixel_km, part=part, zr=zr, device=device
        )

    def bridged(holes: NDArray[np.bool_], earlier: Frame, later: Frame) -> Field:
        if not (holes.any() and np.isfinite(dbz(earlier.time)[holes] + dbz(later.time)[holes]).any()):
            return depth_mm
        return np.where(holes, depth(earlier, later), depth_mm)

    depth_mm = depth(first, last)
    first_unseen, last_unseen = np.isnan(dbz(first.time)), np.isnan(dbz(last.time))
    first_holes, last_holes = first_unseen & ~last_unseen, last_unseen & ~first_unseen
    if before:
        depth_mm = bridged(first_holes, before, last)
    if after:
        depth_mm = bridged(last_holes, first, after)
    name_before, name_after = step.neighbour_names
    used = name_before if first_holes.any() else None, name_after if last_holes.any() else None
    return depth_mm, accumulation.model_copy(update={"neighbours": used})
