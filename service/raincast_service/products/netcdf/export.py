"""From Redis to NetCDF. Compressed tiles are spooled to a folder, and a child process writes the file.

This way the parent holds a small part at a time, and Redis may drop the forecast while the child writes.
"""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field

from raincast import cf
from raincast_service.errors import BadRequest
from raincast_service.fields.values import Moment
from raincast_service.ingest import Grid
from raincast_service.products.netcdf import writers
from raincast_service.products.netcdf.file import CHUNK_SIDE
from raincast_service.region.records import ForecastRecord, Scale, Variable, utc
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import Address, Window, fields, layout, whole

DEPTHS = ("accumulation", "depth")

Commas = BeforeValidator(lambda values: [part for value in values for part in value.split(",")])
Degrees = Annotated[float, Field(ge=-180, le=360, allow_inf_nan=False)]


@dataclass(frozen=True)
class Cut:
    """The part of a forecast that a download asks for."""

    variables: list[str]
    leads: list[int]  # from 0
    window: Window

    @classmethod
    def whole(cls, region: Region, record: ForecastRecord) -> Self:
        return cls(list(cf.FORECAST_FIELDS), list(range(len(record.leads))), whole(region.grid.shape))

    def chunks(self) -> Iterator[tuple[tuple[int, int], Window]]:
        """For each chunk of the file: its first row and column in the file, and its window of the grid."""
        rows, cols = self.window
        for top, left in product(*(range(span.start, span.stop, CHUNK_SIDE) for span in self.window)):
            bottom, right = min(top + CHUNK_SIDE, rows.stop), min(left + CHUNK_SIDE, cols.stop)
            yield (top - rows.start, left - cols.start), (slice(top, bottom), slice(left, right))


def some_of(names: Sequence[str]) -> Any:
    return Field([], description=f"Some of `{','.join(names)}`, with commas between. Default: all.")


class DownloadParams(BaseModel):
    variables: Annotated[list[str], Commas] = some_of(cf.FORECAST_FIELDS)
    leads: Annotated[list[int], Commas] = Field(
        [], description="Lead numbers from 1, as in `1,5,10`. Default: all."
    )
    bbox: Annotated[list[Degrees], Commas] = Field(
        [], description="West, south, east and north in degrees, as in `4.5,51.8,5.5,52.4`. Default: all."
    )
    issued_at: Moment | None = Field(None, description="An earlier forecast's. Default: the newest.")

    def cut(self, record: ForecastRecord, grid: Grid) -> Cut:
        return Cut(self._names(record), self._positions(record), self._window(grid))

    def held(self, record: ForecastRecord) -> list[str]:
        """The variables that this forecast still holds."""
        return [name for name in cf.FORECAST_FIELDS if name not in DEPTHS or record.has_depths]

    def _names(self, record: ForecastRecord) -> list[str]:
        held = self.held(record)
        if not set(self.variables) <= set(held):
            raise BadRequest(f"variables: got {','.join(self.variables)!r}; choose from {','.join(held)}")
        return [name for name in held if name in (self.variables or held)]

    def _positions(self, record: ForecastRecord) -> list[int]:
        every = range(len(record.leads))
        if not all(lead - 1 in every for lead in self.leads):
            raise BadRequest(f"leads: got {self.leads}; this forecast has leads 1 to {len(every)}")
        return sorted({lead - 1 for lead in self.leads} or every)

    def _window(self, grid: Grid) -> Window:
        if not self.bbox:
            return whole(grid.shape)
        if len(self.bbox) != 4 or not -90 <= self.bbox[1] < self.bbox[3] <= 90:
            raise BadRequest(f"bbox: got {self.bbox}; give west,south,east,north in degrees")
        if not grid.georeferenced:
            raise BadRequest("bbox: the region's scans have no place on the map")
        west, south, east, north = self.bbox
        rows, cols = grid.window((west, south, east, north))
        if rows.start == rows.stop:
            raise BadRequest(f"bbox: {self.bbox} misses the region, which is {grid.describe()}")
        return rows, cols


def _addresses(record: ForecastRecord, cut: Cut) -> dict[tuple[Variable, int, int], Address]:
    """The layers that a cut is made from, by variable, lead and threshold."""
    wanted: list[tuple[Variable, int, int]] = [("dbz", lead, 0) for lead in cut.leads]
    if set(DEPTHS) & set(cut.variables):
        wanted += [("accumulation", lead, 0) for lead in cut.leads]
    if "depth" in cut.variables:  # what the accumulation has gained since the lead before
        wanted += [("accumulation", lead - 1, 0) for lead in cut.leads if lead]
    if "probability" in cut.variables:
        thresholds = range(len(record.scoring.thresholds_mm_h))
        wanted += [("probability", lead, one) for lead in cut.leads for one in thresholds]
    return {layer: layout.address(record, *layer) for layer in wanted}


async def spool_forecast(
    store: Store, folder: Path, region: Region, record: ForecastRecord, cut: Cut
) -> None:
    """Chunk by chunk, so that a tile which all leads share is read and unpacked once."""
    addresses = _addresses(record, cut)
    for (top, left), window in cut.chunks():
        layers = await store.layers(region, list(addresses.values()), window)
        spool(folder, f"{top}-{left}", dict(zip(addresses, layers, strict=True)))


async def spool_frames(store: Store, folder: Path, region: Region) -> None:
    for frame in region.buffer:
        spool(folder, str(frame.time), await store.layer(region, layout.scan_address(frame)))


def spool(folder: Path, name: str, tiles: object) -> None:
    (folder / name).write_bytes(pickle.dumps(tiles))


def spooled(folder: Path, name: str) -> Any:
    return pickle.loads((folder / name).read_bytes())


def scale_note(scale: Scale | None) -> dict[str, str]:
    """The attribute of a file whose rain is not the radar's own."""
    note = scale and f"The radar's rain, times a rain_factor of {scale.rain_factor:g} and any gauges' factor"
    return {"adjustment": note} if note else {}


def write_forecast(
    path: Path,
    folder: Path,
    grid: Grid,
    record: ForecastRecord,
    cut: Cut,
    attributes: Mapping[str, str] | None = None,
) -> None:
    def leads() -> Iterator[writers.Lead]:
        thresholds = range(len(record.scoring.thresholds_mm_h)) if "probability" in cut.variables else ()
        for (top, left), _ in cut.chunks():
            layers = spooled(folder, f"{top}-{left}")
            read = dict(zip(layers, fields(list(layers.values())), strict=True))
            for lead in cut.leads:
                total = read.get(("accumulation", lead, 0))
                before = read.get(("accumulation", lead - 1, 0), 0)
                yield writers.Lead(
                    time=utc(record.valid_times[lead]),
                    dbz=read["dbz", lead, 0],
                    probability=[read["probability", lead, one] for one in thresholds],
                    accumulation=total,
                    depth=None if total is None else total - before,
                    corner=(top, left),
                )

    writers.write_forecast(
        path,
        leads(),
        grid=grid.cut(*cut.window),
        issued_at=utc(record.time),
        step=timedelta(seconds=record.step),
        zr=record.zr,
        thresholds_mm_h=record.scoring.thresholds_mm_h,
        variables=cut.variables,
        attributes={
            "model": record.model,
            "forecast_id": record.id,
            **scale_note(record.scale),
            **(attributes or {}),
        },
    )


def write_frames(path: Path, folder: Path, region: Region) -> None:
    grid, scoring = region.grid, region.scoring
    unobserved = np.broadcast_to(np.float32("nan"), grid.shape)
    frames = (
        (utc(frame.time), unobserved if frame.missing else spooled(folder, str(frame.time)).field())
        for frame in region.buffer
    )
    periods = [frame.period_seconds for frame in region.buffer]
    usual = next(filter(None, reversed(periods)), None)  # scans that were stored without a period get this
    writers.write_frames(
        path,
        frames,
        grid=grid,
        zr=scoring.zr,
        thresholds_mm_h=scoring.thresholds_mm_h,
        periods_seconds=[period or usual for period in periods] if usual else (),
    )
