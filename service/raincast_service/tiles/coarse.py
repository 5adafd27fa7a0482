"""Tiles that hold `Coarse` fields, each with the samples around it, so that a tile can be read by itself.

Under zstd, each field is a header and then its samples, as whole steps. Each has those above and before it
taken off, which leaves a smooth field with little more than its low bytes. This is part of the stored format.
"""

import struct
from collections.abc import Sequence

import numpy as np

from raincast.coarse import Axis, Coarse
from raincast_service import tiles
from raincast_service.tiles import SIDE, Packing

_HEADER = struct.Struct("<BH3HHffHff")  # bytes a sample, steps per unit, the samples' shape, and two axes
_MIDDLE = 128  # added, so that small differences of either sign have high bytes of 0


def encode(fields: Sequence[tuple[Coarse, Packing]], number: int) -> tiles.Tiles:
    """The tiles of one layer."""
    stored = [(field._replace(samples=packing.pack(field.samples)), packing) for field, packing in fields]
    _, down, across = fields[0][0]
    packed = {}
    for row, col in tiles.covering(tiles.whole((down.pixels, across.pixels))):
        window = slice(row * SIDE, (row + 1) * SIDE), slice(col * SIDE, (col + 1) * SIDE)
        data = b"".join(_written(field.cut(*window), packing) for field, packing in stored)
        packed[tiles.name(number, row, col)] = tiles.compress(data)
    return packed


def _written(field: Coarse, packing: Packing) -> bytes:
    samples = np.ascontiguousarray(field.samples)
    down = samples.copy()
    down[:, 1:] -= samples[:, :-1]
    flat = down.ravel()
    both = flat + _MIDDLE
    both[1:] -= flat[:-1]
    header = _HEADER.pack(
        samples.itemsize, packing.steps_per_unit, *samples.shape, *field.down, *field.across
    )
    return header + tiles.byte_planes(both).tobytes()


def decode(blob: bytes) -> list[Coarse]:
    data, start, fields = tiles.decompress(blob), 0, []
    while start < len(data):
        width, steps_per_unit, layers, rows, cols, *axes = _HEADER.unpack_from(data, start)
        planes = np.frombuffer(data, np.uint8, width * layers * rows * cols, start + _HEADER.size)
        packing = Packing(f"<i{width}", steps_per_unit)
        both = tiles.from_byte_planes(planes, packing.dtype) - _MIDDLE
        samples = both.cumsum(dtype=both.dtype).reshape(layers, rows, cols).cumsum(1, dtype=both.dtype)
        fields.append(Coarse(packing.unpack(samples), Axis(*axes[:3]), Axis(*axes[3:])))
        start += _HEADER.size + planes.size
    return fields
