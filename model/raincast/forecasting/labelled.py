"""A forecast from a DataArray."""

import numpy as np

from raincast.forecasting.extrapolation import Extrapolator
from raincast.forecasting.forecast import Forecast, Motion
from raincast.labels import Labels
from raincast.rainfall import AS_SENT, ZR
from raincast.scans import Field


class LabelledForecast(Forecast):
    """Its arrays have the DataArray's rows and columns, and rain comes back as it was sent."""

    def __init__(self, north_up: Forecast, labels: Labels) -> None:
        self._north_up, self._given = north_up, labels
        self.dbz = self._as_given(north_up.dbz)

    def rain_rate(self, zr: ZR | None = None) -> Field:
        return self._as_given(self._north_up.rain_rate(self._relation(zr)))

    def probability(self, mm_h: float, zr: ZR | None = None) -> Field:
        return self._as_given(self._north_up.probability(mm_h, self._relation(zr)))

    def quantile(self, share: float, zr: ZR | None = None) -> Field:
        return self._as_given(self._north_up.quantile(share, self._relation(zr)))

    def accumulation(self, zr: ZR | None = None) -> Field:
        return self._as_given(self._north_up.accumulation(self._relation(zr)))

    def members(self, count: int = 20, seed: int = 0, zr: ZR | None = None) -> Field:
        return self._as_given(self._north_up.members(count, seed, self._relation(zr)))

    def member_depths(self, count: int = 20, seed: int = 0, zr: ZR | None = None) -> Field:
        return self._as_given(self._north_up.member_depths(count, seed, self._relation(zr)))

    @property
    def motion(self) -> Motion:
        return Motion(*map(self._as_given, self._north_up.motion))

    def extrapolator(self) -> Extrapolator:
        """Unlike the arrays of the other methods, its fields have row 0 in the north."""
        return self._north_up.extrapolator()

    def extrapolation(self) -> Field:
        return self._as_given(self._north_up.extrapolation())

    def persistence(self) -> Field:
        return self._as_given(self._north_up.persistence())

    @property
    def _labels(self) -> Labels:
        return self._given

    def _relation(self, zr: ZR | None) -> ZR:
        if self._labels.is_rain and zr not in (None, AS_SENT):
            raise ValueError("the scans were rain and not reflectivity, so no Z-R relation applies")
        return AS_SENT if self._labels.is_rain else super()._relation(zr)

    def _as_given(self, fields: Field) -> Field:
        turned = self._labels.plane.north_up(fields)
        return np.swapaxes(turned, -2, -1) if self._labels.plane.transposed else turned
