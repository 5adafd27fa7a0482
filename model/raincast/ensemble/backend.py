"""Where members are made: in numpy, as the service does without torch, or in torch on a GPU.

The ensemble's code keeps to the functions that the two libraries share. `Backend` has those that differ.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

Array = Any  # of numpy or of torch


class Backend(NamedTuple):
    xp: Any = np  # the library
    device: Any = "cpu"
    piece: int = 128  # pixels along the squares in which a window is made, which bounds the working memory
    values_at_once: int = 160_000  # few enough to stay in cache, and enough that the calls cost little

    def put(self, values: Any) -> Array:
        """A numpy array, or a number, on the device."""
        return self.xp.asarray(values, device=self.device)

    def fetch(self, values: Array) -> Any:
        """As a numpy array."""
        return values if self.xp is np else values.numpy(force=True)

    def arange(self, count: int) -> Array:
        return self.xp.arange(count, device=self.device)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self.device)


NUMPY = Backend()


def library(values: Array) -> Any:
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def take(values: Array, index: Array, axis: int) -> Array:
    """numpy's `take`, which is much quicker there than indexing."""
    if isinstance(values, np.ndarray):
        return values.take(index, axis, mode="wrap")  # every index is in range, and this mode is the quickest
    return values[*[slice(None)] * axis, index]


def take_from(values: Array, starts: list[int], index: Array) -> Array:
    """(start, ...): the flat `values` at each start plus the indices."""
    if not isinstance(values, np.ndarray):
        return library(values).stack([values[start:].take(index) for start in starts])
    taken = np.empty((len(starts), *index.shape), values.dtype)
    for start, row in zip(starts, taken, strict=True):
        values[start:].take(index, out=row, mode="wrap")
    return taken


def as_indices(values: Array) -> Array:
    """Rounded towards 0."""
    return values.astype(np.intp) if isinstance(values, np.ndarray) else values.long()


def as_floats(values: Array) -> Array:
    return values.astype(np.float32) if isinstance(values, np.ndarray) else values.float()
