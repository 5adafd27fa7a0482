"""Which accumulations a region's scans call for.

Each accumulation names what it was made from, so the work that is due follows from comparing those that are
held with the scans. Doing that work twice changes nothing. Times are Unix seconds.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from raincast_service.region.feed import same_period
from raincast_service.region.records import Frame, fingerprint
from raincast_service.region.settings import Relation
from raincast_service.totals.rules.accumulations import (
    HOUR,
    JITTER_SECONDS,
    KEPT_SECONDS,
    Accumulation,
    Kind,
    Part,
    Totals,
    cover,
)

MAX_STEPS_APART = 1.5  # two scans of rates that are further apart have lost a scan between them
# One lost scan is bridged from the scans on either side. Anything longer is a gap.
MAX_BRIDGE_STEPS, MAX_BRIDGE_SECONDS = 2.5, 32 * 60
MAX_BATCH = 8  # steps that one transaction adds


class DueStep(NamedTuple):
    """An accumulation that is called for, and the scans to make it from."""

    accumulation: Accumulation
    scans: list[Frame]  # one total, or the scans of rates on either side
    # The scans before and after those, if they are near enough to bridge a hole in one of them.
    neighbours: tuple[Frame | None, Frame | None] = (None, None)

    @property
    def neighbour_names(self) -> list[str]:
        return [f"{frame.time}:{frame.version}" if frame else "" for frame in self.neighbours]


class Plan(NamedTuple):
    """One transaction's worth of counting."""

    kept: list[Accumulation]
    steps: list[DueStep]
    hours: list[tuple[Accumulation, list[Part]]]  # to be added up
    until: int | None
    first_needed: int  # the time of the oldest scan that will still be needed

    def apply(self, past: Totals, made: list[Accumulation]) -> None:
        """Take in the accumulations that were made to this plan."""
        past.replace(self.kept, made, self.until)
        past.scans = [frame for frame in past.scans if frame.time >= self.first_needed]


def plan(
    past: Totals, buffer: Sequence[Frame], quantity: str, step: int | None, relation: Relation | None
) -> Plan | None:
    """The next batch of work that brings `past` up to date with the scans. None if it is."""
    scans, newest = [*past.scans, *buffer], buffer[-1].time
    expired = newest - KEPT_SECONDS
    wanted = {
        one.accumulation.source: one
        for one in called_for(past, scans, quantity, step or 0, fingerprint(relation))
        if one.accumulation.end > expired
    }
    kept = [old for old in past.accumulations if old.end > expired and _stands(old, wanted, scans[0])]
    done = {old.source for old in kept}
    due = [one for source, one in wanted.items() if source not in done]
    if len(due) > MAX_BATCH:
        return Plan(kept, due[:MAX_BATCH], [], past.until, scans[0].time)

    # An hour is added up once nothing in it can change, and the shortest window has moved past it.
    first_needed = _first_needed(past.scans or scans[:1])
    first_open = hour_of(min(first_needed, newest - HOUR + 1, *(one.accumulation.end for one in due)))
    readable = {old.storage for old in past.under(relation)}
    hours = _hours([old for old in kept if old.storage in readable], first_open, fingerprint(relation))
    kept = [old for old in kept if old.kind == "hour" or hour_of(old.end) >= first_open]
    if not due and (kept, newest, first_needed) == (past.accumulations, past.until, scans[0].time):
        return None
    return Plan(kept, due, hours, newest, first_needed)


def called_for(
    past: Totals, scans: list[Frame], quantity: str, step: int, relation: str
) -> Iterator[DueStep]:
    usable = [frame for frame in scans if not frame.missing]
    if quantity == "accumulation":
        for frame in usable:
            if frame.period_seconds:
                start = frame.time - max(1, round(frame.period_seconds))
                yield DueStep(_accumulation("total", start, frame.time, relation, [frame]), [frame])
    elif quantity != "rain":  # formats 1 and 2 did not say whether those are rates or totals
        yield from _between_scans(usable, step, relation, _steady(past))


def _between_scans(
    scans: list[Frame], step: int, relation: str, steady: set[tuple[int, int]]
) -> Iterator[DueStep]:
    longest_bridge = min(MAX_BRIDGE_STEPS * step, MAX_BRIDGE_SECONDS)

    def neighbour(index: int, far_end: Frame) -> Frame | None:
        is_near = 0 <= index < len(scans) and abs(scans[index].time - far_end.time) <= longest_bridge
        return scans[index] if is_near else None

    for index, (first, last) in enumerate(pairwise(scans)):
        times, neighbours = [first.time, last.time], (neighbour(index - 1, last), neighbour(index + 2, first))
        apart = last.time - first.time
        if apart > MAX_STEPS_APART * step and (first.time, last.time) not in steady:
            if apart > longest_bridge:
                continue
            times.insert(1, first.time + apart // 2)  # of the scan that was lost
        for start, end in pairwise(times):
            made = _accumulation("step", start, end, relation, [first, last], last.restart)
            yield DueStep(made, [first, last], neighbours)


def _steady(past: Totals) -> set[tuple[int, int]]:
    """The ends of steps that have an equal one beside them. They stay steps if the feed speeds up."""
    return {
        (held.start, held.end)
        for one, other in pairwise(held for held in past.accumulations if held.kind == "step")
        if one.end == other.start and same_period(one.seconds, other.seconds)
        for held in (one, other)
    }


def _accumulation(
    kind: Kind, start: int, end: int, relation: str, scans: list[Frame], *more: object
) -> Accumulation:
    source = fingerprint(start, end, relation, [frame.version for frame in scans], *more)
    return Accumulation(start=start, end=end, kind=kind, source=source, relation=relation)


def _stands(held: Accumulation, wanted: dict[str, DueStep], oldest: Frame) -> bool:
    """Whether an accumulation is up to date, or can no longer be made again because its scans have gone."""
    if held.end < oldest.time or (held.end == oldest.time and held.kind != "total"):
        return True
    if not (step := wanted.get(held.source)):
        return False
    (used_before, used_after), (before, after) = held.neighbours, step.neighbour_names
    before_has_gone = held.start == oldest.time
    return (before_has_gone or used_before in (None, before)) and used_after in (None, after)


def _first_needed(left: list[Frame]) -> int:
    """Of the scans that have left the buffer: the last, or the one before if the last is missing."""
    return (left[-2] if len(left) > 1 and left[-1].missing and not left[-2].missing else left[-1]).time


def hour_of(end: int) -> int:
    """The number of the clock hour that an accumulation belongs to."""
    return (end - JITTER_SECONDS // 2) // HOUR


def _hours(held: list[Accumulation], first_open: int, relation: str) -> list[tuple[Accumulation, list[Part]]]:
    """An accumulation for each hour before `first_open` that has yet to be added up, with its pieces."""
    hours, end = [], 0
    for number, some in groupby(held, lambda one: hour_of(one.end)):
        steps = list(some)
        start, end = max(end, steps[0].start), steps[-1].end
        if number < first_open and any(step.kind != "hour" for step in steps):
            is_converted = any(step.relation != relation for step in steps)
            hour = Accumulation(
                start=start,
                end=end,
                kind="hour",
                source=fingerprint(start, [step.version for step in steps], *[relation] * is_converted),
                relation=relation,
                parts=tuple((step.start, step.end, step.kind, step.storage) for step in steps),
                part_relations=tuple(step.relation for step in steps if is_converted),
            )
            hours.append((hour, cover(steps, start, end)))
    return hours
