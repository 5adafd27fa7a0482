"""Layers as tiles. A stack of layers is one Redis hash, with a field "layer/row/column" for each tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raincast.scans import Field
from raincast_service.region.blocks import Blocks
from raincast_service.tiles.packing import EXACT, Codec, Packing, byte_planes, compress
from raincast_service.tiles.squares import SIDE, Shape, Window, covering, whole

PLAIN_BYTES = 300  # a tile this small is probably all dry or all unobserved, and so one of many alike

Tiles = dict[str, bytes]


class Address(NamedTuple):
    """Where one layer of a region lies, and how its tiles are read."""

    stack: str
    number: int
    codec: Codec
    shape: Shape | None = None  # unless it is the grid's
    hidden: tuple[Blocks, ...] = ()  # of a scan: what reads as unobserved
    repaired: Shape | None = None  # and the grid's shape, if its clutter is replaced
    factor: str | None = None  # the stack whose tiles are joined to its own; see `scaled`


def encode(layers: Iterable[Field], packing: Packing) -> Tiles:
    """The tiles of some (y, x) layers."""
    tiles = {}
    for number, layer in enumerate(layers):
        stored = packing.pack(layer)
        planes = byte_planes(stored) if packing.steps_per_unit else stored[None]
        for row, col in covering(whole(stored.shape)):
            tile = planes[:, row * SIDE : (row + 1) * SIDE, col * SIDE : (col + 1) * SIDE]
            tiles[name(number, row, col)] = compress(tile.tobytes())
    return tiles


def name(layer: int, row: int, col: int) -> str:
    return f"{layer}/{row}/{col}"


@dataclass(frozen=True)
class Layer:
    """A window of one layer, still compressed: cheap to hold and to hand to another process."""

    blobs: list[bytes]
    codec: Codec
    shape: Shape
    window: Window

    @classmethod
    def of(cls, scan: Tiles, shape: Shape) -> Self:
        return cls(
            [scan[name(0, *tile_id)] for tile_id in covering(whole(shape))], EXACT, shape, whole(shape)
        )

    def field(self) -> Field:
        return next(fields([self]))


def fields(layers: Sequence[Layer]) -> Iterator[Field]:
    """Of layers with one window. They are read tile by tile, which suits those derived from the same."""
    (rows, cols), width = layers[0].window, layers[0].shape[1]
    top, left = rows.start // SIDE * SIDE, cols.start // SIDE * SIDE
    stored = [np.empty((rows.stop - top, cols.stop - left), layer.codec.packing.dtype) for layer in layers]
    done: list[dict[bytes, NDArray]] = [{} for _ in layers]  # dry and unobserved tiles are all alike
    for index, (row, col) in enumerate(covering((rows, cols))):
        for layer, values, known in zip(layers, stored, done, strict=True):
            if (tile := known.get(blob := layer.blobs[index])) is None:
                tile = layer.codec.decode(blob)
                if len(blob) < PLAIN_BYTES:
                    known[blob] = tile
            target = values[row * SIDE - top :, col * SIDE - left :][:SIDE, :SIDE]
            target[:] = tile.reshape(-1, min(SIDE, width - col * SIDE))[: len(target), : target.shape[1]]
    for layer, values in zip(layers, stored, strict=True):
        yield layer.codec.packing.unpack(values[rows.start - top :, cols.start - left :])
