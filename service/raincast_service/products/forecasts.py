"""Forecasts in brief."""

from datetime import datetime

from pydantic import BaseModel, Field

from raincast_service.fields.values import Figure, iso
from raincast_service.products.maps.layers import Links, lead_links
from raincast_service.region import staleness
from raincast_service.region.records import ForecastRecord, utc
from raincast_service.region.settings import Relation
from raincast_service.region.staleness import age
from raincast_service.region.state import Region


class Lead(Links):
    """Its own links are those of the rain rate."""

    valid_time: datetime = Field(description="The time that this lead is for.")
    lead_minutes: float = Field(description="From `issued_at`.")
    max_mm_h: Figure = Field(description="The highest rate on the map.")
    mean_mm_h: Figure = Field(description="Over the known pixels.")
    wet_share: Figure = Field(description="Of the known pixels, those at the lowest threshold or above.")
    unknown_share: Figure = Field(description="Of all pixels, those too far from radar coverage to forecast.")
    accumulation: Links | None = Field(description="Held for the newest three forecasts.")
    probability: list[Links] = Field(description="For each of `thresholds_mm_h`.")


class ForecastResponse(BaseModel):
    id: str = Field(description="Changes with the scans, the settings and the model.")
    region: str
    issued_at: datetime = Field(description="Time of the newest scan used.")
    made_at: datetime = Field(description="When the worker made it.")
    age_seconds: int = Field(description="Since `issued_at`, by the clock.")
    stale: bool = Field(description="The newest scan used is more than three steps old.")
    replay: bool = Field(description="The region replays the past, so nothing in it is stale.")
    model: str
    frames_used: int = Field(description="How many scans went into it.")
    step_seconds: int = Field(description="The time between leads.")
    zr: Relation | None = Field(description="Null where the region is sent rain, and not reflectivity.")
    thresholds_mm_h: tuple[float, ...] = Field(description="The rates that chances and scores are for.")
    members: int = Field(description="How many ensemble members differ: 1 for a model that gives no spread.")
    leads: list[Lead]
    links: dict[str, str]


class Held(BaseModel):
    id: str
    issued_at: datetime
    made_at: datetime
    stale: bool
    model: str
    url: str


class HeldList(BaseModel):
    forecasts: list[Held]


def describe(region: Region, record: ForecastRecord) -> ForecastResponse:
    path = f"/v1/regions/{region.name}"
    return ForecastResponse(
        id=record.id,
        region=region.name,
        issued_at=utc(record.time),
        made_at=utc(record.made_at),
        age_seconds=age(record.time),
        stale=staleness.is_stale(region, record),
        replay=region.settings.replay,
        model=record.model,
        frames_used=record.frames_used,
        step_seconds=record.step,
        zr=record.scoring.relation,
        thresholds_mm_h=record.scoring.thresholds_mm_h,
        members=region.settings.members if record.echoes else 1,
        leads=[
            Lead(
                valid_time=utc(valid),
                lead_minutes=(valid - record.time) / 60,
                **summary.model_dump(),
                **lead_links(region, record, lead),
            )
            for lead, (valid, summary) in enumerate(zip(record.valid_times, record.leads, strict=True), 1)
        ],
        links={
            "self": f"{path}/forecasts/{iso(record.time)}",
            "netcdf": f"{path}/forecast.nc?issued_at={iso(record.time)}",
            "loop": f"{path}/loop.gif",
            "legend": "/v1/legend",
            **{name: f"{path}/{name}" for name in ("point", "scores", "events")},
        },
    )


def held_forecasts(region: Region) -> HeldList:
    held = [
        Held(
            id=record.id,
            issued_at=utc(record.time),
            made_at=utc(record.made_at),
            stale=staleness.is_stale(region, record),
            model=record.model,
            url=f"/v1/regions/{region.name}/forecasts/{iso(record.time)}",
        )
        for record in region.forecasts
    ]
    return HeldList(forecasts=held)
