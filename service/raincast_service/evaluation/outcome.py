"""A finished evaluation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from raincast_service.evaluation.accumulator import Accumulator
from raincast_service.evaluation.cases import Replay
from raincast_service.evaluation.evaluator import Method
from raincast_service.evaluation.examples import Example
from raincast_service.evaluation.gauges import GaugeScores
from raincast_service.evaluation.verdict import Verdict, plural
from raincast_service.region.settings import RegionSettings


@dataclass(frozen=True)
class Outcome:
    files: list[str]  # as the user gave them
    settings: RegionSettings
    methods: list[Method]
    replays: list[Replay]
    accumulator: Accumulator
    examples: list[Example]
    left_out: list[str]  # sentences on what the user's options left out
    gauges: Sequence[GaugeScores] = ()

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict(self.accumulator, self.accumulator.labels)

    @cached_property
    def findings(self) -> list[str]:
        """Which is better, and on what evidence."""
        verdict, models = self.verdict, [method.label for method in self.methods if not method.baseline]
        sentences = [verdict.headline, verdict.evidence]
        if len(models) > 1 and verdict.margins and {verdict.best, next(iter(verdict.margins))} - set(models):
            sentences.insert(1, f"Without the baselines, {Verdict(self.accumulator, models).headline}")
        return sentences

    def notes(self) -> Iterator[str]:
        """What a reader must know to weigh the scores."""
        for method in self.methods:
            if len(method.sources) > 1:
                yield f"{' and '.join(method.sources)} hold the same model, which is scored once."
        if len(steps := sorted(self.accumulator.steps)) > 1:
            yield (
                f"The forecasts have steps of {' or '.join(f'{step / 60:g}' for step in steps)} minutes. "
                "Overall figures add up leads by their number, whatever their minutes. "
                "Figures by lead keep the steps apart."
            )
        if missing := sum(len(replay.scans) - len(replay.usable) for replay in self.replays):
            yield f"Left out {plural(missing, 'scan')} that quality control does not believe."
        if refused := sum(replay.refused for replay in self.replays):
            yield f"Left out {plural(refused, 'scan')} of a second sender or product."
        if idle := [replay for replay in self.replays if replay not in self.accumulator.forecasts_by_feed]:
            scans = plural(sum(len(replay.scans) for replay in idle), "scan")
            yield f"No forecast was scored on {plural(len(idle), 'feed')} of {scans} in all."
        yield from self.left_out
        if self.gauges and not any(sum(counts) for one in self.gauges for counts in one.ranges.values()):
            yield (
                "No range was checked against a gauge. That takes a model with members, rain, and a reading "
                "whose period lies within the leads: hourly readings need leads that span an hour."
            )
        for step in steps:
            if not self.accumulator.depth_leads(step):
                yield (
                    f"No accumulation was scored at the {step / 60:g}-minute step: "
                    "the scans do not fill the time from an issue to any lead."
                )
