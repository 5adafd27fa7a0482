"""A feed whose rain at one place is known, and that quality control believes."""

import time

import numpy as np
from harness import at, netcdf

ROWS, COLS = np.indices((48, 64))
WEIR = {"type": "Point", "coordinates": [10.12, 0.88]}  # row 12, column 12
AROUND = np.exp(-((ROWS - 12) ** 2 + (COLS - 12) ** 2) / 18)


def field(step, at_weir):
    """A cell over the Weir, and far from it a drizzle that drifts, so that the feed is believed."""
    drizzle = 2 - np.hypot((ROWS - 47) / 9, np.sin((COLS - step) / 6))  # with no straight edge to look blind
    cell = at_weir * AROUND ** (1 + step % 3 / 10)  # its skirt changes, or it would look frozen
    return drizzle.clip(min=0) + np.where(AROUND > 0.01, cell, 0)


def totals(region, depths, minutes=5):
    """Sends the depth at the Weir for each step of a dict, as one file of accumulations."""
    region.put(replay=True, leads=1, quantity="accumulation", period_seconds=60 * minutes)
    times = [at(step * minutes / 5) for step in depths]
    region.post(netcdf([field(*one) for one in depths.items()], times, "mm")).raise_for_status()
    region.wait()
    return region.json("warnings")


def lateness(last_step, minutes):
    """The seconds to add to each scan's time, so that the last is so many minutes old."""
    return round(time.time() - at(last_step).timestamp()) - 60 * minutes
