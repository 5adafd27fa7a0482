"""Windows over accumulations, whatever the rhythm of the feed."""

import random
from itertools import pairwise

import pytest

from raincast_service.region.records import Frame
from raincast_service.totals.rules import counting
from raincast_service.totals.rules.accumulations import HOUR, MAX_WAITING, WINDOWS, Totals


@pytest.mark.parametrize("seed", range(12))
def test_steady_rain_adds_up_to_the_time_that_is_covered(seed):
    """It rains 1 mm a second, so every depth is known without any field."""
    draw, past, frames, depths = random.Random(seed), Totals(), [], {}

    def depth_of(pieces):
        return sum(depths[piece.accumulation.storage] * piece.share for piece in pieces)

    step = draw.choice([120, 300, 420, 900, HOUR])
    period, lost = draw.choice([None, step, HOUR]), draw.choice([0, 0.1])
    first = draw.randrange(10**9, 2 * 10**9)
    for time in range(first, first + 27 * HOUR, step):
        if draw.random() < lost:
            continue
        frames.append(Frame(time=time, digest="", max_dbz=None, unobserved_pixels=0, period_seconds=period))
        past.hold(frames[:-10])
        frames = frames[-10:]
        if draw.random() < 0.7 and time + 3 * step < first + 27 * HOUR:
            continue  # the worker is behind
        while plan := counting.plan(past, frames, "accumulation" if period else "rain_rate", step, None):
            made = {new: new.seconds for new, *_ in plan.steps}
            made |= {new: depth_of(pieces) for new, pieces in plan.hours}
            depths |= {new.storage: depth for new, depth in made.items()}
            plan.apply(past, list(made))
        assert len(past.accumulations) <= max(2 * HOUR / step, 20) + 27
        assert sum(len(held.parts) for held in past.accumulations) <= 7 * HOUR / step + MAX_WAITING

    for seconds in WINDOWS.values():
        since, until, pieces = past.window(None, seconds, frames[-1].time)
        assert until == frames[-1].time
        assert abs(until - since - seconds) <= (0 if seconds <= 6 * HOUR else HOUR / 2 + step)
        assert all(one.end <= other.start for one, other in pairwise(pieces))
        assert all(since <= piece.start < piece.end <= until for piece in pieces)
        depth = depth_of(pieces)
        if lost:
            assert depth <= until - since + 120
        else:
            assert depth == pytest.approx(until - since, abs=120 if period else 1e-6)
