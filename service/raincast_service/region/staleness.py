"""When data is too old to act on. Every reply that says `stale` has it from here."""

import time

from raincast.cadence import MAX_STEP
from raincast_service.region.records import ForecastRecord, Frame
from raincast_service.region.state import Region

STALE_STEPS = 3


def age(seconds: int) -> int:
    return round(time.time() - seconds)


def is_stale(
    region: Region, source: Frame | ForecastRecord | None = None, clock: float | None = None
) -> bool:
    """Whether a scan or a forecast is over three steps old. While no step is known, the longest is assumed.

    With no `source` it judges the region: by its newest forecast, or without one by its newest scan.
    `clock` is the present, if not by this process's clock.
    """
    source = source or region.forecast or (region.frames[-1] if region.frames else None)
    if source is None or region.settings.replay:
        return False
    step = source.step if isinstance(source, ForecastRecord) else region.step or MAX_STEP
    return round((clock or time.time()) - source.time) > STALE_STEPS * step


def scans_are_stale(region: Region) -> bool:
    return bool(region.frames) and is_stale(region, region.frames[-1])
