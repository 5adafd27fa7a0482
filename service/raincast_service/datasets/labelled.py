"""A radar file as an xarray Dataset.

A child process reads the file when it is opened, since a damaged one can hang or crash the library that
reads it. The scans are then held compressed, and unpacked when their values are asked for.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from raincast import cf
from raincast.rainfall import AS_SENT, ZR
from raincast.scans import Field
from raincast_service import tiles
from raincast_service.datasets.files import Timing
from raincast_service.datasets.reading import DEADLINE_SECONDS
from raincast_service.errors import RaincastError, SettingNeeded
from raincast_service.geo.coordinates import GRID_MAPPING, coordinates
from raincast_service.ingest import MAX_BYTES, ReadSettings, Scan, read_scans
from raincast_service.ingest.limits import at_most
from raincast_service.process_pool import ProcessPool
from raincast_service.region.feed import Feed
from raincast_service.region.settings import RegionSettings

KEYWORDS = (*ReadSettings.model_fields, "zr", "time")
MEMORY_BYTES = 10 * 2**30  # of the child: twice the largest file's values, and room to read them
DIGITS = 5  # of rain that went through dBZ, so that 2 mm/h comes back as 2 and not as 1.9999999

FileOrBytes = str | os.PathLike[str] | BinaryIO | bytes | memoryview


def open_scans(source: FileOrBytes, time: Any, keywords: Mapping[str, Any]) -> xarray.Dataset:
    if unknown := sorted(keywords.keys() - set(KEYWORDS)):
        raise TypeError(
            f"the raincast engine takes no {unknown[0]!r}; its keywords are {', '.join(KEYWORDS)}"
        )
    settings = RegionSettings(**keywords)
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        scans = _reader(os.getpid()).call(_read, _contents(path or source), settings, _moment(time, path))
        if scans[0][0].quantity != "reflectivity" and "zr" in keywords:
            raise SettingNeeded("`zr` cannot take effect, because the field is rain already; unset it")
    except RaincastError as error:
        raise type(error)(f"{path}: {error}" if path else error) from None
    return _dataset(scans, settings.zr.as_zr())


@cache
def _reader(pid: int) -> ProcessPool:
    """One for each process, since a forked one cannot use its parent's. Its child ends with the process."""
    return ProcessPool(1, deadline_seconds=DEADLINE_SECONDS, memory_bytes=MEMORY_BYTES)


def _contents(source: Any) -> bytes:
    if isinstance(source, Path):
        at_most(MAX_BYTES, source.stat().st_size, "bytes")
        return source.read_bytes()
    return source.read() if hasattr(source, "read") else bytes(source)


def _moment(time: Any, path: Path | None) -> datetime | None:
    """From a date, or from a pattern for the one in the file's name."""
    if isinstance(time, np.datetime64):
        return time.astype("datetime64[us]").item().replace(tzinfo=UTC)
    if isinstance(time, str):
        return Timing(time).of(path or Path()) if "%" in time else datetime.fromisoformat(time)
    if not isinstance(time, datetime | None):
        raise TypeError(f"time must be a date with its zone, or a pattern for file names, not {time!r}")
    return time


def _read(data: bytes, settings: ReadSettings, time: datetime | None) -> list[tuple[Scan, bytes]]:
    """In the child: each scan without its values, and those compressed."""
    scans: list[tuple[Scan, bytes]] = []
    for scan in read_scans(data, settings, time, any_size=True):
        if scans and (misfit := Feed.of(scans[0][0]).misfit(Feed.of(scan))):
            raise SettingNeeded(f"the scan of {scan.time:%FT%TZ} {misfit}; choose with `variable`")
        scans.append((replace(scan, dbz=np.empty(0, np.float32)), tiles.compress(scan.dbz.tobytes())))
    return scans


def _dataset(read: list[tuple[Scan, bytes]], relation: ZR) -> xarray.Dataset:
    scans, blobs = zip(*read, strict=True)
    first = scans[0]
    zr = relation if first.quantity == "reflectivity" else AS_SENT
    times = np.array([scan.time.replace(tzinfo=None) for scan in scans], "datetime64[ns]")
    coords: dict[str, Any] = {name: tuple(one) for name, one in coordinates(first.grid).items()}
    coords["time"] = "time", times, cf.ATTRIBUTES["time"]
    if first.period_seconds:
        periods = np.array([(scan.period_seconds or 0) * 1e9 for scan in scans]).astype("timedelta64[ns]")
        coords[cf.PERIOD] = "time", periods, cf.ATTRIBUTES["period"]

    def variable(name: str, convert: Callable[[Field], Field], **attrs: str) -> xarray.Variable:
        values = indexing.LazilyIndexedArray(_Packed(blobs, first.grid.shape, convert))
        attrs = (
            cf.ATTRIBUTES[name] | attrs | ({"grid_mapping": GRID_MAPPING} if GRID_MAPPING in coords else {})
        )
        return xarray.Variable(("time", "y", "x"), values, attrs, {"preferred_chunks": {"time": 1}})

    variables = {
        "reflectivity": variable("reflectivity", np.array, **{cf.SENT_AS: first.quantity}),
        "rain_rate": variable(
            "rain_rate", partial(_rain_rate, zr), **(cf.TIME_MEAN if first.period_seconds else {})
        ),
    }
    return xarray.Dataset(variables, coords, cf.scan_attributes(zr))


def _rain_rate(zr: ZR, dbz: Field) -> Field:
    rate = zr.rain_rate(dbz)
    if zr == AS_SENT:
        amounts = rate[wet := rate > 0].astype(np.float64)
        scale = 10.0 ** (DIGITS - 1 - np.floor(np.log10(amounts)))
        rate[wet] = np.rint(amounts * scale) / scale
    return rate


class _Packed(BackendArray):
    """(time, y, x) values that `convert` makes from compressed scans."""

    def __init__(self, blobs: Sequence[bytes], shape: tuple[int, int], convert: Callable[[Field], Field]):
        self.shape, self.dtype = (len(blobs), *shape), np.dtype(np.float32)
        self._blobs, self._convert = blobs, convert

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Field:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._get)

    def _get(self, key: tuple[int | slice, ...]) -> Field:
        times = np.arange(len(self._blobs))[key[0]]
        values = np.empty(np.broadcast_to(0, self.shape)[key].shape, np.float32)
        for index, time in np.ndenumerate(times):
            dbz = np.frombuffer(tiles.decompress(self._blobs[int(time)]), np.float32).reshape(self.shape[1:])
            values[index] = self._convert(np.atleast_1d(part := dbz[key[1:]])).reshape(part.shape)
        return values
