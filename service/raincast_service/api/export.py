"""Writing downloads. Compressed layers go from Redis to disk one by one, for a child process to read.

So the API holds one layer at a time, and Redis may drop the forecast while the child is still writing.
"""

import pickle
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from raincast.scans import Field
from raincast_service.api.common import Services, utc
from raincast_service.ingest import Grid
from raincast_service.products import netcdf
from raincast_service.store.records import Issue, Variable
from raincast_service.store.region import Region
from raincast_service.store.tiles import Layer, Window


@dataclass(frozen=True)
class Cut:
    variables: list[str]
    leads: list[int]  # from 0
    window: Window


async def forecast_file(shared: Services, folder: Path, region: Region, issue: Issue, cut: Cut) -> Path:
    wanted: dict[Variable, int] = {  # layers for each lead
        "dbz": 1,
        "accumulation": "accumulation" in cut.variables,
        "probability": len(issue.basis.thresholds_mm_h) if "probability" in cut.variables else 0,
    }
    for variable, count in wanted.items():
        for index, lead in product(range(count), cut.leads):
            layer = await shared.store.layer(region, issue.address(variable, lead, index), cut.window)
            _park(folder, f"{variable}-{lead}-{index}", layer)
    return await shared.downloads.decoder.run(_write_forecast, folder, region.grid, issue, cut)


async def frames_file(shared: Services, folder: Path, region: Region) -> Path:
    for frame in region.buffer:
        _park(folder, str(frame.time), await shared.store.scan(region, frame))
    return await shared.downloads.decoder.run(_write_frames, folder, region)


def _park(folder: Path, name: str, layer: Layer) -> None:
    (folder / name).write_bytes(pickle.dumps(layer))


def _field(folder: Path, name: str) -> Field:
    return pickle.loads((folder / name).read_bytes()).field()


def _write_forecast(folder: Path, grid: Grid, issue: Issue, cut: Cut) -> Path:
    thresholds = issue.basis.thresholds_mm_h

    def chance(lead: int, mm_h: float) -> Field:
        return _field(folder, f"probability-{lead}-{thresholds.index(mm_h)}")

    leads = (
        netcdf.Lead(
            time=utc(issue.valid_times[lead]),
            dbz=_field(folder, f"dbz-{lead}-0"),
            probability=partial(chance, lead),
            accumulation=_field(folder, f"accumulation-{lead}-0")
            if "accumulation" in cut.variables
            else None,
        )
        for lead in cut.leads
    )
    netcdf.write_forecast(
        folder / "out.nc",
        leads,
        grid=grid.cut(*cut.window),
        issued_at=utc(issue.time),
        zr=issue.basis.zr,
        thresholds_mm_h=thresholds,
        variables=cut.variables,
        attributes={"model": issue.model, "forecast_id": issue.id},
    )
    return folder / "out.nc"


def _write_frames(folder: Path, region: Region) -> Path:
    grid, basis = region.grid, region.basis
    unobserved = np.broadcast_to(np.float32("nan"), grid.shape)
    frames = (
        (utc(frame.time), unobserved if frame.missing else _field(folder, str(frame.time)))
        for frame in region.buffer
    )
    netcdf.write_frames(
        folder / "out.nc", frames, grid=grid, zr=basis.zr, thresholds_mm_h=basis.thresholds_mm_h
    )
    return folder / "out.nc"
