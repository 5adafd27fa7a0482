"""What every polar format is opened as: sweeps that are described first, and decoded only if needed."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xarray import DataArray, Dataset

from raincast_service.errors import NoObservation, SettingNeeded
from raincast_service.ingest.settings import ReadSettings

MAX_SWEEPS = 4  # of a volume, that are decoded

# The fields that rain is taken from, best first, by the names of ODIM, xradar, Py-ART and Radx.
CORRECTED = (
    *("DBZH_CLEAN", "DBZHC", "DBZC", "DB_DBZC", "DB_DBZC2", "corrected_reflectivity"),
    *("corrected_reflectivity_horizontal", "DBZ_F", "CZ", "DBZH", "DBZ", "reflectivity"),
    *("reflectivity_horizontal", "equivalent_reflectivity_factor", "REF", "DBZV", "RATE"),
)
UNCORRECTED = ("DBTH", "TH", "DBTV", "TV", "DBT", "DZ", "DBZ_TOT", "total_power")
CORRELATION = re.compile(r"U?RHO(_?HV)?|RH|(uncorrected_)?cross_correlation_ratio(_hv)?", re.IGNORECASE)
QUALITY = "QIND"  # how the names start of fields that run from 0, the poorest, to 1


@dataclass(frozen=True)
class Sweep:
    """One turn of the antenna."""

    elevation: float  # degrees
    range_km: float  # to its last gate
    fields: tuple[str, ...]
    # xradar's dataset with that field and its quality marks. The numbers are as stored, and not yet scaled.
    open: Callable[[str], Dataset]
    fault: str = ""  # what the radar itself reports

    @property
    def has_correlation(self) -> bool:
        return any(map(CORRELATION.fullmatch, self.fields))


def choose_field(sweeps: Iterable[Sweep], settings: ReadSettings) -> str:
    names = {name.lower(): name for sweep in sweeps for name in sweep.fields}
    listing = ", ".join(list(names.values())[:30]) or "no data"
    if settings.variable:
        if settings.variable not in names.values():
            raise SettingNeeded(f"`variable` is {settings.variable!r}, but the volume has {listing}")
        return settings.variable
    wanted = ("RATE",) * (settings.quantity == "rain_rate") + CORRECTED + UNCORRECTED
    if found := next((names[name.lower()] for name in wanted if name.lower() in names), None):
        return found
    raise NoObservation(
        f"the volume has {listing}; a reflectivity such as DBZH is needed, or else set `variable`"
    )


def scaled(variable: DataArray) -> Any:
    """The values of a variable that was opened with its numbers as stored. NaN where it has none."""
    stored, attrs = variable.to_numpy(), variable.attrs
    values = stored * np.float32(attrs.get("scale_factor", 1)) + np.float32(attrs.get("add_offset", 0))
    codes = (attrs.get(name) for name in ("_FillValue", "missing_value", "_Undetect"))
    return np.where(np.isin(stored, [code for code in codes if code is not None]), np.nan, values)


def signed(degrees: Any) -> Any:
    """Some formats write -0.5 degrees as 359.5."""
    return (degrees + 180) % 360 - 180
