"""How some warnings did against the rain that fell."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Literal, Self

from raincast_service.warnings.rules.warning import RainWarning

Verdict = Literal["hit", "miss", "false_alarm", "unverified", "open"]


def verdict(warning: RainWarning) -> Verdict:
    """Rain that meets a rule always raises a warning, so a miss is a warning that gave no notice."""
    if warning.outcome == "hit":
        return "hit" if warning.notice_minutes else "miss"
    return warning.outcome or "open"


@dataclass(frozen=True)
class Tally:
    counts: Counter[Verdict]
    notices: list[float]  # of the hits, in minutes

    @classmethod
    def of(cls, warnings: Iterable[RainWarning]) -> Self:
        warnings = list(warnings)
        notices = [warning.notice_minutes for warning in warnings if warning.notice_minutes]
        return cls(Counter(map(verdict, warnings)), notices)

    @property
    def met(self) -> int:
        return self.counts["hit"] + self.counts["miss"]

    @property
    def median_notice(self) -> float | None:
        return median(self.notices) if self.notices else None
