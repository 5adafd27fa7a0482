"""Which variable holds the precipitation, and how it is packed."""

import math
import re
from typing import Any

import netCDF4
import numpy as np

from raincast import cf
from raincast.units import Unit, parse_unit
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest.archived import sent_as
from raincast_service.ingest.encoding import as_written
from raincast_service.ingest.readers.netcdf.times import period_variable
from raincast_service.ingest.readers.netcdf.variables import NetcdfVariable
from raincast_service.ingest.settings import ReadSettings
from raincast_service.ingest.settle import Stated

_STANDARD_NAME = re.compile(
    r"\w*(equivalent_reflectivity_factor|(precipitation|rainfall)_(rate|flux|amount))"
)
_SOUNDS_WET = re.compile(r"rain|precip|prcp|refl|dbz|acrr|qpe|\b(rr|pr|tp)\b", re.IGNORECASE)
_SOUNDS_AUXILIARY = re.compile(r"quality|error|uncertain|probab|differential|flag|mask", re.IGNORECASE)
_MEANS_DRY = re.compile(r"undetect|no_?(echo|rain|precip)|below_(detection|threshold)|^dry$", re.IGNORECASE)
_SOUNDS_SCALED = re.compile(r"scal(e|ing)|slope|gain|offset|intercept|calib|formula|multipl", re.IGNORECASE)
_LOWEST_DBZ = -64.0  # the bottom of the usual scales; fill values such as -99 are below it


def choose(variables: list[NetcdfVariable], settings: ReadSettings, declared: str | None) -> NetcdfVariable:
    """`declared` is the variable that the file itself names as the observed one."""
    bounds = {variable.text("bounds") for variable in variables}
    maps = [v for v in variables if v.numeric and len(v.dims) >= 2 and v.name not in bounds and not v.role]
    listing = ", ".join(f"{v.name} ({v.text('units') or 'no units'})" for v in maps[:20]) or "no 2-D field"
    if settings.variable:
        found = [v for v in maps if settings.variable in (v.name, _path(v))]
        if not found:
            raise SettingNeeded(f"`variable` is {settings.variable!r}, but the file has {listing}")
    else:
        found = [v for v in maps if _evidence(v)]
        found = [v for v in found if (unit := _unit(v)) and unit.quantity == settings.quantity] or found
        found = [v for v in found if v.name == declared] or found
        best = max(map(_evidence, found), default=0)
        found = [v for v in found if _evidence(v) == best]
        if not found and len(maps) == 1 and not maps[0].text("standard_name"):
            unit = _unit(maps[0])
            if not maps[0].text("units") or (unit and unit.quantity == settings.quantity):
                found = maps
    if not found:
        raise UnsupportedFormat(
            f"no reflectivity, rain rate or accumulation was recognised: the file has {listing}; "
            "if one of them is, set `variable` and `units`"
        )
    if len(found) > 1:
        names = ", ".join(map(_path, found[:20]))
        raise SettingNeeded(f"the file has several precipitation fields ({names}); set `variable` to one")
    return found[0]


def _path(variable: NetcdfVariable) -> str:
    return f"{variable.source.group().path}/{variable.name}".lstrip("/")


def _units(variable: NetcdfVariable) -> str:
    return variable.text("units") or variable.text("unit") or variable.text("Units")


def _unit(variable: NetcdfVariable) -> Unit | None:
    return parse_unit(_units(variable))


def _evidence(variable: NetcdfVariable) -> int:
    """How surely this is precipitation. Wind is in m/s and height in m, so units alone rarely settle it."""
    if _STANDARD_NAME.fullmatch(standard_name := variable.text("standard_name")):
        return 3
    if " " in standard_name and _STANDARD_NAME.match(standard_name):  # a modifier, such as standard_error
        return 0
    if _SOUNDS_AUXILIARY.search(variable.name):
        return 0
    unit = _unit(variable)
    sounds_wet = bool(_SOUNDS_WET.search(f"{variable.name} {variable.text('long_name')} {standard_name}"))
    if unit and (sounds_wet or unit.quantity == "reflectivity" or unit == Unit("rain_rate")):
        return 2
    return int(sounds_wet)


def stored_type(field: NetcdfVariable) -> np.dtype[Any]:
    dtype = np.dtype(field.source.dtype).newbyteorder("=")
    unsigned = dtype.kind == "i" and field.text("_Unsigned").lower() == "true"
    return np.dtype(f"u{dtype.itemsize}") if unsigned else dtype


def stated(field: NetcdfVariable, file_attrs: dict[str, Any]) -> Stated:
    dtype, scale = stored_type(field), None
    if field.attrs.keys() & {"scale_factor", "add_offset"}:
        scale = field.number("scale_factor", 1), field.number("add_offset", 0)
    elif "gain" in field.attrs and dtype.kind != "f":  # ODIM's names, which conversions keep
        scale = field.number("gain", 1), field.number("offset", 0)
    gain, offset = scale or (1, 0)

    def codes(*attributes: str) -> tuple[float, ...]:
        numbers = [float(n) for name in attributes for n in np.ravel(field.attrs.get(name, ()))]
        wraps = dtype.kind == "u" and "_Unsigned" in field.attrs
        return tuple(n % 256**dtype.itemsize if wraps else n for n in numbers)

    unobserved = codes("_FillValue", "missing_value", "nodata")
    if "_FillValue" not in field.attrs and dtype.itemsize > 1:  # bytes have no default fill
        default = netCDF4.default_fillvals[np.dtype(field.source.dtype).str[1:]]
        unobserved += (float(np.array(default).astype(dtype)),)
    dry = codes("_Undetect", "undetect")
    flags = zip(codes("flag_values"), field.text("flag_meanings").split(), strict=False)
    dry += tuple(code for code, meaning in flags if _MEANS_DRY.search(meaning))

    valid, in_integers = [-math.inf, math.inf], False
    for name, ends in (("valid_min", [0]), ("valid_max", [1]), ("valid_range", [0, 1])):
        for end, code, written in zip(ends, codes(name), np.ravel(field.attrs.get(name, ())), strict=False):
            in_integers |= written.dtype.kind in "iu"
            # CF wants stored numbers, but a float range on packed integers is meant in physical ones.
            if dtype.kind != "f" and written.dtype.kind == "f" and gain:
                valid[end if gain > 0 else 1 - end] = round((as_written(written) - offset) / gain, 3)
            else:
                valid[end] = code
    low, high = valid
    # A tool that unpacks a field often keeps the valid range of its codes, such as 0 to 255. Applied to the
    # values, that range would hide dry pixels or heavy rain, so it is widened.
    of_codes = in_integers or (_unit(field) == Unit("reflectivity") and 127 <= high < math.inf)
    if dtype.kind == "f" and (gain, offset) == (1, 0) and of_codes:
        low, high = _LOWEST_DBZ if low >= 0 else low, high if high >= 50 else math.inf
    plain = not any(map(_SOUNDS_SCALED.search, field.attrs))
    return Stated(
        repr(field.name),
        dtype,
        _units(field),
        scale,
        unobserved,
        dry,
        (low, high),
        unscaled_means_values=plain,
        is_mean="mean" in cf.time_methods(field.attrs) or period_variable(field) is not None,
        sent_as=sent_as(file_attrs | field.attrs),
    )
