"""How much one file may hold. Readers check what a file declares before they decode any of it."""

from raincast_service.errors import TooLarge, UnsupportedFormat

MAX_BYTES = 256 * 2**20  # as sent, and again once gunzipped
MIN_SIDE = 16
MAX_SIDE = 10_000
MAX_PIXELS = 25_000_000  # the 7000x3500 MRMS composite fits
MAX_FRAMES = 1500  # a day at one scan a minute fits
MAX_VALUES = 1_000_000_000  # pixels x times x heights
MAX_CHUNK_BYTES = 512 * 2**20  # what has to be inflated to get at one frame
MAX_OBJECTS = 2000  # HDF5 groups and datasets


def at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"the file has {count:,} {what}; the limit is {limit:,}")


def check_size(rows: int, cols: int, *, frames: int = 1, levels: int = 1) -> None:
    at_most(MAX_PIXELS, rows * cols, f"pixels in a scan ({rows}x{cols})")
    at_most(MAX_SIDE, max(rows, cols), "pixels along one side")
    at_most(MAX_FRAMES, frames, "scans")
    at_most(MAX_VALUES, rows * cols * frames * levels, "values (pixels x times x heights)")
    if min(rows, cols) < MIN_SIDE:
        raise UnsupportedFormat(f"the grid is {rows}x{cols}; at least {MIN_SIDE}x{MIN_SIDE} is needed")
