"""From the numbers that a file stores to dBZ. Every format goes through here."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast.scans import NO_ECHO, Field
from raincast.units import Quantity, Unit, to_dbz
from raincast_service.errors import SettingNeeded

ALL = (-math.inf, math.inf)

_BLOCK = 2**16  # values converted at a time: the working copies stay in the processor's cache
_USUAL_FILLS = (127, 128, 250, 251, 252, 253, 254, 255, 999)


@dataclass(frozen=True)
class Encoding:
    """value = stored * gain + offset, in `unit`. The codes and the valid range are stored numbers."""

    unit: Unit
    gain: float = 1.0
    offset: float = 0.0
    unobserved: tuple[float, ...] = ()
    dry: tuple[float, ...] = ()
    valid: tuple[float, float] = ALL
    table: tuple[float, ...] = ()  # the value of each stored number from 0, where the scale is not linear
    masked: float = math.nan  # the dBZ of masked, or transparent, pixels
    presumed: bool = False  # the file states no scale, so its integers are presumed to be the values
    missing_is_dry: bool = False  # one missing code is known to mean dry, so the other means no coverage
    sent_as: Quantity | None = None  # what the values stand for, if not their unit: a mean rate is a total

    def dbz(self, stored: NDArray[Any], period_seconds: float | None = None) -> Field:
        """(y, x) dBZ. `stored` may be a masked array. An accumulation needs its period."""
        factor = self.unit.to_mm_h(period_seconds)
        mask, stored = np.ma.getmask(stored), np.ma.getdata(stored)
        if self.presumed:
            self._refuse_codes(stored)
        short = stored.dtype.kind != "f" and stored.itemsize <= 2
        dbz = np.empty(stored.shape, np.float32)
        step = max(1, _BLOCK // stored.shape[1])
        for top in range(0, len(stored), step):
            block, out = stored[top : top + step], dbz[top : top + step]
            if short:
                _lookup(self, stored.dtype, factor).take(
                    block.view(f"u{block.itemsize}"), out=out, mode="clip"
                )
            else:
                out[...] = self.convert(block, factor)
        if mask is not np.ma.nomask:
            np.putmask(dbz, mask, self.masked)
        return dbz

    @np.errstate(all="ignore")
    def convert(self, stored: NDArray[Any], factor: float) -> Field:
        """`factor` takes a value to mm/h."""
        values = stored
        if self.table:
            listed = (stored >= 0) & (stored < len(self.table))
            values = np.where(listed, np.take(self.table, stored.astype(int), mode="clip"), np.nan)
        if (self.gain * factor, self.offset) != (1, 0):
            values = np.multiply(values, self.gain * factor, dtype=np.float64)
            values += self.offset * factor
        # Rounding to integers can leave a zero up to half a step below it.
        half_step = abs(self.gain) * factor * 0.501 if stored.dtype.kind != "f" else 0
        dbz = to_dbz(values, self.unit, slack_mm_h=half_step)
        # The limits and codes are Python floats, which numpy compares in a float array's own precision.
        if self.valid != ALL:
            np.putmask(dbz, (stored < self.valid[0]) | (stored > self.valid[1]), np.nan)
        for codes, meaning in ((self.dry, NO_ECHO), (self.unobserved, np.nan)):
            for code in codes:
                np.putmask(dbz, np.isnan(stored) if math.isnan(code) else stored == code, meaning)
        return dbz

    def _refuse_codes(self, stored: NDArray[Any]) -> None:
        """Refuse integers above 100 dBZ, apart from usual fill values: they show that a scale is missing."""
        if self.unit == Unit("reflectivity"):
            high = stored[(stored > 100) & (stored < min(9000, self.valid[1]))]
            if (odd := np.setdiff1d(high, (*_USUAL_FILLS, *self.unobserved, *self.dry))).size:
                raise SettingNeeded(
                    f"the field is said to be in dBZ, but holds integers up to {odd[-1]} and no scale; set "
                    "`gain` and `offset` (value = stored * gain + offset), or `nodata` for a fill value"
                )


@lru_cache(maxsize=8)
def _lookup(encoding: Encoding, dtype: np.dtype[Any], factor: float) -> Field:
    """The dBZ of every 8- or 16-bit integer, by its bits."""
    return encoding.convert(np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype), factor)


def as_written(number: Any) -> float:
    """A float32 0.01 as 0.01, not 0.0099999998, so that 50 steps of it reach 0.5."""
    return float(str(number))
