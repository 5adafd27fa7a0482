"""The life of a warning: raised once, held, perhaps unknown for a while, and then cleared.

Nothing here touches Redis. The JSON of these records is part of the stored format.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, computed_field

from raincast_service.region.assessment import MIN_COVERED_SHARE, Assessment
from raincast_service.region.places import Place, Rule
from raincast_service.region.records import token, utc
from raincast_service.region.staleness import is_stale
from raincast_service.region.state import Region

# A warning clears once it has failed to hold for this long. Forecasts are not counted, because one can be
# made again, and because a feed with a short step would clear after a minute's lull.
CLEAR_AFTER = timedelta(minutes=10)

Reason = Literal["stale", "rejected", "vanished", "no_forecast", "coverage", "outside", "pending"]
REASONS: dict[Reason, str] = {
    "stale": "the forecast is out of date",
    "rejected": "the newest scan cannot be believed",
    "vanished": "the rain vanished at once, and no echo has come since",
    "no_forecast": "there is no forecast",
    "coverage": "too little of the place is covered",
    "outside": "the place is not on the radar's grid",
    "pending": "the place has yet to be assessed",
}


def why_blind(region: Region, issued: int | None = None) -> Reason | None:
    """Why the forecast that was issued then, or else the newest, now says nothing of any place."""
    found = [record for record in region.forecasts if record.time == issued]
    if not (record := region.forecast if issued is None else next(iter(found), None)):
        return "no_forecast"
    if is_stale(region, record):
        return "stale"
    return "rejected" if region.frames[-1].missing else None


class RainWarning(BaseModel):
    id: str = Field(default_factory=token)
    region: str
    place: str
    rule: Rule
    state: Literal["active", "unknown", "cleared", "withdrawn"] = "active"
    reason: Reason | None = Field(None, description="Why the state is unknown.")
    chance: float | None = Field(None, description="By the forecast of `issued_at`. Null while unknown.")
    expected_at: datetime | None = Field(None, description="When the depth is reached, if it is.")
    since: datetime = Field(description="The issue time of the forecast that raised it.")
    issued_at: datetime = Field(description="Of the last forecast that it was assessed by.")
    easing_since: datetime | None = Field(None, description="Since when it has not held.")
    ended_at: datetime | None = None
    covered_share: float = Field(1, description="The least that it has had.")
    observed_mm: float = Field(0, description="The most that has fallen within the rule's minutes.")
    reached_at: datetime | None = Field(None, description="When the observed depth reached the rule's.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["hit", "false_alarm", "unverified"] | None:
        """Whether the depth fell. Null while that is open, and unverified if some of the rain went unseen."""
        if self.reached_at:
            return "hit"
        if self.state == "cleared" and self.covered_share >= MIN_COVERED_SHARE:
            return "false_alarm"
        return "unverified" if self.ended_at else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The warning in a sentence, as plain text."""
        rain = f"{self.rule.depth_mm:g} mm within {self.rule.minutes} minutes"
        if self.state != "active":
            cause = f": {REASONS[self.reason]}" if self.reason else ""
            return f"{self.place}: the warning of {rain} is {self.state}{cause}"
        if self.expected_at == self.issued_at:
            return f"{self.place}: {rain} has fallen"
        when = f", around {self.expected_at:%H:%M} UTC" if self.expected_at else ""
        return f"{self.place}: {self.chance:.0%} chance of {rain}{when}"

    def lose(self, reason: Reason) -> None:
        self.state, self.reason = "unknown", reason
        self.chance = self.expected_at = self.easing_since = None

    def follow(self, found: Assessment, issued_at: datetime) -> None:
        """Take in one forecast's assessment."""
        self._observe(found, issued_at)
        if found.holds:
            self.state, self.reason, self.easing_since = "active", None, None
        elif found.covered_share < MIN_COVERED_SHARE:
            self.lose("coverage")
        else:
            self.easing_since = min(self.easing_since or issued_at, issued_at)
            if issued_at - self.easing_since >= CLEAR_AFTER:
                self.state, self.reason, self.ended_at = "cleared", None, issued_at
        if self.state != "unknown":
            self.chance = round(found.chance, 4)
            self.expected_at = None if found.expected is None else _after(issued_at, found.expected)

    def _observe(self, found: Assessment, issued_at: datetime) -> None:
        for seconds, mm in found.fallen:
            if (time := _after(issued_at, seconds)) >= self.issued_at:
                self.observed_mm = max(self.observed_mm, round(mm, 2))
                if mm >= self.rule.depth_mm:
                    self.reached_at = self.reached_at or time
        self.issued_at, self.covered_share = issued_at, min(self.covered_share, found.covered_share)


def _after(moment: datetime, seconds: float) -> datetime:
    return moment + timedelta(seconds=round(seconds))


class Change(NamedTuple):
    kind: Literal["raised", "unknown", "resumed", "cleared", "withdrawn"]
    warning: RainWarning


# For each place, an assessment of each of its rules. None for a place that is not on the grid.
Findings = Mapping[str, Mapping[Rule, Assessment] | None]


class Watch(BaseModel):
    """Where a region's places stand. Each method returns the changes that it made."""

    region: str
    places_version: str | None = None
    issued_at: int | None = None  # of the forecast that was last assessed
    blind: Reason | None = "pending"  # why nothing can be said of any place
    interrupted: bool = False  # forecasts were coming, and have stopped
    vanished: bool = False  # see `note_outage`
    raised: int = 0
    warnings: list[RainWarning] = []  # in force
    unknown: dict[str, Reason] = {}  # the places of which nothing can be said, when the region is not blind

    @property
    def text(self) -> str:
        if self.blind:
            return f"No warnings can be given for region {self.region}: {REASONS[self.blind]}"
        return f"The places of region {self.region} are being watched"

    def note_outage(self, region: Region) -> None:
        """An outage with no echo at all blinds the region until one comes. See also `outages`."""
        if not region.frames:
            self.vanished = False
        elif (newest := region.frames[-1]).missing:
            self.vanished |= newest.fault == "vanished"
        else:
            self.vanished &= (newest.max_dbz or 0) <= 0

    def why_blind(self, region: Region, issued: int | None = None) -> Reason | None:
        if self.vanished and region.frames and not region.frames[-1].missing:
            return "vanished"
        return why_blind(region, issued)

    def review(self, issued: int, findings: Findings) -> list[Change]:
        """Follow the forecast that was issued then. It does no harm to do that twice."""
        self.issued_at, self.blind, self.interrupted, self.unknown = issued, None, False, {}
        held = {(warning.place, warning.rule): warning for warning in self.warnings}
        before, issued_at = self._states(), utc(issued)
        for place, assessments in findings.items():
            if assessments is None:
                self.unknown[place] = "outside"
                continue
            for rule, found in assessments.items():
                warning = held.get((place, rule)) if held else None
                if not warning and found.met:
                    warning = RainWarning(
                        region=self.region, place=place, rule=rule, since=issued_at, issued_at=issued_at
                    )
                    self.warnings.append(warning)
                    self.raised += 1
                if warning:
                    warning.follow(found, issued_at)
                elif found.covered_share < MIN_COVERED_SHARE:
                    self.unknown[place] = "coverage"
        for warning in self.warnings:
            if self.unknown.get(warning.place) == "outside":
                warning.lose("outside")
        return self._changes(before)

    def lose(self, reason: Reason) -> list[Change]:
        """Nothing can be said until the next review. One rejected scan is not yet an interruption."""
        self.blind = reason
        self.interrupted |= self.issued_at is not None and reason != "rejected"
        before = self._states()
        for warning in self.warnings:
            warning.lose(reason)
        return self._changes(before)

    def edit(self, old: Mapping[str, Place], new: Mapping[str, Place], now: datetime) -> list[Change]:
        """A warning whose rule or outline has gone is withdrawn, which says nothing of the rain."""
        self.places_version, before = token(), self._states()
        self.unknown = {name: reason for name, reason in self.unknown.items() if name in new}
        self.unknown |= {name: "pending" for name, place in new.items() if old.get(name) != place}
        if not new:
            self.issued_at, self.blind, self.interrupted = None, "pending", False
        for warning in self.warnings:
            place = new.get(warning.place)
            if not (place and warning.rule in place.rules and place.outline == old[warning.place].outline):
                warning.state, warning.reason, warning.ended_at = "withdrawn", None, now
        return self._changes(before)

    def _states(self) -> dict[str, str]:
        return {warning.id: warning.state for warning in self.warnings}

    def _changes(self, before: Mapping[str, str]) -> list[Change]:
        """Also lets go of the warnings that have ended."""
        changes = []
        for warning in self.warnings:
            if warning.id not in before:
                changes.append(Change("raised", warning.model_copy()))
            elif (state := warning.state) != before[warning.id]:
                changes.append(Change("resumed" if state == "active" else state, warning.model_copy()))
        self.warnings = [warning for warning in self.warnings if not warning.ended_at]
        return changes
