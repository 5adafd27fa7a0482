"""What the values of a scan mean. A scan is (y, x) dBZ with row 0 in the north; NaN is not observed."""

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float32]

HISTORY = 10  # scans that a forecast looks back on
MAX_LEADS = 24
MIN_SIDE = 16  # pixels
NO_ECHO = -32.0  # written for dry pixels; any value of 0 dBZ or less is no echo to a model
WIDELY_WET = 0.02  # share of the observed pixels at 15 dBZ or more: too much rain to vanish in one step


class TooFewScans(ValueError):
    """Motion cannot be seen in fewer than two scans."""


def widely_wet(dbz: Field) -> bool:
    return bool(np.count_nonzero(dbz >= 15) > WIDELY_WET * np.count_nonzero(~np.isnan(dbz)))


def missing_scans(dbz: Field) -> NDArray[np.bool_]:
    """Which of (time, y, x) scans say nothing about the weather.

    Those are the scans that are all NaN, and the echo-free ones whose neighbours are widely wet, which
    is how a failed product looks. The newest scan has only its predecessor to be judged by.
    """
    peaks = np.fmax.reduce(dbz, axis=(1, 2))
    missing = np.isnan(peaks)
    present = np.flatnonzero(~missing)
    for place, index in enumerate(present[1:], 1):
        if peaks[index] <= 0:
            missing[index] = all(widely_wet(dbz[other]) for other in present[place - 1 : place + 2 : 2])
    return missing
