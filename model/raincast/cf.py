"""The names and CF attributes of raincast's variables, for its NetCDF files and its xarray datasets alike."""

import re
from collections.abc import Mapping
from typing import Any

from raincast.rainfall import AS_SENT, ZR

FORECAST_FIELDS = ("reflectivity", "rain_rate", "accumulation", "depth", "probability")
MEMBER_FIELDS = ("rain_rate", "depth")
MOTION_FIELDS = ("motion_east", "motion_north")

FORECAST_TITLE = "Precipitation forecast"
ENSEMBLE_TITLE = f"{FORECAST_TITLE}: ensemble members"
SCANS_TITLE = "Radar observations"

TIME_BOUNDS, BOUNDS_DIM = "time_bounds", "bounds"  # the start and end of the step that a `depth` fell in
TIME_UNITS = "seconds since 1970-01-01 00:00:00"
SENT_AS = "raincast_sent_as"  # an attribute: what a reflectivity was before it became dBZ

PERIOD = "period"  # a coordinate: how long each scan is a total or a mean over
TIME_MEAN = {"cell_methods": "time: mean"}  # of the rain rate of totals

MISSING = "Missing values are unknown, not dry."

# How the names of CF's cell methods start, apart from point, sum and mean.
_OTHER_STATISTIC = re.compile("max|min|median|mid_|range|mode|standard_dev|variance|root_|sum_of|mean_")
_DEPTH = {"standard_name": "lwe_thickness_of_precipitation_amount", "units": "mm"}

# Dates, and the `period`, have no units here, since in xarray they are numpy's own types.
ATTRIBUTES: dict[str, dict[str, Any]] = {
    "reflectivity": {
        "standard_name": "equivalent_reflectivity_factor",
        "long_name": "reflectivity",
        "units": "dBZ",
    },
    "rain_rate": {"standard_name": "lwe_precipitation_rate", "long_name": "rain rate", "units": "mm h-1"},
    "accumulation": _DEPTH | {"long_name": "rainfall since the forecast reference time"},
    "depth": _DEPTH | {"long_name": "rainfall in the step", "cell_methods": "time: sum"},
    "probability": {"long_name": "chance of a rain rate of at least the threshold", "units": "1"},
    "motion_east": {"long_name": "velocity of the rain towards the grid's east", "units": "m s-1"},
    "motion_north": {"long_name": "velocity of the rain towards the grid's north", "units": "m s-1"},
    "threshold": {"long_name": "rain rate threshold", "units": "mm h-1"},
    "realization": {"standard_name": "realization", "long_name": "ensemble member", "units": "1"},
    "time": {"standard_name": "time", "long_name": "time", "axis": "T"},
    "period": {"long_name": "time that the rain is a mean over, up to the scan's time"},
    "forecast_reference_time": {
        "standard_name": "forecast_reference_time",
        "long_name": "time of the newest scan",
    },
    "forecast_period": {"standard_name": "forecast_period", "long_name": "lead time", "units": "s"},
}


def time_methods(attrs: Mapping[str, Any]) -> list[str]:
    """What `cell_methods` says was taken over time, such as mean or maximum."""
    text = re.sub(r"\(.*?\)", "", str(attrs.get("cell_methods", "")).lower())
    return re.findall(r"\b(?:\w*time|t):\s*(?:\w+:\s*)*(\w+)", text)


def other_statistic(attrs: Mapping[str, Any]) -> str | None:
    """The statistic over time that a field holds, if that is neither an instant, a sum nor a mean."""
    return next((method for method in time_methods(attrs) if _OTHER_STATISTIC.match(method)), None)


def global_attributes(title: str, zr: ZR) -> dict[str, str]:
    """`zr` is the relation between the reflectivity and the rain."""
    limits = f", dry below {zr.floor_dbz:g} dBZ and capped at {zr.cap_dbz:g} dBZ"
    limits = "" if zr.cap_dbz == AS_SENT.cap_dbz else limits
    return {
        "Conventions": "CF-1.11",
        "title": title,
        "source": "raincast",
        "comment": f"Z = {zr.a:g} R^{zr.b:g}{limits}. {MISSING}",
    }


def scan_attributes(zr: ZR) -> dict[str, str]:
    """For scans as both reflectivity and rain rate. A reader takes the one that is nearer the source."""
    observed = "rain_rate" if zr == AS_SENT else "reflectivity"
    return global_attributes(SCANS_TITLE, zr) | {"observed_variable": observed}
