"""The step of a job that assesses a region's places, once its forecast is published and its rain counted."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from cachetools import LRUCache
from redis.asyncio.client import Pipeline
from redis.exceptions import RedisError

from raincast_service import job_metrics
from raincast_service.fields.members import mean_depths
from raincast_service.fields.zones import Zones
from raincast_service.geo.exports import mended
from raincast_service.geo.grid import Floats, Grid
from raincast_service.region.records import ForecastRecord
from raincast_service.region.state import NotFound, Region
from raincast_service.store.outbox import HEARTBEAT
from raincast_service.store.regions import Replaced, Store
from raincast_service.totals.rules.accumulations import HOUR, KEPT_SECONDS, STEPS_KEPT_SECONDS
from raincast_service.totals.rules.counting import MAX_STEPS_APART
from raincast_service.warnings import drawing, rain_store
from raincast_service.warnings.geojson import lay_places
from raincast_service.warnings.outage import with_gauges
from raincast_service.warnings.place_means import PlaceMeans
from raincast_service.warnings.rules.assessment import Rainfall
from raincast_service.warnings.rules.places import Place, Rule, highest_rate
from raincast_service.warnings.rules.watch import Findings, WarningChange, Watch
from raincast_service.warnings.store import Watches

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 60  # after this, a forecast no longer shows that the service lives
CACHE_BYTES = 256 * 2**20
MEANS_BYTES = 4000  # for each place: room for the steps that `PlaceMeans` remembers


@dataclass
class PlacesOnGrid:
    """A region's places on its grid."""

    version: str
    grid: Grid
    rules: dict[str, tuple[Rule, ...]]  # of the places on the grid, in the order of `means`
    means: PlaceMeans
    outside: list[str]

    @cached_property
    def longest_seconds(self) -> int:
        return 60 * max((rule.minutes for rules in self.rules.values() for rule in rules), default=0)

    @property
    def nbytes(self) -> int:
        return min(sum(one.weights.nbytes + MEANS_BYTES for one in self.means.zones.catchments), CACHE_BYTES)


_layouts = LRUCache[str, PlacesOnGrid](CACHE_BYTES, lambda held: held.nbytes)


async def review(store: Store, region: Region) -> None:
    """Of a region whose rain has been counted up to its newest scan.

    A fault here does not fail the job. Warnings that are not renewed turn unknown by themselves.
    """
    try:
        if region.frames and (watch := await Watches(store).watch(region.name)).places_version:
            with job_metrics.WARNINGS.time():
                await _review(store, region, watch)
    except RedisError, Replaced, NotFound:
        raise
    except Exception:
        log.exception("The places of region %s could not be assessed", region.name)
        job_metrics.WARNING_FAILURES.inc()


async def _review(store: Store, region: Region, seen: Watch) -> None:
    watches, now = Watches(store), region.frames[-1].time
    places = await _layout(store, region, str(seen.places_version))
    if not (places.rules or places.outside):
        return
    clock = await watches.clock()
    record = None if seen.why_unusable(region, clock) else region.forecast
    first_end = _first_end(region, seen)
    update = await _update_rain(store, region, seen, places.means, first_end - places.longest_seconds)
    skipped = await _assess_skipped(store, region, places, seen) if _has_running_totals(region) else {}

    findings: dict = dict.fromkeys(places.outside)
    if places.rules:
        past = update.rain.of(places.means.outlines)
        starts, ends = past.periods["start"], past.periods["end"]
        # The record outlasts `DELETE frames`, but rules start afresh with the totals.
        past = past.during(
            (starts >= _began(region)) & (ends > first_end - places.longest_seconds) & (ends <= now)
        )
        covered_now, outlook = await places.means.present(store, region, record)
        rain = Rainfall(now, past, covered_now, outlook, first_end, _began(region), highest_rate(region))
        assessed: dict = dict(await _assess(store, region, record, places, rain, seen))
        catchments = places.means.zones.catchments
        findings |= assessed | await with_gauges(store, region, rain, catchments, assessed, clock)

    def change(present: Region, watch: Watch, writes: Pipeline) -> list[WarningChange]:
        if _basis(present, watch) != _basis(region, seen):
            return []  # whatever changed meanwhile has called for another job
        rain_store.write(writes, region.name, update)
        watch.settle(_settled(region), now - KEPT_SECONDS, now)  # a late reading may reach back so far
        return watch.assess(region, findings, clock, skipped)

    await watches.update(region.name, change)
    if record and record.time != seen.issued_at and not region.settings.replay:
        await store.redis.set(HEARTBEAT, 1, ex=HEARTBEAT_SECONDS)


def _has_running_totals(region: Region) -> bool:
    return (region.frames[-1].period_seconds or 0) > MAX_STEPS_APART * (region.step or np.inf)


def _basis(region: Region, watch: Watch) -> object:
    """Changes with the region's totals or its places."""
    return region.totals.added, region.totals.until, watch.places_version


def _began(region: Region) -> int:
    return region.frames[-1].time if region.totals.began is None else region.totals.began


def _settled(region: Region) -> int:
    """Up to when no scan can change the region's totals any more."""
    oldest = (region.totals.scans or region.buffer)[0]
    return oldest.time - round(oldest.period_seconds or 0)


def _changed_since(region: Region, watch: Watch) -> int:
    """From when on the region's totals may differ from those that were last assessed."""
    since = min(_settled(region), watch.settled_until or watch.began)
    if region.totals.revised_since is not None:
        since = min(since, region.totals.revised_since)
    return max(since, region.frames[-1].time - KEPT_SECONDS, _began(region))


def _first_end(region: Region, watch: Watch) -> int:
    """The end of the oldest window to look at: one that is new, or whose rain a scan may have changed."""
    now = region.frames[-1].time
    if _has_running_totals(region):  # they add up exactly only back from the newest
        return min((watch.counted_until or now) + 1, now)
    return _changed_since(region, watch)


async def _update_rain(
    store: Store, region: Region, watch: Watch, means: PlaceMeans, needed_since: int
) -> rain_store.Update:
    """Bring the places' stored rain up to date with the totals. A new place gets all that those hold."""
    now, since = region.frames[-1].time, _changed_since(region, watch)
    if _has_running_totals(region):  # each scan fits them end to end anew
        since = min(since, max(now - STEPS_KEPT_SECONDS, _began(region)))
    oldest = max(now - KEPT_SECONDS - HOUR, _began(region))

    followed = await rain_store.followed(store.redis, region.name) if watch.counted_until else set()
    new = [number for number, outline in enumerate(means.outlines) if outline not in followed]
    changed_since = min(since, oldest) if new else since
    rain = await rain_store.read(store.redis, region.name, min(changed_since, needed_since), now)
    if len(new) < len(means.outlines):
        rain = rain.rewritten(await means.fallen(store, region, since, now), since, now)
    if new:
        rain = rain.rewritten(await means.of(new).fallen(store, region, oldest, now), oldest, now)
    expired = await rain_store.expired(store.redis, region.name, now)
    return rain_store.Update(rain, changed_since, now, means.outlines, expired)


async def _layout(store: Store, region: Region, version: str) -> PlacesOnGrid:
    held = _layouts.get(region.name)
    if not held or (held.version, held.grid) != (version, region.grid):
        places = await Watches(store).places(region.name)
        held = _layouts[region.name] = await asyncio.to_thread(_lay_out, version, region.grid, places)
    return held


def _lay_out(version: str, grid: Grid, places: dict[str, tuple[Place, bytes]]) -> PlacesOnGrid:
    shapes = [mended(shapely.from_geojson(geometry)) for _, geometry in places.values()]
    inside = {name: one for name, one in zip(places, lay_places(grid, shapes), strict=True) if one}
    rules = {name: places[name][0].rules for name in inside}
    means = PlaceMeans([places[name][0].outline for name in inside], Zones(list(inside.values())))
    return PlacesOnGrid(version, grid, rules, means, sorted(places.keys() - inside.keys()))


async def _assess_skipped(
    store: Store, region: Region, places: PlacesOnGrid, watch: Watch
) -> dict[int, Findings]:
    """Running totals add up only back from the end of one, so each that no job saw is assessed alone."""
    held = region.totals.under(region.scoring.relation)
    ends = (total.end for one in held if one.parts or one.kind == "total" for total in one.steps())
    findings = {}
    for end in ends:
        if places.rules and (watch.counted_until or watch.began) < end < region.frames[-1].time:
            past = await places.means.fallen(store, region, end - places.longest_seconds, end)
            rain = Rainfall(end, past, np.ones(len(places.rules)), None, end, _began(region))
            findings[end] = await _assess(store, region, None, places, rain, watch)
    return findings


async def _assess(
    store: Store,
    region: Region,
    record: ForecastRecord | None,
    places: PlacesOnGrid,
    rain: Rainfall,
    watch: Watch,
) -> Findings:
    async def draw(zones: Zones, count: int) -> Floats:
        assert record  # without one, no rule is left unsettled
        return (await mean_depths(store, region, record, zones, count)).depths

    warned = defaultdict(list)
    for warning in watch.warnings:
        warned[warning.place].append(warning.rule)
    catchments, members = places.means.zones.catchments, region.settings.members
    return await drawing.assess(places.rules, catchments, rain, warned, members, draw)
