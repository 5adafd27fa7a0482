"""A stored forecast's members as NetCDF: the same ones that points and areas are answered from."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from raincast import cf, scans
from raincast_service.errors import BadRequest, TooLarge
from raincast_service.fields.members import Members, has_member_depths, read_members
from raincast_service.geo.grid import Grid
from raincast_service.products.netcdf import writers
from raincast_service.products.netcdf.export import (
    Commas,
    Cut,
    DownloadParams,
    scale_note,
    some_of,
    spool,
    spooled,
)
from raincast_service.products.netcdf.file import CHUNK_SIDE
from raincast_service.region.records import ForecastRecord, utc
from raincast_service.region.settings import MAX_MEMBERS
from raincast_service.region.state import Region
from raincast_service.store.regions import Store
from raincast_service.tiles import Window

# 2 GB once it is read. 20 members of 10 leads and both variables fit on 1.25 million pixels.
MAX_VALUES = 500_000_000

_METHODS = {"rain_rate": Members.rates, "depth": Members.depths}


class EnsembleParams(DownloadParams):
    variables: Annotated[list[str], Commas] = some_of(cf.MEMBER_FIELDS)
    members: int | None = Field(
        None, ge=1, le=MAX_MEMBERS, description="Only the first so many. Default: the region's `members`."
    )

    def held(self, record: ForecastRecord) -> list[str]:
        return [name for name in cf.MEMBER_FIELDS if name != "depth" or has_member_depths(record)]

    def count(self, region: Region) -> int:
        if (self.members or 0) > region.settings.members:
            raise BadRequest(
                f"members: got {self.members}; the region has {region.settings.members}, by its setting"
            )
        return self.members or region.settings.members


def check_size(cut: Cut, count: int, remedy: str) -> None:
    rows, cols = (span.stop - span.start for span in cut.window)
    if (values := count * len(cut.leads) * rows * cols * len(cut.variables)) > MAX_VALUES:
        raise TooLarge(
            f"{' and '.join(cut.variables)} of {count} members, {len(cut.leads)} leads and {rows}x{cols} "
            f"pixels are {values:,} values, and the limit is {MAX_VALUES:,}; cut it down with {remedy}"
        )


async def spool_members(store: Store, folder: Path, region: Region, record: ForecastRecord, cut: Cut) -> None:
    """It spools one row of the file's chunks at a time, so neither process holds more than that."""
    rows, cols = cut.window
    for top in range(rows.start, rows.stop, CHUNK_SIDE):
        band = slice(top, min(top + CHUNK_SIDE, rows.stop)), cols
        spool(folder, f"members-{top}", await read_members(store, region, record, [band]))


def write_spooled(path: Path, folder: Path, grid: Grid, record: ForecastRecord, cut: Cut, count: int) -> None:
    from_row = lru_cache(maxsize=1)(lambda top: spooled(folder, f"members-{top}"))
    write(path, from_row, grid, record, cut, count, {"forecast_id": record.id})


def write(
    path: Path,
    from_row: Callable[[int], Members],
    grid: Grid,
    record: ForecastRecord,
    cut: Cut,
    count: int,
    attributes: Mapping[str, str] = {},
) -> None:
    """`from_row` gives the members of the chunks that start at a row of the grid."""

    def draw(name: str, within_cut: Window, numbers: range) -> scans.Field:
        rows, cols = (
            slice(outer.start + span.start, outer.start + span.stop)
            for outer, span in zip(cut.window, within_cut, strict=True)
        )
        return _METHODS[name](from_row(rows.start), (rows, cols), numbers)

    writers.write_ensemble(
        path,
        {name: partial(draw, name) for name in cut.variables},
        count=count,
        leads=cut.leads,
        grid=grid.cut(*cut.window),
        issued_at=utc(record.time),
        step=timedelta(seconds=record.step),
        zr=record.zr,
        attributes={"model": record.model, **scale_note(record.scale), **attributes},
    )
