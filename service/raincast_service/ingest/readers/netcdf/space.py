"""A NetCDF field's place on the map, by its coordinates and the sender's settings."""

from typing import Any

import numpy as np

from raincast import georef
from raincast.georef import CfVariable, Samples
from raincast.georef.reader import counts_from_top, is_labelled
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest.formats import polar
from raincast_service.ingest.placement import FileGrid, from_axes, from_samples, settle_place
from raincast_service.ingest.settings import ReadSettings


def horizontal_dims(field: CfVariable, time_dims: tuple[str, ...]) -> tuple[str, str]:
    """The names of the (y, x) dimensions. Where nothing tells, they are the last two, as CF recommends."""
    if {"range", "azimuth"} & {dim.lower() for dim in field.dims}:
        raise polar(f"{field.name!r} has the dimensions {field.dims}")
    if dims := georef.horizontal_dims(field):
        return dims
    others = [dim for dim in field.dims if dim not in time_dims]
    if len(others) < 2:
        raise UnsupportedFormat(
            f"{field.name!r} has the dimensions {field.dims}; a map with y and x is needed"
        )
    return others[-2], others[-1]


def place(
    field: CfVariable, dims: tuple[str, str], file_attrs: dict[str, Any], settings: ReadSettings
) -> FileGrid:
    def stated(crs: str | None) -> FileGrid:
        found = georef.read_grid(field, dims, file_attrs, crs, trust_given=settings.overrules("grid"))
        return from_samples(found) if isinstance(found, Samples) else from_axes(found)

    height, width = (field.shape[field.dims.index(dim)] for dim in dims)
    placement = settle_place((height, width), stated, settings, georef.stored_order(field, dims))
    y = field.axis(dims[0])
    if y and not (settings.first_row or field.lat_lon()) and _only_numbers_rows(y):
        raise SettingNeeded(
            f"{y.name!r} only numbers the rows, so north could be at either end; "
            "set `first_row` to north or south"
        )
    return placement


def _only_numbers_rows(y: CfVariable) -> bool:
    if is_labelled(y) or counts_from_top(y) or y.text("units") not in ("", "1"):
        return False
    values = y.values()
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
