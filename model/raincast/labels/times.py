"""When a DataArray's scans were observed."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from raincast import cadence, cf
from raincast.scans import HISTORY, TooFewScans
from raincast.units import SECONDS

if TYPE_CHECKING:
    from xarray import DataArray

SECOND, MINUTE = np.timedelta64(1, "s"), np.timedelta64(1, "m")


class Slots(NamedTuple):
    positions: list[int | None]  # of the scans that a forecast uses, oldest first; None for a missing one
    step_minutes: float | None
    newest: np.datetime64 | None


def time_dim(scans: "DataArray") -> Hashable:
    dated = [dim for dim in scans.dims if _dates(scans, dim) is not None]
    named = [dim for dim in scans.dims if dim == "time" or scans[dim].attrs.get("axis") == "T"]
    found = dated or named
    if len(found) > 1:
        found = [dim for dim in found if scans.sizes[dim] > 1]
    if len(found) != 1:
        raise ValueError(
            f"the scans need one dimension of time, and have {scans.dims}: name it `time`, or give it dates"
        )
    return found[0]


def read_slots(scans: "DataArray", dim: Hashable, step_minutes: float | None) -> Slots:
    """By the rules of a feed: in any order, with gaps and jitter.

    Many gaps make a feed look slower than it is, so `step_minutes` wins if it is the shortest interval.
    """
    if (dates := _dates(scans, dim)) is None:
        if dim in scans.coords:
            _check_numbers(scans[dim])
        return Slots(list(range(scans.sizes[dim])[-HISTORY:]), None, None)
    if np.isnat(dates).any():
        raise ValueError(f"`{dim}` has a missing date: drop that scan")
    seconds = np.rint((dates - np.datetime64(0, "s")) / SECOND).astype(np.int64).tolist()
    positions = {time: position for position, time in enumerate(seconds)}
    if len(positions) < len(seconds):
        raise ValueError(f"`{dim}` has the same date twice: keep one, as with drop_duplicates({dim!r})")
    if len(positions) < 2:
        raise TooFewScans(f"a forecast takes 2 usable scans, and there are {len(positions)}")
    times = sorted(positions)[-HISTORY:]
    step = cadence.learn_step(tuple(times))
    if step_minutes and abs(np.diff(times).min() - step_minutes * 60) < 1:
        step = round(step_minutes * 60)
    if not step:
        raise ValueError(
            f"the scans are not {cadence.MIN_STEP} s to {cadence.MAX_STEP // 60} minutes apart: the last two "
            f"are {times[-1] - times[-2]} s apart. If that is the step, pass step_minutes"
        )
    filled = [None if time is None else positions[time] for time in cadence.slots(times, step)]
    return Slots(filled, step / 60, np.datetime64(times[-1], "s"))


def read_periods(scans: "DataArray", dim: Hashable) -> list[float]:
    """The minutes that each scan is a total or a mean over. None are known without a `period` coordinate."""
    if cf.PERIOD not in scans.coords:
        return []
    period = scans[cf.PERIOD]
    if period.dtype.kind == "m":
        minutes = period.to_numpy() / MINUTE
    elif seconds := SECONDS.get(str(period.attrs.get("units"))):  # xarray may leave them as numbers
        minutes = period.to_numpy() * seconds / 60
    else:
        raise ValueError("the coordinate `period` must be a timedelta64, or have units such as seconds")
    minutes = np.broadcast_to(minutes, scans.sizes[dim])
    if not (minutes > 0).all():
        raise ValueError(f"the coordinate `period` must be above 0, not {minutes.min()} minutes")
    return minutes.tolist()


def _dates(scans: "DataArray", dim: Hashable) -> np.ndarray | None:
    """In UTC. The dimension's own coordinate goes before others that run along it."""
    along = [one for name, one in scans.coords.items() if one.dims == (dim,) and one.dtype.kind == "M"]
    if len(along) > 1:
        along = [one for one in along if one.name == dim]
    return along[0].to_index().to_numpy("datetime64[us]") if along else None


def _check_numbers(times: "DataArray") -> None:
    """Without dates, times may only count up by one. Other numbers could hide a gap or another step."""
    counts = times.dtype.kind in "iu" and "units" not in times.attrs
    if not (counts and (np.diff(times.to_numpy()) == 1).all()):
        raise ValueError(
            f"`{times.name}` holds {times.dtype} and not dates: make it datetime64, as with xarray.decode_cf "
            "or convert_calendar('standard', use_cftime=False), or drop it and pass step_minutes"
        )
