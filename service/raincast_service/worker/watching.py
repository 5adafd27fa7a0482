"""The step of a job that assesses a region's places, once its forecast is published and its rain counted."""

import asyncio
import logging
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import shapely
from cachetools import LRUCache
from redis.exceptions import RedisError

from raincast_service.geo.grid import Floats, Grid
from raincast_service.products.members import mean_depths
from raincast_service.products.places import lay_places
from raincast_service.products.zones import Summary, Zones
from raincast_service.region.assessment import Rainfall
from raincast_service.region.past import HOUR, Piece
from raincast_service.region.places import Place, Rule
from raincast_service.region.records import ForecastRecord
from raincast_service.region.state import NotFound, Region
from raincast_service.region.warnings import Change, Findings, Watch, why_blind
from raincast_service.store import layout, past, tiles
from raincast_service.store.regions import Replaced, Store
from raincast_service.store.stack import read_stack
from raincast_service.store.watch import Watches
from raincast_service.worker import metrics

log = logging.getLogger(__name__)

CACHE_BYTES = 256 * 2**20
PERIOD_BYTES = 4000  # for each place: room for a day of depths at the shortest step


@dataclass
class Layout:
    """A region's places on its grid."""

    version: str
    grid: Grid
    rules: dict[str, tuple[Rule, ...]]  # of the places in `zones`, in their order
    zones: Zones
    outside: list[str]
    # By an accumulation's stack: each place's depth and covered share. A job then reads only the newest.
    observed: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    last: tuple[object, Summary] | None = None  # of the tiles last read; in dry weather the same come again

    @property
    def nbytes(self) -> int:
        return min(sum(one.weights.nbytes + PERIOD_BYTES for one in self.zones.catchments), CACHE_BYTES)


_layouts = LRUCache[str, Layout](CACHE_BYTES, lambda held: held.nbytes)


async def review(store: Store, name: str) -> None:
    """A fault here does not fail the job. Warnings that are not renewed turn unknown by themselves."""
    try:
        if (watch := await Watches(store).watch(name)).places_version:
            with metrics.WARNINGS.time():
                await _review(store, await store.region(name), watch)
    except RedisError, Replaced, NotFound:
        raise
    except Exception:
        log.exception("The places of region %s could not be assessed", name)
        metrics.WARNING_FAILURES.inc()


async def _review(store: Store, region: Region, seen: Watch) -> None:
    record, findings = region.forecast, None
    if record and not why_blind(region):
        places = await _layout(store, region, str(seen.places_version))
        if not (places.rules or places.outside):
            return
        findings = await assess(store, region, record, places, seen)

    def change(now: Region, watch: Watch) -> list[Change]:
        watch.note_outage(now)
        if reason := watch.why_blind(now):
            return watch.lose(reason)
        if record and findings and (now.forecast, watch.places_version) == (record, seen.places_version):
            return watch.review(record.time, findings)
        return []  # whatever changed meanwhile has called for another job

    await Watches(store).update(region.name, change)


async def _layout(store: Store, region: Region, version: str) -> Layout:
    held = _layouts.get(region.name)
    if not held or (held.version, held.grid) != (version, region.grid):
        places = await Watches(store).places(region.name)
        held = _layouts[region.name] = await asyncio.to_thread(_lay_out, version, region.grid, places)
    return held


def _lay_out(version: str, grid: Grid, places: dict[str, tuple[Place, bytes]]) -> Layout:
    shapes = [shapely.from_geojson(geometry) for _, geometry in places.values()]
    inside = {name: one for name, one in zip(places, lay_places(grid, shapes), strict=True) if one}
    rules = {name: places[name][0].rules for name in inside}
    return Layout(version, grid, rules, Zones(list(inside.values())), sorted(places.keys() - inside.keys()))


async def assess(
    store: Store, region: Region, record: ForecastRecord, places: Layout, watch: Watch
) -> Findings:
    """Members are drawn only for the places that have a warning or may get one."""
    findings: dict = dict.fromkeys(places.outside)
    if not places.rules:
        return findings
    # After a burst of scans, what fell is wanted for the issue times that were skipped too.
    skipped = min(max(record.time - (watch.issued_at or record.time), 0), HOUR) if watch.warnings else 0
    seconds = 60 * max(rule.minutes for rules in places.rules.values() for rule in rules) + skipped
    rain = await _rainfall(store, region, record, places, seconds)

    warned, wanted = {(warning.place, warning.rule) for warning in watch.warnings}, []
    count = region.settings.members
    for number, (name, rules) in enumerate(places.rules.items()):
        findings[name] = {
            one: rain.shortcut(number, one, count, warned=(name, one) in warned) for one in rules
        }
        if None in findings[name].values():
            wanted.append((number, name))
    if wanted:
        zones = Zones([places.zones.catchments[number] for number, _ in wanted])
        members = await mean_depths(store, region, record, zones, count)
        for (number, name), depths in zip(wanted, members.depths, strict=True):
            findings[name] = {rule: rain.assess(number, rule, depths) for rule in places.rules[name]}
    return findings


async def _rainfall(
    store: Store, region: Region, record: ForecastRecord, places: Layout, seconds: int
) -> Rainfall:
    pieces = region.past.pieces(region.scoring.relation, record.time - seconds, record.time)
    unread = list({piece.accumulation for piece in pieces if piece.accumulation.stack not in places.observed})
    leads = len(record.leads)
    addresses = [
        layout.scan_address(region.frames[-1]),
        layout.address(record, "accumulation", (leads - 1) // 2),
        layout.address(record, "accumulation", leads - 1),
    ]
    for accumulation in unread:
        rates, covered = past.addresses(accumulation)
        addresses += [rates, covered, covered._replace(codec=_EVER_COVERED)]
    stack = await read_stack(store, region, addresses, places.zones.places)
    read = leads, hash(tuple(chain(*stack.blobs.values())))
    if not places.last or places.last[0] != read:
        places.last = read, await asyncio.to_thread(places.zones.summarise, len(addresses), stack.at)
    summary = places.last[1]

    means, shares = np.nan_to_num(summary.mean.T), summary.share.T  # (layer, place)
    for accumulation, first in zip(unread, range(3, 3 + 3 * len(unread), 3), strict=True):
        mm_h, covered, ever = means[first : first + 3]
        depth = mm_h * accumulation.seconds / HOUR / np.where(ever > 0, ever, 1)
        places.observed[accumulation.stack] = depth, covered * shares[first]
    for gone in places.observed.keys() - region.past.stacks:
        del places.observed[gone]

    edges, past_mm, past_covered = _periods(pieces, places, record.time, seconds)
    ahead, trusted = (means[1:3].T, shares[1:3].T), None
    return Rainfall(edges, past_mm, past_covered, shares[0], record.step, *ahead, trusted)


def _periods(
    pieces: list[Piece], places: Layout, issued: int, seconds: int
) -> tuple[tuple[float, ...], Floats, Floats]:
    """The first three fields of a `Rainfall`. A gap between pieces is a period that is not covered."""
    edges = sorted({issued - seconds, issued, *(time for one in pieces for time in (one.start, one.end))})
    depths, covered = np.zeros((2, len(places.rules), len(edges) - 1))
    for piece in pieces:
        period, (depth, share) = edges.index(piece.start), places.observed[piece.accumulation.stack]
        depths[:, period], covered[:, period] = depth * piece.share, share
    return tuple(edge - issued for edge in edges), depths, covered


_EVER_COVERED = tiles.Derived(tiles.EXACT, lambda blob: (past.COVERED.decode(blob) > 0).astype("f4"))
