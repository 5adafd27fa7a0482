"""The hours that gauges correct, and which of them have to be corrected again. Times are Unix seconds."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from raincast.gauges import Adjustment, Network, Readings, pair
from raincast.scans import Field
from raincast_service.region.records import fingerprint
from raincast_service.region.state import Region
from raincast_service.totals.rules.accumulations import HOUR, Accumulation, CorrectedHour, Part
from raincast_service.totals.rules.counting import hour_of

_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits in no pattern


def edges_of(held: Sequence[Accumulation], until: int) -> list[int]:
    """An hour ends with its last accumulation, as in the totals. The newest ends at `until`."""
    since = min((one.start for one in held), default=until - HOUR)
    ends = {hour_of(one.end): one.end for one in held}
    for hour in range(since // HOUR, hour_of(until)):
        end = (hour + 1) * HOUR
        if hour not in ends and not any(one.start < end < one.end for one in held):
            ends[hour] = end  # the radar was out
    ends[hour_of(until)] = until
    # A few minutes of rain are too little to tell a broken gauge by, so a short first hour joins the next.
    return [since, *sorted({end for end in ends.values() if end - since >= HOUR / 2 or end == until})]


def fit_to(
    network: Network,
    readings: Readings,
    edges: Sequence[int],
    pieces: Sequence[Part],
    samples: Sequence[Field],
    rain_factor: float,
) -> Adjustment:
    """`samples` are the plain depths of each piece's whole accumulation, from `Network.sample`."""
    radar = [depths * (piece.share * rain_factor) for piece, depths in zip(pieces, samples, strict=True)]
    starts, ends = [piece.start for piece in pieces], [piece.end for piece in pieces]
    return Adjustment(network, pair(readings, starts, ends, radar, edges))


def sources_of(region: Region, readings: Readings, edges: Sequence[int]) -> list[str]:
    """For each hour, a fingerprint of the readings, the radar's rain and the settings that it has."""
    start, relation = readings.start, region.scoring.relation
    # A reading that ends after the newest scan is compared anew when the radar catches up.
    columns = readings.lat[readings.gauge], readings.lon[readings.gauge], readings.depth_mm, start
    hashes = np.zeros(len(readings), np.uint64)
    for column in (*columns, np.minimum(readings.end, edges[-1])):
        hashes = (hashes ^ column.astype(np.float64).view(np.uint64)) * _MIX
        hashes ^= hashes >> np.uint64(32)
    held = region.totals.under(relation)
    return [
        fingerprint(
            int(hashes[(start < until) & (readings.end > since)].sum()),
            [one.version for one in held if since < one.end <= until],
            relation,
            region.settings.rain_factor,
        )
        for since, until in pairwise(edges)
    ]


def still_right(
    held: Sequence[CorrectedHour], edges: Sequence[int], sources: Sequence[str]
) -> list[CorrectedHour]:
    """The oldest corrections, up to the first hour that has changed. Every hour builds on those before it."""
    known, kept = {(hour.end, hour.source): hour for hour in held}, []
    for end, source in zip(edges[1:], sources, strict=True):
        if (end, source) not in known:
            break
        kept.append(known[end, source])
    return kept
