"""The rain that has fallen on a region: the accumulations that it holds, and how windows are made of them.

There is one accumulation for each step. Once no scan can change them, the steps of a clock hour are added up,
so that a long window has few parts. An hour keeps its steps for six hours more, for the windows that cut
through it. `counting` decides what has to be made. Times are Unix seconds.
"""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from raincast import cadence
from raincast_service.region.feed import same_period
from raincast_service.region.records import Frame, fingerprint, token
from raincast_service.region.settings import Relation

HOUR = 3600
WINDOWS = {"1h": HOUR, "3h": 3 * HOUR, "6h": 6 * HOUR, "24h": 24 * HOUR}
KEPT_SECONDS = 25 * HOUR
STEPS_KEPT_SECONDS = 6 * HOUR
MAX_WAITING = 37  # scans that have left the buffer uncounted: three hours at a step of five minutes
JITTER_SECONDS = 60  # by which a radar's clock may move the ends of its totals

# A step lies between two scans of rates, a total is as the radar sent it, and an hour is a sum of either.
Kind = Literal["step", "total", "hour"]
# The start, end, kind and storage of an hour's step. Plain tuples keep a region's state quick to parse.
HourPart = tuple[int, int, Kind, str]


def _stack(storage: str) -> str:
    return f"past:{storage}"


class Accumulation(BaseModel, frozen=True):
    """A stored field of the depth from `start` to `end`, with the share of that time that was observed."""

    start: int
    end: int
    kind: Kind
    source: str  # a fingerprint of the scans or steps that it was made from
    relation: str  # a fingerprint of its Z-R relation
    storage: str = Field(default_factory=token)
    # If a step's first or last scan has holes that the other lacks: the name of the scan beyond it, which
    # was used to fill them. The name is empty while there is no such scan.
    neighbours: tuple[str | None, str | None] = (None, None)
    parts: tuple[HourPart, ...] = ()  # of an hour, for as long as they are kept
    part_relations: tuple[str, ...] = ()  # of those parts, if any was counted under another relation

    @property
    def stack(self) -> str:
        return _stack(self.storage)

    @property
    def version(self) -> str:
        """Two accumulations with the same version hold the same values."""
        return fingerprint(self.source, self.neighbours) if any(self.neighbours) else self.source

    @property
    def seconds(self) -> int:
        return self.end - self.start

    @property
    def slack(self) -> float:
        """A time that is nearer than this to one of its ends counts as that end."""
        return 0.5 if self.kind == "step" else min(cadence.tolerance(self.seconds), JITTER_SECONDS)

    @property
    def has_running_totals(self) -> bool:
        """Whether its parts overlap each other."""
        return len(self.parts) > 1 and self.parts[1][0] < self.parts[0][1] - JITTER_SECONDS

    def steps(self) -> list[Accumulation]:
        """The same rain, in the shortest accumulations that are still held."""
        relations = self.part_relations or [self.relation] * len(self.parts)
        return [
            Accumulation(start=start, end=end, kind=kind, source=self.source, relation=name, storage=storage)
            for (start, end, kind, storage), name in zip(self.parts, relations, strict=False)
        ] or [self]


class Part(NamedTuple):
    """An accumulation's part in a window: the time that it stands for, and the share of its depth."""

    accumulation: Accumulation
    start: int
    end: int
    share: float


class TimeSpan(NamedTuple):
    since: int
    until: int
    pieces: list[Part]

    @classmethod
    def of(cls, whole: Accumulation) -> TimeSpan:
        return cls(whole.start, whole.end, [Part(whole, whole.start, whole.end, 1)])

    def within(self, since: int, until: int) -> TimeSpan:
        """Its part between two times. A piece that is cut gives its share of the time."""
        pieces = []
        for accumulation, start, end, share in self.pieces:
            first, last = max(start, since), min(end, until)
            if first < last:
                pieces.append(Part(accumulation, first, last, share * ((last - first) / (end - start))))
        return TimeSpan(max(self.since, since), min(self.until, until), pieces)


class CorrectedHour(NamedTuple):
    """How the gauges correct the depth of an hour, or of the part of it that has passed."""

    start: int
    end: int
    source: str  # a fingerprint of the readings and the accumulations that it was made from
    digest: str  # of the stored correction; empty if that would change nothing

    @property
    def stack(self) -> str:
        return f"gauges:correction:{self.digest}"

    def changes(self, since: int, until: int) -> bool:
        return bool(self.digest) and self.start < until and since < self.end


class Adjustment(BaseModel, frozen=True):
    """What applies to the accumulations when they are read: first the factor, and then the corrections."""

    rain_factor: float
    hours: tuple[CorrectedHour, ...] = ()

    def between(self, since: int, until: int) -> object:
        """Changes whenever the adjustment of that time does."""
        return self.rain_factor, *(hour for hour in self.hours if hour.changes(since, until))


class Totals(BaseModel):
    accumulations: list[Accumulation] = []  # in the order of their ends
    began: int | None = None  # the start of the first that was ever counted
    until: int | None = None  # the newest scan that has been counted
    # Scans that have left the buffer: the one that the buffer's first step starts at, and any uncounted.
    scans: list[Frame] = []
    # By their fingerprints, once `zr` has changed. Rain is converted from one to another when it is read.
    relations: dict[str, Relation] = {}
    adjustment: Adjustment | None = None
    # From when on a new relation or adjustment has changed the rain, until the places have been assessed.
    revised_since: int | None = None

    # What the last change did. Maps may still be showing the totals from before it.
    added: list[str] = []
    removed: list[Accumulation] = []
    until_before: int | None = None
    adjustment_before: Adjustment | None = None

    @property
    def stacks(self) -> set[str]:
        held = *self.accumulations, *self.removed
        parts = {_stack(storage) for one in held for *_, storage in one.parts}
        adjustments = filter(None, [self.adjustment, self.adjustment_before])
        corrections = {hour.stack for one in adjustments for hour in one.hours if hour.digest}
        return parts | corrections | {one.stack for one in held} | {frame.stack for frame in self.scans}

    @property
    def awaits_correction(self) -> bool:
        """Whether the last change counted rain that the gauges have yet to correct."""
        hours = self.adjustment.hours if self.adjustment else ()
        return bool(hours) and hours[-1].end == self.until_before != self.until

    def before(self) -> Totals:
        """As it was before its last change."""
        older = [held for held in self.accumulations if held.storage not in self.added]
        return Totals(
            accumulations=_in_order(older + self.removed),
            until=self.until_before,
            relations=self.relations,
            adjustment=self.adjustment_before,
        )

    def change_relation(self, old: Relation, new: Relation) -> None:
        used = {name for held in self.accumulations for name in (held.relation, *held.part_relations)}
        kept = {name: relation for name, relation in self.relations.items() if name in used}
        self.relations = kept | {fingerprint(one): one for one in (old, new)}
        self._revise(0)

    def conversions(self, relation: Relation | None) -> dict[str, tuple[Relation, Relation]]:
        """From and to which relation the rain has to be converted, by the fingerprint of the first."""
        return {name: (old, relation) for name, old in self.relations.items() if relation and old != relation}

    def adjust(self, new: Adjustment | None) -> None:
        """Apply this from now on. One that follows the counting of a scan is part of the same change."""
        if new == (old := self.adjustment):
            return
        if not self.awaits_correction:
            self.added, self.removed, self.until_before, self.adjustment_before = [], [], self.until, old
        self.adjustment = new
        if old and new and new.hours and old.rain_factor == new.rain_factor:
            self._revise(
                min((hour.start for hour in set(new.hours) - set(old.hours)), default=self.until or 0)
            )
        else:
            self._revise(0)

    def _revise(self, since: int) -> None:
        self.revised_since = since if self.revised_since is None else min(since, self.revised_since)

    def awaits(self, time: int) -> bool:
        """Whether a scan that is too old for the buffer could still be counted."""
        return not self.scans or time > self.scans[-1].time + cadence.SAME_SCAN

    def hold(self, leaving: Sequence[Frame]) -> None:
        """Keep scans that are older than the buffer until they have been counted."""
        self.scans = [*self.scans, *(frame for frame in leaving if self.awaits(frame.time))][-MAX_WAITING:]

    def under(self, relation: Relation | None) -> list[Accumulation]:
        """Those that were counted with this Z-R relation, or can be converted to it."""
        name = fingerprint(relation)
        return [
            held for held in self.accumulations if held.relation == name or held.relation in self.relations
        ]

    def steps(self, relation: Relation | None, since: int, until: int) -> list[Part]:
        """The rain between two times, oldest first, in the shortest pieces that are held."""
        held = [step for one in self.under(relation) if one.end > since for step in one.steps()]
        return cover(held, since, until)

    def window(self, relation: Relation | None, seconds: int, until: int) -> TimeSpan:
        """So long a time before `until`. An end within an hour that has no steps left moves to its edge."""
        whole = [one for one in self.under(relation) if one.kind == "hour" and not one.parts]
        until = next((hour.start for hour in whole if hour.start < until < hour.end), until)
        since = until - seconds
        for hour in whole:
            if hour.start < since < hour.end:
                since = hour.end if hour.end - since < since - hour.start and hour.end < until else hour.start
        # A total over a day says nothing about its last hour.
        pieces = [
            piece
            for piece in self.between(relation, since, until).pieces
            if (length := piece.accumulation.seconds) <= seconds or same_period(length, seconds)
        ]
        return TimeSpan(since, until, pieces)

    def between(self, relation: Relation | None, since: int, until: int) -> TimeSpan:
        """The rain between two times, in the longest pieces that give the same depth as their steps."""
        usable, conversions = [], self.conversions(relation)
        for one in self.under(relation):
            if one.end > since and one.start < until:
                is_cut = one.start < since or one.end > until or one.has_running_totals
                usable += one.steps() if is_cut or one.relation in conversions else [one]
        return TimeSpan(since, until, cover(usable, since, until))

    def replace(self, kept: list[Accumulation], made: list[Accumulation], until: int | None) -> None:
        """Hold these accumulations from now on, and remember the change for `before`."""
        accumulations = _in_order(kept + made)
        if (accumulations, until) == (self.accumulations, self.until):
            return
        staying = {old.storage for old in kept}
        self.added = [new.storage for new in made]
        self.removed = [old for old in self.accumulations if old.storage not in staying]
        self.until_before, self.until, self.adjustment_before = self.until, until, self.adjustment
        starts = [new.start for new in made] + ([] if self.began is None else [self.began])
        self.began = min(starts, default=None)
        oldest_cut = (self.until_before or 0) - STEPS_KEPT_SECONDS
        self.accumulations = [
            one.model_copy(update={"parts": (), "part_relations": ()})
            if one.parts and one.end <= oldest_cut
            else one
            for one in accumulations
        ]


def cover(held: list[Accumulation], since: int, until: int) -> list[Part]:
    """Pieces that fill as much of a time as they can, and none of it twice, though running totals overlap."""
    held, pieces = [one for one in held if one.end - since >= one.slack], []
    while until > since:
        first = max(bisect_left(held, until, key=attrgetter("end")) - 1, 0)
        held[first:] = near = [one for one in held[first:] if until - one.start >= one.slack]
        if not near:
            break
        # The one that ends at `until` is best, then one that runs past it, then the last before a gap.
        best = min(near, key=lambda one: abs(one.end - until))
        if abs(best.end - until) < best.slack:
            end, counted_to = until, best.end
        else:
            best = next((one for one in near if one.end > until), best)
            end = counted_to = min(best.end, until)
        if abs(best.start - since) < best.slack:
            start, counted_from = since, best.start
        else:
            start = counted_from = max(best.start, since)
        pieces.append(Part(best, start, end, (counted_to - counted_from) / best.seconds))
        until = start
    return pieces[::-1]


def _in_order(held: list[Accumulation]) -> list[Accumulation]:
    return sorted(held, key=attrgetter("end"))
