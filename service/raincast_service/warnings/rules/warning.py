"""The life of a warning: raised once, held, perhaps unknown for a while, and then cleared.

Nothing here touches Redis. The JSON of a warning is part of the stored format.
"""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from raincast_service.region.records import token, utc
from raincast_service.warnings.rules.assessment import MIN_COVERED_SHARE, Assessment, Doubt
from raincast_service.warnings.rules.places import Rule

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


class RainWarning(BaseModel):
    id: str = Field(default_factory=token)
    region: str
    place: str
    rule: Rule
    state: Literal["active", "unknown", "cleared", "withdrawn"] = "active"
    reason: Reason | None = Field(None, description="Why the state is unknown.")
    chance: float | None = Field(None, description="By the forecast of `issued_at`. Null while unknown.")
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
        if self.state != "active":
            fallen = ", which has fallen," if self.reason and self.reached_at else ""
            cause = f": {REASONS[self.reason]}" if self.reason else ""
            return f"{self.place}: the warning of {self.rule.text}{fallen} is {self.state}{cause}"
        delay = self.delay_seconds or 0
        late = f" (the radar is {delay / 60:.0f} minutes late)" if delay > STATED_DELAY_SECONDS else ""
        return f"{self.place}: {self._prospect()}{late}"

    def _prospect(self) -> str:
        rain = self.rule.text
        if self.expected_at == self.issued_at:
            return f"{rain} has fallen"
        if self.expected_at and self.expected_at > self.issued_at:
            return f"{self.chance:.0%} chance of {rain}, around {self.expected_at:%H:%M} UTC"
        if self.reached_at:
            return f"{rain} had fallen by {self.reached_at:%H:%M} UTC"
        return f"the warning of {rain} is easing" if self.easing_since else f"nearly {rain} may fall"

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
