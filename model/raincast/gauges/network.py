"""Where the gauges stand on a radar's grid, and which of them are near each place."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raincast.gauges.readings import Floats
from raincast.scans import Field

if TYPE_CHECKING:
    from scipy.sparse import csr_array

REACH_KM = 50  # A gauge has no weight of its own beyond this.
NEIGHBOURS = 12
CLOSE_KM = 4  # A gauge's weight in an hour's correction has halved at this distance,
WIDE_KM = 20  # and its weight in the lasting factor at this one.
AROUND_KM = 2  # how far rain may drift between the radar's beam and the gauge
CELL_KM = 2
MAX_CELLS = 256  # along a side of the coarse grid


class Weights(NamedTuple):
    """Sparse (place, gauge) matrices."""

    close: "csr_array"
    wide: "csr_array"


class Network:
    """Gauges on a grid. Keep it while they stay where they are, because it caches their neighbourhoods."""

    def __init__(self, rows: ArrayLike, cols: ArrayLike, shape: tuple[int, int], pixel_km: float) -> None:
        """`rows` and `cols` are whole at pixel centres. They may lie outside the grid, or be NaN."""
        position = np.stack([rows, cols], axis=-1, dtype=float)
        self.shape, self.pixel_km = shape, pixel_km
        self.inside = ((position >= -0.5) & (position < np.subtract(shape, 0.5))).all(1)
        self._position = np.where(self.inside[:, None], position, 0)
        self.spacing = max(round(CELL_KM / pixel_km), math.ceil(max(shape) / MAX_CELLS))  # pixels in a cell
        self.coarse_shape = math.ceil(shape[0] / self.spacing), math.ceil(shape[1] / self.spacing)

    def __len__(self) -> int:
        return len(self.inside)

    @property
    def own_pixels(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each gauge's row and column. One outside the grid gets the first."""
        rows, cols = np.floor(self._position + 0.5).astype(np.intp).T
        return rows, cols

    @cached_property
    def pixels(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The (gauge, 25) rows and columns that `sample` reads. The middle one is the gauge's own pixel."""
        offsets = np.rint(np.linspace(-1, 1, 5) * AROUND_KM / self.pixel_km).astype(np.intp)
        row, col = (axis[:, None] for axis in self.own_pixels)
        rows, cols = row + offsets.repeat(5), col + np.tile(offsets, 5)
        return rows.clip(0, self.shape[0] - 1), cols.clip(0, self.shape[1] - 1)

    def sample(self, depth_mm: Field) -> Field:
        """(..., 2, gauge) from (..., y, x): the depth at each gauge, and the mean around it."""
        if depth_mm.shape[-2:] != tuple(self.shape):
            raise ValueError(f"the depths are {depth_mm.shape[-2:]} pixels, but the grid is {self.shape}")
        return self.sample_values(depth_mm[..., self.pixels[0], self.pixels[1]])

    def sample_values(self, values: Field) -> Field:
        """`sample`, from the (..., gauge, 25) depths at `pixels`."""
        own = np.where(self.inside, values[..., values.shape[-1] // 2], np.nan)
        around = np.nansum(values, -1) / np.isfinite(values).sum(-1).clip(1)
        return np.stack([own, np.where(np.isnan(own), np.nan, around)], axis=-2).astype(np.float32)

    @cached_property
    def neighbours(self) -> tuple[Floats, NDArray[np.intp]]:
        """(gauge, neighbour) km and indices of the other gauges, nearest first. Out of reach is inf km."""
        km, index = self._nearest(self._position, NEIGHBOURS + 1)
        itself = index == np.arange(len(self))[:, None]
        km = np.where(itself | ~self.inside[:, None], np.inf, km)
        order = np.argsort(km, axis=1, kind="stable")[:, :NEIGHBOURS]
        return np.take_along_axis(km, order, 1), np.take_along_axis(index, order, 1)

    @cached_property
    def at_gauges(self) -> Weights:
        """The weights of the other gauges at each gauge."""
        return self._weights(*self.neighbours)

    @cached_property
    def at_cells(self) -> Weights:
        """The gauges' weights in the middle of each coarse cell, row by row."""
        centres = (np.indices(self.coarse_shape).reshape(2, -1).T + 0.5) * self.spacing - 0.5
        return self._weights(*self._nearest(centres, NEIGHBOURS))

    def _nearest(self, places: Floats, count: int) -> tuple[Floats, NDArray[np.intp]]:
        from scipy.spatial import KDTree

        tree = KDTree(self._position[self.inside] * self.pixel_km)
        km, found = tree.query(places * self.pixel_km, count, distance_upper_bound=REACH_KM)
        # The tree answers with one index past its last where it has run out of gauges.
        return km, np.append(np.flatnonzero(self.inside), 0)[found]

    def _weights(self, km: Floats, index: NDArray[np.intp]) -> Weights:
        from scipy.sparse import csr_array

        reached = km < REACH_KM
        layout = index[reached], np.append(0, reached.sum(1).cumsum())
        near, shape = km[reached], (len(km), len(self))
        taper = (1 - (near / REACH_KM) ** 2) ** 2
        close, wide = (taper / (1 + (near / half) ** 2) for half in (CLOSE_KM, WIDE_KM))
        return Weights(csr_array((close, *layout), shape), csr_array((wide, *layout), shape))
