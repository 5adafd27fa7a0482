"""What rain gauges add to a worker's jobs and to a poll, on 900x900 pixels, in ms of processor time.

    python benchmarks/gauge_jobs.py

Every gauge has a day of hourly readings, and then reports with each scan. The regions hold 45 minutes of
rain, and `gauges.py` times the fit to a whole day. Jobs are medians of the last five, taken in turn.
"""

import io
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import events
import numpy as np
import psutil
from PIL import Image
from pyproj import Transformer
from rig import START, Rig, feed, paved, service

from raincast import MARSHALL_PALMER
from raincast_service.client.api import Client

SHAPE = 900, 900
COUNTS = 0, 1142, 11420
SCANS, TIMED, POLLS = 10, 5, 1000


class Gauges:
    """At random pixels. They catch about a third more than the radar shows."""

    def __init__(self, count: int, client: Client) -> None:
        self._random = np.random.default_rng(0)
        self._pixels = rows, cols = tuple(self._random.integers(0, SHAPE[0], (2, count)))
        settings = client.settings()
        west, _, _, north = settings["bounds"]
        to_degrees = Transformer.from_crs(settings["crs"], "EPSG:4326", always_xy=True)
        lons, lats = to_degrees.transform(west + 1000 * (cols + 0.5), north - 1000 * (rows + 0.5))
        self._names = [
            f"{n},{lat:.4f},{lon:.4f}" for n, (lat, lon) in enumerate(zip(lats, lons, strict=True))
        ]

    def table(self, steps: range, minutes: int = 5) -> bytes:
        lines = ["id,lat,lon,time,minutes,depth_mm"]
        for step in steps:
            dbz = np.asarray(Image.open(io.BytesIO(paved(SHAPE)[step % SCANS])))[self._pixels] / 2 - 32
            depths = (
                MARSHALL_PALMER.rain_rate(dbz) * minutes / 60 * self._random.lognormal(0.3, 0.2, dbz.size)
            )
            period = f"{(START + timedelta(minutes=5 * step)).isoformat()},{minutes}"
            lines += (f"{name},{period},{mm:.1f}" for name, mm in zip(self._names, depths, strict=True))
        return "\n".join(lines).encode()


def cost_ms(process: psutil.Process, rig: Rig, action: Callable[[], object]) -> float:
    before = sum(process.cpu_times()[:2])
    action()
    rig.drain()
    return 1000 * (sum(process.cpu_times()[:2]) - before)


def poll_ms(rig: Rig, name: str) -> float:
    """Of different pixels of one tile, once the API holds that tile."""

    def poll(pixels: range) -> None:
        for pixel in pixels:
            row, col = divmod(pixel, 100)
            rig.http.get(f"/v1/regions/{name}/point?row={60 + row}&col={col}").raise_for_status()

    poll(range(POLLS, POLLS + 5))
    time.sleep(1)
    rig.settle()
    return cost_ms(rig.api, rig, partial(poll, range(POLLS))) / POLLS


def stored_kb(rig: Rig, name: str, kind: str) -> str:
    sizes = [rig.redis.memory_usage(key, 0) for key in rig.redis.scan_iter(f"*:{name}:gauges:{kind}*")]
    return f"{max(sizes, default=0) / 1000:.0f}"


def main() -> None:
    with service() as rig, rig.worker() as worker:
        clients = {count: rig.region(str(count), SHAPE) for count in COUNTS}
        gauges = {count: Gauges(count, clients[count]) for count in COUNTS if count}
        for count, client in clients.items():
            if count:
                client.add_readings(gauges[count].table(range(-24 * 12, 1, 12), minutes=60))
                client.add_readings(gauges[count].table(range(1, SCANS - TIMED)))
            feed(client, paved(SHAPE), range(SCANS - TIMED))
            rig.drain()
        scans, uploads = defaultdict(list), defaultdict(lambda: [0.0] * TIMED)
        for number, step in enumerate(range(SCANS - TIMED, SCANS)):
            for count, client in clients.items():
                scans[count].append(cost_ms(worker, rig, partial(feed, client, paved(SHAPE), [step])))
                if count:
                    upload = partial(client.add_readings, gauges[count].table(range(step, step + 1)))
                    uploads[count][number] = cost_ms(worker, rig, upload)
        kinds = "readings", "report", "correction", "factor"
        events.print_table(
            [
                "Gauges",
                "A scan's job",
                "An upload's job",
                "A poll",
                *(f"Largest {kind}, kB" for kind in kinds),
            ],
            [
                [
                    f"{count:,}",
                    f"{np.median(scans[count]):.0f} ({np.median(np.divide(scans[count], scans[0])):.2f}x)",
                    f"{np.median(uploads[count]):.0f}",
                    f"{poll_ms(rig, str(count)):.2f}",
                    *(stored_kb(rig, str(count), kind) for kind in kinds),
                ]
                for count in COUNTS
            ],
        )


if __name__ == "__main__":
    main()
