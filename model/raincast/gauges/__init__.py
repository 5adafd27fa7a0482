"""Adjusting radar depths to rain gauges. Times are Unix seconds, and a depth is stamped with its end."""

from raincast.gauges.adjustment import Adjustment, Errors, Report
from raincast.gauges.fields import Correction, Factor, part_of_hour
from raincast.gauges.hours import Hours, clock_hours, pair, running_depth
from raincast.gauges.network import Network
from raincast.gauges.readings import MAX_GAUGES, MAX_HELD, BadReadings, Readings
from raincast.gauges.simple import Adjusted, adjust
from raincast.gauges.tables import MAX_ROWS, read_csv, read_records

__all__ = [
    "MAX_GAUGES",
    "MAX_HELD",
    "MAX_ROWS",
    "Adjusted",
    "Adjustment",
    "BadReadings",
    "Correction",
    "Errors",
    "Factor",
    "Hours",
    "Network",
    "Readings",
    "Report",
    "adjust",
    "clock_hours",
    "pair",
    "part_of_hour",
    "read_csv",
    "read_records",
    "running_depth",
]
