"""Unbroken stretches in a row of flags."""

import numpy as np
from numpy.typing import ArrayLike


def spans(wanted: ArrayLike) -> list[list[int]]:
    """The first index of each stretch of True, and the one after its last."""
    return np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).tolist()
