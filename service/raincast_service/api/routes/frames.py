"""Scans in, and the buffer as the service understood it."""

import asyncio
import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from raincast_service.api.common import RegionName, services, tagged
from raincast_service.api.counters import SCANS_ACCEPTED, SCANS_TOO_OLD
from raincast_service.api.policy import Policy
from raincast_service.archive.folder import Upload
from raincast_service.errors import BadRequest
from raincast_service.fields.values import Moment
from raincast_service.ingest import MAX_BYTES
from raincast_service.products.status import FramesResponse, frames_reply
from raincast_service.region.records import utc
from raincast_service.region.state import NotFound, Region
from raincast_service.store.intake import take_in

router = APIRouter(tags=["frames"])

UPLOAD_SECONDS = 600

_BINARY = {"type": "string", "format": "binary"}
FILE_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}}},
    },
}


class Receipt(BaseModel):
    accepted: list[datetime]
    too_old: list[datetime] = Field(description="Older than the ten scans in the buffer.")
    ignored: list[datetime] = Field(
        [], description="Would have replaced a better scan for the same time. Left out when there are none."
    )


async def save_body(request: Request, path: Path) -> None:
    with path.open("wb") as file:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            async for chunk in request.stream():
                file.write(chunk)
            return
        async with request.form(max_files=1, max_fields=4) as form:
            upload = next((part for part in form.values() if not isinstance(part, str)), None)
            if upload is None:
                raise BadRequest(
                    "the form has no file; send one, as a part with a file name or as the raw body"
                )
            await asyncio.to_thread(shutil.copyfileobj, upload.file, file)


async def receive(request: Request, path: Path) -> None:
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            await save_body(request, path)
    except TimeoutError:
        raise HTTPException(408, f"the file did not arrive within {UPLOAD_SECONDS} s") from None


@router.post(
    "/v1/regions/{region}/frames",
    status_code=202,
    response_model_exclude_defaults=True,
    openapi_extra={"requestBody": FILE_BODY},
)
@Policy(max_bytes=MAX_BYTES)
async def post_frames(
    request: Request,
    region: RegionName,
    time: Annotated[
        Moment | None, Query(description="ISO 8601 with a zone, for a file that has no time.")
    ] = None,
    if_new: Annotated[
        bool, Query(description="Pass over scans that were sent before, so that no correction is undone.")
    ] = False,
) -> Receipt:
    """Add the scans of one file: a polar volume, CF NetCDF, HDF5, GRIB, RADOLAN, GeoTIFF, PNG, GIF or PGM.

    The first one creates the region.

        curl --data-binary @scan.nc http://127.0.0.1:8000/v1/regions/demo/frames

    Order does not matter, and sending a file again is harmless. Another for the same time corrects it,
    unless it is empty or cannot be believed.
    """
    shared = services(request)
    try:
        state = await shared.store.region(region)
    except NotFound:
        state = Region(name=region)
    with shared.uploads.slot() as folder:
        await receive(request, folder / "upload")
        clutter = await shared.store.clutter(state)
        copy = folder / "scans" if shared.archivist else None
        intake = await shared.uploads.pool.run(take_in, folder / "upload", state, time, clutter, copy)
        stored, ignored = await shared.store.add_scans(region, intake, if_new=if_new)
        shared.cache.forget(region)
        held = set(filter(stored.holds, intake.times))
        accepted, too_old = sorted(held - set(ignored)), sorted(set(intake.times) - held - set(ignored))
        if shared.archivist and copy:
            shared.archivist.keep_scans(region, Upload(copy, ignored, too_old * if_new))
    SCANS_ACCEPTED.inc(len(accepted))
    SCANS_TOO_OLD.inc(len(too_old))
    return Receipt(
        accepted=list(map(utc, accepted)), too_old=list(map(utc, too_old)), ignored=list(map(utc, ignored))
    )


@router.get("/v1/regions/{region}/frames", response_model=FramesResponse)
async def get_frames(request: Request, region: RegionName) -> Response:
    """The last ten scans, oldest first, with their pictures and their grid."""
    return tagged(request, (await services(request).cache.get(region)).once(frames_reply))


@router.delete("/v1/regions/{region}/frames", status_code=204)
async def delete_frames(request: Request, region: RegionName) -> None:
    """Start the region afresh, on whatever grid comes next.

    Scans, forecasts, scores and the rain so far go. Settings, places and the history of warnings stay.
    """
    await services(request).store.delete(region, keep_settings=True)
    services(request).cache.forget(region)
