"""Which way a DataArray's rows and columns run, and how large its pixels are."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from xarray import Variable


@dataclass(frozen=True)
class Plane:
    y: Hashable
    x: Hashable
    transposed: bool = False  # x comes before y
    flipped: tuple[int, ...] = ()  # has -2 if y starts in the south, and -1 if x starts in the east
    pixel_km: float | None = None
    coords: "tuple[tuple[Hashable, Variable], ...]" = ()  # the coordinates that do not change with time
    grid_mapping: Hashable | None = None  # which of them describes the projection

    @property
    def dims(self) -> tuple[Hashable, Hashable]:
        return self.y, self.x

    def north_up(self, fields: NDArray) -> NDArray:
        """(..., y, x) fields along the coordinates, with row 0 in the north; or the other way round."""
        return np.flip(fields, self.flipped)
