"""When, within a step, moving rain is read to add up its depth. Expected depths and members share this."""

import math

FINEST_PIXELS = 2  # the width of the smallest features of a scan
MAX_SUBSTEPS = 16  # bounds the cost of very fast motion


def substeps(widths: float, period: float) -> list[float]:
    """The times of the readings, as shares of the step. Each stands for an equal part of it.

    The rain moves up to so many `widths` of its smallest features in a step, and is read about once per
    width, so that a fast cell leaves a swath and not a row of beads.

    Fields that are means over `period` steps show the rain as it was half a period before their time, so
    they are read that much later, and a share may be 1 or more. With a period of one step, there is one
    reading, of the field at the step's end as it stands.
    """
    count = min(int(widths) + 1, MAX_SUBSTEPS)
    if period:  # such a field is a swath already, and needs only enough copies to cover the step
        count = math.ceil(min(count, 0.99 / period))
    return [(substep + 0.5) / count + period / 2 for substep in range(count)]
