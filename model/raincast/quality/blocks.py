"""Neighbourhoods on the grid of blocks. They are matrix products, which is quick on a grid this small."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from raincast.quality.summary import Mask

Floats = NDArray[np.floating]


def window_sum(field: Floats | Mask, reach: int) -> Floats:
    """Over the blocks within `reach` rows and columns of each."""
    rows, cols = field.shape[-2:]
    return _band(rows, reach) @ field.astype(np.float32, copy=False) @ _band(cols, reach)


def near(blocks: Mask, reach: int) -> Mask:
    """The blocks within `reach` rows and columns of these."""
    return window_sum(blocks, reach) > 0


def spread(seeds: Mask, through: Mask, steps: int) -> Mask:
    """The seeds, and what can be reached from them in so many steps without leaving `through`."""
    for _ in range(steps):
        grown = seeds | near(seeds, 1) & through
        if np.count_nonzero(grown) == np.count_nonzero(seeds):
            break
        seeds = grown
    return seeds


def or_zero(field: Floats) -> Floats:
    """0 where a field that is never negative is unobserved. Several times quicker than nan_to_num."""
    return np.fmax(field, 0)


@lru_cache(maxsize=128)
def _band(size: int, reach: int) -> Floats:
    index = np.arange(size)
    return (np.abs(index[:, None] - index) <= reach).astype(np.float32)
