"""Where a region's places stand: its warnings in force, and what cannot be judged.

Nothing here touches Redis. The JSON of a `Watch` is part of the stored format. Times are Unix seconds. A
`clock` is the present by Redis's clock, which all processes share.
"""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from raincast import cadence
from raincast_service.region.records import ForecastRecord, token, utc
from raincast_service.region.staleness import STALE_STEPS
from raincast_service.region.state import FORMAT, NotFound, Region
from raincast_service.warnings.rules.assessment import Assessment
from raincast_service.warnings.rules.places import Level, Place, Rule, successors
from raincast_service.warnings.rules.warning import (
    NEWS,
    REASONS,
    Acknowledgement,
    Change,
    RainWarning,
    Reason,
)

# A late forecast is used until its last lead has passed, or up to this delay if that is longer.
ALLOWED_DELAY_SECONDS = 30 * 60
UNOBSERVED_SECONDS = 30 * 60  # for a place, before a message says so
NAMED_PLACES = 5  # in the text of a message

# For each place, an assessment of each of its rules. None for a place that is not on the grid.
Findings = Mapping[str, Mapping[Rule, Assessment] | None]


class WarningChange(NamedTuple):
    kind: Change
    warning: RainWarning


class Notice(NamedTuple):
    """That a region, or some of its places, can no longer be watched, or can be again."""

    kind: Literal["interrupted", "resumed"]
    reason: Reason | None
    places: list[str] | None  # None for the whole region
    text: str


class _Standing(NamedTuple):
    """What a warning's changes are told from."""

    state: str
    reached: bool
    level: Level


class Unjudged(BaseModel):
    reason: Reason
    rules: list[Rule] = []  # those that it concerns, unless it concerns the place as such


class Watch(BaseModel):
    """Each method that changes warnings returns the changes."""

    format: int = FORMAT
    region: str
    places_version: str | None = None
    raised: int = 0
    exercise: bool = False
    warnings: list[RainWarning] = []  # in force
    unknown: dict[str, list[Unjudged]] = {}  # by place; it does not apply while the region is blind

    issued_at: int | None = None  # of the forecast that was last assessed
    renewed_at: float = 0  # the clock when it first was
    delay_seconds: int | None = None  # the age of the newest scan when it was assessed
    blind: Reason | None = "pending"  # why nothing can be said of any place
    interrupted: bool = False  # it has been blind for long enough to say so
    unobserved_since: dict[str, int] = {}
    reported_unobserved: list[str] = []

    counted_until: int | None = None  # the newest scan whose rain was assessed
    settled_until: int | None = None  # up to when no scan could change that rain any more
    # Rain raises no warning if it fell before the watch began, before its place was last changed, or while
    # an earlier warning recorded it.
    began: int = 0
    edited_at: dict[str, int] = {}
    ended_hits: list[tuple[str, Rule, int]] = []

    notices: list[Notice] = Field([], exclude=True)  # that have come up since it was read

    def mark(self, *, exercise: bool) -> None:
        self.exercise = exercise
        for warning in self.warnings:
            if warning.exercise != exercise:
                warning.exercise = exercise

    def acknowledge(self, warning_id: str, by: str, now: datetime) -> list[WarningChange]:
        """The first acknowledgement stands."""
        warning = self.find(warning_id)
        if warning.acknowledged:
            return []
        warning.acknowledged = Acknowledgement(by=by, at=now)
        return [WarningChange("acknowledged", warning.model_copy())]

    def find(self, warning_id: str) -> RainWarning:
        for warning in self.warnings:
            if warning.id == warning_id:
                return warning
        raise NotFound(
            f"region {self.region!r} has no warning {warning_id[:80]!r} in force; it may have ended"
        )

    def expires_at(self, region: Region) -> float:
        """The clock at which the next forecast is overdue."""
        if self.issued_at is None:
            return math.inf
        if not (record := self._record(region)):
            return 0
        return math.inf if region.settings.replay else self.renewed_at + STALE_STEPS * record.step

    def why_blind(self, region: Region, clock: float) -> Reason | None:
        """Why the last assessment now says nothing of any place."""
        if self.interrupted and region.frames:
            return self.blind
        if not (region.forecast if self.issued_at is None else self._record(region)):
            return "rejected" if region.frames and region.frames[-1].missing else "no_forecast"
        if clock > self.expires_at(region):
            return "stale"
        return "rejected" if region.frames[-1].missing else self.blind

    def why_unusable(self, region: Region, clock: float) -> Reason | None:
        """Why the region's newest forecast cannot be assessed."""
        newest, record = region.frames[-1], region.forecast
        if newest.missing:
            return "rejected"
        if not (record and cadence.same_scan(record.time, newest.time)):
            return "no_forecast"
        if region.settings.replay:
            return None
        arrived = self._arrival(record, clock)
        allowed = max(ALLOWED_DELAY_SECONDS, max(len(record.leads), STALE_STEPS) * record.step)
        is_stale = arrived - record.time > allowed or clock - arrived > STALE_STEPS * record.step
        return "stale" if is_stale else None

    def assess(
        self, region: Region, findings: Findings, clock: float, earlier: Mapping[int, Findings]
    ) -> list[WarningChange]:
        """Follow the region's newest scan, and its forecast if that can be used. Twice does no harm.

        `earlier` has the fallen rain by the times of some scans before it, which `findings` cannot tell.
        """
        now, record = region.frames[-1].time, region.forecast
        reason = self.why_unusable(region, clock)
        arrived = clock if reason or not record else self._arrival(record, clock)
        self.delay_seconds = None if region.settings.replay else max(round(arrived - now), 0)
        changes = [
            change
            for time, found in {**earlier, now: findings}.items()
            for change in self.note_fallen(time, found)
        ]
        if reason or not record:
            return changes + self.lose(reason or "no_forecast", region)
        self.renewed_at = arrived
        return changes + self.review(record.time, findings)

    def note_fallen(self, now: int, findings: Findings) -> list[WarningChange]:
        """Record the rain that has fallen, and raise a warning wherever it meets a rule."""
        held, before, moment = self._held(), self._states(), utc(now)
        for place, assessments in findings.items():
            for rule, found in (assessments or {}).items():
                warning = held.get((place, rule)) if held else None
                if not warning and found.fallen and (reached := self._first_reached(place, rule, found, now)):
                    warning = self._raise(place, rule, moment)
                    warning.chance, warning.expected_at, warning.reached_at = 1, reached, reached
                if warning:
                    warning.delay_seconds = self.delay_seconds
                    warning.observe(found, moment)
        self.counted_until = now
        return self._changes(before)

    def review(self, issued: int, findings: Findings) -> list[WarningChange]:
        """Follow the forecast that was issued then, after `note_fallen`."""
        if self.interrupted:
            text = f"The places of region {self.region} are being watched"
            self.notices.append(Notice("resumed", None, None, text))
        self.issued_at, self.blind, self.interrupted, self.unknown = issued, None, False, {}
        held, before, moment = self._held(), self._states(), utc(issued)
        for place, assessments in findings.items():
            doubts: dict[Reason, list[Rule]] = {"outside": []} if assessments is None else {}
            for rule, found in (assessments or {}).items():
                warning = held.get((place, rule)) if held else None
                if not warning and found.met:
                    warning = self._raise(place, rule, moment)
                    warning.observe(found, moment)
                if warning:
                    warning.follow(found, moment)
                elif found.doubt:
                    doubts.setdefault(found.doubt, []).append(rule)
            if doubts:
                self.unknown[place] = [Unjudged(reason=why, rules=rules) for why, rules in doubts.items()]
        for warning in self.warnings:
            if warning.place in findings and findings[warning.place] is None:
                warning.lose("outside")
            if warning.ended_at and warning.reached_at:
                self.ended_hits.append((warning.place, warning.rule, issued))
        self._follow_unobserved(issued, findings)
        return self._changes(before)

    def lose(self, reason: Reason, region: Region) -> list[WarningChange]:
        """Nothing can be said until the next review. A scan or two with no forecast are no interruption."""
        scans_since = sum(frame.time > (self.issued_at or 0) for frame in region.buffer)
        has_gone = self.issued_at is not None and not self._record(region)
        if not self.interrupted and (reason in ("stale", "full") or has_gone or scans_since >= STALE_STEPS):
            self.interrupted = True
            text = f"No warnings can be given for region {self.region}: {REASONS[reason]}"
            self.notices.append(Notice("interrupted", reason, None, text))
        self.blind, before = reason, self._states()
        for warning in self.warnings:
            warning.lose(reason)
        return self._changes(before)

    def edit(
        self, old: Mapping[str, Place], new: Mapping[str, Place], counted: int, now: datetime
    ) -> list[WarningChange]:
        """A warning whose rule or outline has gone is withdrawn, which says nothing of the rain.

        A rule whose level or chance has changed is still the same rule.
        `counted` is the time up to which the region's rain has been counted.
        """
        self.places_version, before = token(), self._states()
        changed = [name for name, place in new.items() if old.get(name) != place]
        self.unknown = {name: unjudged for name, unjudged in self.unknown.items() if name in new}
        self.unknown |= {name: [Unjudged(reason="pending")] for name in changed}
        self.reported_unobserved = [name for name in self.reported_unobserved if name in new]
        if old:
            self.edited_at |= dict.fromkeys(changed, counted)
        else:
            self.began = counted
        if not new:
            self.issued_at = self.counted_until = self.settled_until = None
            self.blind, self.interrupted = "pending", False
        heirs = {
            name: successors(place.rules, new[name].rules)
            for name, place in old.items()
            if name in new and new[name].outline == place.outline
        }
        self.ended_hits = [
            (name, heirs.get(name, {}).get(rule, rule), ended) for name, rule, ended in self.ended_hits
        ]
        for warning in self.warnings:
            if rule := heirs.get(warning.place, {}).get(warning.rule):
                warning.rule = rule
            else:
                warning.state, warning.reason, warning.ended_at = "withdrawn", None, now
        return self._changes(before)

    def settle(self, settled: int, since: int, until: int) -> None:
        """Before windows that end from `since` to `until` are assessed. Times outside those are forgotten."""
        self.settled_until = settled
        self.began = self.began if self.began <= until else 0
        self.edited_at = {place: time for place, time in self.edited_at.items() if since <= time <= until}
        self.ended_hits = [hit for hit in self.ended_hits if since <= hit[2] <= until]

    def _record(self, region: Region) -> ForecastRecord | None:
        return next((record for record in region.forecasts if record.time == self.issued_at), None)

    def _arrival(self, record: ForecastRecord, clock: float) -> float:
        """When a forecast reached the watch. The first one may have been there long before any place was."""
        if self.issued_at is None:
            return min(clock, record.made_at)
        return self.renewed_at if record.time == self.issued_at else clock

    def _first_reached(self, place: str, rule: Rule, found: Assessment, now: int) -> datetime | None:
        """The end of the first window that meets the rule, and that no warning has been raised for."""
        if not (ends := [one.end for one in found.fallen if one.depth_mm >= rule.depth_mm]):
            return None
        recorded = [time + 1 for name, its_rule, time in self.ended_hits if (name, its_rule) == (place, rule)]
        first = min(max(self.began, self.edited_at.get(place, 0), *recorded), now)
        return next((utc(end) for end in ends if end >= first), None)

    def _raise(self, place: str, rule: Rule, now: datetime) -> RainWarning:
        warning = RainWarning(region=self.region, place=place, rule=rule, since=now, issued_at=now)
        warning.delay_seconds, warning.exercise = self.delay_seconds, self.exercise
        self.warnings.append(warning)
        self.raised += 1
        return warning

    def _follow_unobserved(self, now: int, findings: Findings) -> None:
        """One notice for the places that have been unobserved for long, and one for those that are back."""
        self.unobserved_since = {
            place: min(self.unobserved_since.get(place, now), now)
            for place, assessments in findings.items()
            if not (assessments and next(iter(assessments.values())).observed)
        }
        reported = set(self.reported_unobserved)
        lasting = {
            place for place, since in self.unobserved_since.items() if now - since >= UNOBSERVED_SECONDS
        }
        if lost := sorted(lasting - reported):
            text = (
                f"The radar of region {self.region} is blind at {_listed(lost)}, so no warnings can be given"
            )
            self.notices.append(Notice("interrupted", "coverage", lost, text))
        if back := sorted(reported - self.unobserved_since.keys()):
            text = f"The radar of region {self.region} observes {_listed(back)} again"
            self.notices.append(Notice("resumed", None, back, text))
        self.reported_unobserved = sorted(reported.union(lost).difference(back))

    def _held(self) -> dict[tuple[str, Rule], RainWarning]:
        return {(warning.place, warning.rule): warning for warning in self.warnings}

    def _states(self) -> dict[str, _Standing]:
        return {one.id: _Standing(one.state, bool(one.reached_at), one.rule.level) for one in self.warnings}

    def _changes(self, before: Mapping[str, _Standing]) -> list[WarningChange]:
        """Also lets go of the warnings that have ended."""
        changes, sent = [], datetime.now(UTC).replace(microsecond=0)
        for warning in self.warnings:
            for kind in _kinds(warning, before.get(warning.id)):
                if kind in NEWS:
                    warning.note(kind, sent)
                changes.append(WarningChange(kind, warning.model_copy()))
        self.warnings = [warning for warning in self.warnings if not warning.ended_at]
        return changes


def _kinds(warning: RainWarning, before: _Standing | None) -> Iterator[Change]:
    if before is None:
        yield "raised"
    elif warning.rule.level != before.level:
        yield "changed"
    if warning.reached_at and not (before and before.reached):
        yield "reached"
    if before and warning.state != before.state:
        yield "resumed" if warning.state == "active" else warning.state


def _listed(places: list[str]) -> str:
    more = len(places) - NAMED_PLACES
    return ", ".join(places[:NAMED_PLACES]) + (f" and {more} more" if more > 0 else "")
