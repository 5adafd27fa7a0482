"""The step of a job that works out a region's adjustment, from its `rain_factor` and its gauges."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from redis.asyncio.client import Pipeline

from raincast import gauges
from raincast.scans import Field
from raincast_service.gauges import store as gauges_store
from raincast_service.gauges.rules import fields, hours
from raincast_service.gauges.rules.report import report_on
from raincast_service.gauges.sampler import sampler_for
from raincast_service.region.records import GaugeCounts, Scale, token
from raincast_service.region.state import Region
from raincast_service.store.regions import Store, key
from raincast_service.tiles import Tiles
from raincast_service.totals.job import Update
from raincast_service.totals.rules.accumulations import Adjustment, CorrectedHour, Part


@dataclass
class _Outcome:
    adjustment: Adjustment | None = None
    scale: Scale | None = None
    stacks: dict[str, Tiles] = field(default_factory=dict)
    report: bytes | None = None
    counts: GaugeCounts = field(default_factory=GaugeCounts)

    def scale_by(self, region: Region, factor: gauges.Factor | None) -> None:
        self.scale, packed = fields.scale_of(region.settings.rain_factor, factor, region.grid.shape)
        if self.scale:
            self.stacks[self.scale.stack] = packed

    def apply(self, region: Region) -> None:
        region.totals.adjust(self.adjustment)
        region.scale = self.scale


async def adjust(store: Store, seen: Region, update: Update) -> None:
    """Bring the adjustment of `seen` up to date, there and in the store. Its rain has been counted."""
    readings = await gauges_store.read_readings(store, seen)
    if len(readings):
        held = seen.totals.under(seen.scoring.relation)
        sampler, edges = sampler_for(seen, readings), hours.edges_of(held, seen.frames[-1].time)
        pieces = seen.totals.steps(seen.scoring.relation, edges[0], edges[-1])
        radar = await sampler.depths(store, seen, pieces)
        outcome = await asyncio.to_thread(_fit, seen, readings, sampler.network, edges, pieces, radar)
    else:
        outcome = _Outcome()
        if seen.settings.rain_factor != 1:
            outcome.adjustment = Adjustment(rain_factor=seen.settings.rain_factor)
            outcome.scale_by(seen, None)
    await update(partial(_record, outcome))
    outcome.apply(seen)


def _fit(
    region: Region,
    readings: gauges.Readings,
    network: gauges.Network,
    edges: list[int],
    pieces: list[Part],
    radar: list[Field],
) -> _Outcome:
    rain_factor, before = region.settings.rain_factor, region.totals.adjustment
    fit = hours.fit_to(network, readings, edges, pieces, radar, rain_factor)
    report = report_on(fit, readings, rain_factor)
    outcome = _Outcome(report=report.model_dump_json().encode(), counts=report.summary)
    outcome.scale_by(region, fit.factor())

    sources = hours.sources_of(region, readings, edges)
    corrected = hours.still_right(before.hours if before else (), edges, sources)
    for number in range(len(corrected), len(sources)):
        correction = fit.correction(number)
        digest, packed = ("", {}) if correction.changes_nothing else fields.pack(correction)
        corrected.append(CorrectedHour(edges[number], edges[number + 1], sources[number], digest))
        if packed:
            outcome.stacks[corrected[-1].stack] = packed
    outcome.adjustment = Adjustment(rain_factor=rain_factor, hours=tuple(corrected))
    return outcome


def _record(outcome: _Outcome, region: Region, writes: Pipeline) -> None:
    for stack in outcome.stacks.keys() - region.stacks:
        writes.hset(key(region.name, stack), mapping=outcome.stacks[stack])
    outcome.apply(region)
    if region.gauges and outcome.report:
        gauges_store.write_report(writes, region.name, outcome.report)
        region.gauges.report_version, region.gauges.counts = token(), outcome.counts
