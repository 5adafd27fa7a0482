"""How the rain at a place, observed and forecast, measures up to a rule.

Times are seconds from the issue time. Rain is taken to fall evenly between the times at which it is known.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from raincast_service.geo.grid import Floats
from raincast_service.region.places import Rule

# Hysteresis: a warning holds while this share of its depth keeps this share of its chance. The depth has to
# give way too, because the chance from a model with no distribution is either 0 or 1.
HOLD_DEPTH, HOLD_CHANCE = 0.8, 0.5
# With less of a place known, in space or in time, an absence of rain says too little.
MIN_COVERED_SHARE = 0.75
ROUNDING_MM = 1e-4  # a depth that is exactly the rule's reaches it, whatever float32 has made of the sum


class Assessment(NamedTuple):
    covered_share: float  # the least of: now, the rule's minutes up to now, and the forecast
    met: bool = False
    holds: bool = False  # it is met, or near enough for a warning to stay
    chance: float = 0
    expected: float | None = None  # when the depth is reached: the median of the members in which it is
    fallen: tuple[tuple[float, float], ...] = ()  # past times, each with the mm in the minutes up to it


@dataclass(frozen=True)
class Rainfall:
    """The mean depths of some places around one issue time. What is not known adds nothing to them."""

    edges: tuple[float, ...]  # of the past periods, rising to 0
    past_mm: Floats  # (place, period)
    past_covered: Floats  # (place, period)
    covered_now: Floats  # (place,): in the newest scan
    step: int
    # (place, lead): the expected depth since the issue time, and the share of the place that it is known for.
    # Only the middle lead and the last are looked at, so those two will do.
    expected_mm: Floats
    forecast_covered: Floats
    # (place,): the share that is not in a likely outage. Rain that is seen there can still raise a warning.
    trusted: Floats | None = None

    def shortcut(self, place: int, rule: Rule, members: int, *, warned: bool) -> Assessment | None:
        """The assessment, if it can be had without drawing members, as it mostly can."""
        depths, covered = self._recent(rule.minutes)
        if (lacking := rule.depth_mm - ROUNDING_MM - depths[place]) <= 0:
            return self.assess(place, rule, np.zeros((1, 1)))
        if warned or self._most_expected[place] > min_expected_share(rule.chance, members) * lacking:
            return None
        return Assessment(covered[place])

    def assess(self, place: int, rule: Rule, members_mm: Floats) -> Assessment:
        """`members_mm` is the place's forecast depth in each step, as (member, lead)."""
        ends, shares = _windows(self.edges, self.step, members_mm.shape[1], rule.minutes * 60)
        periods = len(self.edges) - 1
        fallen = self.past_mm[place] @ shares[:periods] + ROUNDING_MM  # (window,)
        depths = (fallen + np.nan_to_num(members_mm) @ shares[periods:])[:, ends >= 0]  # (member, window)
        reached = depths >= rule.depth_mm
        firsts = np.sort(ends[ends >= 0][reached.argmax(axis=1)][reached.any(axis=1)])
        chance = len(firsts) / len(members_mm)
        near = (depths.max(axis=1) >= HOLD_DEPTH * rule.depth_mm).mean()
        # Gaps in time can only hide rain, so they stop no warning. A corner does not speak for a catchment.
        seen = bool(self.covered_now[place] >= MIN_COVERED_SHARE)
        return Assessment(
            covered_share=self._recent(rule.minutes)[1][place],
            met=seen and chance >= rule.chance,
            holds=seen and bool(near >= HOLD_CHANCE * rule.chance),
            chance=chance,
            expected=float(firsts[(len(firsts) - 1) // 2]) if chance else None,
            fallen=tuple(zip(ends[ends <= 0].tolist(), fallen[ends <= 0].tolist(), strict=True)),
        )

    def _recent(self, minutes: int) -> tuple[list[float], list[float]]:
        """Each place's depth in the last `minutes`, and its covered share for a rule of that length."""
        if minutes not in self._recents:
            edges = np.array(self.edges)
            seconds = np.diff(edges.clip(min=-60 * minutes))
            # Near an edge that rain comes in over, the last leads are never known.
            ahead = self.forecast_covered[:, (self.forecast_covered.shape[1] - 1) // 2]
            covered = [self.past_covered @ seconds / (60 * minutes), self.covered_now, ahead]
            covered += [] if self.trusted is None else [self.trusted]
            depths = self.past_mm @ (seconds / np.diff(edges))
            self._recents[minutes] = depths.tolist(), np.min(covered, axis=0).round(4).tolist()
        return self._recents[minutes]

    @cached_property
    def _most_expected(self) -> list[float]:
        """Where the last lead knows less of a place than the scan, its depth says nothing of the rest."""
        whole = self.forecast_covered[:, -1] > self.covered_now - 0.01
        return np.where(whole, self.expected_mm[:, -1], np.inf).tolist()

    @cached_property
    def _recents(self) -> dict[int, tuple[list[float], list[float]]]:
        return {}


def min_expected_share(chance: float, members: int) -> float:
    """Of a depth, the share that has to be expected before that many members can reach it with `chance`.

    Markov's inequality gives `chance` itself. But members are a sample, and one or two of them can lie far
    above any expected depth. The line keeps below every case of the validation storms, with 20 members.
    """
    chance *= min(members / 20, 1)
    return max(min(chance, 1.5 * (chance - 0.1), 0.75), 0)


@lru_cache(maxsize=64)
def _windows(past: tuple[float, ...], step: int, leads: int, seconds: int) -> tuple[Floats, Floats]:
    """The ends of the windows to try, and the share of each period that is in each, as (period, window).

    The wettest window has one of its two ends on the edge of a period.
    """
    edges = np.concatenate([past, step * np.arange(1, leads + 1)])
    ends = np.union1d(edges, edges + seconds)
    ends = ends[ends <= edges[-1]]
    overlaps = np.diff(edges[:, None].clip(ends - seconds, ends), axis=0)
    return ends, overlaps / np.diff(edges)[:, None]
