"""How much one file may hold. Readers check what a file declares before they decode any of it."""

from raincast.scans import MIN_SIDE
from raincast_service.errors import TooLarge, UnsupportedFormat

MAX_BYTES = 256 * 2**20  # as sent, and again once decompressed
MAX_SENT_SIDE, MAX_SENT_PIXELS = 20_000, 70_000_000  # before `crop` and `coarsen`: 12200x5400 fits
MAX_SIDE, MAX_PIXELS = 10_000, 25_000_000  # after them: the 7000x3500 MRMS composite fits
MAX_SCANS = 1500  # a day at one scan a minute fits
MAX_VALUES = 1_000_000_000  # pixels x times x heights
MAX_CHUNK_BYTES = 512 * 2**20  # what must be decompressed to read one scan
MAX_OBJECTS = 2000  # HDF5 groups and datasets, GRIB fields, or members of a tar archive
MAX_RAYS, MAX_GATES = 4000, 10_000_000  # in one sweep of a volume
MAX_VOLUME_SIDE = 2000  # pixels of the grid that a volume is put on


def at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"the file has {count:,} {what}; the limit is {limit:,}")


def check_size(rows: int, cols: int, *, scans: int = 1, levels: int = 1) -> None:
    """The limits on what may be sent."""
    at_most(MAX_SENT_PIXELS, rows * cols, f"pixels in a scan ({rows}x{cols})")
    at_most(MAX_SENT_SIDE, max(rows, cols), "pixels along one side")
    at_most(MAX_SCANS, scans, "scans")
    at_most(MAX_VALUES, rows * cols * scans * levels, "values (pixels x times x heights)")
    if min(rows, cols) < MIN_SIDE:
        raise UnsupportedFormat(f"the grid is {rows}x{cols}; at least {MIN_SIDE}x{MIN_SIDE} is needed")


def check_sweep(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise UnsupportedFormat(f"a sweep has the shape {shape}; rays by gates are needed")
    at_most(MAX_RAYS, shape[0], "rays in a sweep")
    at_most(MAX_GATES, shape[0] * shape[1], "gates in a sweep")


def check_forecastable(rows: int, cols: int) -> None:
    """The limits on a scan once it is cut down."""
    if rows * cols > MAX_PIXELS or max(rows, cols) > MAX_SIDE:
        raise TooLarge(
            f"the scan has {rows * cols:,} pixels ({rows}x{cols}), and the limit is {MAX_PIXELS:,} with "
            f"{MAX_SIDE:,} on a side; cut it down with `crop` (west, south, east, north in degrees) or "
            "`coarsen` (a whole factor)"
        )
