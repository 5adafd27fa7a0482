"""Radar events for the benchmarks: files named NETWORK_anything, each an unbroken run of scans."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from raincast.scans import Field
from raincast_service.ingest import ReadSettings, read_scans


class Event(NamedTuple):
    network: str
    dbz: Field  # (time, y, x)
    step_minutes: float
    pixel_km: float


def read(path: Path, most: int | None = None) -> Event:
    scans = list(islice(read_scans(path.read_bytes(), ReadSettings()), most))
    step = (scans[1].time - scans[0].time).total_seconds() / 60
    return Event(
        path.stem.split("_")[0], np.stack([scan.dbz for scan in scans]), step, scans[0].grid.pixel_km
    )


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in chain([heads, ["---"] * len(heads)], rows):
        print("|", " | ".join(row), "|", flush=True)
    print()
