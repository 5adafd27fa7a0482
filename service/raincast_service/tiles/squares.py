"""How a grid is cut into tiles."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from raincast_service.geo.coverage import Window

SIDE = 128

Shape = tuple[int, int]
TileId = tuple[int, int]  # a tile's row and column
Pixels = tuple[NDArray[np.intp], NDArray[np.intp]]  # the row and the column of each


def whole(shape: tuple[int, ...]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def covering(window: Window) -> list[TileId]:
    """Each tile that a window touches."""
    rows, cols = (range(span.start // SIDE, (span.stop - 1) // SIDE + 1) for span in window)
    return list(product(rows, cols))


def by_tile(pixels: Iterable[tuple[int, int]], width: int) -> dict[TileId, tuple[list[int], list[int]]]:
    """For each tile of a grid that wide: which of the pixels lie on it, and their offsets row by row."""
    found: dict[TileId, tuple[list[int], list[int]]] = {}
    for index, (row, col) in enumerate(pixels):
        indices, offsets = found.setdefault((row // SIDE, col // SIDE), ([], []))
        indices.append(index)
        offsets.append(row % SIDE * min(SIDE, width - col // SIDE * SIDE) + col % SIDE)
    return found


def window_of(tile_id: TileId, shape: Shape) -> Window:
    rows, cols = (slice(n * SIDE, min((n + 1) * SIDE, size)) for n, size in zip(tile_id, shape, strict=True))
    return rows, cols


def bounds(where: Window | Pixels) -> Window:
    """The smallest window that holds them."""
    rows, cols = (span if isinstance(span, slice) else slice(span.min(), span.max() + 1) for span in where)
    return rows, cols
