"""Observed and forecast rain over catchments."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

import numpy as np
from pydantic import Field

from raincast import scans
from raincast_service.fields.members import Members, has_member_depths, read_members
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.stack import TileStack, read_stack
from raincast_service.fields.timeline import Heading, Timeline
from raincast_service.fields.values import LeadMinutes, Number, Time, as_csv, significant
from raincast_service.fields.zones import ZoneMeans, Zones, summarise_layers
from raincast_service.geo.catchment import Catchment, Id
from raincast_service.geo.grid import Floats
from raincast_service.products.series.depths import (
    MIN_CHANCE,
    Accumulations,
    DepthColumns,
    DepthParams,
    Depths,
)
from raincast_service.region.records import Variable
from raincast_service.tiles import Pixels, TileId, layout
from raincast_service.totals.replies import PastDepths, csv_cells, csv_columns, over_zones

UNITS_PER_MM = 100_000  # finer than a point's: a shower adds little to the mean of a large area


class AreaObserved(TypedDict):
    time: Time
    mean_mm_h: Annotated[Number, Field(description="Over the covered part. Null where none is covered.")]
    max_mm_h: Annotated[Number, Field(description="Of the wettest pixel.")]
    covered_share: Annotated[float, Field(description="Of the whole polygon, the part whose rate is known.")]


class AreaExpected(Depths):
    time: Time
    lead_minutes: LeadMinutes
    mean_mm_h: Annotated[Number, Field(description="The expected mean rate: `depth_mm` over its time.")]
    max_mm_h: Annotated[Number, Field(description="Of the map's wettest pixel, and at least `mean_mm_h`.")]
    covered_share: Annotated[
        float, Field(description="Of the whole polygon, the part that the means are of.")
    ]
    max_accumulation_mm: Annotated[
        Number, Field(description="The greatest expected accumulation of a pixel.")
    ]
    accumulation_covered_share: Annotated[Number, Field(description="The part known at every lead so far.")]


class Area(TypedDict):
    area_km2: Annotated[float | None, Field(description="Of the whole polygon. Null if it is `outside`.")]
    past: PastDepths
    observed: Annotated[list[AreaObserved], Field(description="The scans in the buffer.")]
    forecast: Annotated[list[AreaExpected], Field(description="The leads that come after them.")]


class NamedArea(Area):
    id: Annotated[Id, Field(description="The feature's.")]
    outside: Annotated[bool, Field(description="None of it lies in the region, so it has no figures.")]


Areas = Annotated[list[NamedArea], Field(description="A FeatureCollection's, in the order given.")]


class AreaResponse(Area, Heading):
    areas: NotRequired[Areas]


class AreasResponse(Heading):
    areas: Areas


OUTSIDE = Area(area_km2=None, past={}, observed=[], forecast=[])


async def describe_areas(
    snapshot: Snapshot, line: Timeline, catchments: Sequence[Catchment | None], params: DepthParams
) -> list[Area]:
    """None stands for a catchment outside the region."""
    store, region, record = snapshot.store, snapshot.region, line.record
    zones = Zones([catchment for catchment in catchments if catchment])
    seen = await summarise_layers(store, region, line.scan_addresses, zones, line.zr.rain_rate)
    forecasts: list[list[Any]] = [[] for _ in zones.catchments]
    if record and line.leads and zones.catchments:
        variables: list[Variable] = ["dbz"] if "accumulation" in line.dropped else ["dbz", "accumulation"]
        wanted = [
            layout.address(record, name, lead) for name in variables for lead in range(len(record.leads))
        ]
        stack = await read_stack(store, region, wanted, zones.tile_ids)
        members = await read_members(store, region, record, zones.windows)
        forecasts = await asyncio.to_thread(_forecasts, line, zones, stack, members, params)
    sizes = significant(np.array([catchment.km2 for catchment in zones.catchments])).tolist()
    inside = zip(
        sizes, await over_zones(snapshot, line, zones), _observed(line, seen), forecasts, strict=True
    )
    areas = (
        Area(area_km2=km2, past=past, observed=observed, forecast=forecast)
        for km2, past, observed, forecast in inside
    )
    return [next(areas) if catchment else OUTSIDE for catchment in catchments]


def _observed(line: Timeline, seen: ZoneMeans) -> list[list[AreaObserved]]:
    figures = np.full((len(seen.mean), len(line.frames), 3), (np.nan, np.nan, 0))
    figures[:, [not frame.missing for frame in line.frames]] = np.stack(seen, axis=-1)
    return [
        [
            {"time": time, "mean_mm_h": mean, "max_mm_h": peak, "covered_share": share}
            for time, (mean, peak, share) in zip(line.observed_times, series, strict=True)
        ]
        for series in significant(figures).tolist()
    ]


def _forecasts(
    line: Timeline, zones: Zones, stack: TileStack, members: Members, params: DepthParams
) -> list[list[Any]]:
    """The `AreaExpected` leads of each catchment."""
    record, ensemble = members.record, range(line.members)
    leads, hours = len(record.leads), record.step / 3600

    def read(place: TileId, pixels: Pixels) -> scans.Field:
        """(layer, pixel): four figures and then each member's depth, at every lead."""
        dbz, accumulation = np.split(stack.at(place, pixels), [leads])
        layers = np.full((4 + len(ensemble), *dbz.shape), np.nan, np.float32)
        layers[0] = line.zr.rain_rate(dbz)
        layers[1] = members.chance(pixels, line.scoring.thresholds_mm_h[0])
        if len(accumulation):
            layers[2], layers[3] = accumulation, np.diff(accumulation, axis=0, prepend=np.float32(0))
        else:  # an older forecast has let go of its expected depths, but can still give its rates
            layers[3] = members.rates(pixels, ensemble).mean(0) * hours
        if has_member_depths(record):
            layers[4:] = members.depths(pixels, ensemble)
        return layers.reshape(-1, dbz.shape[1])

    summary = zones.summarise((4 + len(ensemble)) * leads, read)
    mean, peak, share = (figure.reshape(len(figure), -1, leads).swapaxes(0, 1) for figure in summary)
    totals = Accumulations(np.moveaxis(mean[4:], 0, -1), UNITS_PER_MM)
    low, high, wet = np.moveaxis(totals.ranges(), -1, 0)
    # The sum of each step's mean, which cannot fall when a wet part of the area stops being known.
    units = np.rint(mean[3] * UNITS_PER_MM).cumsum(1) + (np.nan if "accumulation" in line.dropped else 0)
    accumulation = units / UNITS_PER_MM

    chance = np.maximum.accumulate(np.maximum(peak[1], MIN_CHANCE * (peak[2] > 0)), 1)

    listed = line.leads
    rate = mean[3][:, listed] / hours
    rate[:, 0] = mean[3][:, : listed[0] + 1].mean(1) / hours  # with the leads that are left out before it
    columns: dict[str, Floats] = {
        "mean_mm_h": significant(rate),
        "max_mm_h": significant(np.maximum(peak[0][:, listed], rate)),
        "covered_share": significant(share[3][:, listed]),
        "depth_mm": np.diff(units[:, listed], prepend=0) / UNITS_PER_MM,
        "accumulation_mm": accumulation[:, listed],
        "accumulation_p10_mm": low[:, listed],
        "accumulation_p90_mm": high[:, listed],
        "rain_by_then": significant(np.maximum(wet, chance)[:, listed]),
        "max_accumulation_mm": np.maximum(np.maximum.accumulate(peak[2], 1).round(3), accumulation)[
            :, listed
        ],
        "accumulation_covered_share": significant(
            share[2][:, listed] + (np.nan if "accumulation" in line.dropped else 0)
        ),
    }
    table = np.stack(list(columns.values()), axis=-1).tolist()
    return [
        [
            {"time": time, "lead_minutes": minutes, **dict(zip(columns, figures, strict=True)), **more}
            for (_, time, minutes), figures, more in zip(line.lead_times, series, asked, strict=True)
        ]
        for series, asked in zip(table, totals.asked(params, listed), strict=True)
    ]


def name_areas(ids: Sequence[Id], areas: Sequence[Area]) -> list[NamedArea]:
    return [{"id": name, "outside": area is OUTSIDE, **area} for name, area in zip(ids, areas, strict=True)]


def table(head: Heading, areas: Sequence[Area], depths: DepthColumns) -> bytes:
    def rows(area: Area) -> Iterator[dict[str, Any]]:
        common = {**head, **area}
        if common.get("outside"):
            yield {**common, "kind": "outside"}
        for scan in area["observed"]:
            yield {**common, **scan, **csv_cells(area["past"], scan["time"]), "kind": "observed"}
        for lead in area["forecast"]:
            yield {**common, **depths.cells(lead), "kind": "forecast"}

    columns = [
        "kind",
        *AreaObserved.__annotations__,
        "lead_minutes",
        "accumulation_mm",
        "max_accumulation_mm",
    ]
    columns += ["accumulation_covered_share", "issued_at", "stale", "id", *depths.names]
    columns += csv_columns(area["past"] for area in areas)
    return as_csv(columns, (row for area in areas for row in rows(area)))
