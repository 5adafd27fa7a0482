"""The rain that fell at a region's places, interval by interval."""

import asyncio
import math
from collections.abc import Mapping
from typing import Annotated, NotRequired, TypedDict

from pydantic import Field

from raincast_service.errors import TooLarge
from raincast_service.fields.values import Number, Time, as_csv, iso
from raincast_service.geo.grid import Floats
from raincast_service.reports.depths import Series, edges_of
from raincast_service.reports.stretch import Stretch, read_series
from raincast_service.store.regions import Store
from raincast_service.warnings.rules.places import Place

INTERVAL = r"^[1-9][0-9]{0,4}[mhd]$"
MAX_VALUES = 300_000  # a day of 1,000 places in steps of five minutes
_SECONDS = {"m": 60, "h": 3600, "d": 86_400}


class Interval(TypedDict):
    time: Annotated[Time, Field(description="Its end, in UTC.")]
    depth_mm: Number
    covered_share: Annotated[float, Field(description="Below 1, more may have fallen than was observed.")]
    coarse: NotRequired[Annotated[bool, Field(description="It holds a share of a whole hour's depth.")]]


class RainOfPlace(TypedDict):
    place: str
    rain: list[Interval]


class RainResponse(TypedDict):
    since: Time
    until: Time
    places: list[RainOfPlace]


def seconds_of(interval: str) -> int:
    return int(interval[:-1]) * _SECONDS[interval[-1]]


async def rain_of(
    store: Store, region: str, places: Mapping[str, Place], stretch: Stretch, seconds: int
) -> RainResponse:
    edges = edges_of(*stretch, seconds)
    if (count := (len(edges) - 1) * len(places)) > MAX_VALUES:
        raise TooLarge(
            f"that is {count:,} depths; the limit is {MAX_VALUES:,}, so ask for a longer interval, a shorter "
            "stretch or fewer places"
        )
    found = []
    async for some in read_series(store, region, places, stretch):
        found += await asyncio.to_thread(_describe, some, edges)
    return RainResponse(since=iso(stretch.since), until=iso(stretch.until), places=found)


def _describe(places: Mapping[str, Series], edges: Floats) -> list[RainOfPlace]:
    times, found = [iso(end) for end in edges[1:].tolist()], []
    for name, series in places.items():
        depths, shares = series.depths(edges).round(3).tolist(), series.covered(edges).tolist()
        rain = [
            Interval(time=time, depth_mm=None if math.isnan(mm) else mm, covered_share=share)
            for time, mm, share in zip(times, depths, shares, strict=True)
        ]
        for number in series.coarse(edges).nonzero()[0]:
            rain[number]["coarse"] = True
        found.append(RainOfPlace(place=name, rain=rain))
    return found


def table(reply: RainResponse) -> bytes:
    rows = ({"place": one["place"], **interval} for one in reply["places"] for interval in one["rain"])
    return as_csv(["place", "time", "depth_mm", "covered_share", "coarse"], rows)
