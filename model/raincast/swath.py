"""The moments within a step at which moving rain is sampled, to add up its depth."""

import math

FINEST_PIXELS = 2  # the width of the smallest features of a scan
MAX_SUBSTEPS = 16  # bounds the cost of very fast motion


def substeps(widths: float, period: float) -> list[float]:
    """The times at which to sample the rain, as fractions of the step. Each sample has equal weight.

    `widths` is how far the rain moves in a step, in widths of its smallest features. It is sampled about
    once per width, so that a fast cell leaves a swath and not a row of beads.

    A field that is a mean over `period` steps shows the rain as it was half a period earlier. So it is
    sampled that much later, and a fraction may be 1 or more. With a period of one step there is one sample:
    the field at the step's end, unmoved.
    """
    count = min(int(widths) + 1, MAX_SUBSTEPS)
    if period:  # a mean over time is already smeared along its path, so it needs fewer samples
        count = math.ceil(min(count, 0.99 / period))
    return [(substep + 0.5) / count + period / 2 for substep in range(count)]
