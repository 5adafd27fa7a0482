"""Example storms. They are chosen by the rain that was observed, and never by how a method did."""

from collections.abc import Iterable
from contextlib import suppress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from raincast.cadence import DAY
from raincast.scans import Field, TooFewScans
from raincast.scores.windows import Box, window_sums
from raincast_service.evaluation.cases import Case
from raincast_service.evaluation.evaluator import Evaluator
from raincast_service.products.maps import picture

EXAMPLES = 3
SIDE = 512  # pixels: of a larger grid, the wettest square of this size is shown


class Example(NamedTuple):
    time: int
    feed: str
    size_km: tuple[float, float]  # of what is shown: down and across
    cropped: bool
    start: bytes  # PNG
    leads: dict[float, list[bytes]]  # by minutes: what was observed, and then each method's forecast


def pick_examples(evaluators: Iterable[Evaluator]) -> list[Example]:
    """The cases with the most rain ahead of them, no two from one feed within half a day."""
    cases = [(each, case) for each in evaluators for case in each.replay.cases if not case.dry]
    cases.sort(key=lambda pair: fmean(pair[1].wet_shares) * pair[1].fullness, reverse=True)
    picked: list[tuple[Evaluator, Case]] = []
    for evaluator, case in cases:
        if all(abs(case.time - near.time) > DAY / 2 for other, near in picked if other is evaluator):
            picked.append((evaluator, case))
        if len(picked) == EXAMPLES:
            break
    examples = []
    for evaluator, case in picked:
        with suppress(TooFewScans):
            examples.append(_draw(evaluator, case))
    return examples


def _draw(evaluator: Evaluator, case: Case) -> Example:
    replay, zr = evaluator.replay, evaluator.replay.scoring.zr
    checked = list(case.truths)
    observed = {
        lead: case.truths[lead].believed() for lead in (checked[(len(checked) - 1) // 2], checked[-1])
    }
    box = _wettest(np.nansum([zr.rain_rate(dbz) for dbz in observed.values()], 0))

    def png(dbz: Field) -> bytes:
        return picture.png(picture.rain_image(zr.rain_rate(dbz[box])))

    leads = {lead: [png(dbz)] for lead, dbz in observed.items()}
    for _, forecast in evaluator.forecasts(case):
        for lead, pictures in leads.items():
            pictures.append(png(forecast.dbz[lead]))
    start = replay.scans[case.time].believed()
    rows, cols = start[box].shape
    down, across = replay.grid.spacing_km()
    return Example(
        time=case.time,
        feed=replay.name,
        size_km=(rows * down, cols * across),
        cropped=(rows, cols) != start.shape,
        start=png(start),
        leads={(lead + 1) * case.step / 60: pictures for lead, pictures in leads.items()},
    )


def _wettest(mm_h: Field) -> Box:
    # Dry rows or columns make a narrow grid wide enough for the square.
    sums = window_sums(np.pad(mm_h, [(0, max(SIDE - side, 0)) for side in mm_h.shape]), SIDE)
    wettest = np.argwhere(sums >= 0.99 * sums.max())
    top, left = wettest[np.abs(wettest - wettest.mean(0)).sum(1).argmin()]  # which centres a small storm
    return np.s_[top : top + SIDE, left : left + SIDE]
