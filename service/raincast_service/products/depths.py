"""The model's expected depths in a forecast file."""

from collections.abc import Iterable
from pathlib import Path

from raincast.scans import Field


def replace_accumulation(path: Path, depths: Iterable[Field]) -> None:
    """`write_forecast` sums the sharp rates, which leaves out uncertainty and the motion between leads."""
    from netCDF4 import Dataset  # only the process that writes needs the C library

    with Dataset(path, "a") as file:
        file["accumulation"].set_auto_maskandscale(False)
        for row, depth in enumerate(depths):
            file["accumulation"][row] = depth
