"""A model that is loaded once and forecasts many times."""

import math
from dataclasses import dataclass
from os import PathLike

import numpy as np
import torch
from numpy.typing import ArrayLike

from raincast import quality
from raincast.catalogue import BASELINES
from raincast.devices import choose_device, prefers_bfloat16
from raincast.forecasting.extrapolation import Extrapolator
from raincast.forecasting.forecast import Forecast
from raincast.forecasting.history import History
from raincast.forecasting.labelled import LabelledForecast
from raincast.forecasting.probabilistic import ProbabilisticForecast
from raincast.forecasting.recurrent import RecurrentState
from raincast.labels import check_bare, is_labelled, read_labelled
from raincast.networks import weights
from raincast.networks.architectures import Network
from raincast.networks.guided.network import Guided
from raincast.networks.recurrent.predictor import Predictor
from raincast.scans import HISTORY, MAX_LEADS, MIN_SIDE, Field


@dataclass(eq=False)
class Nowcaster:
    network: Network | None  # on `device` and in evaluation mode, or None for the baseline called `name`
    name: str
    device: torch.device

    @classmethod
    def load(
        cls,
        path: str | PathLike[str] | None = None,
        device: str | torch.device | None = None,
        *,
        bfloat16: bool | None = None,
    ) -> "Nowcaster":
        """A weight file, "shipped" (the default), "persistence" or "extrapolation"; on CUDA if there is one.

        Layers run in bfloat16 on CPUs that have instructions for it, unless `bfloat16` says otherwise.
        """
        device = choose_device(device)
        if (name := str(path)) in BASELINES:
            return cls(None, name, device)
        network, name = weights.load(weights.find(path))
        halved = prefers_bfloat16(device) if bfloat16 is None else bfloat16
        network.to(device, torch.bfloat16 if halved else torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(network.eval(), name, device)

    def forecast(
        self,
        dbz: ArrayLike,
        *,
        step_minutes: float | None = None,
        pixel_km: float | None = None,
        leads: int = 10,
        period_minutes: float | None = None,
        quality_control: bool = True,
    ) -> Forecast:
        """The next `leads` scans after evenly spaced (time, y, x) dBZ scans, oldest first.

        The last 10 are used, and 2 are enough. 0 dBZ or less is no echo. NaN, or a masked value, is not
        observed, and a missing scan is all NaN. Each scan is the mean over the `period_minutes` before its
        time, or an instant if that is 0. Turn `quality_control` off for scans that are screened already.

        An xarray DataArray may also hold rain, in any order and with gaps. Its labels give the units, step,
        period and pixel size, so those arguments are only for what the labels lack.
        """
        labels = None
        if is_labelled(dbz):
            dbz, labels = read_labelled(
                dbz, step_minutes=step_minutes, pixel_km=pixel_km, period_minutes=period_minutes
            )
            step_minutes, pixel_km, period_minutes, *_ = labels
        if step_minutes is None or pixel_km is None:
            raise TypeError("scans that are not a DataArray need step_minutes and pixel_km")
        stream = Stream(self, step_minutes, pixel_km, period_minutes or 0, quality_control)
        stream.extend(dbz)
        forecast = stream.forecast(leads)
        return LabelledForecast(forecast, labels) if labels else forecast

    def stream(
        self,
        *,
        step_minutes: float,
        pixel_km: float,
        period_minutes: float = 0,
        quality_control: bool = True,
        carry: bool = False,
    ) -> "Stream":
        """For a feed whose scans come one at a time. Its forecasts equal those of `forecast`, but for
        faults that began before the last ten scans, which a stream remembers.

        With `carry`, a recurrent network keeps its state past the window that it was trained on.
        """
        return Stream(self, step_minutes, pixel_km, period_minutes, quality_control, carry)


@dataclass(eq=False)
class Stream:
    """One feed's last scans, and what a recurrent network remembers of them."""

    nowcaster: Nowcaster
    step_minutes: float
    pixel_km: float
    period_minutes: float
    quality_control: bool
    carry: bool = False

    def __post_init__(self) -> None:
        step, pixel, network = self.step_minutes, self.pixel_km, self.nowcaster.network
        if not (0 < step < math.inf and 0 < pixel < math.inf):
            raise ValueError(f"step_minutes and pixel_km must be above 0, not {step} and {pixel}")
        if not 0 <= self.period_minutes < math.inf:
            raise ValueError(f"period_minutes must be 0 or more, not {self.period_minutes}")
        self._scale = float(step), float(pixel)
        self._state = RecurrentState(network, carry=self.carry) if isinstance(network, Predictor) else None
        self._scans: Field = np.empty((0, MIN_SIDE, MIN_SIDE), np.float32)
        self._read = self._scans  # the screened scans that the state has read
        self._count = 0
        self._judge: quality.Judge | None = None

    def add(self, dbz: ArrayLike) -> None:
        """The next (y, x) scan; all NaN if it is missing."""
        check_bare(dbz)
        self.extend(np.ma.array(dbz, copy=True)[None])

    @torch.inference_mode()
    def extend(self, dbz: ArrayLike) -> None:
        """The next (time, y, x) scans, of which the last 10 are used."""
        check_bare(dbz)
        if not isinstance(dbz, np.ndarray):
            dbz = np.ma.asarray(dbz)  # a list of masked scans keeps its masks
        if dbz.ndim != 3 or min(dbz.shape[1:]) < MIN_SIDE:
            raise ValueError(
                f"scans must be (time, y, x) and at least {MIN_SIDE}x{MIN_SIDE}, not {dbz.shape}"
            )
        scans = np.ma.filled(dbz[-HISTORY:].astype(np.float32, copy=False), np.nan)
        scans = np.require(scans, requirements=["C", "W"])  # as torch needs them
        if self._count and scans.shape[1:] != self._scans.shape[1:]:
            raise ValueError(f"this stream's scans are {self._scans.shape[1:]}, not {scans.shape[1:]}")
        if self.quality_control:
            self._check(scans, self._count + len(dbz) - len(scans))
        if self._count:
            scans = np.concatenate([self._scans, scans])[-HISTORY:]
        if self._state and len(scans):
            screened = self._screened(scans)
            self._state.read(screened, self._count + len(dbz) - len(scans))
            self._read = screened
        self._scans, self._count = scans, self._count + len(dbz)

    @torch.inference_mode()
    def forecast(self, leads: int = 10) -> Forecast:
        if leads not in range(1, MAX_LEADS + 1):
            raise ValueError(f"leads must be a whole number from 1 to {MAX_LEADS}, not {leads}")
        scans = self._read if self._state else self._screened(self._scans)
        history = History(scans, *self._scale, float(self.period_minutes), self.nowcaster.device)
        del scans  # a screened copy is as large as the forecast
        steps = history.late + int(leads)  # from the newest usable scan
        if self._state:
            return self._state.forecast(history, steps)
        if isinstance(self.nowcaster.network, Guided):
            return ProbabilisticForecast(self.nowcaster.network, history, steps)
        if self.nowcaster.name == "persistence":
            return Forecast(history, history.crop(history.newest)[0].repeat(steps, 1, 1), moving=False)
        assert self.nowcaster.name == "extrapolation"
        return Forecast(history, torch.stack(list(Extrapolator.of(history).after(range(1, steps + 1)))))

    def _check(self, scans: Field, first: int) -> None:
        """Quality control remembers a fault after its start has left the last scans."""
        judge = self._judge = self._judge or quality.Judge(quality.block_km(scans.shape[1:], self.pixel_km))
        for number, scan in enumerate(scans, first):
            judge.add(quality.summarise(scan, self.pixel_km), number * self.step_minutes)
        judge.keep_last(HISTORY)

    def _screened(self, scans: Field) -> Field:
        return (
            quality.screen(scans, *self._scale, self._judge.verdicts) if self._judge and len(scans) else scans
        )
