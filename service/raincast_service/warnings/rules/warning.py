"""The life of a warning: raised once, held, perhaps unknown for a while, and then cleared.

Nothing here touches Redis. The JSON of a warning is part of the stored format.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from raincast_service.region.records import token, utc
from raincast_service.warnings.rules.assessment import MIN_COVERED_SHARE, Assessment, Doubt
from raincast_service.warnings.rules.places import RANKS, Level, Rule

# A warning clears once it has failed to hold for this long. Forecasts are not counted, because one can be
# made again, and because a feed with a short step would clear after a minute's lull.
CLEAR_AFTER = timedelta(minutes=10)
STATED_DELAY_SECONDS = 300  # a warning's text mentions a longer one

Reason = Literal["stale", "rejected", "no_forecast", "full", "outside", "pending", "easing", Doubt]
REASONS: dict[Reason, str] = {
    "stale": "the forecast is out of date",
    "rejected": "the newest scan cannot be believed",
    "no_forecast": "there is no forecast",
    "full": "Redis is full, so no scan can be stored",
    "outside": "the place is not on the radar's grid",
    "pending": "the place has yet to be assessed",
    "easing": "the place is observed again, and has yet to be calm for 10 minutes",
    "coverage": "too little of the place, or of the rule's minutes, is covered",
    "gap": "a gap in the radar's record could hide that depth",
    "coarse": "the older rain is held only by the hour, which is too coarse to decide",
    "unreachable": "the hail cap of the region's Z-R relation never lets that much rain be measured",
}


EXERCISE = "EXERCISE: "  # starts every text of a drill

Change = Literal["raised", "reached", "changed", "acknowledged", "unknown", "resumed", "cleared", "withdrawn"]
# The changes that people are told of. A warning stays in force through the others.
NEWS: tuple[Change, ...] = ("raised", "reached", "changed", "cleared", "withdrawn")


class Acknowledgement(BaseModel):
    by: str
    at: datetime


class Alert(BaseModel):
    """A warning as it stood at one of its changes."""

    change: Change
    sent: datetime = Field(description="By the clock, also in a replay.")
    level: Level
    chance: float | None
    fallen: bool = Field(description="Whether the depth had been reached.")
    text: str


class RainWarning(BaseModel):
    id: str = Field(default_factory=token)
    region: str
    place: str
    rule: Rule
    state: Literal["active", "unknown", "cleared", "withdrawn"] = "active"
    reason: Reason | None = Field(None, description="Why the state is unknown.")
    chance: float | None = Field(None, description="By the forecast of `issued_at`. Null while unknown.")
    raised_chance: float | None = Field(None, description="When it was raised. Null if it came unforeseen.")
    peak_chance: float | None = Field(None, description="The highest before the depth fell.")
    expected_at: datetime | None = Field(None, description="When the depth is reached, if it is.")
    since: datetime = Field(description="The time of the newest scan when it was raised.")
    issued_at: datetime = Field(description="The time of the newest scan when it was last assessed.")
    delay_seconds: int | None = Field(None, description="How old that scan was by then. Null in a replay.")
    easing_since: datetime | None = Field(None, description="Since when it has not held.")
    ended_at: datetime | None = None
    covered_share: float = Field(1, description="The least that it has had.")
    observed_mm: float = Field(0, description="The most that has fallen within the rule's minutes.")
    observed_at: datetime | None = Field(None, description="When those minutes ended.")
    reached_at: datetime | None = Field(None, description="When the observed depth reached the rule's.")
    may_be_hidden: bool = Field(False, description="The depth could have fallen without being observed.")
    acknowledged: Acknowledgement | None = None
    exercise: bool = Field(False, description="Its region is holding a drill.")
    alerts: list[Alert] = Field(default_factory=list, description="What has been said of it, oldest first.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notice_minutes(self) -> float | None:
        """How long before the depth fell it was raised: 0 if it came unforeseen, and null until it falls."""
        if not self.reached_at:
            return None
        if self.alerts and self.alerts[0].fallen:  # gauges can show rain that fell after the newest scan
            return 0
        return round(max((self.reached_at - self.since).total_seconds(), 0) / 60, 1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["hit", "false_alarm", "unverified"] | None:
        """Whether the depth fell. Null while that is open, and unverified if some of the rain went unseen."""
        if self.reached_at:
            return "hit"
        if self.state == "cleared" and self.covered_share >= MIN_COVERED_SHARE and not self.may_be_hidden:
            return "false_alarm"
        return "unverified" if self.ended_at else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The warning in a sentence, as plain text."""
        return EXERCISE * self.exercise + self.sentence(UTC)

    @property
    def urgency(self) -> tuple[object, ...]:
        """Sorts by level, then rain that has fallen first, and then by how soon the rain is due."""
        due = self.reached_at or self.expected_at
        return bool(self.ended_at), RANKS[self.rule.level], not due, due, -(self.chance or 0), self.place

    def sentence(self, zone: tzinfo) -> str:
        """A rule's minutes come with the time that they end, or they would read as minutes from now."""
        rule, head = self.rule, f"{self.place}: {self.rule.level}"
        if self.state != "active":
            cause = f": {REASONS[self.reason]}" if self.reason else ""
            fallen = f"; {self._fallen(zone)}" if self.reached_at else ""
            return f"{head} warning of {rule.text} is {self.state}{cause}{fallen}"
        if self.reached_at:
            news = f"{head} level of {rule.depth_mm:g} mm reached, {self._fallen(zone)}"
        elif self.expected_at:
            news = (
                f"{head}, {self.chance:.0%} chance of {rule.depth_mm:g} mm in the {rule.duration} ending "
                f"about {self.expected_at.astimezone(zone):%H:%M %Z}"
            )
        else:
            news = f"{head} warning of {rule.text} {'is easing' if self.easing_since else 'still holds'}"
        delay = self.delay_seconds or 0
        return news + (
            f" (the radar is {delay / 60:.0f} minutes late)" if delay > STATED_DELAY_SECONDS else ""
        )

    def _fallen(self, zone: tzinfo) -> str:
        end = (self.observed_at or self.issued_at).astimezone(zone)
        return f"{self.observed_mm:.1f} mm fell in the {self.rule.duration} to {end:%H:%M %Z}"

    def note(self, change: Change, sent: datetime) -> None:
        alert = Alert(
            change=change,
            sent=sent,
            level=self.rule.level,
            chance=self.chance,
            fallen=bool(self.reached_at),
            text=self.text,
        )
        self.alerts = [*self.alerts, alert]  # a new list, because copies of the warning share the old one

    def lose(self, reason: Reason) -> None:
        self.state, self.reason = "unknown", reason
        self.chance = self.expected_at = self.easing_since = None

    def observe(self, found: Assessment, now: datetime) -> None:
        """Take in the rain that has fallen.

        A late, corrected or rejected scan can change the windows of `found`, so they replace what was
        noted of their times before.
        """
        self.issued_at = now
        self.covered_share = min(self.covered_share, found.covered_share)
        if not found.fallen:
            return
        revised_from, first = utc(found.fallen[0].end), min(self.since, self.reached_at or now, now)
        if self.reached_at and revised_from <= self.reached_at <= now:
            self.reached_at = None
        if self.observed_at and revised_from <= self.observed_at <= now:
            self.observed_mm, self.observed_at = 0, None
        first_end = first.timestamp()
        for end, depth_mm, most_mm, covered_share in found.fallen:
            if end >= first_end:
                if round(depth_mm, 2) > self.observed_mm:
                    self.observed_mm, self.observed_at = round(depth_mm, 2), utc(end)
                if depth_mm >= self.rule.depth_mm:
                    self.reached_at = self.reached_at or utc(end)
                elif most_mm >= self.rule.depth_mm:
                    self.may_be_hidden = True
                self.covered_share = min(self.covered_share, covered_share)

    def follow(self, found: Assessment, now: datetime) -> None:
        """Take in one forecast's assessment."""
        if found.holds:
            self.state, self.reason, self.easing_since = "active", None, None
        elif found.doubt:
            self.lose(found.doubt)
        else:
            self.easing_since = min(self.easing_since or now, now)
            if now - self.easing_since >= CLEAR_AFTER:
                self.state, self.reason, self.ended_at = "cleared", None, now
            elif self.state == "unknown":
                self.reason = "easing"
        if self.state != "unknown":
            self.chance = round(found.chance, 4)
            self.expected_at = None if found.expected is None else utc(found.expected)
            if not self.reached_at:
                self.raised_chance = self.raised_chance or self.chance
                self.peak_chance = max(self.peak_chance or 0, self.chance)
