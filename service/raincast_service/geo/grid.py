"""Where the pixels of a scan are."""

import math
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyval2d
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field

from raincast.georef.axes import METRES, Axes, AxisUnits, Floats
from raincast.georef.projection import parse_crs

Polynomial = tuple[tuple[float, ...], ...]

MIN_PIXEL_KM, MAX_PIXEL_KM = 0.01, 100.0


class Bend(BaseModel):
    """Polynomials between a grid's axes and its CRS, where only each pixel's position is known."""

    model_config = ConfigDict(frozen=True)

    to_crs: tuple[Polynomial, Polynomial]
    from_crs: tuple[Polynomial, Polynomial]


def bent(polynomials: tuple[Polynomial, Polynomial], x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return polyval2d(x, y, polynomials[0]), polyval2d(x, y, polynomials[1])


class Grid(BaseModel):
    """Evenly spaced pixels in the sender's projection and axis units. Row 0 is north, column 0 is west."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    shape: tuple[int, int] = Field(description="Rows and columns.")
    pixel_km: float = Field(description="The size of a pixel at the centre of the grid.")
    x0: float = Field(description="The x of the centre of the north-west pixel.")
    y0: float = Field(description="The y of the centre of the north-west pixel.")
    dx: float = Field(description="How much x rises from one column to the next.")
    dy: float = Field(description="How much y falls from one row to the next.")
    units: AxisUnits = Field(description="Of x and y.")
    crs: str | None = Field(default=None, description="The projection of x and y; null if it is not known.")
    bend: Bend | None = None

    @classmethod
    def plain(cls, shape: tuple[int, int], pixel_km: float) -> Self:
        """A grid with no place on the map."""
        size = pixel_km * 1000
        return cls(
            shape=shape,
            pixel_km=pixel_km,
            x0=size / 2,
            y0=(shape[0] - 0.5) * size,
            dx=size,
            dy=size,
            units="m",
        )

    @property
    def georeferenced(self) -> bool:
        return self.crs is not None

    @property
    def axes(self) -> Axes:
        return Axes(self.shape, self.x0, self.y0, self.dx, self.dy, self.units, self.crs)

    @property
    def x(self) -> Floats:
        return self.x0 + self.dx * np.arange(self.shape[1], dtype=np.float64)

    @property
    def y(self) -> Floats:
        return self.y0 - self.dy * np.arange(self.shape[0], dtype=np.float64)

    def describe(self) -> str:
        rows, cols = self.shape
        size = f"{rows}x{cols} pixels of {self.pixel_km:.3g} km"
        if self.crs is None:
            return f"{size} from x={self.x0:.7g}, y={self.y0:.7g} {self.units}, not georeferenced"
        crs = parse_crs(self.crs)
        operation = (crs.source_crs or crs if crs.is_bound else crs).coordinate_operation
        method = operation.method_name if operation and not self.bend else "latitude and longitude"
        lat, lon = self.lat_lon((rows - 1) / 2, (cols - 1) / 2)
        return f"{size}, {method}, centred on latitude {lat:.4f}, longitude {lon:.4f}"

    def matches(self, other: Grid) -> bool:
        """Whether the pixels are the same to within a quarter of one, however each grid is written."""
        if self == other:
            return True
        if self.shape != other.shape or self.georeferenced != other.georeferenced:
            return False
        rows, cols = np.meshgrid(*(np.linspace(0, size - 1, 3) for size in self.shape))
        if self.georeferenced:
            found = self.rows_cols(*other.lats_lons(rows, cols))
        else:
            scale = METRES[other.units] / METRES[self.units]
            found = self.axes.indices(*(axis * scale for axis in other.axes.xy(rows, cols)))
        return bool(np.allclose(found, (rows, cols), rtol=0, atol=0.25))

    def lat_lon(self, row: float, col: float) -> tuple[float, float]:
        """The centre of a pixel, in degrees."""
        lat, lon = self.lats_lons(row, col)
        return float(lat), float(lon)

    def locate(self, lat: float, lon: float) -> tuple[int, int] | None:
        """The (row, col) of the pixel that holds a place, or None outside the grid."""
        row, col = self.rows_cols(lat, lon)
        if -0.5 <= row < self.shape[0] - 0.5 and -0.5 <= col < self.shape[1] - 0.5:
            return math.floor(row + 0.5), math.floor(col + 0.5)
        return None

    def lats_lons(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Floats, Floats]:
        """`lat_lon` for arrays of one shape."""
        axes = self.axes
        x, y = axes.xy(rows, cols)
        if self.bend:
            x, y = bent(self.bend.to_crs, x, y)
        return axes.unproject(x, y)

    def rows_cols(self, lats: ArrayLike, lons: ArrayLike) -> tuple[Floats, Floats]:
        """Fractional rows and columns, whole at pixel centres; not finite where the projection ends."""
        axes = self.axes
        x, y = axes.project(lats, lons)
        with np.errstate(invalid="ignore", over="ignore"):
            if self.bend:
                place, (x, y) = (x, y), bent(self.bend.from_crs, x, y)
                # Far from the grid a polynomial can fold back into it.
                error = np.hypot(*np.subtract(bent(self.bend.to_crs, x, y), place))
                x, y = np.where(error < self.dx, (x, y), np.nan)
            return axes.indices(x, y)

    def window(self, bbox: tuple[float, float, float, float]) -> tuple[slice, slice]:
        """The rows and columns that cover (west, south, east, north) in degrees; empty if none do."""
        west, south, east, north = bbox
        width = east - west if east >= west else east - west + 360
        # Points of the box that fall in the grid, and points of the grid's rim that fall in the box.
        box = np.meshgrid(np.linspace(south, north, 65), np.linspace(west, west + width, 65))
        of_box = np.reshape(self.rows_cols(*box), (2, -1))
        last = np.array(self.shape) - 1
        of_box = of_box[:, ((of_box >= -0.5) & (of_box < last[:, None] + 0.5)).all(axis=0)]
        rows, cols = (np.arange(size) for size in self.shape)
        rim = np.concatenate(
            [np.broadcast_arrays(*side) for side in ((0, cols), (last[0], cols), (rows, 0), (rows, last[1]))],
            axis=1,
        )
        lats, lons = self.lats_lons(*rim)
        of_rim = rim[:, (lats >= south) & (lats <= north) & ((lons - west) % 360 <= width)]
        found = np.floor(np.concatenate([of_box, of_rim], axis=1) + 0.5).astype(int)
        if not found.size:
            return slice(0, 0), slice(0, 0)
        (top, left), (bottom, right) = found.min(axis=1).tolist(), found.max(axis=1).tolist()
        return slice(top, bottom + 1), slice(left, right + 1)

    def cut(self, rows: slice, cols: slice) -> Grid:
        """The grid of `field[rows, cols]`, for slices with no step."""
        down, across = range(self.shape[0])[rows], range(self.shape[1])[cols]
        x0, y0 = self.axes.xy(down.start, across.start)
        return self.model_copy(update={"shape": (len(down), len(across)), "x0": float(x0), "y0": float(y0)})

    def coarsened(self, factor: int) -> Grid:
        """The grid of whole blocks of `factor` pixels a side, from the north-west corner."""
        x0, y0 = self.axes.xy((factor - 1) / 2, (factor - 1) / 2)
        sizes = {name: getattr(self, name) * factor for name in ("dx", "dy", "pixel_km")}
        shape = tuple(size // factor for size in self.shape)
        return self.model_copy(update={"shape": shape, "x0": float(x0), "y0": float(y0)} | sizes)

    def measured(self) -> Grid:
        """The same grid, with the `pixel_km` that it has at its centre."""
        return self.model_copy(update={"pixel_km": self.axes.pixel_km(self.lats_lons)})

    def spacing_km(self) -> tuple[float, float]:
        """The distance between rows, and between columns, on the ground at the centre."""
        return self.axes.spacing_km(self.lats_lons)
