"""Each gauge beside the radar, as `GET gauges` gives it. Its JSON is part of the stored format."""

from collections import Counter
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from raincast.gauges import Adjustment, Readings
from raincast_service.region.records import GaugeCounts, utc

NAMED_GAUGES = 5  # in a message, of those that are not used


class GaugeInfo(BaseModel):
    id: str
    lat: float = Field(description="Degrees north.")
    lon: float = Field(description="Degrees east.")
    state: Literal["used", "rejected", "silent"]
    reason: str | None = Field(description="Why it is not used.")
    gauge_mm: float | None = Field(description="Over the time that both it and the radar observed, if any.")
    radar_mm: float | None = Field(description="At the gauge over the same time, with no adjustment.")
    last_reading: datetime


class LeftOutError(BaseModel):
    """Mean absolute errors of hourly depths, at gauges that were each left out of their own adjustment."""

    gauge_hours: int = Field(0, description="In which the gauge or the radar had rain.")
    radar_mm: float | None = None
    adjusted_mm: float | None = None


class GaugesResponse(BaseModel):
    since: datetime | None = Field(None, description="The start of the rain that the region holds.")
    until: datetime | None = Field(None, description="The newest scan that the gauges were compared with.")
    summary: GaugeCounts = GaugeCounts()
    leave_one_out: LeftOutError = LeftOutError()
    gauges: list[GaugeInfo] = Field([], description="Empty until the region has a scan.")

    def in_words(self) -> list[str]:
        """Some lines for a terminal."""
        counts, error = self.summary, self.leave_one_out
        lines = [f"Gauges: {counts.used} used, {counts.rejected} rejected, {counts.silent} silent"]
        rejected = [one for one in self.gauges if one.state == "rejected"]
        lines += [f"  {one.id!r} is rejected: {one.reason}" for one in rejected[:NAMED_GAUGES]]
        if error.gauge_hours:
            lines.append(
                f"An hour's depth at a gauge that is left out is off by {error.adjusted_mm:.2f} mm, "
                f"and with the plain radar by {error.radar_mm:.2f} mm"
            )
        return lines


def report_on(fit: Adjustment, readings: Readings, rain_factor: float) -> GaugesResponse:
    gauges = [
        GaugeInfo(
            id=one.id,
            lat=lat,
            lon=lon,
            state=one.state,
            reason=one.reason,
            gauge_mm=_rounded(one.gauge_mm),
            radar_mm=_rounded(one.radar_mm and one.radar_mm / rain_factor),
            last_reading=utc(one.last_reading),
        )
        for one, lat, lon in zip(fit.reports(readings), readings.lat, readings.lon, strict=True)
    ]
    count, radar_mm, adjusted_mm = fit.errors(rain_factor)
    return GaugesResponse(
        since=utc(fit.hours.edges[0]),
        until=utc(fit.hours.edges[-1]),
        summary=GaugeCounts(**Counter(str(one.state) for one in gauges), strength=round(fit.strength, 3)),
        leave_one_out=LeftOutError(
            gauge_hours=count, radar_mm=_rounded(radar_mm), adjusted_mm=_rounded(adjusted_mm)
        ),
        gauges=gauges,
    )


def _rounded(mm: float | None) -> float | None:
    return mm and round(mm, 3)
