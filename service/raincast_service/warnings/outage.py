"""Where the radar is out, gauges that show a rule is met raise its warning. They never clear one."""

import asyncio
from collections.abc import Mapping, Sequence

import numpy as np

from raincast.gauges.hours import MIN_OBSERVED
from raincast_service.gauges import store as gauges_store
from raincast_service.gauges.rules.nearby import Nearby, NearbyGauges
from raincast_service.gauges.rules.report import GaugesResponse
from raincast_service.geo.catchment import Catchment
from raincast_service.geo.grid import Floats
from raincast_service.region.staleness import STALE_STEPS
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.totals.rules.accumulations import HOUR
from raincast_service.warnings.rules.assessment import (
    MIN_COVERED_SHARE,
    ROUNDING_MM,
    Assessment,
    Fallen,
    Rainfall,
)
from raincast_service.warnings.rules.places import Rule

Assessed = dict[Rule, Assessment]


async def with_gauges(
    store: Store,
    region: Region,
    rain: Rainfall,
    catchments: Sequence[Catchment],
    findings: Mapping[str, Assessed],
    clock: float,
) -> dict[str, Assessed]:
    """The findings that gauges add to. They and `catchments` are in the order of the places of `rain`."""
    if not region.gauges:
        return {}
    # Readings after the newest scan count once the radar is overdue. In a replay they have yet to happen.
    is_overdue = not region.settings.replay and clock - rain.now > STALE_STEPS * (region.step or HOUR)
    longest = 60 * max((rule.minutes for assessed in findings.values() for rule in assessed), default=0)
    since, until = rain.first_end - longest, clock if is_overdue else rain.now
    unseen_seconds = (until - since) - _seconds_observed(rain, slice(None), since, np.array([until]))[:, 0]
    if not (blind := np.flatnonzero(unseen_seconds > 1).tolist()):
        return {}
    readings, rejected = await gauges_store.read_readings(store, region), await _rejected(store, region)

    def add() -> dict[str, Assessed]:
        gauges, names = NearbyGauges(readings, rejected, region.grid, since, until), list(findings)
        return {
            names[place]: {
                rule: _assess(found, rule, nearby, rain, place)
                for rule, found in findings[names[place]].items()
            }
            for place in blind
            if (nearby := gauges.of(catchments[place]))
        }

    return await asyncio.to_thread(add)


async def _rejected(store: Store, region: Region) -> set[str]:
    report = GaugesResponse.model_validate_json(await gauges_store.read_report(store, region.name))
    return {gauge.id for gauge in report.gauges if gauge.state == "rejected"}


def _assess(found: Assessment, rule: Rule, nearby: Nearby, rain: Rainfall, place: int) -> Assessment:
    """With the windows that the radar missed, and in which the gauges met the rule."""
    seconds, ends = 60 * rule.minutes, nearby.ends[nearby.ends >= rain.first_end]
    depths_mm = nearby.depths_mm(ends - seconds, ends) + ROUNDING_MM
    if nearby.share >= MIN_COVERED_SHARE:  # as with the radar, most of a place stands for all of it
        depths_mm /= nearby.share
    covered = _seconds_observed(rain, slice(place, place + 1), ends - seconds, ends)[0] / seconds
    if not (met := (depths_mm >= rule.depth_mm) & (covered < MIN_OBSERVED)).any():
        return found
    windows = map(Fallen, *(one[met].tolist() for one in (ends, depths_mm, depths_mm, covered)), strict=True)
    found = found._replace(fallen=tuple(sorted([*found.fallen, *windows])))
    if met[-1] and ends[-1] > rain.now - HOUR:
        return found._replace(holds=True, chance=1, expected=min(ends[-1], rain.now))
    return found


def _seconds_observed(rain: Rainfall, places: slice, starts: Floats | float, ends: Floats) -> Floats:
    """(place, window): by the radar, as a mean over the place."""
    first, last = (rain.past.periods[side][:, None].clip(starts, ends) for side in ("start", "end"))
    return rain.past.covered[places] @ (last - first)
