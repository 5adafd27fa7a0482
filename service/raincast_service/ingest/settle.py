"""What a file says of its numbers and what the sender says, settled into one `Encoding`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raincast.units import ACCEPTED, Unit, parse_unit
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest.encoding import ALL, Encoding
from raincast_service.ingest.settings import ReadSettings, ScaleName, ScaleSettings

_HALF_DBZ = Encoding(Unit("reflectivity"), 0.5, -32, unobserved=(255,))
# The depths of AQC and CPC: half-dB steps, through MeteoSwiss' Z = 316 R^1.5.
_SWISS_MM = tuple((10 ** ((n - 71.5) / 20) / 316) ** (1 / 1.5) if 2 <= n <= 250 else 0 for n in range(255))
SCALES: dict[ScaleName, Encoding] = {
    "half-dbz": _HALF_DBZ,
    "fmi": _HALF_DBZ,
    "meteoswiss": Encoding(Unit("accumulation"), table=_SWISS_MM),
    "hko-7": Encoding(Unit("reflectivity"), 70 / 255, -10, dry=(0,)),
    "nowcastnet": Encoding(Unit("rain_rate"), 0.1, -3, valid=(30, math.inf)),
}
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
    encoding = replace(
        base,
        unit=settle_unit(stated.name, stated.units, settings),
        gain=gain,
        offset=offset,
        unobserved=base.unobserved + stated.unobserved,
        dry=base.dry + stated.dry,
        valid=(max(base.valid[0], stated.valid[0]), stated.valid[1]),
        presumed=unscaled_integers,
    )
    return _with_codes(_with_conventions(encoding), told, stated)


def settle_unit(name: str, units: str, settings: ReadSettings) -> Unit:
    """`units` is the file's own text, if it has any."""
    own, told, scale = parse_unit(units), parse_unit(settings.units or ""), settings.scaling().scale
    if scale:
        if told not in (None, unit := SCALES[scale].unit) or settings.quantity not in (None, unit.quantity):
            raise SettingNeeded(f"the scale {scale!r} has its own units; leave `quantity` and `units` unset")
        told = unit
    if units and not (own or told):
        raise SettingNeeded(f"{name} is in {units!r}; set `units` if that means one of {ACCEPTED}")
    if not told and settings.quantity and not (own and own.quantity == settings.quantity):
        told = Unit(settings.quantity)
    if own and told and own != told:
        settings.contradict("units", f"{name} is in {units}", "units", "quantity", "scale")
    if not (settled := told or own):
        raise SettingNeeded(
            f"{name} has no units; set `quantity` (reflectivity, rain_rate or accumulation) and `units` "
            f"({ACCEPTED})"
        )
    return settled


def settle_period(unit: Unit, stated: float | None, settings: ReadSettings) -> float | None:
    """The seconds over which an accumulation fell. None for any other quantity."""
    told = settings.period_seconds
    if unit.quantity != "accumulation":
        settings.refuse(f"the field is {unit.quantity} and not an accumulation", "period_seconds")
        return None
    if not (stated or told):
        raise SettingNeeded("the field is an accumulation over an unstated period; set `period_seconds`")
    if stated and told and not math.isclose(stated, told, rel_tol=0.05):
        settings.contradict("period", f"the field fell in {stated:g} s", "period_seconds")
    return told if settings.overrules("period") else stated or told


def _with_conventions(encoding: Encoding) -> Encoding:
    """Two producers' pairs of codes, whose dry one is declared as missing in converted files."""
    if _OPERA_NODATA in encoding.unobserved:
        dry: tuple[float, ...] = (_OPERA_UNDETECT,)
        # Its GeoTIFFs have NaN for no echo. Where a dry code is stated, NaN is something else.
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
    """A code may have been through float32."""
    return tuple(code for code in codes if not np.isclose(code, others, 1e-7, 0, equal_nan=True).any())
