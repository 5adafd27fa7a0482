"""A scan as it is stored: its tiles as they were sent, and beside them what quality control needs.

That is the summary that it judges by, and the values that replace the scan's clutter when it is read.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from raincast import quality
from raincast.scans import Field
from raincast_service import tiles
from raincast_service.ingest import Grid, Scan
from raincast_service.region.blocks import Blocks
from raincast_service.region.records import Frame, Repaired
from raincast_service.tiles.layout import scan_address

SUMMARY, REPAIRS = "summary", "repairs"
_REPAIR = np.dtype([("row", "<i4"), ("col", "<i4"), ("dbz", "<f4")])


def pack(scan: Scan, repairs: quality.Repairs | None = None) -> tuple[Frame, tiles.Tiles]:
    packed = tiles.encode([scan.dbz], tiles.EXACT)
    dbz = repairs.apply(scan.dbz) if repairs else scan.dbz
    peak = float(np.fmax.reduce(dbz, axis=None))
    frame = Frame(
        time=round(scan.time.timestamp()),
        digest=hashlib.sha256(b"".join(packed.values())).hexdigest()[:16],
        max_dbz=None if np.isnan(peak) else peak,
        unobserved_pixels=int(np.count_nonzero(np.isnan(scan.dbz))),
        period_seconds=scan.period_seconds,
        beam=scan.beam,
    )
    packed[SUMMARY] = pack_summary(dbz, scan.grid)
    if repairs:
        stored = np.empty(len(repairs.dbz), _REPAIR)
        (stored["row"], stored["col"]), stored["dbz"] = np.divmod(repairs.pixels, dbz.shape[1]), repairs.dbz
        packed[REPAIRS] = tiles.compress(stored.tobytes())
    return with_repairs(frame, repairs, scan.grid), packed


def with_repairs(frame: Frame, repairs: quality.Repairs | None, grid: Grid) -> Frame:
    if not repairs:
        return frame
    side = quality.block_pixels(grid.shape, grid.pixel_km)
    learned = None if repairs.learned is None else Blocks.of(repairs.learned, side, grid.shape)
    repaired = Repaired(pixels=len(repairs.pixels), grid=grid.shape, learned=learned)
    return frame.model_copy(update={"repaired": repaired})


def pack_summary(dbz: Field, grid: Grid) -> bytes:
    return tiles.compress(quality.summarise(dbz, grid.pixel_km).to_bytes())


def unpack_summary(blob: bytes, grid: Grid) -> quality.Summary:
    return quality.Summary.from_bytes(tiles.decompress(blob), grid.shape, grid.pixel_km)


def repairs_on(repairs: bytes | None, tile_ids: Sequence[tiles.TileId]) -> Iterator[NDArray]:
    """For each tile, the `row` and `col` within it of each pixel of clutter, and the `dbz` in its place."""
    stored = np.frombuffer(tiles.decompress(repairs) if repairs else b"", _REPAIR)
    tile_rows, tile_cols = stored["row"] // tiles.SIDE, stored["col"] // tiles.SIDE
    for row, col in tile_ids:
        own = stored[(tile_rows == row) & (tile_cols == col)]
        own["row"] %= tiles.SIDE
        own["col"] %= tiles.SIDE
        yield own


def corrected(
    blobs: list[bytes], tile_ids: Sequence[tiles.TileId], address: tiles.Address, repairs: bytes | None
) -> list[bytes]:
    """A scan's tiles with their clutter replaced, and with NaN where they are hidden."""

    shape = address.repaired or address.hidden[0].grid

    def correct(blob: bytes, tile_id: tiles.TileId, clutter: NDArray) -> bytes:
        rows, cols = tiles.window_of(tile_id, shape)
        size = rows.stop - rows.start, cols.stop - cols.start
        hidden = np.logical_or.reduce([part.pixels(size, rows.start, cols.start) for part in address.hidden])
        if not (len(clutter) or hidden.any()):
            return blob
        tile = tiles.EXACT.decode(blob).reshape(size).copy()
        tile[clutter["row"], clutter["col"]] = clutter["dbz"]
        return tiles.compress(np.where(hidden, np.float32("nan"), tile).tobytes(), quick=True)

    return list(map(correct, blobs, tile_ids, repairs_on(repairs, tile_ids), strict=True))


def believed(frame: Frame, packed: tiles.Tiles, shape: tiles.Shape) -> tiles.Layer:
    """The whole of a scan that is not in Redis."""
    layer = tiles.Layer.of(packed, shape)
    if not (frame.hidden or frame.repaired):
        return layer
    blobs = corrected(layer.blobs, tiles.covering(layer.window), scan_address(frame), packed.get(REPAIRS))
    return replace(layer, blobs=blobs)
