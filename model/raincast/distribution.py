"""The predictive distribution of a pixel's reflectivity, for arrays and tensors alike, without torch.

    logit P(intensity >= x) = intercept - linear * x - quadratic * x**2

An intensity is dBZ / `unit_dbz`. `linear` and `quadratic` are positive, so a chance never rises with its
threshold. The quadratic term thins the upper tail: where light rain is a toss-up, a cloudburst is unlikely.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from raincast.coarse import Coarse
from raincast.rainfall import ZR
from raincast.scans import NO_ECHO

NEVER = -100.0  # the logit, and the intercept, that stands for a chance of 0


class EchoRange(NamedTuple):
    """The reflectivities that a forecast can give. The service stores the fields in this order."""

    unit_dbz: float  # an intensity of 1
    min_dbz: float  # the weakest echo that the radar reports
    max_dbz: float


class Distribution(NamedTuple):
    """One distribution per pixel. It is censored: any chance above the ceiling lies on the ceiling."""

    intercept: Any
    linear: Any
    quadratic: Any
    echoes: EchoRange
    ceiling_dbz: Any = math.inf

    @classmethod
    def of(cls, parts: Sequence[Coarse], echoes: EchoRange) -> "Distribution":
        """(y, x) arrays from a lead of `ProbabilisticForecast.distributions`. The ceiling may be absent."""
        intercept, terms, *ceiling = parts
        ceilings = (part.smooth(0) for part in ceiling)
        return cls(intercept.smooth(0), terms.smooth(0), terms.smooth(1), echoes, *ceilings)

    @classmethod
    def stack(cls, leads: Sequence["Distribution"]) -> "Distribution":
        """The arrays of several leads, along a new first axis."""
        stacked: list[Any] = [
            np.stack(each) if isinstance(each[0], np.ndarray) else each[0]
            for each in zip(*leads, strict=True)
        ]
        return cls(*stacked)

    def take(self, index: Any) -> "Distribution":
        """The pixels at some flat indices of its arrays."""
        arrays = {name: field for name, field in self._asdict().items() if getattr(field, "ndim", 0)}
        return self._replace(**{name: field.take(index) for name, field in arrays.items()})

    def logit_at(self, dbz: Any) -> Any:
        """The logit of the chance of `dbz` or more, without the ceiling. `dbz` may add leading axes."""
        x = dbz / self.echoes.unit_dbz
        return _multiply_add(self.intercept, _multiply_add(self.linear, self.quadratic, x), -x)

    def logit(self, mm_h: float, zr: ZR) -> Any:
        """The logit of the chance of `mm_h` or more."""
        dbz = max(zr.threshold_dbz(mm_h), self.echoes.min_dbz)
        logit = self.logit_at(dbz)
        logit[(self.ceiling_dbz < dbz) & (logit > NEVER)] = NEVER  # NaN stays
        return logit

    def quantile_dbz(self, share: float) -> Any:
        """The reflectivity that a pixel stays at or below with a chance of `share`."""
        return self.dbz_at(-math.log(1 / share - 1))

    def dbz_at(self, logit: Any) -> Any:
        """The quantile whose share has this logit. Standard logistic noise gives a random draw."""
        dbz = self.echo_at(logit)
        return (dbz - NO_ECHO) * (dbz > self.echoes.min_dbz) + NO_ECHO

    def echo_at(self, logit: Any) -> Any:
        """`dbz_at`, but from 0 dBZ up, as if the radar reported the weakest echoes too."""
        unit, _, max_dbz = self.echoes
        excess = (self.intercept + logit).clip(min=0)  # solve linear * x + quadratic * x**2 = excess
        root = _multiply_add(self.linear * self.linear, self.quadratic, 4 * excess) ** 0.5
        return (2 * unit * excess / (self.linear + root)).clip(max=max_dbz).clip(max=self.ceiling_dbz)


def _multiply_add(base: Any, factor: Any, x: Any) -> Any:
    """Tensors do this in one pass, and it is a forecast's innermost loop."""
    return base.addcmul(factor, x) if hasattr(x, "addcmul") else base + factor * x
