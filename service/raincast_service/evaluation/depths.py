"""Scoring accumulations: the depth that fell after an issue time, against each method's members."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from raincast import Forecast
from raincast.ensemble import pieces
from raincast.forecasting.depth import depth_between
from raincast.forecasting.probabilistic import ProbabilisticForecast
from raincast.scans import Field
from raincast.scores import DepthComparison, DepthSums
from raincast.scores.windows import Box
from raincast_service.evaluation.cases import Case, Replay
from raincast_service.evaluation.measures import CATCHMENTS_KM
from raincast_service.evaluation.rival import RivalForecast
from raincast_service.region.feed import same_period


def sample(cases: Sequence[Case], every: int) -> list[Case]:
    """Of each `every` cases in a row, the first of those with the most scans around them."""

    def merit(case: Case) -> int:
        return sum(map(bool, case.inputs)) * len(list(_chain(case)))

    best = (max(cases[first : first + every], key=merit) for first in range(0, len(cases), every))
    return [case for case in best if merit(case)]


def _chain(case: Case) -> Iterator[int]:
    """The leads at which scans fill all the time since the issue, and none of it twice.

    Totals over several steps do so only at every few leads. Totals over part of a step never do.
    """
    newest = case.inputs[-1]
    period = (newest and newest.frame.period_seconds) or case.step
    steps = round(period / case.step)
    if same_period(period, steps * case.step):
        for lead in count(steps - 1, steps):
            if lead not in case.truths:
                return
            yield lead


def observed_depths(replay: Replay, case: Case) -> dict[int, Field]:
    """The (y, x) mm since the issue time, by lead number. NaN where any scan on the way is unobserved."""
    zr, depths = replay.scoring.zr, {}
    earlier = replay.scans[case.time].believed()
    total = np.zeros_like(earlier)
    for lead in _chain(case):
        frame, later = case.truths[lead].frame, case.truths[lead].believed()
        if frame.period_seconds:
            depth = zr.rain_rate(later) * np.float32(frame.period_seconds / 3600)
        else:
            earlier = frame.restart.hide(earlier) if frame.restart else earlier
            depth = depth_between(
                earlier, later, minutes=case.step / 60, pixel_km=replay.grid.pixel_km, zr=zr
            )
        depths[lead] = total = total + depth
        earlier = later
    return depths


def score_depths(
    replay: Replay, case: Case, observed: dict[int, Field], forecast: Forecast | RivalForecast, members: int
) -> dict[int, list[DepthSums]]:
    """By lead number: the sums in pixels, and then in catchments of each size."""
    sides = (1, *(max(1, round(km / replay.grid.pixel_km)) for km in CATCHMENTS_KM))
    comparisons = {lead: DepthComparison(depth, sides) for lead, depth in observed.items()}
    for box, expected, totals in _totals(forecast, replay, case, members, max(observed) + 1):
        for lead, comparison in comparisons.items():
            comparison.add(expected[lead], None if totals is None else totals[lead], box)
    return {lead: comparison.sums() for lead, comparison in comparisons.items()}


def _totals(
    forecast: Forecast | RivalForecast, replay: Replay, case: Case, members: int, leads: int
) -> Iterator[tuple[Box, Field, Field | None]]:
    """For each piece of the grid, the mm since the issue: expected (lead, y, x), and (lead, member, y, x)."""
    if isinstance(forecast, RivalForecast):
        yield from ((box, totals.mean(1), totals) for box, totals in forecast.totals(leads))
        return
    expected = forecast.accumulation(zr := replay.scoring.zr)
    _dry_once_unknown(expected)
    if not isinstance(forecast, ProbabilisticForecast):
        yield from ((box, expected[:, *box], None) for box in pieces(replay.grid.shape))
        return
    for box, depths in forecast.member_pieces(range(members), abs(case.time), zr, depths=True):
        totals = depths.swapaxes(0, 1).copy()
        for lead in range(1, len(totals)):
            totals[lead] += totals[lead - 1]
        _dry_once_unknown(totals)
        yield box, expected[:, *box], totals


def _dry_once_unknown(totals: Field) -> None:
    """Where (lead, ...) accumulations turn NaN, they keep what had fallen until then."""
    for lead in range(1, len(totals)):
        np.fmax(totals[lead], totals[lead - 1], out=totals[lead])
