"""Z-R relations: between reflectivity in dBZ and rain rate in mm/h."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raincast.scans import NO_ECHO, Field

# A tolerance for thresholds. Converting a rate to float32 dBZ can put it a few 1e-6 dB below its true value.
ROUNDING_DB = 5e-5


@dataclass(frozen=True)
class ZR:
    """Z = a * R**b, with Z in mm6/m3 and R in mm/h.

    Echoes below `floor_dbz` are dry. Echoes above `cap_dbz` are taken for hail and give the cap's rate.
    """

    a: float = 200.0
    b: float = 1.6
    floor_dbz: float = 5.0
    cap_dbz: float = 55.0

    def __post_init__(self) -> None:
        if not (0 < self.a < math.inf and 0 < self.b < math.inf):
            raise ValueError(f"a Z-R relation needs a positive a and b, not a={self.a}, b={self.b}")
        if not NO_ECHO < self.floor_dbz < self.cap_dbz:
            raise ValueError(
                f"the dry floor ({self.floor_dbz} dBZ) must lie between {NO_ECHO} dBZ "
                f"and the hail cap ({self.cap_dbz} dBZ)"
            )

    def rain_rate(self, dbz: ArrayLike) -> Field:
        """mm/h: exactly 0 below the floor, NaN where dbz is NaN."""
        dbz = np.asarray(dbz, np.float32)
        return np.exp(self.log_rate(dbz)) * (dbz >= self.floor_dbz)

    def log_rate(self, dbz: Any) -> Any:
        """The natural logarithm of mm/h, capped but not floored, of an array or a tensor."""
        return dbz.clip(max=self.cap_dbz) * (math.log(10) / (10 * self.b)) - math.log(self.a) / self.b

    def dbz(self, mm_h: ArrayLike) -> Field:
        """The reflectivity of a rain rate, neither floored nor capped: NO_ECHO for 0, NaN for NaN."""
        with np.errstate(divide="ignore"):
            decades = np.log10(np.maximum(np.asarray(mm_h, np.float32), 0))
        return np.maximum(decades * (10 * self.b) + 10 * math.log10(self.a), NO_ECHO)

    def threshold_dbz(self, mm_h: float) -> float:
        """The lowest reflectivity that counts as `mm_h` or more; infinite if the cap never gets there."""
        if not mm_h > 0:
            raise ValueError(f"a threshold must be above 0 mm/h, not {mm_h}")
        level = 10 * math.log10(self.a) + 10 * self.b * math.log10(mm_h) - ROUNDING_DB
        return max(level, self.floor_dbz) if level <= self.cap_dbz else math.inf

    def reaches(self, dbz: Field, mm_h: float) -> NDArray[np.bool_]:
        """Where it rains at `mm_h` or more. A value on the threshold counts; NaN does not."""
        return dbz >= self.threshold_dbz(mm_h)


MARSHALL_PALMER = ZR()

# Carries rain rates and accumulations through dBZ and back unchanged, from 0.0005 mm/h up.
AS_SENT = ZR(floor_dbz=NO_ECHO + 1, cap_dbz=math.inf)

RELATIONS = {
    "marshall-palmer": MARSHALL_PALMER,
    "wsr-88d": ZR(300, 1.4),
    "tropical": ZR(250, 1.2),
    "hko": ZR(58.53, 1.56),
    "dwd": ZR(256, 1.42),
    "fmi": ZR(223, 1.53),
    "meteoswiss": ZR(316, 1.5),
}
