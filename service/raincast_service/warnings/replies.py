"""The warnings that are in force, and those that have ended."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain

from pydantic import BaseModel, Field

from raincast_service.fields.values import as_csv
from raincast_service.region.records import utc
from raincast_service.region.staleness import is_stale
from raincast_service.region.state import Region
from raincast_service.warnings.rules.places import Rule
from raincast_service.warnings.rules.warning import REASONS, RainWarning, Reason
from raincast_service.warnings.rules.watch import Unjudged, Watch
from raincast_service.warnings.store import Watches

COLUMNS = [
    *("id", "place", "depth_mm", "minutes", "rule_chance", "state", "reason", "chance", "expected_at"),
    *("since", "issued_at", "ended_at", "covered_share", "observed_mm", "reached_at", "outcome"),
    *("delay_seconds", "level", "notice_minutes", "raised_chance", "peak_chance"),
    *("acknowledged_by", "acknowledged_at"),
]


class WarningList(BaseModel):
    warnings: list[RainWarning]

    def table(self) -> bytes:
        return as_csv(COLUMNS, self._rows())

    def _rows(self) -> list[dict[str, object]]:
        rows = []
        for one in self.warnings:
            row = one.model_dump(mode="json")
            seen = {f"acknowledged_{name}": value for name, value in (row["acknowledged"] or {}).items()}
            rows.append({**row["rule"], "rule_chance": one.rule.chance, **row, **seen})
        return rows


class UnknownPlace(BaseModel):
    place: str
    reason: Reason
    rules: list[Rule] = Field(
        description="Those that cannot be judged. Empty if the reason concerns them all."
    )
    text: str = Field(description="That in words, as plain text.")

    @classmethod
    def of(cls, place: str, unjudged: list[Unjudged]) -> UnknownPlace:
        def sentence(one: Unjudged) -> str:
            rules = " and ".join(rule.text for rule in one.rules)
            return f"{rules} cannot be judged: {REASONS[one.reason]}" if rules else REASONS[one.reason]

        rules = [rule for one in unjudged for rule in one.rules]
        text = f"{place}: {'; '.join(map(sentence, unjudged))}"
        return cls(place=place, reason=unjudged[0].reason, rules=rules, text=text)


class WarningsResponse(WarningList):
    unknown: list[UnknownPlace] = Field(description="Places with no warning that cannot be called quiet.")
    issued_at: datetime | None = Field(description="Of the forecast that was last assessed.")
    delay_seconds: int | None = Field(description="The newest scan's age when it was assessed.")
    stale: bool = Field(description="The forecast, or without one the newest scan, is over three steps old.")
    places_version: str | None = Field(description="Changes when the places do.")

    def _rows(self) -> list[dict[str, object]]:
        unknown: list[dict[str, object]] = [
            {"place": one.place, "reason": one.reason, "state": "unknown"} for one in self.unknown
        ]
        return super()._rows() + unknown


async def warnings_of(watches: Watches, region: Region, watch: Watch, clock: float) -> WarningsResponse:
    """As of this moment, even if no process has yet been able to record that the feed has stopped."""
    unknown, stale = watch.unknown, is_stale(region, clock=clock)
    if reason := watch.why_blind(region, clock):
        if reason == "stale" and not stale:  # the feed is back, and a worker is about to assess its forecast
            reason = "pending"
        watch.lose(reason, region)
        names = await watches.names(region.name) if watch.places_version else []
        unknown = {name: [Unjudged(reason=reason)] for name in names}
    warned = {warning.place for warning in watch.warnings}
    return WarningsResponse(
        warnings=sorted(watch.warnings, key=lambda warning: warning.urgency),
        unknown=[UnknownPlace.of(name, why) for name, why in unknown.items() if name not in warned],
        issued_at=None if watch.issued_at is None else utc(watch.issued_at),
        delay_seconds=watch.delay_seconds,
        stale=stale,
        places_version=watch.places_version,
    )


def history_of(
    in_force: list[RainWarning],
    ended: list[bytes],
    place: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Iterator[RainWarning]:
    """Those that were in force at some time between `since` and `until`, or whose depth fell then."""
    for one in chain(in_force, map(RainWarning.model_validate_json, ended)):
        if (
            place in (None, one.place)
            and not (until and min(one.since, one.reached_at or one.since) > until)
            # A withdrawal's `ended_at` is by the clock, which in a replay is not the time of the rain.
            and not (since and one.ended_at and one.issued_at < since)
        ):
            yield one
