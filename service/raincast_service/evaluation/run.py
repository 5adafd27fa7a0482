"""From radar files to a finished evaluation."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.progress import track

from raincast import cadence
from raincast.gauges import Readings
from raincast_service.datasets.cache import ExactScan
from raincast_service.datasets.decoding import Source
from raincast_service.datasets.feeds import gather
from raincast_service.errors import RaincastError
from raincast_service.evaluation.accumulator import Accumulator
from raincast_service.evaluation.cases import DRY_SHARE, Replay, thin
from raincast_service.evaluation.evaluator import Evaluator, Method
from raincast_service.evaluation.examples import pick_examples
from raincast_service.evaluation.gauges import score_gauges
from raincast_service.evaluation.outcome import Outcome
from raincast_service.evaluation.rival import Rival
from raincast_service.evaluation.verdict import plural
from raincast_service.region.settings import RegionSettings


def evaluate(
    source: Source,
    settings: RegionSettings,
    methods: list[Method],
    *,
    every: float | None,
    depths_every: int,
    skip_dry: bool,
    readings: Readings | None = None,
) -> Outcome:
    """Scores one forecast in `every` so many minutes, or one from each scan."""
    console = Console(stderr=True)
    accumulator = Accumulator([method.label for method in methods], settings.leads, settings.thresholds_mm_h)
    with TemporaryDirectory(prefix="raincast-") as folder:
        files, left_out = asyncio.run(source.decode(ExactScan, Path(folder), console))
        replays = [Replay(feed, settings) for feed in gather(files)]
        left_out += _select(replays, methods, every, skip_dry)
        evaluators = [Evaluator(replay, methods, settings) for replay in replays]
        gauges = score_gauges(evaluators, readings) if readings else []
        scored = (
            (each.replay, case, scores) for each in evaluators for case, scores in each.scores(depths_every)
        )
        total, quiet = sum(len(replay.cases) for replay in replays), not console.is_terminal
        for entry in track(scored, "Forecasting", total, console=console, transient=True, disable=quiet):
            accumulator.enter(*entry)
        if not accumulator.forecasts:
            raise RaincastError("nothing to score: no issue time has two usable scans")
        examples = pick_examples(evaluators)
    paths = list(map(str, source.paths))
    return Outcome(paths, settings, methods, replays, accumulator, examples, left_out, gauges)


def _select(
    replays: list[Replay], methods: list[Method], every_minutes: float | None, skip_dry: bool
) -> list[str]:
    """Drop the cases that the user does not want. Returns a sentence for each reason."""

    def count() -> int:
        return sum(len(replay.cases) for replay in replays)

    if not (found := count()):
        longest = max((len(replay.usable) for replay in replays), default=0)
        raise RaincastError(
            f"nothing to score: it takes 3 scans of one grid, evenly {cadence.MIN_STEP} to "
            f"{cadence.MAX_STEP} seconds apart, and the longest feed has {plural(longest, 'usable scan')}"
        )
    notes = []
    for label, _, rival in methods:
        if isinstance(rival, Rival):
            rival.share(replays)
            kept = f"{count():,} of {plural(found, 'issue time')}"
            notes.append(f"Kept the {kept} that {label} has forecast, and only the leads that it has.")
            if rival.members > 1:
                notes.append(f"The map of {label} is the mean of its {rival.members} members.")
            found = count()
    if skip_dry:
        for replay in replays:
            replay.cases = [case for case in replay.cases if not case.dry]
        if not count():
            raise RaincastError(f"nothing to score: --skip-dry left out all {plural(found, 'issue time')}")
        dry = plural(found - count(), "issue time")
        notes.append(f"Left out {dry} with rain on under {DRY_SHARE:.1%} of the grid throughout.")
    if every_minutes:
        found = count()
        for replay in replays:
            replay.cases = thin(replay.cases, every_minutes * 60)
        notes.append(
            f"Kept {count():,} of {plural(found, 'issue time')}, one in every {every_minutes:g} minutes."
        )
    return notes
