"""A CF NetCDF file on a grid, whose fields are written a piece at a time.

netCDF-C lays the file out. The fields' chunks are then compressed here and stored through h5py, because
ISA-L deflates five times faster than the zlib inside HDF5. Any reader inflates them as usual.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np
from isal import isal_zlib

from raincast import cf
from raincast.scans import Field
from raincast_service.geo.coordinates import GRID_MAPPING, Coordinate, coordinates
from raincast_service.geo.grid import Grid
from raincast_service.tiles import byte_planes

if TYPE_CHECKING:
    import h5py

CHUNK_SIDE = 256
DEFLATE_LEVEL: Final = 2  # of 3; as quick as 1, and smaller


class Form(NamedTuple):
    """How a field is stored. Its dimensions are `dims`, then time, y and x."""

    dtype: str = "f4"
    scale: float | None = None  # of whole numbers, whose lowest stands for NaN
    dims: tuple[str, ...] = ()
    attrs: Mapping[str, str] = {}  # beside those that the field always has

    @property
    def fill(self) -> float:
        return np.iinfo(self.dtype).min if self.scale else np.nan

    def packed(self, values: Field) -> np.ndarray:
        if self.scale:
            values = values / np.float32(self.scale)
            if not np.rint(values, out=values).min() >= self.fill:
                np.fmax(values, self.fill, out=values)  # NaN gives way to any number
        return values.astype(self.dtype, copy=False)


class Writer(NamedTuple):
    datasets: Mapping[str, h5py.Dataset]
    forms: Mapping[str, Form]

    def set_step(self, step: int, **values: Any) -> None:
        """The values at one time of coordinates that run along time."""
        for name, value in values.items():
            self._reaching(name, step, axis=0)[step] = value

    def put(self, name: str, index: tuple[int, ...], values: Field, corner: tuple[int, int] = (0, 0)) -> None:
        """(y, x) values from a chunk's corner on. `index` ends with the time's."""
        form, dataset = self.forms[name], self._reaching(name, index[-1], axis=len(index) - 1)
        stored, (height, width), shuffle = form.packed(values), dataset.chunks[-2:], dataset.shuffle
        for row, col in product(range(0, stored.shape[0], height), range(0, stored.shape[1], width)):
            chunk = stored[row : row + height, col : col + width]
            if chunk.shape != (height, width):  # HDF5 stores the chunks at the edges whole
                chunk = np.pad(chunk, ((0, height - chunk.shape[0]), (0, width - chunk.shape[1])))
            data = isal_zlib.compress((byte_planes(chunk) if shuffle else chunk).tobytes(), DEFLATE_LEVEL)
            dataset.id.write_direct_chunk((*index, corner[0] + row, corner[1] + col), data)

    def _reaching(self, name: str, step: int, axis: int) -> h5py.Dataset:
        if (dataset := self.datasets[name]).shape[axis] <= step:
            dataset.resize(step + 1, axis)
        return dataset


class _LateFailing(io.FileIO):
    """Raises a failed write only once it is closed. HDF5 cannot recover from one, and crashes later."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self._failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self._failure else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure


@contextmanager
def create(
    path: Path | str,
    grid: Grid,
    forms: Mapping[str, Form],
    others: Mapping[str, Coordinate],
    attributes: Mapping[str, str],
) -> Iterator[Writer]:
    """A file for the fields in `forms`. Of the `others` coordinates, those along time start empty."""
    import h5py  # only the process that writes needs the C libraries
    from netCDF4 import Dataset

    every = {**others, **coordinates(grid)}
    auxiliary = [
        name
        for name in ("forecast_reference_time", "forecast_period", cf.PERIOD, "lat", "lon")
        if name in every
    ]
    with Dataset(path, "w") as file:
        file.setncatts({"history": "written by raincast", **attributes})
        for name, (dims, values, attrs) in every.items():
            for dim, size in zip(dims, values.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, None if dim == "time" else size)
            compression: Any = "zlib" if dims == ("y", "x") else None
            variable = file.createVariable(name, values.dtype, dims, compression=compression)
            variable.setncatts(attrs)
            if values.size:
                variable[...] = values
        for name, form in forms.items():
            variable = file.createVariable(
                name,
                form.dtype,
                (*form.dims, "time", "y", "x"),
                fill_value=form.fill,
                compression="zlib",
                complevel=DEFLATE_LEVEL,
                shuffle=form.dtype == "i2",  # the few distinct floats compress better whole
                chunksizes=[1] * (len(form.dims) + 1) + [min(side, CHUNK_SIDE) for side in grid.shape],
            )
            variable.setncatts({**cf.ATTRIBUTES[name], **form.attrs})
            if form.scale:
                variable.scale_factor = np.float32(form.scale)
            if GRID_MAPPING in every:
                variable.grid_mapping = GRID_MAPPING
            if auxiliary:
                variable.coordinates = " ".join(auxiliary)
    with _LateFailing(path, "r+") as stream, h5py.File(stream, "r+") as hdf5:
        yield Writer(dict(hdf5), forms)
