"""From an uploaded file to frames ready to store. This runs in a child process."""

import io
import pickle
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import zstandard

from raincast.quality import ClutterMap, Repairs
from raincast.scans import HISTORY
from raincast_service.errors import RaincastError, UnreadableFile
from raincast_service.ingest import Scan, read_scans
from raincast_service.region.feed import Feed
from raincast_service.region.records import ClutterRecord, Frame
from raincast_service.region.state import MAX_FRAMES, Region
from raincast_service.tiles import Tiles, compress, decompress
from raincast_service.tiles.scans import pack
from raincast_service.totals.rules.accumulations import MAX_WAITING

MAX_AHEAD_SECONDS = 300
# A file's last ten scans are held unpacked while it is read. This limits the earlier ones held with them.
MAX_WAITING_PIXELS = 2**26


class FutureScan(RaincastError):
    """A scan is dated in the future. It would stay the newest, and block new forecasts until then."""


@dataclass
class Intake:
    feed: Feed
    times: list[int]  # of every scan in the file
    scans: list[tuple[Frame, Tiles]]  # those that the region may have a use for
    # The new clutter map, if the file changed it, and the map that was stored before.
    clutter: tuple[ClutterRecord, bytes] | None = None
    old_clutter: ClutterRecord | None = None


def take_in(
    path: Path,
    region: Region,
    given_time: datetime | None,
    stored_clutter: bytes | None = None,
    copy: Path | None = None,
) -> Intake:
    """Decode and pack a file's scans. With `copy`, also save them there for the archive's `read_copy`."""
    feed, times = None, []
    reach = cache(region.reach)
    newest: deque[tuple[Scan, Repairs | None]] = deque()
    verifying: deque[tuple[Frame, Tiles]] = deque(maxlen=MAX_FRAMES - HISTORY)
    clutter = known = ClutterMap.from_bytes(decompress(stored_clutter)) if stored_clutter else None

    def verifies(scan: Scan) -> bool:
        return region.settled <= round(scan.time.timestamp()) <= reach()

    scans = read_scans(path.read_bytes(), region.settings, given_time)
    for scan in write_copy(scans, copy) if copy else scans:
        own = Feed.of(scan)
        feed = feed or own
        (region.feed or feed).check(own, region.name)
        times.append(round(scan.time.timestamp()))
        if times[-1] > time.time() + MAX_AHEAD_SECONDS:
            raise FutureScan(
                f"the scan's time, {scan.time:%FT%TZ}, is in the future: it is now "
                f"{datetime.now(UTC):%FT%TZ}, and a scan may be {MAX_AHEAD_SECONDS} s ahead. "
                "Check the sender's clock and time zone"
            )
        clutter, repairs = region.clean(clutter, scan.dbz, times[-1], scan.grid, scan.beam)
        newest.append((scan, repairs))
        room = HISTORY + min(MAX_WAITING, MAX_WAITING_PIXELS // scan.dbz.size)
        if len(newest) > room and verifies((old := newest.popleft())[0]):
            verifying.append(pack(*old))
    if feed is None or clutter is None:
        raise UnreadableFile("the file holds no scan")
    wanted = (
        pack(scan, repairs)
        for place, (scan, repairs) in enumerate(newest, -len(newest))
        if place >= -HISTORY or verifies(scan) or region.totals.awaits(round(scan.time.timestamp()))
    )
    intake = Intake(feed, times, [*verifying, *wanted], old_clutter=region.clutter)
    if clutter is not known:
        intake.clutter = ClutterRecord(pixels=int(clutter.clutter.sum())), compress(clutter.to_bytes())
    return intake


def write_copy(scans: Iterable[Scan], path: Path) -> Iterator[Scan]:
    """Passes the scans on, and keeps them in a private file so that they need not be decoded again."""
    with zstandard.open(path, "wb", zstandard.ZstdCompressor(level=-5)) as file:
        for scan in scans:
            pickle.dump(scan, file)
            yield scan


def read_copy(path: Path) -> Iterator[Scan]:
    with io.BufferedReader(zstandard.open(path, "rb")) as file:
        while file.peek(1):
            yield pickle.load(file)
