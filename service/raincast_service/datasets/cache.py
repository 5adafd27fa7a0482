"""Decoded scans on disk, so that a data set may be larger than memory and is decoded only once."""

import hashlib
import pickle
import zlib
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import TypeAdapter

from raincast.files import replacing
from raincast.quality import Summary, summarise
from raincast.scans import Field
from raincast.training import dataset
from raincast_service import tiles
from raincast_service.datasets.reading import read_file
from raincast_service.errors import RaincastError, UnreadableFile
from raincast_service.ingest import Beam, ReadSettings, Scan
from raincast_service.region.feed import Feed
from raincast_service.region.records import Frame
from raincast_service.tiles.scans import SUMMARY, pack, unpack_summary

FORMAT = 4  # part of every entry's name: raise it when the format or what a reader gives changes
WET_DBZ = 18  # about 0.5 mm/h


@dataclass(slots=True)
class CachedScan:
    """One scan, whose pixels are read when they are asked for."""

    advice: ClassVar[str]  # for a full disk
    time: int  # Unix seconds
    feed: Feed
    digest: int  # of the pixels
    offset: int  # of the pixels in `file`
    _: KW_ONLY
    beam: Beam | None = None
    file: str = ""
    source: Path = Path()  # the radar file

    @staticmethod
    def encode(scan: Scan) -> tuple[bytes, dict[str, Any]]:
        """The bytes to store, and the values of `digest` and of the fields that a subclass adds."""
        raise NotImplementedError


@dataclass(slots=True)
class QuantisedScan(CachedScan):
    """One byte per pixel, so that training can read a crop's rows alone."""

    advice = "Move --cache"

    @staticmethod
    def encode(scan: Scan) -> tuple[bytes, dict[str, Any]]:
        blob = dataset.pack(scan.dbz).tobytes()
        return blob, {"digest": zlib.crc32(blob)}

    @property
    def shape(self) -> tuple[int, int]:
        return self.feed.grid.shape

    def __getitem__(self, rows: slice) -> dataset.Bytes:
        (first, end, _), width = rows.indices(self.shape[0]), self.shape[1]
        start = self.offset + first * width
        return np.fromfile(self.file, np.uint8, (end - first) * width, offset=start).reshape(-1, width)


@dataclass(slots=True)
class ExactScan(CachedScan):
    """As the service stores it, so that scores equal a region's. It is pickled: use a private folder."""

    advice = "Set TMPDIR to a folder with room"
    frame: Frame
    wet_share: float  # of the grid
    repairs: Any = None  # of its clutter, once a feed has been replayed

    @staticmethod
    def encode(scan: Scan) -> tuple[bytes, dict[str, Any]]:
        frame, packed = pack(scan)
        wet_share = np.count_nonzero(scan.dbz >= WET_DBZ) / scan.dbz.size
        return pickle.dumps(packed), {"digest": int(frame.digest, 16), "frame": frame, "wet_share": wet_share}

    def _tiles(self) -> tiles.Tiles:
        with Path(self.file).open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)

    def pixels(self) -> Field:
        dbz = tiles.Layer.of(self._tiles(), self.feed.grid.shape).field()
        return self.repairs.apply(dbz) if self.repairs else dbz

    def believed(self) -> Field:
        return self.frame.believed(self.pixels())

    def summary(self) -> Summary:
        if self.repairs:
            return summarise(self.pixels(), self.feed.grid.pixel_km)
        return unpack_summary(self._tiles()[SUMMARY], self.feed.grid)


_adapter: Any = cache(TypeAdapter)  # making one takes longer than reading a small file


def read[S: CachedScan](
    kind: type[S], folder: Path, path: Path, settings: ReadSettings, time: datetime | None
) -> list[S]:
    """The scans of a file, from the cache unless the file or the way to read it has changed."""
    try:
        stat = path.stat()
    except OSError as error:
        raise UnreadableFile(f"{path}: {error.strerror}") from None
    key = FORMAT, kind, path.resolve(), stat.st_size, stat.st_mtime_ns, settings.model_dump_json(), time
    index = folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.json"
    pixels, listing = index.with_suffix(".scans"), _adapter(list[kind])  # type: ignore[valid-type]
    if pixels.exists() and index.exists():
        scans = listing.validate_json(index.read_bytes())
    else:
        scans = []
        try:
            with replacing(index) as new_index, replacing(pixels) as part, part.open("wb") as file:
                for scan in read_file(path, settings, time):
                    stamp, (blob, fields) = round(scan.time.timestamp()), kind.encode(scan)
                    scans.append(kind(stamp, Feed.of(scan), offset=file.tell(), beam=scan.beam, **fields))
                    file.write(blob)
                new_index.write_bytes(listing.dump_json(scans))
        except OSError as error:
            raise RaincastError(
                f"cannot keep the scans in {folder}: {error.strerror}. {kind.advice}"
            ) from None
    for cached in scans:  # not in the index, so that the folder can be moved
        cached.file, cached.source = str(pixels), path
    return scans
