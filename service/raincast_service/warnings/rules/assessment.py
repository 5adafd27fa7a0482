"""How the rain at a place, observed and forecast, measures up to a rule.

A window is a stretch of the rule's minutes. Rain is taken to fall evenly within a step.
Times are Unix seconds.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from raincast_service.geo.grid import Floats
from raincast_service.totals.rules.accumulations import HOUR
from raincast_service.warnings.rules.place_rain import PlaceRain
from raincast_service.warnings.rules.places import Rule

# A warning holds while this share of the depth that is still lacking keeps this share of the rule's chance.
# The depth has to give way too, because the chance from a model with no distribution is either 0 or 1.
HOLD_DEPTH, HOLD_CHANCE = 0.8, 0.5
# With less of a place known, in space or in time, an absence of rain says too little.
MIN_COVERED_SHARE = 0.75
# Time that was not observed may have had this rate. It is that of the default hail cap.
GAP_MM_H = 100
ROUNDING_MM = 1e-4  # a depth that is exactly the rule's reaches it, whatever float32 has made of the sum

Doubt = Literal["coverage", "gap", "coarse", "unreachable"]


class Fallen(NamedTuple):
    """The rain of one window in the past."""

    end: float
    depth_mm: float  # what is known to have fallen
    most_mm: float  # with what gaps and coarse periods could hide
    covered_share: float


class Assessment(NamedTuple):
    covered_share: float  # the least of: now, the rule's minutes up to now, and the forecast
    doubt: Doubt | None = None  # why the place cannot be called quiet under this rule
    observed: bool = True  # enough of the place is in the newest scan
    fallen: tuple[Fallen, ...] = ()  # oldest first; left out where it neither raises nor concerns a warning
    met: bool = False
    holds: bool = False  # it is met, or near enough for a warning to stay
    chance: float = 0
    expected: float | None = None  # when the depth is reached: the median of the members in which it is


class Outlook(NamedTuple):
    """What a forecast says of each place before any member is drawn, as (place,) arrays."""

    step: int
    expected_mm: Floats  # by the last lead
    # The shares of the place that are known. The last leads never are near an edge that rain comes in over,
    # so the middle one decides whether the place is covered.
    covered_halfway: Floats
    covered_at_end: Floats


class _Past(NamedTuple):
    """The windows of one length that end up to now."""

    ends: Floats
    values: Floats  # (place, window, value), in the order of `Fallen`
    # For each place. They are lists because most assessments need nothing else, and lists are quick to index.
    peak_mm: list[float]
    now_mm: list[float]
    coarse_now_mm: list[float]  # if coarse periods had all their rain within the window
    most_now_mm: list[float]
    covered_share: list[float]  # as in `Assessment`


class _Ahead(NamedTuple):
    """The windows of one length that end from now to the last lead."""

    ends: Floats
    fallen_mm: Floats  # (place, window)
    lead_shares: Floats  # (lead, window): how much of each lead lies within each window


@dataclass(frozen=True)
class Rainfall:
    """The rain of some places around the time of the newest scan."""

    now: int
    past: PlaceRain
    covered_now: Floats  # (place,): in the newest scan
    outlook: Outlook | None
    first_end: int  # of the past windows that are looked at
    began: int  # when the region's record starts; the time before it is uncovered, but is not a gap
    max_mm_h: float = math.inf  # the highest rate that the feed can show
    _pasts: dict[int, _Past] = field(default_factory=dict)
    _aheads: dict[int, _Ahead] = field(default_factory=dict)

    def shortcut(self, place: int, rule: Rule, members: int, *, warned: bool) -> Assessment | None:
        """The assessment, if it can be had without drawing members, as it mostly can."""
        lacking = rule.depth_mm - self._past(rule.minutes).now_mm[place]
        if lacking <= 0:
            found = self.observed(place, rule, warned=warned)
            return found._replace(met=found.observed, holds=found.observed, chance=1, expected=self.now)
        if self.outlook and (
            warned or self._most_expected[place] > lacking * min_expected_share(rule.chance, members)
        ):
            return None
        return self.observed(place, rule, warned=warned)

    def assess(self, place: int, rule: Rule, members_mm: Floats, *, warned: bool) -> Assessment:
        """`members_mm` is the place's forecast depth in each step, as (member, lead)."""
        ends, fallen_mm, lead_shares = self._ahead(rule.minutes, members_mm.shape[1])
        lacking = rule.depth_mm - fallen_mm[place]  # (window,)
        coming = np.fmax(members_mm, 0) @ lead_shares  # (member, window)
        reached = coming >= lacking
        firsts = np.sort(ends[reached.argmax(axis=1)][reached.any(axis=1)])
        chance = len(firsts) / len(members_mm)
        near = (coming >= HOLD_DEPTH * lacking).any(axis=1).mean()
        found = self.observed(place, rule, warned=warned or chance >= rule.chance)
        # A forecast for a small part of a catchment says too little about the mean over all of it.
        return found._replace(
            met=found.observed and chance >= rule.chance,
            holds=found.observed and bool(near >= HOLD_CHANCE * rule.chance),
            chance=chance,
            expected=float(firsts[(len(firsts) - 1) // 2]) if chance else None,
        )

    def comes_near(self, place: int, rule: Rule, sample_mm: Floats) -> bool:
        """Whether a warning would hold by a rough sample of the members."""
        _, fallen_mm, lead_shares = self._ahead(rule.minutes, sample_mm.shape[1])
        near = np.fmax(sample_mm, 0) @ lead_shares >= HOLD_DEPTH * (rule.depth_mm - fallen_mm[place])
        return bool(near.any(axis=1).mean() >= HOLD_CHANCE * rule.chance)

    def observed(self, place: int, rule: Rule, *, warned: bool) -> Assessment:
        """The part of an assessment that needs no members."""
        past = self._past(rule.minutes)
        doubt: Doubt | None = None
        if not rule.can_be_met(self.max_mm_h):
            doubt = "unreachable"
        elif past.covered_share[place] < MIN_COVERED_SHARE:
            doubt = "coverage"
        elif past.now_mm[place] < rule.depth_mm <= past.most_now_mm[place]:
            doubt = "coarse" if past.coarse_now_mm[place] >= rule.depth_mm else "gap"
        fallen: tuple[Fallen, ...] = ()
        if warned or past.peak_mm[place] >= rule.depth_mm:
            windows = zip(past.ends.tolist(), past.values[place].tolist(), strict=True)
            fallen = tuple(Fallen(end, *values) for end, values in windows)
        return Assessment(past.covered_share[place], doubt, self._is_observed[place], fallen)

    def _past(self, minutes: int) -> _Past:
        if minutes not in self._pasts:
            seconds = 60 * minutes
            ends = self._window_ends(self._edges, seconds, self.first_end, self.now)
            within = self._seconds_within(ends, seconds)
            least_mm, coarse_mm = self._depths(within)
            gap_seconds = (ends - self.began).clip(0, seconds) - self._watched @ within
            most_mm = coarse_mm + gap_seconds.clip(min=0) * (min(GAP_MM_H, self.max_mm_h) / HOUR)
            covered = (self.past.covered @ within / seconds).round(4)
            shares = [
                covered[:, -1],
                self.covered_now,
                *([self.outlook.covered_halfway] if self.outlook else []),
            ]
            self._pasts[minutes] = _Past(
                ends,
                np.stack([least_mm, most_mm, covered], axis=-1),
                least_mm.max(axis=1).tolist(),
                least_mm[:, -1].tolist(),
                coarse_mm[:, -1].tolist(),
                most_mm[:, -1].tolist(),
                np.min(shares, axis=0).round(4).tolist(),
            )
        return self._pasts[minutes]

    def _ahead(self, minutes: int, leads: int) -> _Ahead:
        assert self.outlook
        if minutes not in self._aheads:
            seconds, step = 60 * minutes, self.outlook.step
            edges = self.now + step * np.arange(leads + 1)
            ends = self._window_ends(np.union1d(self._edges, edges), seconds, self.now, int(edges[-1]))
            lead_shares = np.diff(edges[:, None].clip(ends - seconds, ends), axis=0) / step
            self._aheads[minutes] = _Ahead(
                ends, self._depths(self._seconds_within(ends, seconds))[0], lead_shares
            )
        return self._aheads[minutes]

    @staticmethod
    def _window_ends(edges: Floats, seconds: int, first: int, last: int) -> Floats:
        """The wettest window starts or ends on the edge of a period, so no others need to be tried."""
        ends = np.union1d(edges, edges + seconds)
        return ends[(first <= ends) & (ends <= last)]

    def _seconds_within(self, ends: Floats, seconds: int) -> Floats:
        """Of each past period in each window, as (period, window)."""
        starts, stops = (
            self.past.periods[side][:, None].clip(ends - seconds, ends) for side in ("start", "end")
        )
        return (stops - starts).astype(float)

    def _depths(self, within: Floats) -> tuple[Floats, Floats]:
        """(place, window) mm: without the coarse periods that a window cuts through, and with all of them."""
        periods = self.past.periods[:, None]
        length = periods["end"] - periods["start"]
        is_cut = periods["coarse"] & (within > 0) & (within < length)
        least = self._known_mm_h @ np.where(is_cut, 0, within) / HOUR + ROUNDING_MM
        return least, least + self._known_mm_h @ (is_cut * length) / HOUR if is_cut.any() else least

    @cached_property
    def _edges(self) -> Floats:
        return np.unique([*self.past.periods["start"], *self.past.periods["end"], self.now])

    @cached_property
    def _counted(self) -> Floats:
        """(place, period): the share of a place that its rain is taken to hold for.

        That is all of it if most was observed, and otherwise only the part that was.
        """
        return np.where(self.past.covered >= MIN_COVERED_SHARE, 1, self.past.covered)

    @cached_property
    def _known_mm_h(self) -> Floats:
        return self.past.mm_h * self._counted

    @cached_property
    def _watched(self) -> Floats:
        """(place, period): the share that is no gap. A whole hour may have one though most was observed."""
        usual = self.covered_now.clip(min=MIN_COVERED_SHARE)[:, None]
        return np.where(self.past.periods["coarse"], (self.past.covered / usual).clip(max=1), self._counted)

    @cached_property
    def _is_observed(self) -> list[bool]:
        return (self.covered_now >= MIN_COVERED_SHARE).tolist()

    @cached_property
    def _most_expected(self) -> list[float]:
        """Where the last lead knows less of a place than the scan, its depth says nothing of the rest."""
        assert self.outlook
        whole = self.outlook.covered_at_end > self.covered_now - 0.01
        return np.where(whole, self.outlook.expected_mm, np.inf).tolist()


def min_expected_share(chance: float, members: int) -> float:
    """Of a depth, the share that has to be expected before that many members can reach it with `chance`.

    Markov's inequality gives `chance` itself. But members are a sample, and one or two of them can lie far
    above the expected depth, so low chances get a lower share. With 20 members, no rule in the validation
    storms was met with less expected than this.
    """
    chance *= min(members / 20, 1)
    return max(min(chance, 1.5 * (chance - 0.1), 0.75), 0)
