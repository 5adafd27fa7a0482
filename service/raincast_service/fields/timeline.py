"""The times that a point, an area or a loop runs through."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, NotRequired, TypedDict

from pydantic import Field

from raincast import ZR, cadence
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.values import Time, iso
from raincast_service.region.records import (
    ForecastRecord,
    Frame,
    Scale,
    ScoringSettings,
    Variable,
    fingerprint,
)
from raincast_service.region.staleness import is_stale
from raincast_service.region.state import Region
from raincast_service.tiles import Address, layout


@dataclass(frozen=True)
class Timeline:
    """The scans in the buffer, and the leads that come after them."""

    frames: list[Frame]
    scans: list[Frame]  # those that are not missing
    record: ForecastRecord | None
    leads: list[int]  # from 0
    scoring: ScoringSettings
    stale: bool
    version: str
    earlier: int | None  # the issue time, if one was asked for
    members: int
    scale: Scale | None = None

    @cached_property
    def dropped(self) -> set[Variable]:
        """Older forecasts have let go of their depths, and of ranges that cannot be worked out again."""
        if (record := self.record) is None:
            return set()
        optional: tuple[Variable, ...] = ("low", "high", "accumulation")
        return {
            variable
            for variable in optional
            if layout.address(record, variable, 0).stack not in record.stacks
        }

    @cached_property
    def zr(self) -> ZR:
        """For the layers of both scans and leads."""
        return self.scoring.zr_for(self.scale)

    @property
    def scan_addresses(self) -> list[Address]:
        return [layout.shown_scan(frame, self.scale, self.scoring.zr) for frame in self.scans]

    @cached_property
    def observed_times(self) -> list[str]:
        return [iso(frame.time) for frame in self.frames]

    @cached_property
    def lead_times(self) -> list[tuple[int, str, float]]:
        """Each of `leads`, with its time and its minutes since the issue."""
        if (record := self.record) is None:
            return []
        return [(lead, iso(record.valid_times[lead]), (lead + 1) * record.step / 60) for lead in self.leads]


class Heading(TypedDict):
    issued_at: Annotated[Time | None, Field(description="Of the forecast. Null before the first.")]
    stale: Annotated[bool, Field(description="The forecast, or without one the newest scan, is too old.")]
    depths_mm: NotRequired[Annotated[tuple[float, ...], Field(description="Those that were asked for.")]]


def heading(line: Timeline, depths_mm: tuple[float, ...]) -> Heading:
    head = Heading(issued_at=iso(line.record.time) if line.record else None, stale=line.stale)
    if depths_mm:
        head["depths_mm"] = depths_mm
    return head


def timeline(snapshot: Snapshot, issued_at: datetime | None = None) -> Timeline:
    """The present, or a forecast as it was issued: with all its leads, and no scan that came after it."""
    if issued_at is None:
        return snapshot.once(_present)
    record = snapshot.region.find_forecast(issued_at)
    frames = [frame for frame in snapshot.region.buffer if frame.time <= record.time + cadence.SAME_SCAN]
    return _timeline(snapshot.region, frames, record, record.time)


def _present(region: Region) -> Timeline:
    return _timeline(region, region.buffer, region.forecast)


def _timeline(
    region: Region, frames: list[Frame], record: ForecastRecord | None, earlier: int | None = None
) -> Timeline:
    leads, scoring = [], record.scoring if record else region.scoring
    if record:
        observed_until = (frames[-1].time if frames else record.time) + cadence.tolerance(record.step)
        leads = [lead for lead, valid in enumerate(record.valid_times) if valid > observed_until]
    members, scale = region.settings.members, record.scale if record else region.scale
    forecast = record and (record.id, record.has_depths)
    version = fingerprint(frames, forecast, scoring, region.grid, members, scale)
    scans = [frame for frame in frames if not frame.missing]
    return Timeline(
        frames, scans, record, leads, scoring, is_stale(region, record), version, earlier, members, scale
    )
