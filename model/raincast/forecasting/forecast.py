"""A forecast, and what can be read from it."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from raincast import cf
from raincast.devices import large_empty
from raincast.forecasting.extrapolation import Extrapolator
from raincast.forecasting.history import History
from raincast.labels import Labels, forecast_dataset
from raincast.motion.fields import places, resize, sample
from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import Field
from raincast.swath import FINEST_PIXELS, substeps
from raincast.verification import THRESHOLDS_MM_H

if TYPE_CHECKING:
    from xarray import Dataset


class Motion(NamedTuple):
    """(y, x) velocities in m/s. East and north are the grid's: along its rows, and along its columns."""

    east_m_s: Field
    north_m_s: Field


class Forecast:
    """Arrays are float32 (lead, y, x) on the scans' grid, and NaN where nothing is known.

    This class takes its fields as certain; a network's forecast adds the uncertainty.
    """

    def __init__(self, history: History, fields: Tensor, *, moving: bool = True) -> None:
        """`fields` are the (y, x) dBZ of each step after the newest usable scan."""
        self._history, self._moving = history, moving
        self._fields = fields
        self.dbz: Field = self._array(self._fields)

    @torch.inference_mode()
    def rain_rate(self, zr: ZR = MARSHALL_PALMER) -> Field:
        """mm/h of the sharp field, `dbz`."""
        return self._array(self._collect(rate_of(field, zr) for field in self._fields))

    def probability(self, mm_h: float, zr: ZR = MARSHALL_PALMER) -> Field:
        """The chance, 0 to 1, of `mm_h` or more."""
        return zr.reaches(self.dbz, mm_h) + self.dbz * 0  # keeps the NaN

    def quantile(self, share: float, zr: ZR = MARSHALL_PALMER) -> Field:
        """The mm/h that the rain stays at or below with a chance of `share`, between 0 and 1."""
        return self.rain_rate(zr)

    @torch.inference_mode()
    def accumulation(self, zr: ZR = MARSHALL_PALMER) -> Field:
        """The expected depth in mm from the issue time to each lead, along the rain's path between leads."""
        history, depths = self._history, torch.empty_like(self._fields)
        flow = self._flow
        widths = history.extremes.speed * history.cell * self._moving / FINEST_PIXELS
        before = rate_of(history.crop(history.newest), zr)
        for step, field in enumerate(self._fields):
            rate = rate_of(field, zr).nan_to_num_(0)[None, None]
            before = before if step else before.where(~before.isnan(), rate)
            mean = swath(rate, before, flow, widths=widths, period=history.period)
            depths[step] = mean[0, 0] * (history.step_minutes / 60) + field * 0  # keeps the NaN
            if step > history.late:
                depths[step] += depths[step - 1]
            before = rate
        return self._array(depths)

    def members(self, count: int = 20, seed: int = 0, zr: ZR = MARSHALL_PALMER) -> Field:
        """(member, lead, y, x) mm/h: equally likely rain fields, which together have the forecast's chances.

        A seed gives the same members every time, and a larger count adds to them. A model without a
        distribution gives its one field as every member.
        """
        return self._members(_numbers(count, seed), seed, zr, depths=False)

    def member_depths(self, count: int = 20, seed: int = 0, zr: ZR = MARSHALL_PALMER) -> Field:
        """(member, lead, y, x) mm: what the same `members` bring in each step, along the rain's path."""
        return self._members(_numbers(count, seed), seed, zr, depths=True)

    @property
    def motion(self) -> Motion:
        """The rain's velocity at the issue time. Dry ground takes that of the nearest rain."""
        with torch.inference_mode():
            km_per_step = self._flow[0].numpy(force=True) * (self._history.cell_km / self._history.cell)
        east, south = km_per_step * np.float32(1000 / 60 / self._history.step_minutes)
        return Motion(east, -south)

    def to_xarray(
        self,
        *,
        members: int | None = None,
        seed: int | None = None,
        thresholds_mm_h: Iterable[float] | None = None,
        zr: ZR | None = None,
    ) -> "Dataset":
        """The variables of the service's forecast.nc, or with a number of `members` those of its ensemble.nc.

        Both have the `motion` too. After a DataArray they are on its coordinates. Bare arrays give no dates
        and no x or y.
        """
        zr, motion = self._relation(zr), dict(zip(cf.MOTION_FIELDS, self.motion, strict=True))
        if members is not None:
            if thresholds_mm_h is not None:
                raise ValueError("thresholds_mm_h are for chances, which do not come with `members`")
            drawn = members, seed or 0, zr
            fields = {"rain_rate": self.members(*drawn), "depth": self.member_depths(*drawn), **motion}
            attributes = cf.global_attributes(cf.ENSEMBLE_TITLE, zr)
            return forecast_dataset(fields, self._labels, attributes, realization=range(members))
        if seed is not None:
            raise ValueError("a seed is for members: give their number too, as in members=20")
        thresholds = sorted(set(map(float, THRESHOLDS_MM_H if thresholds_mm_h is None else thresholds_mm_h)))
        chances = np.empty((len(thresholds), *self.dbz.shape), np.float32)
        for chance, mm_h in zip(chances, thresholds, strict=True):
            chance[:] = self.probability(mm_h, zr)
        fields = {
            "reflectivity": self.dbz.copy(),
            "rain_rate": self.rain_rate(zr),
            "accumulation": (totals := self.accumulation(zr)),
            "depth": np.diff(totals, axis=0, prepend=np.float32(0)),
            "probability": chances,
            **motion,
        }
        attributes = cf.global_attributes(cf.FORECAST_TITLE, zr)
        return forecast_dataset(fields, self._labels, attributes, threshold=thresholds)

    @torch.inference_mode()
    def extrapolator(self) -> Extrapolator:
        """What `extrapolation` and `persistence` are made from."""
        return Extrapolator.of(self._history)

    @torch.inference_mode()
    def extrapolation(self) -> Field:
        """The optical-flow baseline from the same scans, in dBZ."""
        return self._array(self._collect(self.extrapolator().after(range(1, len(self._fields) + 1))))

    def persistence(self) -> Field:
        """The newest usable scan, (y, x) dBZ: the baseline in which nothing changes."""
        return np.array(self._history.crop(self._history.newest)[0, 0].numpy(force=True))

    @property
    def _flow(self) -> Tensor:
        """(1, 2, y, x) pixels per step."""
        history = self._history
        return history.crop(resize(history.flow * history.cell * self._moving, history.newest.shape[2:]))

    @property
    def _labels(self) -> Labels:
        return Labels(self._history.step_minutes, self._history.cell_km / self._history.cell)

    def _relation(self, zr: ZR | None) -> ZR:
        return zr or MARSHALL_PALMER

    def _members(self, members: range, seed: int, zr: ZR, *, depths: bool) -> Field:
        field = (
            np.diff(self.accumulation(zr), axis=0, prepend=np.float32(0)) if depths else self.rain_rate(zr)
        )
        return field[None].repeat(len(members), 0)

    def _collect(self, fields: Iterable[Tensor]) -> Tensor:
        """torch.stack, without holding every field twice."""
        stack = large_empty(self._fields.shape, self._fields.device)
        for row, field in zip(stack, fields, strict=True):
            row.copy_(field)
        return stack

    def _array(self, fields: Tensor) -> Field:
        """Without the steps up to the issue time, which there are if the newest scans are missing."""
        return fields[self._history.late :].numpy(force=True)


def _numbers(count: int, seed: int) -> range:
    """Those of the members, if the count and the seed make sense."""
    for name, value, minimum in (("count", count, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < minimum:
            raise ValueError(f"{name} must be a whole number from {minimum} up, not {value!r}")
    return range(count)


def rate_of(dbz: Tensor, zr: ZR) -> Tensor:
    return zr.log_rate(dbz).exp_().mul_(dbz >= zr.floor_dbz)


def swath(rates: Tensor, before: Tensor, flow: Tensor, *, widths: float, period: float = 0) -> Tensor:
    """The mean rate over steps that end with (1, steps, y, x) `rates` and start with `before`.

    The rain moves along `flow`, in samples per step, by up to so many `widths` of its smallest features.
    The fields are means over `period` steps.
    """
    shares = substeps(widths, period)
    after, total = sample(rates, places(flow)), torch.zeros_like(rates)
    for share in shares:
        if share < 1:
            moved = sample(before.lerp(after, share), places(-share * flow))
        else:
            moved = sample(rates, places((1 - share) * flow))
        total.add_(moved, alpha=1 / len(shares))
    return total
