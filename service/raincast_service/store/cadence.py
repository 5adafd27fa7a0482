"""The rhythm of a feed: its step, and which scan belongs to which slot. Times are Unix seconds."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from raincast.scans import HISTORY

MIN_STEP, MAX_STEP = 30, 3600
SAME_SCAN = 15  # stamps this close are one scan, sent again
OUTAGE = 4  # this many slots missing in a row cut off what came before


def same_scan(time: int, other: int) -> bool:
    return abs(time - other) <= SAME_SCAN


def tolerance(step: int) -> float:
    """How far a scan's stamp may be from its slot."""
    return step / 4


def nearest(times: Sequence[int], slot: int, step: int) -> int | None:
    """The time that fills a slot, if any does."""
    near = [time for time in times if abs(time - slot) <= tolerance(step)]
    return min(near, key=lambda time: abs(time - slot), default=None)


def slots(times: Sequence[int], step: int) -> list[int | None]:
    """The model's input: evenly spaced slots up to the last of `times`, None where a scan is missing."""
    filled: list[int | None] = [times[-1]]
    for back in range(1, HISTORY):
        if (time := nearest(times, times[-1] - back * step, step)) is not None:
            filled += [None] * (back - len(filled)) + [time]
        elif back - len(filled) + 1 >= OUTAGE:
            break
    return filled[::-1]


@lru_cache(maxsize=4096)
def learn_step(times: tuple[int, ...]) -> int | None:
    """The step that lines up the most scans, so that neither a gap nor a stray scan changes it.

    Among equals a whole minute wins, which is what keeps jitter out of the step, and then the shortest.
    """
    gaps = {later - earlier for earlier, later in pairwise(times)}
    rounded = {(gap, round(gap / unit) * unit) for gap in gaps for unit in (60, 30, 1)}
    steps = {step for gap, step in rounded if abs(step - gap) <= gap / 10 and MIN_STEP <= step <= MAX_STEP}

    def merit(step: int) -> tuple[int, bool, bool, int]:
        runs = (slots(times[:end], step) for end in range(2, len(times) + 1))
        return max(len(run) - run.count(None) for run in runs), step % 60 == 0, step % 30 == 0, -step

    return max(steps, key=merit, default=None)
