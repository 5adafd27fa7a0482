"""Invented rain gauges under the synthetic storm. They catch more than it shows, and one is blocked."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

import numpy as np
from pyproj import Transformer

from raincast import MARSHALL_PALMER
from raincast_service.datasets import storm

CATCH = 1.3  # mm on the ground for each of the radar's
STEPS_PER_READING = 3
BLOCKED = "Old Lock"
SITES = {  # rows and columns of the storm's grid
    "Abbey Farm": (100, 72),
    "Beck Bridge": (92, 66),
    "Church End": (84, 82),
    "High Cross": (74, 96),
    "Kiln Lane": (104, 90),
    "Mill Race": (76, 118),
    BLOCKED: (90, 88),
    "Pump House": (90, 108),
}


def reports(times: Sequence[datetime]) -> Iterator[bytes | None]:
    """For each of the storm's scans, the CSV that the gauges send at its time, if they send any."""
    rows, cols = np.transpose(list(SITES.values()))
    west, _, _, north = storm.BOUNDS
    to_degrees = Transformer.from_crs(storm.CRS, "EPSG:4326")
    lats, lons = to_degrees.transform(west + 1000 * (cols + 0.5), north - 1000 * (rows + 0.5))
    rates = [MARSHALL_PALMER.rain_rate(dbz[rows, cols]) for dbz in storm.fields(len(times))]
    steps_mm = [(earlier + later) / 2 * storm.STEP_SECONDS / 3600 for earlier, later in pairwise(rates)]
    minutes = STEPS_PER_READING * storm.STEP_SECONDS // 60
    for step, time in enumerate(times):
        if step == 0 or step % STEPS_PER_READING:
            yield None
            continue
        caught_mm = CATCH * np.sum(steps_mm[step - STEPS_PER_READING : step], axis=0)
        lines = (
            f"{name},{lat:.4f},{lon:.4f},{time.isoformat()},{minutes},{0 if name == BLOCKED else mm:.1f}"
            for name, lat, lon, mm in zip(SITES, lats, lons, caught_mm, strict=True)
        )
        yield "\n".join(["id,lat,lon,time,minutes,depth_mm", *lines]).encode()
