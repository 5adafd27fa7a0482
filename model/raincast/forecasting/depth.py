"""The depth of rain that fell between two scans, along its path."""

import numpy as np
import torch
from torch import Tensor

from raincast.forecasting.forecast import rate_of, swath
from raincast.forecasting.history import History
from raincast.motion.fields import places, resize, sample
from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import Field
from raincast.swath import FINEST_PIXELS

MIN_SEEN = 0.1  # of a path; with less, the pixel's own two rates are the better guide


@torch.inference_mode()
def depth_between(
    earlier: Field,
    later: Field,
    *,
    minutes: float,
    pixel_km: float,
    part: tuple[float, float] = (0, 1),
    zr: ZR = MARSHALL_PALMER,
    device: torch.device | str = "cpu",
) -> Field:
    """The (y, x) mm that fell between two scans of dBZ, `minutes` apart. NaN where either is unobserved.

    The rain moves along the optical flow from one scan to the other, and changes evenly on its way.
    `part` is the start and the end of the time that is wanted, as shares of the time between the scans.
    """
    dbz = np.stack([earlier, later], dtype=np.float32)
    observed = dbz[0] * 0 + dbz[1] * 0  # 0, or NaN
    if not ((dbz >= zr.floor_dbz).any() and (observed == 0).any()):
        return observed + 0
    history = History(dbz, minutes, pixel_km, 0, torch.device(device))
    flow = history.crop(resize(history.flow * history.cell, history.newest.shape[2:]))
    rates = rate_of(torch.as_tensor(dbz, device=device), zr)[:, None, None]
    if np.isnan(observed).any():
        # Where a path leaves the coverage, the rest of it stands in, because unobserved is not dry.
        before, after = torch.cat([rates.nan_to_num(0), (~rates.isnan()).float()], 2)
        total, seen = _mean_rate(before, after, flow, part)[0]
        mean = torch.where(seen > MIN_SEEN, total / seen, rates.mean(0)[0, 0])
    else:
        mean = _mean_rate(rates[0], rates[1], flow, part)[0, 0]
    return mean.numpy(force=True) * np.float32((part[1] - part[0]) * minutes / 60) + observed


def _mean_rate(before: Tensor, after: Tensor, flow: Tensor, part: tuple[float, float]) -> Tensor:
    """The mean over a part of the time in which one field moves along `flow` and turns into the other."""

    def moment(share: float) -> Tensor:
        if share in (0, 1):
            return after if share else before
        return sample(before.lerp(sample(after, places(flow)), share), places(-share * flow))

    start, end = part
    shift = flow * (end - start)
    return swath(moment(end), moment(start), shift, widths=shift.abs().max().item() / FINEST_PIXELS)
