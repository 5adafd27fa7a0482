"""What the numbers of a field measure, and how they become dBZ."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.rainfall import AS_SENT, ZR
from raincast.scans import NO_ECHO, Field

Quantity = Literal["reflectivity", "rain_rate", "accumulation"]

ACCEPTED = "dBZ, mm6 m-3, mm/h, mm/s, m/s, in/h, kg m-2 s-1, mm, kg m-2, m or in"

# Beyond these a number is a fill value that the file did not declare, such as -999 or 255 * 0.5 - 32.
PLAUSIBLE_DBZ = (-100.0, 90.0)
PLAUSIBLE_MM_H = (-0.01, 5000.0)


class Unit(NamedTuple):
    quantity: Quantity
    factor: float = 1.0  # to mm/h, or to mm
    linear: bool = False  # reflectivity as Z, not as dBZ

    def to_mm_h(self, period_seconds: float | None) -> float:
        """The factor that takes rain in this unit to mm/h. A depth needs the period in which it fell."""
        is_depth = self.quantity == "accumulation"
        return self.factor * (3600 / period_seconds if is_depth and period_seconds else 1)


_MILLIMETRES = {
    **dict.fromkeys(("mm", "millimeter", "millimeters", "millimetre", "millimetres"), 1.0),
    **dict.fromkeys(("kgm-2", "kg/m2"), 1.0),
    **dict.fromkeys(("in", "inch", "inches"), 25.4),
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1000.0),
    "cm": 10.0,
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}
_DEPTH = re.compile(
    rf"(?P<depth>{'|'.join(_MILLIMETRES)})"
    rf"(?:/(?P<count>[1-9]\d{{0,3}})?(?P<per>{'|'.join(SECONDS)})|(?P<inverse>{'|'.join(SECONDS)})-1)?"
)


def parse_unit(text: str) -> Unit | None:
    """The unit that free text such as `mm hr^-1` spells, or None if it is none of precipitation."""
    text = re.sub(r"[\s_]per[\s_]", "/", text.lower()).translate(str.maketrans("⁻¹²³⁶", "-1236"))
    text = re.sub(r"[\s^*.·_(){}\[\]]", "", text)
    if text in ("dbz", "dbze", "dbzh"):
        return Unit("reflectivity")
    if text in ("mm6m-3", "mm6/m3"):
        return Unit("reflectivity", linear=True)
    text = re.sub(r"^kg/m2(?=[sh])", "kg/m2/", text)  # what is left of kg/(m^2 s)
    # Without its space, `m s-1` could be taken for milliseconds; no radar field is in those.
    if not (match := _DEPTH.fullmatch(text)):
        return None
    millimetres = _MILLIMETRES[match["depth"]]
    if per := match["per"] or match["inverse"]:
        return Unit("rain_rate", millimetres * 3600 / (SECONDS[per] * int(match["count"] or 1)))
    return Unit("accumulation", millimetres)


@np.errstate(all="ignore")
def to_dbz(values: NDArray[Any], unit: Unit, *, slack_mm_h: float = 0) -> Field:
    """The dBZ of reflectivity in `unit`, or of rain that is already in mm/h. NaN for what no weather gives.

    Rain up to `slack_mm_h` below zero is dry.
    """
    if unit.quantity != "reflectivity":
        plausible = (values >= min(PLAUSIBLE_MM_H[0], -slack_mm_h)) & (values <= PLAUSIBLE_MM_H[1])
        dbz, unknown = dbz_of_rain(values, AS_SENT), ~plausible
    else:
        dbz = (10 * np.log10(values, dtype=np.float64) if unit.linear else values).astype(np.float32)
        # Minus infinity is the logarithm of no echo.
        unknown = ((dbz < PLAUSIBLE_DBZ[0]) & (dbz > -np.inf)) | (dbz > PLAUSIBLE_DBZ[1])
        np.maximum(dbz, NO_ECHO, out=dbz)
    np.putmask(dbz, unknown, np.nan)
    return dbz


def dbz_of_rain(mm_h: NDArray[Any], zr: ZR) -> Field:
    """NO_ECHO for all but positive rates. It converts only those, because the logarithm of 0 is slow."""
    dbz, wet = np.full(mm_h.shape, NO_ECHO, np.float32), mm_h > 0
    dbz[wet] = zr.dbz(mm_h[wet])
    return dbz
