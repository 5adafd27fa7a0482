"""What is not believed of a scan and why: in words for `status`, and as a layer of the map."""

from datetime import datetime

import numpy as np
from pydantic import BaseModel, Field

from raincast.quality import CODES, FAULTS, Fault
from raincast_service import tiles
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.values import Figure
from raincast_service.region.records import Frame, utc
from raincast_service.region.state import Region
from raincast_service.store.regions import key
from raincast_service.tiles import scans


class DoubtInfo(BaseModel):
    fault: Fault
    reason: str = Field(description="That fault, in words.")
    share: Figure = Field(description="Of the grid.")
    since: datetime | None = Field(
        description="The first of the scans in a row that have had it. Null for clutter."
    )


def doubts_of(region: Region) -> list[DoubtInfo]:
    """Of the newest scan, the widest first."""
    found = [
        DoubtInfo(fault=fault, reason=FAULTS[fault], share=doubt.share, since=utc(doubt.since))
        for frame in region.frames[-1:]
        for fault, doubt in frame.doubts.items()
    ]
    if region.clutter and region.clutter.pixels:
        share = region.clutter.pixels / np.prod(region.grid.shape)
        found.append(DoubtInfo(fault="clutter", reason=FAULTS["clutter"], share=share, since=None))
    return sorted(found, key=lambda doubt: -(doubt.share or 0))


async def read_tiles(frame: Frame, snapshot: Snapshot, tile_ids: list[tiles.TileId]) -> list[bytes]:
    """Each pixel's fault as its number in `CODES`, and 0 where it is believed."""
    region, blobs = snapshot.region, []
    stack = key(region.name, frame.stack)
    repairs = await snapshot.store.redis.hget(stack, scans.REPAIRS) if frame.repaired else None
    for tile_id, clutter in zip(tile_ids, scans.repairs_on(repairs, tile_ids), strict=True):
        rows, cols = tiles.window_of(tile_id, region.grid.shape)
        codes = np.zeros((rows.stop - rows.start, cols.stop - cols.start), np.float32)
        codes[clutter["row"], clutter["col"]] = CODES["clutter"]
        for fault, doubt in frame.doubts.items():
            codes[doubt.blocks.pixels(codes.shape, rows.start, cols.start)] = CODES[fault]
        blobs.append(tiles.compress(codes.tobytes(), quick=True))
    return blobs
