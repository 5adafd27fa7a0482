"""The rhythm of a feed: its step, and which scan belongs to which slot. Times are Unix seconds."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import median

from raincast.scans import HISTORY

DAY = 86_400
MIN_STEP, MAX_STEP = 30, 3600
SAME_SCAN = 15  # stamps this close are one scan, sent again
OUTAGE = 4  # this many slots missing in a row cut off what came before
USUAL_STEPS = (120, 150, 300, 360)  # and their multiples
STEADY_SCANS = 4  # on one beat, before a scan off that beat is refused


def same_scan(time: int, other: int) -> bool:
    return abs(time - other) <= SAME_SCAN


def tolerance(step: int) -> float:
    """How far a scan's stamp may be from its slot."""
    return step / 4


def nearest(times: Sequence[int], slot: int, step: int) -> int | None:
    """The time that fills a slot, if any does."""
    near = [time for time in times if abs(time - slot) <= tolerance(step)]
    return min(near, key=lambda time: abs(time - slot), default=None)


def slots(times: Sequence[int], step: int, *, wandering: bool = False) -> list[int | None]:
    """The model's input: evenly spaced slots up to the last of `times`, None where a scan is missing.

    A `wandering` scan fills the slot that it is nearest to, however far that is. It must then be moved there.
    """
    reach = 2 * step - 1 if wandering else step  # whose tolerance is just under half a step
    filled: list[int | None] = [times[-1]]
    for back in range(1, HISTORY):
        if (time := nearest(times, times[-1] - back * step, reach)) is not None:
            filled += [None] * (back - len(filled)) + [time]
        elif back - len(filled) + 1 >= OUTAGE:
            break
    return filled[::-1]


@lru_cache(maxsize=4096)
def learn_step(times: tuple[int, ...]) -> int | None:
    """The step that lines up the most scans, so that neither a gap nor a stray scan changes it.

    A feed has changed its step once its last two scans both break the old one, and not just by a gap.
    """
    step = _best_step(times)
    if step and len(times) > 3:
        first, second = (later - earlier for earlier, later in pairwise(times[-3:]))
        steady = abs(second - first) <= second / 10 or first > OUTAGE * step
        if steady and not any(_follows(gap, step) for gap in (first, second)):
            return _best_step(times[-2:]) or step
    return step


def wandering_step(times: tuple[int, ...]) -> int | None:
    """The step of a radar that starts a volume whenever the last one ends, as NEXRAD does.

    While its pace changes the step is a round one, so that the leads of its forecasts stay the same.
    """
    gaps, step = [later - earlier for earlier, later in pairwise(times)], learn_step(times)
    if not step or all(abs(gap - max(round(gap / step), 1) * step) <= step / 10 for gap in gaps):
        return step
    usual = median(gaps)
    return 300 if 200 <= usual <= 450 else min(max(round(usual / 60) * 60, MIN_STEP), MAX_STEP)


def _follows(gap: int, step: int) -> bool:
    steps = round(gap / step)
    return 1 <= steps <= OUTAGE and abs(gap - steps * step) <= tolerance(step)


def _best_step(times: tuple[int, ...]) -> int | None:
    """Among equals a whole minute wins, which keeps jitter out of the step, and then the shortest."""
    gaps = {later - earlier for apart in (1, 2) for earlier, later in zip(times, times[apart:], strict=False)}
    rounded = {(gap, round(gap / unit) * unit) for gap in gaps for unit in (60, 30, 1)}
    steps = {step for gap, step in rounded if abs(step - gap) <= gap / 10 and MIN_STEP <= step <= MAX_STEP}

    def lined_up(run: list[int | None], step: int) -> float:
        # A scan that only just fills its slot may be there by chance, and counts for less.
        # Empty slots count against a step, or two senders a minute apart would look like one fast feed.
        misses = (
            time - (run[-1] or 0) + back * step for back, time in enumerate(run[::-1]) if time is not None
        )
        return sum(1 if abs(miss) <= step / 6 else 0.75 for miss in misses) - run.count(None) / 5

    def merit(step: int) -> tuple[float, bool, bool, int]:
        runs = (slots(times[:end], step) for end in range(2, len(times) + 1))
        return max(lined_up(run, step) for run in runs), step % 60 == 0, step % 30 == 0, -step

    return max(steps, key=merit, default=None)


def off_beat(times: Sequence[int], time: int) -> int | None:
    """For a scan that looks like a second sender's, the seconds from the nearest of a steady feed's `times`.

    A feed that doubles its rate is not taken for one, and nor is one that fills in what it had left out, or a
    new one whose first scans came at regular gaps.
    """
    step = learn_step(tuple(times))
    if step is None or any(same_scan(time, other) for other in times):
        return None
    offset = time - min(times, key=lambda other: abs(other - time))
    if len(times) < HISTORY and _could_be_gaps(step, abs(offset)):
        return None

    def in_phase(anchor: int) -> int:
        return sum(abs((other - anchor + step / 2) % step - step / 2) <= step / 10 for other in times)

    ours, theirs = in_phase(time - offset), in_phase(time)
    steady = ours >= STEADY_SCANS + (time < times[-1]) and ours + theirs == len(times)
    return offset if steady and ours > theirs and step / 10 < abs(offset) <= 0.45 * step else None


def _could_be_gaps(step: int, offset: int) -> bool:
    """Whether both are whole numbers of some shorter step that radars use."""
    return any(
        all(abs(seconds - round(seconds / unit) * unit) <= SAME_SCAN < seconds for seconds in (step, offset))
        for unit in USUAL_STEPS
    )


def runs(times: Sequence[int]) -> Iterator[list[int]]:
    """The positions of each unbroken run of scans among a long feed's times, oldest first."""
    place = 0
    while place < len(times):
        run, step = [place], _best_step(tuple(times[place : place + HISTORY]))
        while step:
            slot = times[place] + step
            near = times[place + 1 : bisect_right(times, slot + tolerance(step))]
            # Scans between the slots are strays, unless they go on.
            if (time := nearest(near, slot, step)) is None or (
                len(near) > 1 and _best_step(tuple(times[place : place + HISTORY])) != step
            ):
                break
            run.append(place := place + 1 + near.index(time))
        yield run
        place += 1
