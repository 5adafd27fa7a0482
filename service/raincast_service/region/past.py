"""The rain that has fallen on a region: the accumulations that it holds, and how windows are made of them.

There is one accumulation for each step of the last hour or two, and one for each hour before that. Each
names what it was made from, so the work that is due follows from comparing them with the scans. Doing that
work twice changes nothing. Times are Unix seconds.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby, pairwise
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
MAX_WAITING = 37  # scans that have left the buffer uncounted: three hours at a step of five minutes
MAX_STEPS_APART = 1.5  # between two scans of rates; any more is a gap
JITTER_SECONDS = 60  # by which a radar's clock may move the ends of its totals
MAX_BATCH = 8  # accumulations that one transaction adds


class Accumulation(BaseModel, frozen=True):
    """A stored field of the depth from `start` to `end`, with the share of that time that was observed."""

    start: int
    end: int
    # Between two scans of rates, as the radar sent it, or a clock hour's worth of either.
    kind: Literal["step", "total", "hour"]
    source: str  # a fingerprint of all that it was made from
    relation: str  # and one of its Z-R relation
    dry: bool = False
    storage: str = Field(default_factory=token)

    @property
    def stack(self) -> str:
        return f"past:{self.storage}"

    @property
    def seconds(self) -> int:
        return self.end - self.start

    @property
    def slack(self) -> float:
        """A time that is nearer than this to one of its ends counts as that end."""
        return 0.5 if self.kind == "step" else min(cadence.tolerance(self.seconds), JITTER_SECONDS)


class Piece(NamedTuple):
    """An accumulation's part in a window: the time that it stands for, and the share of its depth."""

    accumulation: Accumulation
    start: int
    end: int
    share: float


class Window(NamedTuple):
    since: int
    until: int
    pieces: list[Piece]


class Plan(NamedTuple):
    """One transaction's worth of counting."""

    kept: list[Accumulation]
    steps: list[tuple[Accumulation, list[Frame]]]  # to be made from one scan of totals, or two of rates
    hours: list[tuple[Accumulation, list[Piece]]]  # to be added up
    until: int | None
    first_needed: int  # the time of the oldest scan that will still be needed


class Past(BaseModel):
    accumulations: list[Accumulation] = []  # in the order of their ends
    until: int | None = None  # the newest scan that has been counted
    # Scans that have left the buffer: the last, which the buffer's first step starts at, and any uncounted.
    scans: list[Frame] = []

    # What the last change did. Maps may still be showing the totals from before it.
    added: list[str] = []
    removed: list[Accumulation] = []
    until_before: int | None = None

    @property
    def stacks(self) -> set[str]:
        return {held.stack for held in (*self.accumulations, *self.removed)} | {
            frame.stack for frame in self.scans
        }

    def before(self) -> Past:
        """As it was before its last change."""
        older = [held for held in self.accumulations if held.storage not in self.added]
        return Past(accumulations=_in_order(older + self.removed), until=self.until_before)

    def awaits(self, time: int) -> bool:
        """Whether a scan that is too old for the buffer could still be counted."""
        return not self.scans or time > self.scans[-1].time + cadence.SAME_SCAN

    def hold(self, leaving: Sequence[Frame]) -> None:
        """Keep scans that are older than the buffer until they have been counted."""
        self.scans = [*self.scans, *(frame for frame in leaving if self.awaits(frame.time))][-MAX_WAITING:]

    def pieces(self, relation: Relation | None, since: int, until: int) -> list[Piece]:
        """The rain between two times, oldest first. Depths under another Z-R relation are left out."""
        return _cover(self._under(relation), since, until)

    def window(self, relation: Relation | None, seconds: int, until: int) -> Window:
        """So long a time before `until`. An end that would cut through a whole hour moves to its edge."""
        hours = [held for held in self._under(relation) if held.kind == "hour"]
        until = next((hour.start for hour in hours if hour.start < until < hour.end), until)
        since = until - seconds
        for hour in hours:
            if hour.start < since < hour.end:
                since = hour.end if hour.end - since < since - hour.start and hour.end < until else hour.start
        # A total over a day says nothing about its last hour.
        pieces = [
            piece
            for piece in self.pieces(relation, since, until)
            if (length := piece.accumulation.seconds) <= seconds or same_period(length, seconds)
        ]
        return Window(since, until, pieces)

    def plan(
        self, buffer: Sequence[Frame], quantity: str, step: int | None, relation: Relation | None
    ) -> Plan | None:
        """What brings the accumulations up to date with the scans. None if they are."""
        scans, newest = [*self.scans, *buffer], buffer[-1].time
        if quantity == "accumulation":
            wanted = _totals(scans, relation)
        elif quantity == "rain":  # formats 1 and 2 did not say whether these are rates or totals
            wanted = []
        else:
            wanted = self._steps(scans, step, relation)
        sources, held_sources = {new.source for new, _ in wanted}, {old.source for old in self.accumulations}
        kept = [
            old
            for old in self.accumulations
            if old.end > newest - KEPT_SECONDS and (old.source in sources or _is_final(old, scans[0]))
        ]
        due = [
            (new, frames)
            for new, frames in wanted
            if new.source not in held_sources and new.end > newest - KEPT_SECONDS
        ]
        if len(due) > MAX_BATCH:
            return Plan(kept, due[:MAX_BATCH], [], self.until, scans[0].time)

        # An hour is added up once nothing in it can change, and the shortest window has moved past it.
        first_needed = (self.scans or scans[:1])[-1].time
        first_open = _hour(min(first_needed, newest - HOUR + 1, *(new.end for new, _ in due)))
        closed = [old for old in kept if old.kind != "hour" and _hour(old.end) < first_open]
        hours = _hours([old for old in kept if old.relation == fingerprint(relation)], first_open)
        if not (due or closed) and (kept, newest) == (self.accumulations, self.until) and len(self.scans) < 2:
            return None
        return Plan([old for old in kept if old not in closed], due, hours, newest, first_needed)

    def record(self, plan: Plan, made: list[Accumulation]) -> None:
        """Take in the accumulations that were made to a plan."""
        accumulations = _in_order(plan.kept + made)
        if (accumulations, plan.until) != (self.accumulations, self.until):
            self.added = [new.storage for new in made]
            kept = {old.storage for old in plan.kept}
            self.removed = [old for old in self.accumulations if old.storage not in kept]
            self.accumulations, self.until_before, self.until = accumulations, self.until, plan.until
        self.scans = [frame for frame in self.scans if frame.time >= plan.first_needed]

    def _under(self, relation: Relation | None) -> list[Accumulation]:
        name = fingerprint(relation)
        return [held for held in self.accumulations if held.relation == name]

    def _steps(
        self, scans: list[Frame], step: int | None, relation: Relation | None
    ) -> list[tuple[Accumulation, list[Frame]]]:
        # Two equal steps in a row were the feed's step at the time, and stay so when it speeds up.
        steady = {
            (held.start, held.end)
            for one, other in pairwise(held for held in self.accumulations if held.kind == "step")
            if one.end == other.start and same_period(one.seconds, other.seconds)
            for held in (one, other)
        }
        return [
            (_from_scans("step", first.time, relation, [first, last], last.restart), [first, last])
            for first, last in pairwise(frame for frame in scans if not frame.missing)
            if last.time - first.time <= MAX_STEPS_APART * (step or 0) or (first.time, last.time) in steady
        ]


def _totals(scans: list[Frame], relation: Relation | None) -> list[tuple[Accumulation, list[Frame]]]:
    return [
        (_from_scans("total", frame.time - max(1, round(frame.period_seconds)), relation, [frame]), [frame])
        for frame in scans
        if frame.period_seconds and not frame.missing
    ]


def _from_scans(
    kind: Literal["step", "total"], start: int, relation: Relation | None, frames: list[Frame], *more: object
) -> Accumulation:
    end, name = frames[-1].time, fingerprint(relation)
    source = fingerprint(start, end, name, [frame.version for frame in frames], *more)
    return Accumulation(start=start, end=end, kind=kind, source=source, relation=name)


def _is_final(held: Accumulation, oldest: Frame) -> bool:
    """Whether a scan that it was made from has gone."""
    return held.end < oldest.time or (held.end == oldest.time and held.kind != "total")


def _hour(end: int) -> int:
    """The number of the clock hour that an accumulation belongs to."""
    return (end - JITTER_SECONDS // 2) // HOUR


def _hours(held: list[Accumulation], first_open: int) -> list[tuple[Accumulation, list[Piece]]]:
    """An accumulation for each hour before `first_open` that is still in steps, with its pieces."""
    hours, end = [], 0
    for number, some in groupby(held, lambda one: _hour(one.end)):
        parts = list(some)
        start, end = max(end, parts[0].start), parts[-1].end
        if number < first_open and any(part.kind != "hour" for part in parts):
            source = fingerprint(start, [part.source for part in parts])
            hour = Accumulation(start=start, end=end, kind="hour", source=source, relation=parts[0].relation)
            hours.append((hour, _cover(parts, start, end)))
    return hours


def _cover(held: list[Accumulation], since: int, until: int) -> list[Piece]:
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
        pieces.append(Piece(best, start, end, (counted_to - counted_from) / best.seconds))
        until = start
    return pieces[::-1]


def _in_order(held: list[Accumulation]) -> list[Accumulation]:
    return sorted(held, key=attrgetter("end"))
