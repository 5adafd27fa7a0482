"""Forecasts, their members and scans as NetCDF files."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from raincast_service.api.common import RegionName, caching, not_modified, replies_with, services
from raincast_service.api.limiter import Download
from raincast_service.errors import UnreadableFile
from raincast_service.fields.snapshot import Snapshot
from raincast_service.products.netcdf import ensemble, export
from raincast_service.products.netcdf.ensemble import EnsembleParams
from raincast_service.products.netcdf.export import DownloadParams
from raincast_service.region.records import fingerprint
from raincast_service.region.staleness import is_stale, scans_are_stale

router = APIRouter()

NETCDF = "application/x-netcdf"
A_FILE = replies_with(NETCDF)


async def scratch(request: Request) -> AsyncIterator[Path]:
    """A folder that lasts until the reply has been sent."""
    with services(request).downloads.slot() as folder:
        yield folder


Scratch = Annotated[Path, Depends(scratch)]


async def write(request: Request, writer: Callable[..., None], *args: object) -> None:
    """`writer(*args)` in a child process. The caller sent no file, so a crash is the service's own fault."""
    try:
        await services(request).downloads.pool.run(writer, *args)
    except UnreadableFile as error:
        raise RuntimeError("the process that writes downloads crashed or ran out of time") from error


@router.get("/v1/regions/{region}/forecast.nc", tags=["forecasts"], response_class=Response, responses=A_FILE)
async def get_forecast_file(
    request: Request, region: RegionName, params: Annotated[DownloadParams, Query()], folder: Scratch
) -> Response:
    """The newest forecast as CF NetCDF, on the sender's grid and projection.

    `reflectivity` (dBZ), `rain_rate` (mm/h), `accumulation` (expected mm since the issue time) and `depth`
    (expected mm in each step) are (time, y, x). `probability` is (threshold, time, y, x). A missing value is
    unknown, not dry.
    """
    shared, path = services(request), folder / "out.nc"

    async def read(snapshot: Snapshot) -> Response:
        record = snapshot.region.find_forecast(params.issued_at)
        etag = f'W/"{fingerprint(record.id, record.has_depths, params)}"'
        stale = is_stale(snapshot.region, record)
        if unchanged := not_modified(request, etag, stale=stale):
            return unchanged
        cut = params.cut(record, snapshot.region.grid)
        await export.spool_forecast(shared.store, folder, snapshot.region, record, cut)
        await write(request, export.write_forecast, path, folder, snapshot.region.grid, record, cut)
        headers = caching(etag, stale=stale)
        return Download(path, headers=headers, media_type=NETCDF, filename=f"{region}-forecast.nc")

    return await shared.cache.read(region, read)


@router.get("/v1/regions/{region}/ensemble.nc", tags=["forecasts"], response_class=Response, responses=A_FILE)
async def get_ensemble_file(
    request: Request, region: RegionName, params: Annotated[EnsembleParams, Query()], folder: Scratch
) -> Response:
    """The newest forecast's members as CF NetCDF: equally likely rain fields, to drive a hydrological model.

    `rain_rate` (mm/h) and `depth` (mm in the step that `time_bounds` gives) are (realization, time, y, x).
    They are the members that `point` and `area` give. A missing value is unknown, not dry.

    A file of over 500 million values (variables x members x leads x pixels) is refused with a 413.
    """
    shared, path = services(request), folder / "out.nc"

    async def read(snapshot: Snapshot) -> Response:
        record, grid = snapshot.region.find_forecast(params.issued_at), snapshot.region.grid
        cut, count = params.cut(record, grid), params.count(snapshot.region)
        etag = f'W/"{fingerprint(record.id, cut.variables, count, params)}"'
        stale = is_stale(snapshot.region, record)
        if unchanged := not_modified(request, etag, stale=stale):
            return unchanged
        ensemble.check_size(
            cut, count, "bbox=WEST,SOUTH,EAST,NORTH, variables=depth, leads=1,2,3 or members=10"
        )
        await ensemble.spool_members(shared.store, folder, snapshot.region, record, cut)
        await write(request, ensemble.write_spooled, path, folder, grid, record, cut, count)
        headers = caching(etag, stale=stale)
        return Download(path, headers=headers, media_type=NETCDF, filename=f"{region}-ensemble.nc")

    return await shared.cache.read(region, read)


@router.get("/v1/regions/{region}/frames.nc", tags=["frames"], response_class=Response, responses=A_FILE)
async def get_frames_file(request: Request, region: RegionName, folder: Scratch) -> Response:
    """The buffer as CF NetCDF: `reflectivity` and `rain_rate` as (time, y, x).

    For scans that were sent as totals, `rain_rate` is the mean over each one's `period`.
    """
    shared, path = services(request), folder / "out.nc"

    async def read(snapshot: Snapshot) -> Response:
        etag = f'W/"{fingerprint(snapshot.region.buffer, snapshot.region.scoring, snapshot.region.grid)}"'
        stale = scans_are_stale(snapshot.region)
        if unchanged := not_modified(request, etag, stale=stale):
            return unchanged
        await export.spool_frames(shared.store, folder, snapshot.region)
        await write(request, export.write_frames, path, folder, snapshot.region)
        headers = caching(etag, stale=stale)
        return Download(path, headers=headers, media_type=NETCDF, filename=f"{region}-frames.nc")

    return await shared.cache.read(region, read)
