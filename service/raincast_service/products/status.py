"""Where a region stands: its feed in brief, and each scan of its buffer."""

from datetime import datetime

from pydantic import BaseModel, Field

from raincast.quality import Fault
from raincast_service.fields.values import Figure
from raincast_service.geo import footprint
from raincast_service.ingest import Grid
from raincast_service.products.maps.doubts import DoubtInfo, doubts_of
from raincast_service.products.maps.layers import Links, PastLinks, links, past_links, scan_id, scan_links
from raincast_service.region.records import GaugeCounts, utc
from raincast_service.region.staleness import age, is_stale, scans_are_stale
from raincast_service.region.state import Region


class Status(BaseModel):
    name: str
    frames: int = Field(description="Scans in the buffer.")
    newest_scan: datetime | None
    age_seconds: int | None = Field(description="Of the newest scan, by the clock.")
    step_seconds: int | None = Field(description="As set, or as learned from the feed.")
    issued_at: datetime | None = Field(description="Of the newest forecast.")
    stale: bool = Field(
        description="The newest forecast, or without one the newest scan, is over 3 steps old."
    )
    replay: bool
    pending: bool = Field(description="A worker has yet to forecast and score the latest change.")
    waiting_for: str | None = Field(description="Why no forecast can be made from the newest scan.")
    scans_disbelieved: int = Field(description="Scans in the buffer that are not believed, whole or in part.")
    disbelieved: str | None = Field(description="Why the newest scan is not believed, if it is not.")
    doubts: list[DoubtInfo] = Field(
        description="Each reason for which a part of the newest scan is not believed."
    )
    gauges: GaugeCounts | None = Field(description="Null for a region that has been sent no readings.")
    failure: str | None = Field(description="Why the last job was set aside.")
    issues_skipped: int = Field(description="Scans that never had a forecast of their own.")


class StatusList(BaseModel):
    regions: list[Status]
    unreadable: list[str] = Field(description="Regions that are damaged, or stored by a later release.")


def status_of(region: Region) -> Status:
    newest = region.frames[-1].time if region.frames else None
    return Status(
        name=region.name,
        frames=len(region.buffer),
        newest_scan=None if newest is None else utc(newest),
        age_seconds=None if newest is None else age(newest),
        step_seconds=region.step,
        issued_at=utc(region.forecast.time) if region.forecast else None,
        stale=is_stale(region),
        replay=region.settings.replay,
        pending=region.job is not None,
        waiting_for=region.lacks(),
        scans_disbelieved=sum(frame.fault is not None for frame in region.buffer),
        disbelieved=region.frames[-1].reason if region.frames else None,
        doubts=doubts_of(region),
        gauges=region.gauges.counts if region.gauges else None,
        failure=region.failure,
        issues_skipped=region.issues_skipped,
    )


class FrameInfo(Links):
    time: datetime
    max_mm_h: Figure = Field(description="As the radar saw it, with no adjustment.")
    unobserved_pixels: int
    missing: bool = Field(description="Nothing of it is believed, so it is neither used nor scored.")
    fault: Fault | None = Field(description="What quality control found, in all or a part of the scan.")
    reason: str | None = Field(description="That fault, in words.")
    disbelieved_share: Figure = Field(description="Of the grid. Those pixels count as unobserved.")
    doubts: Links = Field(description="The layer of what is not believed, and why.")


class FramesResponse(BaseModel):
    grid: Grid | None
    bounds: footprint.Bounds | None = Field(description="West, south, east and north, in degrees.")
    outline: list[tuple[float, float]] | None = Field(description="The grid's edge, as longitude, latitude.")
    step_seconds: int | None
    stale: bool = Field(description="The newest scan is more than three steps old.")
    frames: list[FrameInfo]
    past: dict[str, PastLinks] | None = Field(
        description="Layers of the rain of the last 1h, 3h, 6h and 24h."
    )


def frames_reply(region: Region) -> FramesResponse:
    zr, grid = region.scoring.zr, region.feed.grid if region.feed else None
    frames = [
        FrameInfo(
            time=utc(frame.time),
            max_mm_h=None if frame.max_dbz is None else float(zr.rain_rate(frame.max_dbz)),
            unobserved_pixels=frame.unobserved_pixels,
            missing=frame.missing,
            fault=frame.fault,
            reason=frame.reason,
            disbelieved_share=frame.disbelieved_share,
            doubts=links(region, scan_id(region, frame), "doubts", 0),
            **scan_links(region, frame).model_dump(),
        )
        for frame in region.buffer
    ]
    return FramesResponse(
        grid=grid,
        bounds=footprint.bounds(grid) if grid and grid.georeferenced else None,
        outline=footprint.outline(grid) if grid and grid.georeferenced else None,
        step_seconds=region.step,
        stale=scans_are_stale(region),
        frames=frames,
        past=past_links(region),
    )
