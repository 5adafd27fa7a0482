"""From an upload to the readings that a region holds."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from raincast import gauges
from raincast.cadence import DAY
from raincast.gauges import Readings
from raincast_service.errors import BadRequest
from raincast_service.geo.grid import Grid
from raincast_service.region.state import Region
from raincast_service.totals.rules.accumulations import HOUR, KEPT_SECONDS

READINGS_KEPT_SECONDS = KEPT_SECONDS + HOUR  # before the newest scan, which covers the oldest hour of rain
AHEAD_SECONDS = 14 * HOUR  # a gauge on local time has to be held, or it could not be found out
FORGET_SECONDS = 30 * DAY  # after a gauge's last reading
UNPLACED = "the scans have no place on the map, so gauges cannot be placed on them"


class GaugesReceipt(BaseModel):
    gauges: int = Field(description="In the upload.")
    accepted: int = Field(description="Readings.")
    too_old: int = Field(description="Readings that end over 26 hours before the newest scan.")
    in_future: int = Field(description="Readings that end over 14 hours from now. They are dropped.")
    outside: list[str] = Field(description="The gauges that are not on the grid, once there is one.")


class Merged(NamedTuple):
    stored: bytes
    receipt: GaugesReceipt


def parse(data: bytes) -> Readings:
    """A JSON list or CSV, whichever it is."""
    try:
        if data.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] not in (b"[", b"{"):
            return gauges.read_csv(data)
        if not isinstance(records := json.loads(data), list):
            raise BadRequest("got a JSON object; send the readings as a JSON list, or as CSV")
        return gauges.read_records(records)
    except gauges.BadReadings as error:
        raise BadRequest(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"the readings are not valid JSON: {error}") from None


def parse_file(path: Path) -> Readings:
    return parse(path.read_bytes())


def network_on(grid: Grid, readings: Readings) -> gauges.Network:
    """On a grid that has no place on the map, every gauge is outside."""
    nowhere = np.full(len(readings.ids), np.nan)
    rows, cols = grid.rows_cols(readings.lat, readings.lon) if grid.georeferenced else (nowhere, nowhere)
    return gauges.Network(rows, cols, grid.shape, grid.pixel_km)


def merge(region: Region, stored: bytes | None, new: Readings, clock: float) -> Merged:
    """Join new readings to those that a region has stored, and let go of those that it no longer needs."""
    outside = []
    if region.feed:
        if not region.grid.georeferenced:
            raise BadRequest(UNPLACED)
        outside = [new.ids[number] for number in np.flatnonzero(~network_on(region.grid, new).inside)]
    newest_scan = region.frames[-1].time if region.frames else -np.inf
    since, until = newest_scan - READINGS_KEPT_SECONDS, clock + AHEAD_SECONDS
    try:
        held = (Readings.from_bytes(stored) if stored else Readings.empty()).merge(
            new, since=since, until=until
        )
    except gauges.BadReadings as error:
        raise BadRequest(str(error)) from None
    if (gone := held.end[held.newest] < newest_scan - FORGET_SECONDS).any():
        held = held.without(gone)
    too_old, in_future = int((new.end <= since).sum()), int((new.end > until).sum())
    receipt = GaugesReceipt(
        gauges=len(new.ids),
        accepted=len(new) - too_old - in_future,
        too_old=too_old,
        in_future=in_future,
        outside=outside,
    )
    return Merged(held.to_bytes(), receipt)
