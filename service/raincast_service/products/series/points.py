"""Observed and forecast rain at a place, and when it starts and stops.

Replies are typed dictionaries and not models, because checking a hundred numbers would cost more than
finding them. NaN in them is written as null.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, model_validator

from raincast_service.errors import BadRequest
from raincast_service.fields.timeline import Heading, Timeline, heading
from raincast_service.fields.values import LeadMinutes, Number, Time, as_csv
from raincast_service.ingest import Grid
from raincast_service.products.series.depths import MIN_CHANCE, DepthColumns, Depths
from raincast_service.products.series.pixels import UNITS_PER_MM, Pixel, Series
from raincast_service.totals.replies import PastDepths, csv_cells, csv_columns

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=360)]


class Location(BaseModel):
    """Either `lat` and `lon`, or `row` and `col` from 0 in the north-west corner."""

    model_config = ConfigDict(allow_inf_nan=False)

    lat: Latitude | None = Field(None, description="Degrees north.")
    lon: Longitude | None = Field(None, description="Degrees east.")
    row: int | None = Field(None, ge=0, lt=2**31, description="In place of `lat`: from 0 in the north.")
    col: int | None = Field(None, ge=0, lt=2**31, description="In place of `lon`: from 0 in the west.")

    @model_validator(mode="after")
    def _is_one_pair(self) -> Self:
        given = [value is not None for value in (self.lat, self.lon, self.row, self.col)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("give either lat and lon, or row and col")
        return self

    def pixel(self, grid: Grid) -> Pixel | None:
        """None outside the region."""
        if self.lat is not None and self.lon is not None:
            if not grid.georeferenced:
                raise BadRequest("the region's scans have no place on the map: give row and col")
            return grid.locate(self.lat, self.lon)
        row, col = self.row or 0, self.col or 0
        return (row, col) if row < grid.shape[0] and col < grid.shape[1] else None

    def outside(self, grid: Grid) -> str:
        if self.lat is not None:
            return f"lat {self.lat}, lon {self.lon} is outside the region, which is {grid.describe()}"
        return (
            f"row {self.row}, col {self.col} is outside the region, which has rows 0 to "
            f"{grid.shape[0] - 1} and cols 0 to {grid.shape[1] - 1}"
        )


class Observed(TypedDict):
    time: Time
    mm_h: Number


class Turn(Observed):
    lead_minutes: LeadMinutes


class Expected(Turn, Depths):
    p10_mm_h: Annotated[Number, Field(description="The rate is below this 1 time in 10.")]
    p90_mm_h: Annotated[Number, Field(description="The rate is above this 1 time in 10.")]
    probability: Annotated[
        Sequence[float | None], Field(description="Of reaching each of `thresholds_mm_h`.")
    ]


class Point(TypedDict):
    id: NotRequired[Annotated[str | int | None, Field(description="As it was sent to `points`.")]]
    row: Annotated[int | None, Field(description="Of the place's pixel. Null outside the region.")]
    col: Annotated[int | None, Field(description="Of the place's pixel. Null outside the region.")]
    now: Annotated[
        Literal["rain", "dry", "unobserved", "outside"] | None,
        Field(description="In the last of `observed`. Null if a forecast's scans are no longer held."),
    ]
    starts: Annotated[Turn | None, Field(description="The first wet lead, unless it is raining now.")]
    stops: Annotated[Turn | None, Field(description="The first dry lead after rain.")]
    resumes: Annotated[Turn | None, Field(description="The first wet lead after `stops`.")]
    peak: Annotated[Turn | None, Field(description="The wettest lead, if any is wet.")]
    known_until: Annotated[Time | None, Field(description="The last lead before one that is not known.")]
    past: PastDepths
    observed: Annotated[list[Observed], Field(description="The scans in the buffer.")]
    forecast: Annotated[list[Expected], Field(description="The leads that come after them.")]


class PointHeading(Heading):
    thresholds_mm_h: Annotated[tuple[float, ...], Field(description="The rates that `probability` is of.")]


class PointResponse(Point, PointHeading):
    pass


class PointsResponse(PointHeading):
    points: Annotated[list[Point], Field(description="In the order given.")]


OUTSIDE = Point(
    row=None,
    col=None,
    now="outside",
    starts=None,
    stops=None,
    resumes=None,
    peak=None,
    known_until=None,
    past={},
    observed=[],
    forecast=[],
)


def describe(line: Timeline, pixel: Pixel, series: Series, past: PastDepths, wet_mm_h: float) -> Point:
    usable = iter(series.observed)
    seen = [math.nan if frame.missing else next(usable) for frame in line.frames]
    latest = seen[-1] if seen else math.nan
    raining = latest >= wet_mm_h
    starts = stops = resumes = peak = known_until = None
    unbroken, wettest = True, 0.0
    forecast = _leads(line, series)
    for number, lead in zip(line.leads, forecast, strict=True):
        mm_h = series.forecast[number][0]
        if unbroken := unbroken and not math.isnan(mm_h):
            known_until = lead["time"]
        if mm_h >= wet_mm_h:
            starts = starts or (None if raining else lead)
            resumes = resumes or (lead if stops else None)
            if mm_h > wettest:
                peak, wettest = lead, mm_h
        elif mm_h < wet_mm_h and (raining or starts):  # NaN is neither wet nor dry
            stops = stops or lead
    return Point(
        row=pixel[0],
        col=pixel[1],
        now=("rain" if raining else "unobserved" if math.isnan(latest) else "dry") if seen else None,
        starts=_turn(starts),
        stops=_turn(stops),
        resumes=_turn(resumes),
        peak=_turn(peak),
        known_until=known_until,
        past=past,
        observed=[{"time": time, "mm_h": mm_h} for time, mm_h in zip(line.observed_times, seen, strict=True)],
        forecast=forecast,
    )


def _turn(lead: Expected | None) -> Turn | None:
    return (
        {"time": lead["time"], "lead_minutes": lead["lead_minutes"], "mm_h": lead["mm_h"]} if lead else None
    )


def _leads(line: Timeline, series: Series) -> list[Expected]:
    leads: list[Expected] = []
    # Members are only a sample, so fewer of them may be wet than the chance of the lowest threshold says.
    chance = max((figure[4] for figure in series.forecast[: line.leads[0]]), default=0) if line.leads else 0
    before = 0.0
    for lead, time, minutes in line.lead_times:
        mm_h, low, high, accumulation, *chances, least, most, wet = series.forecast[lead]
        if chances[0] > chance:
            chance = chances[0]
        if not chance and accumulation > 0:
            chance = MIN_CHANCE
        leads.append(
            {
                "time": time,
                "lead_minutes": minutes,
                "mm_h": mm_h,
                "p10_mm_h": low,
                "p90_mm_h": high,
                "probability": chances,
                "depth_mm": ((accumulation - before) * UNITS_PER_MM + 0.5) // 1 / UNITS_PER_MM,
                "accumulation_mm": accumulation,
                "accumulation_p10_mm": least,
                "accumulation_p90_mm": most,
                "rain_by_then": chance if chance > wet else wet,  # keeps the NaN
            }
        )
        before = accumulation
    for expected, asked in zip(leads, series.asked or (), strict=False):
        expected.update(asked)
    return leads


def point_heading(line: Timeline, depths_mm: tuple[float, ...]) -> PointHeading:
    return {**heading(line, depths_mm), "thresholds_mm_h": line.scoring.thresholds_mm_h}


def table(head: PointHeading, points: list[Point], depths: DepthColumns) -> bytes:
    chances = [f"probability_{mm_h:g}" for mm_h in head["thresholds_mm_h"]]

    def rows(point: Point) -> Iterator[dict[str, Any]]:
        if point["now"] == "outside":
            yield {**point, "stale": head["stale"], "kind": "outside"}
        for scan in point["observed"]:
            yield {
                **point,
                **scan,
                **csv_cells(point["past"], scan["time"]),
                "stale": head["stale"],
                "kind": "observed",
            }
        for lead in point["forecast"]:
            yield {
                **point,
                **head,
                **depths.cells(lead),
                **dict(zip(chances, lead["probability"], strict=True)),
                "kind": "forecast",
            }

    figures = ["mm_h", "p10_mm_h", "p90_mm_h", "accumulation_mm", *chances]
    columns = ["id", "row", "col", "kind", "time", "lead_minutes", *figures, "issued_at", "stale"]
    columns += [*depths.names, *csv_columns(point["past"] for point in points)]
    return as_csv(columns, (row for point in points for row in rows(point)))
