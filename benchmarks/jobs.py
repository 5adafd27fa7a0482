"""A worker's job beside Nowcaster.forecast alone, on the same scans and one thread.

    python benchmarks/jobs.py [EVENT.nc...] [--archive]

Each event needs 16 scans. The demo's storm on 256x256 is always timed. The figures are medians of the last
five jobs, which each score ten earlier forecasts. With --archive, scans and forecasts are also kept on disk.
"""

import io
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import events
import numpy as np
import torch
import typer
from PIL import Image
from rig import Rig, as_png, feed, milliseconds, paved, service

from raincast import Nowcaster
from raincast_service.runtime.memory import keep_freed_memory

SCANS, TIMED = 16, 5


def row(rig: Rig, nowcaster: Nowcaster, name: str, scans: list[bytes]) -> list[str]:
    stored = np.stack([Image.open(io.BytesIO(scan)) for scan in scans])
    dbz = np.where(stored == 255, np.nan, stored / 2 - 32).astype(np.float32)
    client, times = rig.region(name, dbz.shape[1:]), []
    feed(client, scans, [0])
    with rig.http.stream("GET", f"/v1/regions/{name}/events") as stream:
        forecasts = (line for line in stream.iter_lines() if line == "event: forecast")
        for step in range(1, SCANS):
            before = rig.redis.info("persistence")["aof_current_size"]
            feed(client, scans, [step])
            start = time.perf_counter()
            visible = milliseconds(partial(next, forecasts))
            rig.drain(0.002)
            whole = (time.perf_counter() - start) * 1000
            written = rig.redis.info("persistence")["aof_current_size"] - before
            if step >= SCANS - TIMED:
                alone = milliseconds(partial(nowcaster.forecast, dbz[: step + 1], step_minutes=5, pixel_km=1))
                times.append([alone, visible, whole, written])
    alone, visible, whole, written = np.median(times, axis=0)
    ratios = [f"{ms:.0f} ({ms / alone:.2f}x)" for ms in (visible, whole)]
    return [name, "x".join(map(str, dbz.shape[1:])), f"{alone:.0f}", *ratios, f"{written / 1e6:.2f}"]


def main(files: Annotated[list[Path] | None, typer.Argument()] = None, archive: bool = False) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()  # as in the worker, so that the forecast alone is at its fastest too
    feeds = {"storm": paved((256, 256))}
    for event in (events.read(path, SCANS) for path in files or []):
        stored = np.nan_to_num((event.dbz.clip(-32, 95) + 32) * 2, nan=255).round().astype(np.uint8)
        feeds[event.network] = list(map(as_png, stored))
    nowcaster = Nowcaster.load()
    with service(archive=archive) as rig, rig.worker():
        heads = ["Radar", "Grid", "Forecast alone, ms", "202 to visible, ms", "Whole job, ms", "Written, MB"]
        events.print_table(heads, (row(rig, nowcaster, name, scans) for name, scans in feeds.items()))


if __name__ == "__main__":
    typer.run(main)
