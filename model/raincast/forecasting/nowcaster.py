"""A model that is loaded once and forecasts many times."""

import math
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from raincast.devices import choose_device, prefers_bfloat16
from raincast.forecasting.forecast import Forecast
from raincast.forecasting.history import History
from raincast.forecasting.odds import ProbabilisticForecast
from raincast.networks import weights
from raincast.scans import HISTORY, MAX_LEADS, MIN_SIDE

Method = Callable[[History, int], Forecast]  # forecasts so many steps on from the newest usable scan


def _persistence(history: History, steps: int) -> Forecast:
    return Forecast(history, history.crop(history.newest)[0].repeat(steps, 1, 1), moving=False)


def _extrapolation(history: History, steps: int) -> Forecast:
    return Forecast(history, torch.stack(list(history.extrapolate(steps))))


BASELINES: dict[str, Method] = {"persistence": _persistence, "extrapolation": _extrapolation}


class Nowcaster:
    def __init__(self, method: Method, name: str, device: torch.device) -> None:
        self._method, self.name, self.device = method, name, device

    @classmethod
    def load(
        cls,
        path: str | PathLike[str] | None = None,
        device: str | torch.device | None = None,
        *,
        bfloat16: bool | None = None,
    ) -> "Nowcaster":
        """The shipped model, a weight file, "persistence" or "extrapolation"; on CUDA if there is one.

        Layers run in bfloat16 on CPUs that have instructions for it, unless `bfloat16` says otherwise.
        """
        device = choose_device(device)
        if (name := str(path)) in BASELINES:
            return cls(BASELINES[name], name, device)
        network, name = weights.load(weights.shipped() if path in (None, "shipped") else Path(name))
        halved = prefers_bfloat16(device) if bfloat16 is None else bfloat16
        network.to(device, torch.bfloat16 if halved else torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(partial(ProbabilisticForecast, network.eval()), name, device)

    @torch.inference_mode()
    def forecast(self, dbz: ArrayLike, *, step_minutes: float, pixel_km: float, leads: int = 10) -> Forecast:
        """The next `leads` scans after evenly spaced (time, y, x) dBZ scans, oldest first.

        The last 10 are used, and 2 are enough. 0 dBZ or less is no echo. NaN, or a masked value, is not
        observed, and a missing scan is all NaN.
        """
        if not isinstance(dbz, np.ndarray):
            dbz = np.ma.asarray(dbz)  # a list of masked scans keeps its masks
        if dbz.ndim != 3 or min(dbz.shape[1:]) < MIN_SIDE:
            raise ValueError(
                f"scans must be (time, y, x) and at least {MIN_SIDE}x{MIN_SIDE}, not {dbz.shape}"
            )
        if not (0 < step_minutes < math.inf and 0 < pixel_km < math.inf):
            raise ValueError(f"step_minutes and pixel_km must be above 0, not {step_minutes} and {pixel_km}")
        if leads not in range(1, MAX_LEADS + 1):
            raise ValueError(f"leads must be a whole number from 1 to {MAX_LEADS}, not {leads}")
        scans = np.require(
            np.ma.filled(dbz[-HISTORY:].astype(np.float32, copy=False), np.nan), requirements=["C", "W"]
        )
        history = History(scans, float(step_minutes), float(pixel_km), self.device)
        return self._method(history, history.late + int(leads))
