"""From a DataArray to the evenly spaced, north-up dBZ that a model takes."""

import math
import sys
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from raincast import cf
from raincast.labels.plane import Plane
from raincast.labels.times import read_periods, read_slots, time_dim
from raincast.scans import Field
from raincast.units import ACCEPTED, Unit, parse_unit, to_dbz

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

# The share by which an argument may differ from the labels: times jitter, and pixels vary across a map.
AGREEMENT = 0.1


class Labels(NamedTuple):
    step_minutes: float
    pixel_km: float
    period_minutes: float = 0
    is_rain: bool = False  # so the dBZ are those of AS_SENT
    issued_at: np.datetime64 | None = None
    plane: Plane = Plane("y", "x")


def is_labelled(scans: object) -> "TypeGuard[DataArray | Dataset]":
    return _is_xarray(scans, "DataArray", "Dataset")


def _is_xarray(scans: object, *classes: str) -> bool:
    xarray = sys.modules.get("xarray")  # whoever has one of its objects has imported it
    return xarray is not None and isinstance(scans, tuple(getattr(xarray, name) for name in classes))


def check_bare(scans: Any) -> None:
    """For what takes bare dBZ. It refuses xarray's objects if they hold anything else."""
    for one in scans if isinstance(scans, list | tuple) else [scans]:
        if not _is_xarray(one, "DataArray", "Dataset", "Variable"):
            continue
        if parse_unit(units := str(one.attrs.get("units", "not stated"))) != Unit("reflectivity"):
            raise ValueError(
                f"these scans are read as dBZ, but their units are {units}: give Nowcaster.forecast one "
                "DataArray of all the scans, or pass the `.values` of dBZ"
            )


def read_labelled(
    scans: "DataArray | Dataset",
    *,
    step_minutes: float | None = None,
    pixel_km: float | None = None,
    period_minutes: float | None = None,
) -> tuple[Field, Labels]:
    """(time, y, x) dBZ, oldest first and with row 0 in the north, where a missing scan is all NaN.

    An argument gives what the labels lack, and must agree with those that there are.
    """
    from xarray import Dataset

    from raincast.labels.coordinates import read_plane

    if isinstance(scans, Dataset):
        raise ValueError(f"pass one variable of the Dataset, which has {', '.join(map(str, scans))}")
    unit, time = _unit(scans), time_dim(scans)
    scans = scans.squeeze([dim for dim, size in scans.sizes.items() if size == 1 and dim != time], drop=True)
    plane = read_plane(scans, time, pixel_km)
    slots = read_slots(scans, time, step_minutes)
    used = scans.isel({time: [position for position in slots.positions if position is not None]})
    periods = read_periods(used, time)  # they may differ a little from scan to scan
    period = _settle("period_minutes", periods[-1] if periods else None, period_minutes)
    if unit.quantity == "accumulation" and not period:
        raise ValueError(
            f"the scans are depths ({scans.attrs['units']}) over an unstated period: pass period_minutes"
        )
    if (step := _settle("step_minutes", slots.step_minutes, step_minutes)) is None:
        raise ValueError(f"`{time}` has no dates: give it a datetime64 coordinate, or pass step_minutes")
    pixel = _settle("pixel_km", plane.pixel_km, pixel_km)
    assert pixel is not None
    values = plane.north_up(used.transpose(time, *plane.dims).to_numpy())
    dbz = np.full((len(slots.positions), *values.shape[1:]), np.nan, np.float32)
    rows = (row for row, position in zip(dbz, slots.positions, strict=True) if position is not None)
    for index, (row, scan) in enumerate(zip(rows, values, strict=True)):
        row[:] = _dbz(scan, unit, periods[index] if periods else period)
    is_rain = unit.quantity != "reflectivity" or scans.attrs.get(cf.SENT_AS, "reflectivity") != "reflectivity"
    return dbz, Labels(step, pixel, period or 0, is_rain, slots.newest, plane)


def _settle(name: str, labelled: float | None, given: float | None) -> float | None:
    if labelled is None or given is None:
        return given if labelled is None else labelled
    if not math.isclose(given, labelled, rel_tol=AGREEMENT):
        raise ValueError(f"{name}={given} contradicts the labels, which give {labelled:g}: leave it out")
    return labelled


def _unit(scans: "DataArray") -> Unit:
    if packing := sorted({"scale_factor", "add_offset", "_FillValue", "missing_value"} & scans.attrs.keys()):
        raise ValueError(
            f"the scans are still packed, for they have the attribute {packing[0]}: use xarray.decode_cf, or "
            'open the files with engine="raincast"'
        )
    if statistic := cf.other_statistic(scans.attrs):
        raise ValueError(
            f"the scans are marked as a {statistic} over time: pass observations, or drop the attribute "
            "cell_methods if it is wrong"
        )
    if "units" not in scans.attrs:
        raise ValueError(
            'the scans do not state their units: set them, as in scans.assign_attrs(units="dBZ"). '
            f"They may be {ACCEPTED}. Or pass the `.values` of (time, y, x) dBZ"
        )
    if not (unit := parse_unit(str(scans.attrs["units"]))):
        raise ValueError(f"the units {scans.attrs['units']!r} are not known; use {ACCEPTED}")
    return unit


def _dbz(scan: Any, unit: Unit, period_minutes: float | None) -> Field:
    values = np.asarray(scan, np.float32)
    if unit.quantity != "reflectivity":
        values = values * unit.to_mm_h(period_minutes and period_minutes * 60)
    dbz = to_dbz(values, unit)
    if (wrong := values[np.isnan(dbz) & ~np.isnan(values)]).size:
        units = "mm/h" if unit.quantity != "reflectivity" else "mm6 m-3" if unit.linear else "dBZ"
        raise ValueError(
            f"a scan has {wrong[0]:g} {units}, which no weather gives. Check the units; if it is a code, "
            "replace it with NaN for not observed, or with 0 for dry"
        )
    return dbz
