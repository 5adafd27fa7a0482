"""Which dimensions of a field are y and x, and where its coordinates put them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast.georef.axes import CLOSE_PIXELS, METRES, ROUNDED_PIXELS, Axes, AxisUnits, Floats, even_axes
from raincast.georef.errors import GridError, GridNotStated
from raincast.georef.mapping import named_mapping, stated_crs
from raincast.georef.projection import LON_LAT, metres_per_unit
from raincast.georef.samples import Samples
from raincast.georef.variables import CfVariable, role_of

Dims = tuple[str, str]  # the names of y and x


def horizontal_dims(field: CfVariable) -> Dims | None:
    """In whatever order the field has them. None if neither names nor coordinates tell."""
    roles = {((axis := field.axis(dim)) and axis.role) or role_of(dim): dim for dim in field.dims}
    y, x = roles.get("y") or roles.get("lat"), roles.get("x") or roles.get("lon")
    if y and x:
        return y, x
    if not (pair := field.lat_lon()):
        return None
    lat = pair[0]  # y is the dimension along which it changes faster
    lats = lat.sample(*map(_spread, lat.shape))
    first, second = (abs(np.nanmean(np.diff(lats, axis=axis))) / lat.shape[axis] for axis in (0, 1))
    return (lat.dims[0], lat.dims[1]) if first >= second else (lat.dims[1], lat.dims[0])


def stored_order(field: CfVariable, dims: Dims) -> tuple[bool, bool]:
    """Whether the rows start in the south, and the columns in the east, by the direction of the axes."""
    y, x = map(field.axis, dims)
    y_rises = y and np.diff(y.values())[0] > 0 and not counts_from_top(y)
    return bool(y_rises), bool(x and np.diff(x.values())[0] < 0)


def is_labelled(y: CfVariable) -> bool:
    """Whether an axis says that it is a coordinate on the map."""
    return bool(y.text("standard_name") or y.text("axis") or y.role == "lat")


def counts_from_top(y: CfVariable) -> bool:
    """Rows and pixels are numbered from the top, as in an image."""
    return not is_labelled(y) and (y.text("units").startswith("pixel") or y.name.lower().startswith("row"))


def read_grid(
    field: CfVariable,
    dims: Dims,
    file_attrs: Mapping[str, Any],
    given_crs: str | None = None,
    *,
    trust_given: bool = False,
) -> Axes | Samples:
    """The first that the field has of: axes in a projection, each pixel's position, and bare axes.

    `given_crs` replaces the field's own projection. A projection must agree with any positions that the field
    has, unless the field names it, or it is given with `trust_given`.
    """
    y, x = map(field.axis, dims)
    bare, in_lengths = None, False
    if x and y:
        xs, ys, units = _in_one_unit(x, y)
        mapping = named_mapping(field, x)
        crs = given_crs or (LON_LAT if x.role == "lon" else stated_crs(field, mapping, file_attrs, units))
        if crs and not units:
            xs, ys, units = _in_units_of(crs, xs, ys)
        # Positions follow uneven axes more closely, so rounding is forgiven only where there are none.
        tolerance = CLOSE_PIXELS if x.role == "lon" or field.lat_lon() else ROUNDED_PIXELS
        if crs and units and (units == "degrees") == (metres_per_unit(crs) is None):
            axes = even_axes(xs, ys, units, crs, tolerance)
            trusted = trust_given if given_crs else mapping
            samples = None if trusted else _samples(field, dims)
            if axes and not (samples and samples.misfit(axes) > 1):
                return axes
        if units in ("m", "km"):
            bare, in_lengths = even_axes(xs, ys, units, None, tolerance), True
    if not given_crs and (samples := _samples(field, dims)):
        return samples
    if x and y and in_lengths and not bare:
        raise GridError(f"{x.name!r} and {y.name!r} are not evenly spaced; regrid the field")
    if not bare or given_crs:
        raise GridNotStated(f"{field.name!r} has no coordinates with {'its ' if given_crs else ''}units")
    return bare


def _in_one_unit(x: CfVariable, y: CfVariable) -> tuple[Floats, Floats, AxisUnits | None]:
    (x_units, x_multiple), (y_units, y_multiple) = x.axis_units(), y.axis_units()
    xs, ys = x.values() * x_multiple, y.values() * y_multiple
    if x_units == y_units:
        return xs, ys, x_units
    if x_units in METRES and y_units in METRES:
        return xs * METRES[x_units], ys * METRES[y_units], "m"
    raise GridError(f"x is in {x.text('units')!r} and y in {y.text('units')!r}; they must agree")


def _in_units_of(crs: str, xs: Floats, ys: Floats) -> tuple[Floats, Floats, AxisUnits | None]:
    """Axes without units are in the projection's, unless their step shows that they only count pixels."""
    metres, step = metres_per_unit(crs), abs(xs[1] - xs[0])
    if metres and step * metres >= 20:
        return xs * metres, ys * metres, "m"
    return xs, ys, "degrees" if not metres and step < 1 else None


def _samples(field: CfVariable, dims: Dims) -> Samples | None:
    height, width = (field.shape[field.dims.index(dim)] for dim in dims)
    down, across = _spread(height), _spread(width)
    rows, cols = np.meshgrid(down, across, indexing="ij")
    y, x = map(field.axis, dims)
    if x and y and (x.role, y.role) == ("lon", "lat"):
        return Samples((height, width), rows, cols, y.values()[rows], x.values()[cols])
    if (pair := field.lat_lon()) and set(pair[0].dims) == set(dims):
        lats, lons = (v.sample(down, across) if v.dims == dims else v.sample(across, down).T for v in pair)
        return Samples((height, width), rows, cols, lats, lons)
    return None


def _spread(size: int) -> NDArray[Any]:
    """An odd number of positions, so that one is the centre, where a single radar stands."""
    return np.linspace(0, size - 1, 15).round().astype(int)
