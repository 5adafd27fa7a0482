"""Scoring against rain gauges: the rain that has fallen, and the forecasts' ranges."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast import Nowcaster
from raincast.forecasting.probabilistic import ProbabilisticForecast
from raincast.gauges import Readings, running_depth
from raincast.scans import Field, TooFewScans
from raincast_service.errors import RaincastError
from raincast_service.evaluation.cases import Case
from raincast_service.evaluation.evaluator import Evaluator
from raincast_service.gauges.history import NOT_COMPARED, History
from raincast_service.gauges.rules.report import GaugesResponse, report_on
from raincast_service.geo.grid import Floats
from raincast_service.tiles.derived import HIGH, LOW
from raincast_service.totals.rules.accumulations import HOUR

WET_MM = 0.1  # a gauge's tip. Where it and the whole range are below this, there is nothing to get wrong


class GaugeScores(NamedTuple):
    """Those of one feed."""

    feed: str
    report: GaugesResponse
    ranges: dict[str, list[int]]  # by method: how often a gauge was below its range, within it and above it


class _Spans(NamedTuple):
    """For some gauges, the longest time within a forecast's leads that whole readings fill."""

    gauges: NDArray[np.intp]
    starts: Floats
    ends: Floats


def score_gauges(evaluators: Sequence[Evaluator], readings: Readings) -> list[GaugeScores]:
    """For each feed that has a gauge to compare with."""
    if not (found := [scores for each in evaluators if (scores := _score(each, readings))]):
        raise RaincastError(NOT_COMPARED)
    return found


def _score(evaluator: Evaluator, readings: Readings) -> GaugeScores | None:
    replay, models = evaluator.replay, (method.nowcaster for method in evaluator.methods)
    device = next(model.device for model in models if isinstance(model, Nowcaster))
    if not replay.grid.georeferenced:
        return None
    frames = [replay.scans[time].frame for time in sorted(replay.scans)]
    history = History(readings, replay.region, frames, lambda time: replay.scans[time].believed(), device)
    whole = history.fit(frames[-1].time, inf)
    if not whole.hours.covered.any():
        return None
    # A gauge that is broken at the time says nothing of a forecast.
    sound = whole.trusted & history.network.inside
    ranges: dict[str, NDArray] = {}
    for _, cases in groupby(replay.cases, lambda case: case.time // HOUR):
        options = ((case, _spans(readings, case, replay.region.settings.leads)) for case in cases)
        case, spans = max(options, key=lambda option: (option[1].ends - option[1].starts).sum())
        hours = (np.searchsorted(whole.hours.edges, spans.ends) - 1).clip(0, len(sound) - 1)
        kept = sound[hours, spans.gauges]
        spans = _Spans(spans.gauges[kept], spans.starts[kept], spans.ends[kept])
        if kept.any():
            with suppress(TooFewScans):
                for label, counts in _count(evaluator, history, case, spans):
                    ranges[label] = ranges.get(label, 0) + counts
    report = report_on(whole, readings, replay.region.settings.rain_factor)
    return GaugeScores(replay.name, report, {label: counts.tolist() for label, counts in ranges.items()})


def _spans(readings: Readings, case: Case, leads: int) -> _Spans:
    inside = readings.only((readings.start >= case.time) & (readings.end <= case.time + leads * case.step))
    gauges, number = np.unique(inside.gauge, return_inverse=True)
    starts, ends = np.full(len(gauges), inf), np.zeros(len(gauges))
    np.minimum.at(starts, number, inside.start)
    np.maximum.at(ends, number, inside.end)
    is_filled = np.bincount(number, 60.0 * inside.minutes, len(gauges)) >= ends - starts
    return _Spans(gauges[is_filled].astype(np.intp), starts[is_filled], ends[is_filled])


def _count(evaluator: Evaluator, history: History, case: Case, spans: _Spans) -> list[tuple[str, NDArray]]:
    """For each method that has members. Its forecast is adjusted with what was known at the issue time."""
    settings, (rows, cols) = evaluator.replay.region.settings, history.network.own_pixels
    rows, cols = rows[spans.gauges], cols[spans.gauges]
    factor = history.fit(case.time).factor().at(rows, cols) * settings.rain_factor
    caught_mm = np.array(
        [
            np.diff(np.interp([start, end], *running_depth(history.readings, gauge)))[0]
            for gauge, start, end in zip(*spans, strict=True)
        ]
    )
    edges = case.time + case.step * np.arange(settings.leads + 1)
    lead_shares = np.diff(edges[:, None].clip(spans.starts, spans.ends), axis=0) / case.step
    found = []
    for method, forecast in evaluator.forecasts(case):
        if isinstance(forecast, ProbabilisticForecast):
            steps_mm = _members_at(evaluator, forecast, case, rows, cols)
            members_mm = np.where(lead_shares > 0, steps_mm * lead_shares, 0).sum(1) * factor
            low, high = np.quantile(members_mm, [LOW, HIGH], axis=0)
            counted = np.isfinite(low) & (np.maximum(caught_mm, high) >= WET_MM - 1e-6)
            side = (caught_mm >= low - WET_MM / 2).astype(int) + (caught_mm > high + WET_MM / 2)
            found.append((method.label, np.bincount(side[counted], minlength=3)))
    return found


def _members_at(
    evaluator: Evaluator, forecast: ProbabilisticForecast, case: Case, rows: NDArray, cols: NDArray
) -> Field:
    """(member, lead, pixel) mm in each step."""
    settings, zr = evaluator.replay.region.settings, evaluator.replay.scoring.zr
    values = np.empty((settings.members, settings.leads, len(rows)), np.float32)
    for (down, across), depths in forecast.member_pieces(
        range(settings.members), abs(case.time), zr, depths=True
    ):
        own = (down.start <= rows) & (rows < down.stop) & (across.start <= cols) & (cols < across.stop)
        values[..., own] = depths[..., rows[own] - down.start, cols[own] - across.start]
    return values
