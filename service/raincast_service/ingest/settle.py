"""What a file says of its numbers and what the sender says, settled into one `Encoding`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raincast.units import ACCEPTED, Quantity, Unit, parse_unit
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest.encoding import ALL, Encoding
from raincast_service.ingest.settings import ReadSettings, ScaleName, ScaleSettings

_HALF_DBZ = Encoding(Unit("reflectivity"), 0.5, -32, unobserved=(255,))
# The values of AQC and CPC: half-dB steps, through MeteoSwiss' Z = 316 R^1.5. They are mm or mm/h.
_SWISS = tuple((10 ** ((n - 71.5) / 20) / 316) ** (1 / 1.5) if 2 <= n <= 250 else 0 for n in range(255))
SCALES: dict[ScaleName, Encoding] = {
    "half-dbz": _HALF_DBZ,
    "fmi": _HALF_DBZ,
    "meteoswiss": Encoding(Unit("accumulation"), table=_SWISS),
    "hko-7": Encoding(Unit("reflectivity"), 70 / 255, -10, dry=(0,)),
    "nowcastnet": Encoding(Unit("rain_rate"), 0.1, -3, valid=(30, math.inf)),
}
_LONGEST_PERIOD = 31 * 86400  # a longer one is a fill value, and would spread the rain until it is dry
_OPERA_NODATA, _OPERA_UNDETECT = -9999000.0, -8888000.0
_MRMS_NO_COVERAGE, _MRMS_NO_ECHO = -999.0, -99.0


@dataclass(frozen=True)
class Stated:
    """What a file says of its numbers. Any of it may be absent."""

    name: str  # of the field, for messages
    dtype: np.dtype[Any]
    units: str = ""
    scale: tuple[float, float] | None = None  # gain and offset
    unobserved: tuple[float, ...] = ()
    dry: tuple[float, ...] = ()
    valid: tuple[float, float] = ALL
    unscaled_means_values: bool = False  # the format says that integers with units and no scale are values
    is_mean: bool = False  # the values are means over a period
    sent_as: Quantity | None = None  # what raincast was sent, where it wrote that as reflectivity


def settle_encoding(stated: Stated, settings: ReadSettings) -> Encoding:
    if stated.dtype.kind not in "iuf":
        raise UnsupportedFormat(f"{stated.name} holds {stated.dtype}; integers or floats are needed")
    told = settings.scaling()
    named = SCALES[told.scale] if told.scale else None
    has_units, floats = bool(parse_unit(stated.units)), stated.dtype.kind == "f"
    own = stated.scale or ((1.0, 0.0) if floats and has_units else None)
    unscaled_integers = not (own or floats or named or told.gain)
    if unscaled_integers and not (has_units and stated.unscaled_means_values):
        raise SettingNeeded(
            f"{stated.name} holds integers but no scale; set `gain` and `offset` (value = stored * gain + "
            f"offset, so a gain of 1 if they are the values), or `scale` to one of {', '.join(SCALES)}. "
            "`png.gain` and `png.scale` mean the same"
        )
    base = named or Encoding(Unit("reflectivity"), *(own or ()))
    if base.table:
        settings.refuse(f"the scale {told.scale!r} is not linear", "gain", "offset")
    gain, offset = told.gain or base.gain, base.offset if told.offset is None else told.offset
    if not (gain and math.isfinite(gain) and math.isfinite(offset)):
        raise UnsupportedFormat(f"a gain of {gain} and an offset of {offset} give no values")
    if own and (base.table or not np.allclose(own, (gain, offset), rtol=1e-4, atol=0)):
        says = f"has a gain of {own[0]:g} and an offset of {own[1]:g}"
        says = says if stated.scale else f"holds values in {stated.units} and not codes"
        settings.contradict("scale", f"{stated.name} {says}", "scale", "gain", "offset")
    unit = settle_unit(stated.name, stated.units, settings, _stands_for(parse_unit(stated.units), stated))
    encoding = replace(
        base,
        unit=unit,
        # A sender who asks for the unit's own quantity gets that, and not what it stands for.
        sent_as=None if settings.quantity == unit.quantity else _stands_for(unit, stated),
        gain=gain,
        offset=offset,
        unobserved=base.unobserved + stated.unobserved,
        dry=base.dry + stated.dry,
        valid=(max(base.valid[0], stated.valid[0]), stated.valid[1]),
        presumed=unscaled_integers,
    )
    return _with_codes(_with_conventions(encoding), told, stated)


def _stands_for(unit: Unit | None, stated: Stated) -> Quantity | None:
    """A mean rate stands for a total, and reflectivity that raincast wrote for what it was sent."""
    if unit and unit.quantity == "rain_rate" and stated.is_mean:
        return "accumulation"
    return stated.sent_as if unit and unit.quantity == "reflectivity" else None


def settle_unit(name: str, units: str, settings: ReadSettings, sent_as: Quantity | None = None) -> Unit:
    """`units` is the file's own text, if it has any. The `quantity` setting may also name `sent_as`."""
    own, told, scale = parse_unit(units), parse_unit(settings.units or ""), settings.scaling().scale
    if scale == "meteoswiss":  # alone among the scales, it serves both depths and rates
        if "reflectivity" in (told and told.quantity, settings.quantity):
            raise SettingNeeded("the scale 'meteoswiss' gives rain; leave `quantity` and `units` unset")
        if not (own or told or settings.quantity):
            told = SCALES[scale].unit
    elif scale:
        if told not in (None, unit := SCALES[scale].unit) or settings.quantity not in (None, unit.quantity):
            raise SettingNeeded(f"the scale {scale!r} has its own units; leave `quantity` and `units` unset")
        told = unit
    if units and not (own or told):
        raise SettingNeeded(f"{name} is in {units!r}; set `units` if that means one of {ACCEPTED}")
    if not told and settings.quantity and not (own and settings.quantity in (own.quantity, sent_as)):
        told = Unit(settings.quantity)
    if own and told and own != told:
        settings.contradict("units", f"{name} is in {units}", "units", "quantity", "scale")
    if not (settled := told or own):
        raise SettingNeeded(
            f"{name} has no units; set `quantity` (reflectivity, rain_rate or accumulation) and `units` "
            f"({ACCEPTED})"
        )
    return settled


def settle_quantity(encoding: Encoding, stated: float | None, settings: ReadSettings) -> Quantity:
    """What the scan was sent as. A mean over no known period can only be taken as a rate."""
    is_mean = encoding.unit.quantity == "rain_rate" and encoding.sent_as
    if is_mean and not (stated or settings.period_seconds or settings.quantity):
        return "rain_rate"
    return encoding.sent_as or encoding.unit.quantity


def settle_period(quantity: Quantity, stated: float | None, settings: ReadSettings) -> float | None:
    """The seconds over which an accumulation fell. None for any other quantity."""
    told = settings.period_seconds
    if quantity != "accumulation":
        settings.refuse(f"the field is {quantity} and not an accumulation", "period_seconds")
        return None
    if stated and not 1 <= stated <= _LONGEST_PERIOD:
        settings.require("period_seconds", f"the field's period of {stated:g} s cannot be right")
        stated = None
    if not (stated or told):
        raise SettingNeeded("the field is an accumulation over an unstated period; set `period_seconds`")
    if stated and told and not math.isclose(stated, told, rel_tol=0.05):
        settings.contradict("period", f"the field fell in {stated:g} s", "period_seconds")
    return told if settings.overrules("period") else stated or told


def _with_conventions(encoding: Encoding) -> Encoding:
    """OPERA and MRMS have a code for dry and one for no coverage. Converted files declare both as missing."""
    if _OPERA_NODATA in encoding.unobserved:
        dry: tuple[float, ...] = (_OPERA_UNDETECT,)
        # OPERA's GeoTIFFs have NaN for no echo. A file that states its own dry code is left as it is.
        if encoding.dry:
            return encoding
        dry += (math.nan,)
    elif encoding.unit == Unit("reflectivity") and {_MRMS_NO_COVERAGE, _MRMS_NO_ECHO} <= {
        *encoding.unobserved
    }:
        dry = (_MRMS_NO_ECHO,)
    else:
        return encoding
    unobserved = _without(encoding.unobserved, dry)
    return replace(encoding, unobserved=unobserved, dry=encoding.dry + dry, missing_is_dry=True)


def _with_codes(encoding: Encoding, told: ScaleSettings, stated: Stated) -> Encoding:
    """The sender's codes join the file's. Where both name a number, the sender's meaning holds."""
    nodata, undetect = told.codes("nodata"), told.codes("undetect")
    if stated.dtype.kind != "f":
        span = np.iinfo(stated.dtype)
        for name, codes in (("nodata", nodata), ("undetect", undetect)):
            if not all(code.is_integer() and span.min <= code <= span.max for code in codes):
                raise SettingNeeded(
                    f"`{name}` cannot take effect, because {stated.name} holds integers from {span.min} to "
                    f"{span.max}; give the stored number, before any gain and offset"
                )
    return replace(
        encoding,
        unobserved=_without(encoding.unobserved, undetect) + nodata,
        dry=encoding.dry + undetect,
        valid=encoding.valid if told.valid_min is None else (told.valid_min, encoding.valid[1]),
    )


def _without(codes: tuple[float, ...], others: tuple[float, ...]) -> tuple[float, ...]:
    """The codes that are not among the others, allowing for the rounding of float32."""
    return tuple(code for code in codes if not np.isclose(code, others, 1e-7, 0, equal_nan=True).any())
