"""Chances and quantiles from the law of `networks.law`, for arrays and tensors alike, without torch."""

import math
from typing import Any, NamedTuple

from raincast.rainfall import ZR
from raincast.scans import NO_ECHO

NEVER = -100.0  # the height of a law under which no echo is possible


class Echoes(NamedTuple):
    """The reflectivities that a forecast's laws speak of."""

    unit_dbz: float  # an intensity of 1
    least_dbz: float  # the weakest echo that the radar reports
    most_dbz: float

    def level(self, mm_h: float, zr: ZR) -> float:
        """The intensity whose chance is that of `mm_h` or more."""
        return max(zr.threshold_dbz(mm_h), self.least_dbz) / self.unit_dbz


class Odds(NamedTuple):
    height: Any
    slope: Any
    bend: Any
    echoes: Echoes

    def logit(self, mm_h: float, zr: ZR) -> Any:
        """Of the chance of `mm_h` or more."""
        level = self.echoes.level(mm_h, zr)
        return self.height - (self.slope + self.bend * level) * level

    def quantile_dbz(self, share: float) -> Any:
        """The reflectivity that a pixel stays at or below with a chance of `share`."""
        unit, least, most = self.echoes
        excess = (self.height - math.log(1 / share - 1)).clip(min=0)
        dbz = 2 * unit * excess / (self.slope + (self.slope**2 + 4 * self.bend * excess) ** 0.5)
        return (dbz.clip(max=most) - NO_ECHO) * (dbz > least) + NO_ECHO
