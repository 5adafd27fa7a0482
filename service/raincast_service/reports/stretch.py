"""The stretch of time that a user asks about, and a region's stored rain over it."""

import time
from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from itertools import batched
from typing import NamedTuple

from raincast_service.errors import BadRequest, TooLarge
from raincast_service.fields.values import iso
from raincast_service.region.state import Region
from raincast_service.reports.depths import Series
from raincast_service.store.regions import Store
from raincast_service.totals.rules.accumulations import HOUR
from raincast_service.warnings import rain_store
from raincast_service.warnings.rules.place_rain import KEPT_SECONDS
from raincast_service.warnings.rules.places import Place

DAY = 24 * HOUR
PLACE_DAYS_PER_READ = 3000  # bounds the memory that a month of many places takes


class Stretch(NamedTuple):
    since: int
    until: int

    @classmethod
    def asked(cls, region: Region, since: datetime | None, until: datetime | None) -> Stretch:
        """By default, the day up to the newest rain that has been counted."""
        end = int(until.timestamp()) if until else region.totals.until or int(time.time())
        start = int(since.timestamp()) if since else end - DAY
        if start >= end:
            raise BadRequest(f"since must be before until, which is {iso(end)}")
        if end - start > KEPT_SECONDS:
            raise TooLarge(f"that is {(end - start) / DAY:.1f} days; rain is kept for {KEPT_SECONDS // DAY}")
        return cls(start, end)


async def read_series(
    store: Store, region: str, places: Mapping[str, Place], stretch: Stretch
) -> AsyncIterator[dict[str, Series]]:
    """Some places at a time, by name."""
    days = (stretch.until - stretch.since) // DAY + 2
    for names in batched(places, PLACE_DAYS_PER_READ // days, strict=False):
        outlines = [places[name].outline for name in names]
        # A period is stored under its end, which for a daily total can be a day after the stretch.
        rain = await rain_store.read(store.redis, region, stretch.since, stretch.until + DAY, outlines)
        yield {name: Series(rain, row) for row, name in enumerate(names)}
