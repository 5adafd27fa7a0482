"""Score counts as they are stored. Their JSON is part of the stored format.

Each forecast has a card with one tally per lead, so scoring a lead again replaces its counts and can never
add them twice. After a day, cards are added into one per day, model and scoring settings.
"""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from raincast.cadence import DAY
from raincast_service.region.records import StoredScoring, fingerprint

DAYS_KEPT = 90

Method = Literal["model", "extrapolation", "persistence"]


class Tally(BaseModel):
    """The counts of one lead time: for each method a row of `Counts` per threshold, and its NaN pixels."""

    counts: dict[Method, list[list[int]]]
    unknown: dict[Method, int]
    squared_errors: list[float]  # of the model's chances, per threshold
    forecasts: int = 1
    scan_time: int | None = None  # the scan that these were counted against, until tallies are added up
    scan_digest: str | None = None

    @classmethod
    def total(cls, tallies: list[Self]) -> Self:
        methods = tallies[0].counts
        return cls(
            counts={way: np.sum([one.counts[way] for one in tallies], axis=0).tolist() for way in methods},
            unknown={way: sum(one.unknown[way] for one in tallies) for way in methods},
            squared_errors=np.sum([one.squared_errors for one in tallies], axis=0).tolist(),
            forecasts=sum(one.forecasts for one in tallies),
        )


class Scorecard(BaseModel, validate_by_name=True, serialize_by_alias=True):
    time: int  # of the forecast's issue, or the start of the day
    model: str
    scoring: StoredScoring
    leads: dict[int, Tally] = {}  # by lead time in seconds
    whole_day: bool = False

    def day_card(self) -> tuple[str, Scorecard]:
        """The name of the card that this one will be added into, and that card while it is empty."""
        day = self.time // DAY * DAY
        name = f"{day}:{fingerprint(self.model, self.scoring)}"
        return name, Scorecard(time=day, model=self.model, scoring=self.scoring, whole_day=True)

    def verified_at(self, lead: int) -> int:
        """The time that a lead's counts are filed under."""
        return self.time if self.whole_day else self.time + lead


def add_up(cards: Iterable[Scorecard]) -> dict[int, Tally]:
    by_lead: dict[int, list[Tally]] = {}
    for card in cards:
        for lead, tally in card.leads.items():
            by_lead.setdefault(lead, []).append(tally)
    return {lead: Tally.total(by_lead[lead]) for lead in sorted(by_lead)}


def card_time(name: str) -> int:
    """A forecast's card is named "issue time", and a day's "start of day:series"."""
    return int(name.partition(":")[0])
