"""A NetCDF file, one scan at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from raincast import cf
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest.archived import PERIOD_MARK, is_archived, marked_beam
from raincast_service.ingest.formats import volume
from raincast_service.ingest.limits import MAX_CHUNK_BYTES, MAX_SENT_PIXELS, at_most, check_size
from raincast_service.ingest.raster import Raster
from raincast_service.ingest.readers.netcdf.field import choose, stated, stored_type
from raincast_service.ingest.readers.netcdf.space import horizontal_dims, place
from raincast_service.ingest.readers.netcdf.times import ScanTime, refuse_forecast, steps, time_variable
from raincast_service.ingest.readers.netcdf.variables import NetcdfVariable, walk
from raincast_service.ingest.settings import IMAGE_ONLY, ReadSettings
from raincast_service.ingest.settle import settle_encoding

_HEIGHT_NAMES = ("z", "z0", "nz", "height", "alt", "altitude", "level", "lev", "levels")


def read(data: bytes, settings: ReadSettings) -> Iterator[Raster]:
    with _open(data) as file:
        if kind := _polar_format(file):
            for variable in walk(file):
                at_most(MAX_SENT_PIXELS, math.prod(variable.shape), f"values in {variable.name!r}")
            yield from volume(kind, data, settings)
            return
        attrs = file.__dict__
        if archived := is_archived(attrs):  # the settings were applied before it was archived
            settings = ReadSettings()
        settings.refuse("the file is NetCDF", *IMAGE_ONLY)
        variables = list(walk(file))
        for variable in variables:  # before anything is asked about a file that no answer would admit
            if variable.text("standard_name") == "forecast_period":
                refuse_forecast(variable, None, attrs)
        field = choose(variables, settings, str(attrs.get("observed_variable")))
        if statistic := cf.other_statistic(field.attrs):
            settings.refuse_product(f"{field.name!r} is marked as a {statistic} over time (`cell_methods`)")
        encoding = settle_encoding(stated(field, attrs), settings)
        accumulation = "accumulation" in (encoding.unit.quantity, encoding.sent_as)
        time = time_variable(field, accumulation)
        time_dims = time.dims if time else ()
        y, x = horizontal_dims(field, time_dims)
        sizes = dict(zip(field.dims, field.shape, strict=True))
        count = math.prod(sizes.get(dim, 1) for dim in time_dims)
        extra = [dim for dim in field.dims if dim not in (y, x, *time_dims) and sizes[dim] != 1]
        check_size(sizes[y], sizes[x], scans=count, levels=math.prod(sizes[dim] for dim in extra))
        levels = _levels(field, extra, settings)
        scans = steps(field, time, accumulation, attrs)
        refuse_forecast(field, scans[-1].time, attrs)
        placement = place(field, (y, x), attrs, settings)
        chunk_rows = _cache_chunks(field, [y, x, *(extra if len(levels) > 1 else ())])
        field.source.set_auto_maskandscale(False)

        def stored(step: ScanTime, rows: slice, cols: slice) -> Iterator[NDArray[Any]]:
            for level in levels:
                at = (
                    {y: rows, x: cols} | dict.fromkeys(time_dims, step.position) | dict.fromkeys(extra, level)
                )
                part = field.source[tuple(at.get(dim, 0) for dim in field.dims)]
                part = part.astype(stored_type(field), copy=False)
                yield part.T if field.dims.index(x) < field.dims.index(y) else part

        for step in scans:
            period = (
                float(attrs[PERIOD_MARK])
                if PERIOD_MARK in attrs and encoding.sent_as
                else step.period_seconds
            )
            yield Raster(
                partial(stored, step),
                encoding,
                placement,
                step.time,
                field.name,
                period,
                chunk_rows,
                archived,
                marked_beam(attrs) if archived else None,
            )


def _polar_format(file: netCDF4.Dataset) -> str | None:
    if "sweep_start_ray_index" in file.variables:
        return "cfradial1"
    if any({"range", "azimuth"} <= group.variables.keys() for group in file.groups.values()):
        return "cfradial2"
    return "imd" if {"radialAzim", "elevationAngle"} <= file.variables.keys() else None


def _open(data: bytes) -> netCDF4.Dataset:
    """It is opened from memory, because from disk the missing part of a cut-off file would read as zeros."""
    try:
        return netCDF4.Dataset("scan", memory=data)
    except PermissionError:
        # The library reads a NetCDF 3 header in blocks, which overrun the end of a sound but small file.
        # Padding lets it open, and the file is whole if no value depends on what the padding is.
        zeros, ones = (data + byte * 2**16 for byte in (b"\x00", b"\xff"))
        if _last_values(zeros) != _last_values(ones):
            raise
        return netCDF4.Dataset("scan", memory=zeros)


def _last_values(data: bytes) -> list[bytes]:
    with netCDF4.Dataset("scan", memory=data) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        return [np.asarray(v[(-1,) * v.ndim]).tobytes() for v in file.variables.values() if v.size]


def _levels(field: NetcdfVariable, extra: list[str], settings: ReadSettings) -> Sequence[int]:
    """The positions on the height axis of which to take the maximum."""
    if not extra and settings.level in (None, "max"):
        return [0]
    single = [dim for dim, size in zip(field.dims, field.shape, strict=True) if size == 1]
    dim = next((dim for dim in extra or single if _is_height(field, dim)), "")
    if not (dim or extra):
        settings.refuse(f"{field.name!r} has no height axis", "level")
    size, axis = dict(zip(field.dims, field.shape, strict=True)).get(dim), _coordinate(field, dim)
    if len(extra) > 1 or not size:
        raise UnsupportedFormat(
            f"{field.name!r} has the dimensions {field.dims}; beside y and x, only a height and a time "
            "(with units such as 'seconds since 1970-01-01') may be longer than 1"
        )
    if settings.level == "max":
        return range(size)
    heights = axis.values() if axis else np.arange(size)
    if settings.level is not None and (found := np.flatnonzero(np.isclose(heights, settings.level))).size:
        return [int(found[0])]
    listing = ", ".join(f"{height:g}" for height in heights[:50])
    raise SettingNeeded(
        f"{field.name!r} has {size} heights ({listing} {axis.text('units') if axis else 'by position'}); "
        "set `level` to one of them, or to `max` for the column maximum"
    )


def _coordinate(field: NetcdfVariable, dim: str) -> NetcdfVariable | None:
    return next((v for v in field.scope.values() if v.name == dim and v.dims == (dim,)), None)


def _is_height(field: NetcdfVariable, dim: str) -> bool:
    axis = _coordinate(field, dim)
    return dim.lower() in _HEIGHT_NAMES or bool(
        axis and (axis.text("axis") == "Z" or axis.text("positive") or axis.text("units") in ("m", "km"))
    )


def _cache_chunks(field: NetcdfVariable, whole: list[str]) -> int:
    """Keep the chunks that one scan touches, or chunks that span many times are inflated again for each.

    `whole` are the dimensions that a scan spans, y and x first. Returns the rows in a chunk.
    """
    chunks = field.source.chunking()
    if not isinstance(chunks, list):
        return 1
    count = math.prod(
        math.ceil(size / chunk)
        for dim, size, chunk in zip(field.dims, field.shape, chunks, strict=True)
        if dim in whole
    )
    size = count * math.prod(chunks) * stored_type(field).itemsize
    at_most(MAX_CHUNK_BYTES, size, "bytes in the chunks of one scan (store fewer times in each chunk)")
    shared = any(chunk > 1 for dim, chunk in zip(field.dims, chunks, strict=True) if dim not in whole[:2])
    if shared:
        field.source.set_var_chunk_cache(size=size + 2**20, nelems=min(count * 10 + 1, 1_000_003))
    else:  # each is read once
        field.source.set_var_chunk_cache(size=2**20)
    return chunks[field.dims.index(whole[0])]
