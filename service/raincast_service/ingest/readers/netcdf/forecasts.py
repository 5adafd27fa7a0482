"""Another system's forecast in a NetCDF file. It is read only to be scored."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import prod
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np

from raincast.rainfall import ZR
from raincast.scans import Field
from raincast.units import ACCEPTED, Unit, parse_unit
from raincast_service.errors import UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import Grid
from raincast_service.ingest.limits import MAX_VALUES, at_most, check_size
from raincast_service.ingest.placement import FileGrid
from raincast_service.ingest.readers.netcdf.field import choose
from raincast_service.ingest.readers.netcdf.space import horizontal_dims, place
from raincast_service.ingest.readers.netcdf.times import issue_time, steps, time_variable
from raincast_service.ingest.readers.netcdf.variables import NetcdfVariable, walk
from raincast_service.ingest.settings import ReadSettings

MAX_MEMBERS = 200
LONGEST_FIRST_LEAD = timedelta(hours=3)  # times that count from further back do not count from the issue
_MEMBER_NAMES = ("ens_number", "realization", "member", "members", "number", "ensemble", "ensemble_member")
_USUAL_NAMES = ("precip_intensity", "rain_rate")  # pysteps' and raincast's, which come with other fields


class Contents(NamedTuple):
    """What a file holds, apart from its values. Times are Unix seconds."""

    issued: int
    valid: dict[int, int]  # each lead's time, in order, and its place along the time axis
    members: int
    placement: FileGrid
    variable: str
    dims: tuple[str, ...]  # of members, if it has any, and of time, y and x
    unit: Unit

    @property
    def grid(self) -> Grid:
        return self.placement.grid


def read_contents(path: Path) -> Contents:
    with netCDF4.Dataset(path) as file:
        variables = list(walk(file))
        usual = next((name for name in _USUAL_NAMES if name in file.variables), None)
        field = choose(variables, ReadSettings(variable=file.__dict__.get("precip_var", usual)), None)
        if not (unit := parse_unit(field.text("units"))) or field.text("transform") not in ("", "None"):
            found = f"{field.text('units')!r} {field.text('transform')}".strip()
            raise UnsupportedFormat(f"{field.name!r} is in {found}; write it untransformed, in {ACCEPTED}")
        time = time_variable(field, False)
        if not time or len(time.dims) != 1:
            raise UnsupportedFormat(
                f"{field.name!r} has no time axis; one file holds all leads of a forecast"
            )
        leads, issued = steps(field, time, False, {}), issue_time(field, time)
        first = leads[0].time
        if not (issued and first and timedelta() <= first - issued <= LONGEST_FIRST_LEAD):
            raise UnsupportedFormat(
                "the forecast's issue time is not stated; add one `forecast_reference_time`, or count its "
                "times from the issue, as pysteps does"
            )
        y, x = horizontal_dims(field, time.dims)
        sizes = dict(zip(field.dims, field.shape, strict=True))
        extra = [dim for dim in field.dims if dim not in (*time.dims, y, x)]
        if len(extra) > 1 or not all(_is_member(field, dim) for dim in extra):
            raise UnsupportedFormat(f"{field.name!r} has {field.dims}; members, time, y and x are needed")
        at_most(MAX_MEMBERS, members := prod(sizes[dim] for dim in extra), "members")
        check_size(sizes[y], sizes[x])
        return Contents(
            round(issued.timestamp()),
            {_seconds(lead.time): lead.position for lead in leads if lead.time and lead.time > issued},
            members,
            place(field, (y, x), file.__dict__, _projection(file)),
            field.name,
            (*extra, *time.dims, y, x),
            unit,
        )


def read_rates(path: Path, contents: Contents, times: Sequence[int], zr: ZR) -> Field:
    """(member, time, y, x) mm/h with row 0 in the north. A depth is that of the step up to its time."""
    shape = contents.members, len(times), *contents.grid.shape
    at_most(MAX_VALUES, prod(shape), "values at the leads that are scored")
    starts = dict(zip(contents.valid, [contents.issued, *contents.valid], strict=False))
    rates, time_dim = np.empty(shape, np.float32), contents.dims[-3]
    with netCDF4.Dataset(path) as file:
        field = file[contents.variable]
        order = [field.dimensions.index(dim) for dim in contents.dims]
        for lead, time in enumerate(times):
            at = slice(contents.valid[time], contents.valid[time] + 1)
            stored = field[tuple(at if dim == time_dim else slice(None) for dim in field.dimensions)]
            values = np.ma.filled(stored.astype(np.float32), np.nan).transpose(order)
            for member, layer in enumerate(values.reshape(-1, *contents.grid.shape)):
                rate = _mm_h(layer, contents.unit, time - starts[time], zr)
                rates[member, lead] = contents.placement.north_up(rate)
    return rates


def _mm_h(values: Field, unit: Unit, seconds: int, zr: ZR) -> Field:
    if unit.quantity == "reflectivity":
        with np.errstate(divide="ignore"):
            return zr.rain_rate(10 * np.log10(values) if unit.linear else values)
    rate = values * np.float32(unit.to_mm_h(seconds))
    if (rate < -0.1).any():
        raise UnreadableFile(
            f"the forecast has rain of {np.nanmin(rate):.3g} mm/h; if it is in dB, transform it back, and if "
            "that is a missing code, state it as `_FillValue`"
        )
    return rate.clip(0)


def _is_member(field: NetcdfVariable, dim: str) -> bool:
    axis = field.scope.get(dim)
    return dim.lower() in _MEMBER_NAMES or bool(axis and axis.text("standard_name") == "realization")


def _projection(file: netCDF4.Dataset) -> ReadSettings:
    """pysteps leaves the Earth's size out of its grid mapping, but also writes the whole projection."""
    whole = str(file.__dict__.get("projection", ""))
    return ReadSettings(crs=whole, overrule=("grid",)) if "+proj" in whole else ReadSettings()


def _seconds(time: datetime) -> int:
    return round(time.timestamp())
