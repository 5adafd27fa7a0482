"""Scans whose interval wanders, moved to the evenly spaced times that a model expects."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from raincast.forecasting.history import History, observed_scans
from raincast.motion import flow as optical
from raincast.motion.fields import places, resize, sample
from raincast.scans import NO_ECHO, Field

ON_TIME = 0.02  # of a step: a scan that is so near its time stays as it is


@torch.inference_mode()
def retime(dbz: Field, ages: Sequence[float], pixel_km: float, device: torch.device) -> None:
    """Move the rain of (time, y, x) scans along its path, in place, so that they are one step apart.

    `ages` are the steps from when each scan was really made to the last one.
    """
    usable = observed_scans(dbz)
    early = {index: ages[index] - (len(dbz) - 1 - index) for index in usable}
    if len(usable) < 2 or max(map(abs, early.values())) <= ON_TIME:
        return
    history = History(dbz, 1, pixel_km, 0, device)
    flow = optical.estimate(history.cells.mean, history.cells.seen, [ages[index] for index in usable])
    flow = history.crop(resize(flow * history.cell, history.newest.shape[2:]))
    for index, steps in early.items():
        if abs(steps) > ON_TIME:
            echo = torch.as_tensor(dbz[index], device=device).clamp(min=0)[None, None]
            dbz[index] = F.threshold(sample(echo, places(-steps * flow)), 0.01, NO_ECHO)[0, 0].numpy(
                force=True
            )
