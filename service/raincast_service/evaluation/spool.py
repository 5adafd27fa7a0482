"""Keeps an archive's scans on disk, exactly as they were read, so that it may be larger than memory."""

import os
import pickle
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import NamedTuple

import numpy as np

from raincast.scans import Field
from raincast_service.errors import RaincastError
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
    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        with suppress(OSError):  # on a full disk, the last write fails once more
            self._file.close()

    def put(self, path: Path, scan: Scan) -> Spooled:
        frame, packed = Frame.pack(round(scan.time.timestamp()), scan.dbz)
        shape = scan.grid.shape
        layer = tiles.Layer(list(packed.values()), tiles.EXACT, shape, tiles.whole(shape))
        offset = self._file.seek(0, os.SEEK_END)
        try:
            pickle.dump(layer, self._file)
            self._file.flush()
        except OSError as error:
            raise RaincastError(
                f"cannot keep the scans in {gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room"
            ) from None
        return Spooled(path, frame, np.count_nonzero(scan.dbz >= WET_DBZ) / scan.dbz.size, offset)

    def get(self, scan: Spooled) -> Field:
        self._file.seek(scan.offset)
        return pickle.load(self._file).field()
