"""The one way in: the bytes of a file to scans."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

from raincast.georef import GridError
from raincast.scans import Field
from raincast.units import Quantity
from raincast_service.errors import RaincastError, SettingNeeded, TooLarge, UnreadableFile, UnsupportedFormat
from raincast_service.geo.grid import Grid
from raincast_service.ingest.beam import Beam
from raincast_service.ingest.formats import rasters
from raincast_service.ingest.limits import check_forecastable
from raincast_service.ingest.raster import Raster, decode, plan_subgrid
from raincast_service.ingest.settings import ReadSettings
from raincast_service.ingest.settle import settle_period, settle_quantity
from raincast_service.process_pool import stall_guard


@dataclass(frozen=True)
class Scan:
    time: datetime  # UTC; the end of its period for an accumulation
    dbz: Field  # (y, x), row 0 north; NaN is unobserved and NO_ECHO is dry
    grid: Grid
    quantity: Quantity  # what was sent: rain rates and accumulations are carried through AS_SENT
    variable: str | None
    period_seconds: float | None = None  # of an accumulation
    beam: Beam | None = None  # if it was made from a polar volume


def read_scans(
    data: bytes, settings: ReadSettings, time: datetime | None = None, *, any_size: bool = False
) -> Iterator[Scan]:
    """The scans of a file, oldest first, each decoded when it is asked for. `time` is for a file with none.

        for scan in read_scans(Path("scan.h5").read_bytes(), ReadSettings(coarsen=2)):
            print(scan.time, scan.grid.describe(), np.nanmax(scan.dbz))

    `any_size` admits a scan that may be sent, but is too large to forecast unless it is cut down.

    The C libraries behind this are not thread-safe, and a damaged file can hang or crash them. Run it in a
    `ProcessPool` for files that others send.
    """
    if time is not None and time.utcoffset() is None:
        raise SettingNeeded(f"the time {time.isoformat()} has no zone; add Z for UTC, or an offset")
    with closing(rasters(data, settings)) as found:
        for number in count():
            with _guarded():
                if not (raster := next(found, None)):
                    return
                if number and settings.overrules("time"):
                    raise SettingNeeded("`overrule` has `time`, but one time cannot stand for several scans")
                scan = _scan(raster, settings, time, any_size)
            yield scan


def _scan(raster: Raster, settings: ReadSettings, time: datetime | None, any_size: bool) -> Scan:
    if not (raster.beam or raster.archived):
        settings.refuse("the file is a map, and not a polar volume", "site", "range_km")
    subgrid = plan_subgrid(raster.placement.grid, settings.crop, settings.coarsen or 1)
    if not any_size:
        check_forecastable(*subgrid.grid.shape)
    if not (stamp := time if settings.overrules("time") else raster.time or time):
        raise SettingNeeded("the file does not say just when it was observed; give `time`, with its zone")
    quantity = settle_quantity(raster.encoding, raster.period_seconds, settings)
    if raster.archived:
        period = (raster.period_seconds or settings.period_seconds) if quantity == "accumulation" else None
        settings = settings.model_copy(update={"missing_means_dry": False})
    else:
        period = settle_period(quantity, raster.period_seconds, settings)
    dbz = decode(raster, subgrid, period, settings)
    return Scan(stamp.astimezone(UTC), dbz, subgrid.grid, quantity, raster.variable, period, raster.beam)


def call_guarded[T](function: Callable[..., T], *args: Any) -> T:
    """A function that reads a file, with the limit on its time and the errors that scans have."""
    with _guarded():
        return function(*args)


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        with stall_guard():
            yield
    except RaincastError, ImportError:
        raise
    except GridError as error:
        raise UnsupportedFormat(str(error)) from None
    except MemoryError as error:
        raise TooLarge("decoding the file needs more memory than is allowed") from error
    except Exception as error:  # on damaged bytes the libraries raise nearly every built-in error
        # netCDF-C reports a read past the end of its memory as "Operation not permitted".
        reason = "it ends early" if os.strerror(errno.EPERM) in str(error) else str(error)[:200]
        raise UnreadableFile(f"the file is cut off or damaged ({reason}); send it whole") from error
