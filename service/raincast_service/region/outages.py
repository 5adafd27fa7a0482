"""Where rain vanished at once and stayed away.

Forecasts believe that from its fourth scan. But it is most likely an outage that is stored as dry, so it
gives no all-clear until the radar shows that it works.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from raincast.quality import Summary
from raincast_service.region.blocks import Blocks
from raincast_service.region.buffer import Summaries
from raincast_service.region.records import Frame

MAX_SECONDS = 12 * 3600  # a night; a radar that comes back in dry weather may never show it
MAX_OUTAGES = 16  # the newest are kept
SHARE = 0.25  # of the rain: less is left in an outage, and so much of what was lost ends it


class Outage(BaseModel):
    since: int
    blocks: Blocks
    rain: float  # the sum of `Summary.rain` over the blocks that ends it
    blank: bool  # it has no speck, so any echo ends it

    def ended_by(self, time: int, scan: Summary) -> bool:
        mask = self.blocks.mask
        alive = np.nansum(scan.rain[mask]) >= self.rain or (self.blank and _has_echo(scan, self.blocks))
        return time > self.since and bool(alive or time > self.since + MAX_SECONDS)


def follow(outages: Sequence[Outage], frames: Sequence[Frame], summaries: Summaries) -> list[Outage]:
    """Those that go on after a region's judged frames, with any that began among them."""
    going = list(outages)
    for before, frame in pairwise(frame for frame in frames if not frame.missing):
        if going and not frame.fault:
            scan = summaries(frame)
            going = [outage for outage in going if not outage.ended_by(frame.time, scan)]
        if (blocks := frame.restart) and all(outage.since != frame.time for outage in going):
            was, now = (float(np.nansum(summaries(one).rain[blocks.mask])) for one in (before, frame))
            if now < SHARE * was:
                rain, blank = now + SHARE * (was - now), not _has_echo(summaries(frame), blocks)
                going.append(Outage(since=frame.time, blocks=blocks, rain=rain, blank=blank))
    return going[-MAX_OUTAGES:]


def extent(outages: Sequence[Outage]) -> Blocks:
    """Of one or more together."""
    mask = np.logical_or.reduce([outage.blocks.mask for outage in outages])
    return Blocks.of(mask, outages[0].blocks.side, outages[0].blocks.grid)


def _has_echo(scan: Summary, blocks: Blocks) -> bool:
    return bool(np.nansum(scan.roughness[blocks.mask]))
