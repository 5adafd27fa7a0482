"""Web Mercator tiles of a grid. Each screen pixel shows the grid pixel that holds its centre."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field
from raincast_service import tiles
from raincast_service.geo import footprint
from raincast_service.geo.grid import Floats, Grid
from raincast_service.products.maps.picture import Classes

SIZE = 256
MAX_ZOOM = 22
MAX_LATITUDE = 85.0511

# Projecting every pixel would cost many times the rest of a tile. Between knots this close, a straight
# line is off by about 1 / 2**zoom screen pixels.
_SPACING = 17
_KNOT = np.minimum(np.arange(SIZE) // _SPACING, (SIZE - 1) // _SPACING - 1)
_SHARE = (np.arange(SIZE) / _SPACING - _KNOT).astype(np.float32)


class Placement(NamedTuple):
    pixels: NDArray[np.int32]  # the index of each screen pixel into the flattened grid; -1 outside it
    window: tiles.Window


def native_zoom(grid: Grid) -> int:
    """The least zoom that shows every pixel."""
    _, south, _, north = footprint.bounds(grid)
    world_km = 40_075 * math.cos(math.radians((south + north) / 2))
    return max(0, math.ceil(math.log2(world_km / SIZE / grid.pixel_km)))


@lru_cache(maxsize=128)  # every lead and variable is asked for at the same places
def placement(grid: Grid, z: int, x: int, y: int) -> Placement | None:
    """None where the tile misses the grid."""
    centres = (np.arange(SIZE) + 0.5) / SIZE
    lons = (x + centres) / 2**z * 360 - 180
    lats = np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * (y + centres) / 2**z))))
    # Far from its grid a projection may jump or fold, and paint a ghost of it.
    west, south, east, north = footprint.padded(grid)
    near_lats, near_lons = (lats >= south) & (lats <= north), (lons - west) % 360 <= east - west
    if not (near_lats.any() and near_lons.any()):
        return None

    def project(step: int) -> Floats:
        found = grid.rows_cols(*np.meshgrid(lats[::step], lons[::step], indexing="ij"))
        return np.clip(np.add(found, 0.5), -1e9, 1e9).astype(np.float32)

    knots = project(_SPACING)
    if (np.abs(knots) < 1e9).all():
        across = knots[:, :, _KNOT] + np.diff(knots, axis=2)[:, :, _KNOT] * _SHARE
        tile_ids = np.diff(across, axis=1).take(_KNOT, axis=1)
        tile_ids *= _SHARE[:, None]
        tile_ids += across.take(_KNOT, axis=1)
    else:  # the projection ends within this tile
        tile_ids = knots = np.nan_to_num(project(1), nan=-1)
    rows, cols = np.floor(tile_ids, out=tile_ids).astype(np.int32)
    outside = (rows.view(np.uint32) >= grid.shape[0]) | (cols.view(np.uint32) >= grid.shape[1])  # or below 0
    outside[~near_lats] = outside[:, ~near_lons] = True
    if outside.all():
        return None
    index = rows * grid.shape[1] + cols
    index[outside] = -1
    down, along = (
        slice(max(int(axis.min()) - 1, 0), min(int(axis.max()) + 2, size))
        for axis, size in zip(knots, grid.shape, strict=True)
    )
    return Placement(index, (down, along))


class Canvas:
    """One layer's colour classes, filled in as map tiles call for its parts."""

    def __init__(self, shape: tiles.Shape, codec: tiles.Codec, classify: Callable[[Field], Classes]) -> None:
        self._shape, self._codec, self._classify = shape, codec, classify
        self._flat = np.zeros(math.prod(shape) + 1, np.uint8)  # the last stays clear, for index -1
        self._filled: set[tuple[int, int]] = set()
        self.nbytes = self._flat.nbytes + 2000

    def lacks(self, window: tiles.Window) -> list[tuple[int, int]]:
        return [tile_id for tile_id in tiles.covering(window) if tile_id not in self._filled]

    def fill(self, tile_ids: list[tuple[int, int]], blobs: list[bytes]) -> None:
        grid = self._flat[:-1].reshape(self._shape)
        classes: dict[bytes, Classes] = {}  # dry and unobserved tiles are all alike
        for (row, col), blob in zip(tile_ids, blobs, strict=True):
            if blob not in classes:
                classes[blob] = self._classify(self._codec.packing.unpack(self._codec.decode(blob)))
            target = grid[row * tiles.SIDE :, col * tiles.SIDE :][: tiles.SIDE, : tiles.SIDE]
            target[:] = classes[blob].reshape(target.shape)
        self._filled.update(tile_ids)

    def tile(self, tile_id: Placement) -> Classes:
        return self._flat.take(tile_id.pixels)
