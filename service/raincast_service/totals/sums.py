"""The rain of some spans of time, as every product reads it: under the present relation, and adjusted.

A correction applies to the depth of a whole hour. A span that holds a part of that hour gets the same part
of the corrected depth, so steps add up to hours, and hours to windows.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from raincast.gauges.fields import corrected, part_of_hour
from raincast.scans import Field
from raincast_service import tiles
from raincast_service.region.settings import Relation
from raincast_service.store.regions import Store
from raincast_service.tiles import Address, Shape, TileId, coarse
from raincast_service.totals import store as totals_store
from raincast_service.totals.rules.accumulations import CorrectedHour, TimeSpan, Totals
from raincast_service.totals.store import Rain


class Measured(NamedTuple):
    """Fields of one tile. None holds NaN."""

    depth_mm: Field  # what was observed, so 0 where nothing was
    covered: Field  # the share of the time that was observed
    radar_mm: Field  # the depth with no adjustment


class Stored(NamedTuple):
    """All that the sums of one tile are made from."""

    accumulations: totals_store.Blobs
    corrections: list[bytes]

    @property
    def blobs(self) -> list[bytes]:
        return [*chain.from_iterable(one[:2] for one in self.accumulations.values()), *self.corrections]


class _Hour(NamedTuple):
    """A corrected hour that some spans touch. The numbers are places in the list of all that is added up."""

    record: CorrectedHour
    whole: int
    parts: list[tuple[int, int]]  # each of those spans, and its part within the hour


class Sums:
    def __init__(
        self,
        totals: Totals,
        relation: Relation | None,
        spans: Sequence[TimeSpan],
        shape: Shape,
        *,
        adjusted: bool = True,
    ) -> None:
        adjustment = totals.adjustment if adjusted else None
        self._totals, self._relation, self._shape = totals, relation, shape
        self._count, self._spans = len(spans), list(spans)
        self._rain_factor = np.float32(adjustment.rain_factor if adjustment else 1)
        self._hours = []
        for hour in adjustment.hours if adjustment else ():
            touched = [n for n, span in enumerate(spans) if hour.changes(span.since, span.until)]
            if touched:
                whole = self._number(totals.between(relation, hour.start, hour.end))
                parts = [(n, self._number(spans[n].within(hour.start, hour.end))) for n in touched]
                self._hours.append(_Hour(hour, whole, parts))

    async def read(self, store: Store, region: str, tile_ids: list[TileId]) -> list[Stored]:
        """What `add_up` needs for each of those tiles."""
        conversions = self._totals.conversions(self._relation)
        found = await totals_store.read_blobs(store, region, self._spans, tile_ids, conversions)
        wanted = [(Address(hour.record.stack, 0, tiles.EXACT), tile_ids) for hour in self._hours]
        layers = await store.blobs(region, wanted) if wanted else []
        return [Stored(blobs, [layer[n] for layer in layers]) for n, blobs in enumerate(found)]

    def add_up(self, tile_id: TileId, stored: Stored) -> list[Measured]:
        """For each span."""
        plain = totals_store.add_up(self._spans, stored.accumulations, tiles.window_of(tile_id, self._shape))
        depths = [rain.depth_mm * self._rain_factor for rain in plain[: self._count]]
        for hour, blob in zip(self._hours, stored.corrections, strict=True):
            (layers,) = coarse.decode(blob)
            if not layers.samples.any():
                continue
            hour_mm, hour_seconds = self._observed(plain, hour.whole)
            adjusted_mm = corrected(hour_mm, layers.smooth(0), layers.smooth(1))
            for span, part in hour.parts:
                part_mm, seconds = self._observed(plain, part)
                # Running totals overlap, so a part may have more rain than its hour. That excess stays.
                part_mm = np.minimum(part_mm, hour_mm)
                time_share = np.minimum(seconds / np.maximum(hour_seconds, 1), 1)
                depths[span] += part_of_hour(part_mm, hour_mm, adjusted_mm, time_share) - part_mm
        return [
            Measured(np.maximum(depth_mm, 0), rain.covered, rain.depth_mm)
            for depth_mm, rain in zip(depths, plain, strict=False)
        ]

    def _number(self, span: TimeSpan) -> int:
        if span not in self._spans:
            self._spans.append(span)
        return self._spans.index(span)

    def _observed(self, plain: list[Rain], number: int) -> tuple[Field, Field]:
        """A span's depth times the region's `rain_factor`, and the seconds of it that were observed."""
        since, until, _ = self._spans[number]
        return plain[number].depth_mm * self._rain_factor, plain[number].covered * (until - since)
