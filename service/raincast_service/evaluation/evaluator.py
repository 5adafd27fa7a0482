"""Forecasts a feed's cases with every method, and compares them with what was observed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import prod
from pathlib import Path
from typing import NamedTuple

from raincast import Forecast, Nowcaster
from raincast.catalogue import BASELINES
from raincast.scans import TooFewScans
from raincast.scores import DepthSums, Observation, Sums
from raincast_service.evaluation.cases import Case, Replay
from raincast_service.evaluation.depths import observed_depths, sample, score_depths
from raincast_service.evaluation.measures import WINDOWS_KM
from raincast_service.evaluation.rival import Rival, RivalForecast
from raincast_service.forecasting.models import load_model, run_model
from raincast_service.region.settings import RegionSettings
from raincast_service.tiles.layout import PACKINGS

PIXELS_HELD = 25_000_000  # of prepared scans, at about 35 bytes each


class Scores(NamedTuple):
    """Those of one case, by method and lead number."""

    rates: dict[tuple[str, int], Sums]
    depths: dict[tuple[str, int], list[DepthSums]]  # for each of `SIZES`; empty unless the case is sampled


class Method(NamedTuple):
    """A model, a baseline or another system, under a label that tells it from the others."""

    label: str
    sources: list[str]  # as the user gave them: several if they hold one model
    nowcaster: Nowcaster | Rival

    @property
    def baseline(self) -> bool:
        return self.label in BASELINES


def load_methods(sources: Iterable[str], device: str | None, folders: Iterable[Path] = ()) -> list[Method]:
    """Each different model once, then the systems whose forecasts are in `folders`, and the baselines."""
    models: dict[str, Method] = {}
    for source in dict.fromkeys([*(source for source in sources if source not in BASELINES), *BASELINES]):
        nowcaster = load_model(source, device)
        models.setdefault(nowcaster.name, Method(source, [], nowcaster)).sources.append(source)
    taken = ["shipped", *(name for label, *_ in models.values() for name in {label, Path(label).stem})]
    ours = [
        method._replace(label=stem) if taken.count(stem := Path(method.label).stem) == 1 else method
        for method in models.values()
    ]
    names = {folder: folder.resolve().name for folder in folders}
    taken = [*names.values(), *(method.label for method in ours)]
    rivals = [
        Method(name if taken.count(name) == 1 else f"{folder}/", [str(folder)], Rival(folder))
        for folder, name in names.items()
    ]
    return sorted(ours + rivals, key=lambda method: method.baseline)


class Evaluator:
    def __init__(self, replay: Replay, methods: Sequence[Method], settings: RegionSettings) -> None:
        self.replay, self.methods = replay, methods
        self._leads, self._members = settings.leads, settings.members

    def scores(self, depths_every: int) -> Iterator[tuple[Case, Scores]]:
        """A case has no scores at all if any method finds too few usable scans in it.

        Accumulations cost several times as much as all else, so one case in `depths_every` has them.
        """
        replay = self.replay
        sampled = {case.time for case in sample(replay.cases, depths_every)}
        windows = [max(1, round(km / replay.grid.pixel_km)) for km in WINDOWS_KM]

        @lru_cache(min(self._leads, PIXELS_HELD // prod(replay.grid.shape)))
        def observe(time: int) -> Observation:
            dbz, scoring = replay.scans[time].believed(), replay.scoring
            return Observation(dbz, thresholds_mm_h=scoring.thresholds_mm_h, zr=scoring.zr, windows=windows)

        # Another system's files may differ even where the weather does not.
        repeats = not any(isinstance(method.nowcaster, Rival) for method in self.methods)
        weather, scores = None, Scores({}, {})
        for case in replay.cases:
            depths = case.time in sampled
            if not repeats or case.weather != weather or (depths and not scores.depths):
                weather, scores = case.weather, Scores({}, {})
                with suppress(TooFewScans):
                    scores = self._score(case, observe, depths)
            yield case, scores if depths else scores._replace(depths={})

    def _score(self, case: Case, observe: Callable[[int], Observation], depths: bool) -> Scores:
        scoring, scores = self.replay.scoring, Scores({}, {})
        observed = observed_depths(self.replay, case) if depths else {}
        for method, forecast in self.forecasts(case):
            served = not (method.baseline or isinstance(forecast, RivalForecast))
            thresholds = () if method.baseline else scoring.thresholds_mm_h
            chances = [forecast.probability(mm_h, scoring.zr) for mm_h in thresholds]
            for lead, scan in case.truths.items():
                # The service scores a model's field as it serves it.
                dbz = PACKINGS["dbz"].rounded(forecast.dbz[lead]) if served else forecast.dbz[lead]
                at_lead = [chance[lead] for chance in chances] or None
                scores.rates[method.label, lead] = observe(scan.time).compare(dbz, at_lead)
            del chances  # or they would be held while more is made, as would the forecast
            if observed:
                for lead, sums in score_depths(self.replay, case, observed, forecast, self._members).items():
                    scores.depths[method.label, lead] = sums
            del forecast
        return scores

    def forecasts(self, case: Case) -> Iterator[tuple[Method, Forecast | RivalForecast]]:
        frames = [scan.frame if scan else None for scan in case.inputs]
        pixels = {scan.time: scan.pixels() for scan in case.inputs if scan}
        run = partial(run_model, grid=self.replay.grid, step=case.step, leads=self._leads)
        for method in self.methods:
            if isinstance(source := method.nowcaster, Rival):
                yield method, source.forecast(self.replay, case)
            else:
                yield method, run(source, frames, lambda frame: pixels[frame.time], label=method.label)
