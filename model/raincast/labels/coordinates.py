"""A DataArray's coordinates, read as those of a NetCDF file are."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray import DataArray

from raincast import georef
from raincast.georef import Axes, CfVariable, GridError, GridNotStated, Samples
from raincast.georef.axes import ROUNDED_PIXELS, Floats, even_step
from raincast.georef.mapping import is_mapping
from raincast.georef.projection import LON_LAT
from raincast.labels.plane import Plane


@dataclass(eq=False)
class _ArrayVariable(CfVariable):
    source: DataArray

    @classmethod
    def of(cls, array: DataArray, scope: Mapping[str, CfVariable]) -> "_ArrayVariable":
        # xarray moves `grid_mapping` into the encoding when it makes the mapping a coordinate.
        attrs = {"grid_mapping": array.encoding.get("grid_mapping", "")} | array.attrs
        name, dims = str(array.name or "scans"), tuple(map(str, array.dims))
        return cls(name, dims, array.shape, attrs, array.dtype.kind in "iuf", scope, array)

    def values(self) -> Floats:
        return self.source.to_numpy().astype(np.float64)

    def sample(self, rows: NDArray[Any], cols: NDArray[Any]) -> Floats:
        return self.source[rows, cols].to_numpy().astype(np.float64)


def read_plane(scans: DataArray, time: Hashable, pixel_km: float | None) -> Plane:
    """`pixel_km` is the caller's own figure. With it, coordinates that give no size are no error."""
    scope: dict[str, _ArrayVariable] = {}
    scope |= {
        str(name): _ArrayVariable.of(one, scope) for name, one in scans.coords.items() if time not in one.dims
    }
    field = _ArrayVariable.of(scans, scope)
    others = tuple(dim for dim in field.dims if dim != time)
    dims = georef.horizontal_dims(field)
    if not dims or sorted(dims) != sorted(others):
        raise ValueError(
            f"beside `{time}` the scans need one dimension of y and one of x, and have {others}: name "
            "them y and x, or lat and lon, and select one value of any other"
        )
    for axis in filter(None, map(field.axis, dims)):
        _check_even(axis)
    mappings = [name for name, one in scope.items() if not one.dims and is_mapping(one)]
    try:
        axes = _axes(field, dims)
    except GridError as error:
        if pixel_km is None:
            raise ValueError(
                f"the size of a pixel is not stated, since {error}: give `{dims[0]}` and `{dims[1]}` "
                "coordinates whose units are m, km or degrees, or pass pixel_km"
            ) from None
        flips = georef.stored_order(field, dims)
    else:
        flips = axes.flip_rows, axes.flip_cols
        pixel_km = _pixel_km(field, axes, pixel_km)
    named = field.text("grid_mapping")
    return Plane(
        *dims,
        transposed=others != dims,
        flipped=tuple(axis for axis, flip in zip((-2, -1), flips, strict=True) if flip),
        pixel_km=pixel_km,
        coords=tuple(
            (name, one.source.variable.compute())
            for name, one in scope.items()
            if one.dims or name in mappings
        ),
        grid_mapping=named if named in mappings else next(iter(mappings), None),
    )


def _check_even(axis: CfVariable) -> None:
    """xarray joins files on different grids into one uneven grid, without a word."""
    values = np.unwrap(axis.values(), period=360) if axis.role == "lon" else axis.values()
    if not even_step(values, ROUNDED_PIXELS):
        raise ValueError(
            f"`{axis.name}` is not evenly spaced. If the files are on different grids, open those of "
            "one; otherwise interpolate the scans to an even grid"
        )


def _axes(field: CfVariable, dims: tuple[str, str]) -> Axes:
    try:
        found = georef.read_grid(field, dims, field.attrs)
    except GridNotStated:
        y = field.axis(dims[0])
        if not (y and (y.axis_units()[0] == "degrees" or y.name == "rlat")):
            raise
        # Degrees about an unstated pole are as large as true ones, which is all that a forecast needs.
        found = georef.read_grid(field, dims, {}, LON_LAT)
    axes = found.axes() if isinstance(found, Samples) else found
    if not axes.pixel_km() > 0:
        raise GridError("the coordinates lie off the Earth")
    return axes


def _pixel_km(field: CfVariable, axes: Axes, given: float | None) -> float:
    """Without the grid mapping that the scans name, the axes give only a nominal size."""
    km = axes.pixel_km()
    if axes.crs or not (mapping := field.text("grid_mapping")):
        return km
    if given is None:
        warnings.warn(
            f"the grid mapping {mapping!r} is not among the scans' coordinates, so pixels are taken to be "
            f'{km:g} km, which is too large on a Mercator map. Open the file with decode_coords="all" or '
            'engine="raincast", or pass pixel_km',
            stacklevel=2,
        )
    return given or km
