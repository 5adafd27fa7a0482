"""Why a gauge was rejected, in words for whoever has to mend it."""

import numpy as np

from raincast.gauges.checks import Fault
from raincast.gauges.hours import Hours

MAX_SHIFT_HOURS = 12
MIN_MATCH = 0.8  # correlation between a gauge's hours and the radar's

REASONS = {
    Fault.BLOCKED: "it caught nothing while the radar saw rain, so it may be blocked",
    Fault.STUCK: "it repeats the same depth while the rain changes, so it may be stuck",
    Fault.TICKING: "it reports rain that the radar does not see, so it may be ticking or misplaced",
    Fault.HIGH: "it reads far more than the radar suggests, so its scale or position may be wrong",
    Fault.LOW: "it reads far less than the radar suggests, so it may be partly blocked or wrongly scaled",
    Fault.ERRATIC: "its rain does not follow the radar's, so it may be misplaced, or its clock may be wrong",
}


def reason(fault: Fault, hours: Hours, gauge: int) -> str:
    shift = 0 if fault == Fault.STUCK else _clock_error(hours, gauge)
    if not shift:
        return REASONS[fault]
    side = "after" if shift > 0 else "before"
    return f"its rain comes {abs(shift)} h {side} the radar's, so its clock may be on local time"


def _clock_error(hours: Hours, gauge: int) -> int:
    """The hours by which a gauge's rain follows the radar's, or 0 unless that explains it well."""
    caught, seen = np.sqrt(hours.gauge_mm[:, gauge]), np.sqrt(hours.around_mm[:, gauge])
    caught, seen = caught - caught.mean(), seen - seen.mean()
    size = np.linalg.norm(caught) * np.linalg.norm(seen)
    if size < 1:
        return 0
    match, shifts = np.correlate(caught, seen, "full") / size, np.arange(1 - len(seen), len(seen))
    best = np.where(np.abs(shifts) <= MAX_SHIFT_HOURS, match, -1).argmax()
    return int(shifts[best]) if match[best] > max(MIN_MATCH, match[len(seen) - 1] + 0.1) else 0
