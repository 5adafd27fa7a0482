"""Square windows that slide over a (y, x) field. Each lies wholly inside it, and is indexed by its corner."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

PIXELS_AT_ONCE = 65_536  # a band and its temporaries stay in a core's cache

Box = tuple[slice, slice]


def window_sums(field: NDArray, width: int) -> NDArray:
    """The sum in each window, in the field's own type. Empty if no window fits."""
    return _runs(_runs(field, width).T, width).T


def _runs(rows: NDArray, length: int) -> NDArray:
    """The sum of every `length` consecutive rows.

    It adds sums of half that length, because numpy vectorises additions but not a cumulative sum.
    """
    if length == 1:
        return rows
    halves = _runs(rows, length // 2)
    runs = halves[: -(length // 2)] + halves[length // 2 :]
    return runs[:-1] + rows[length - 1 :] if length % 2 else runs


def bands(wanted: NDArray[np.bool_], width: int) -> Iterator[tuple[Box, Box]]:
    """Cover the windows that hold a `wanted` pixel with horizontal bands.

    Yields each band's box of windows, and the box of pixels that those windows span.
    """
    reach = width - 1
    rows, cols = (side - reach for side in wanted.shape)
    if min(rows, cols) < 1:
        return
    height = max(PIXELS_AT_ONCE // cols, 4 * width)
    for start in range(0, rows, height):
        band = wanted[start : start + height + reach]
        if len(down := np.flatnonzero(band.any(1))):
            across = np.flatnonzero(band.any(0))
            top, bottom = (
                start + max(int(down[0]) - reach, 0),
                min(start + min(int(down[-1]) + 1, height), rows),
            )
            left, right = max(across[0] - reach, 0), min(across[-1] + 1, cols)
            yield np.s_[top:bottom, left:right], np.s_[top : bottom + reach, left : right + reach]
