"""Keeps an archive's scans on disk, exactly as they were read, so that it may be larger than memory."""

import os
import pickle
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from raincast.scans import Field
from raincast_service.ingest import Scan
from raincast_service.store import tiles
from raincast_service.store.records import Frame

WET_DBZ = 18  # about 0.5 mm/h


class Spooled(NamedTuple):
    path: Path  # of the file that it came from
    frame: Frame
    wet_share: float  # of the grid
    offset: int


class Spool:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._file = scratch

    def put(self, path: Path, scan: Scan) -> Spooled:
        frame, packed = Frame.pack(round(scan.time.timestamp()), scan.dbz)
        shape = scan.grid.shape
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(tiles.Layer(list(packed.values()), tiles.EXACT, shape, tiles.whole(shape)), self._file)
        return Spooled(path, frame, np.count_nonzero(scan.dbz >= WET_DBZ) / scan.dbz.size, offset)

    def get(self, scan: Spooled) -> Field:
        self._file.seek(scan.offset)
        return pickle.load(self._file).field()
