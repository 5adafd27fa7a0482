"""What the rain so far adds to a region's memory in Redis, after a day of rain that never stops.

    python benchmarks/totals.py FILE... [--step-minutes 5]

The last 24 scans of the files, which are one event, are played forwards and backwards for 26 hours. To save
time, only the last 22 scans get whole jobs, which is enough to fill the region with forecasts.
"""

import asyncio
import time
from collections import deque
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import typer
from events import print_table
from rig import START, Rig, service

from raincast import Nowcaster
from raincast_service.forecasting.loaded import Models
from raincast_service.ingest import ReadSettings, Scan, read_scans
from raincast_service.region.feed import Feed
from raincast_service.settings import Settings
from raincast_service.store.intake import Intake
from raincast_service.store.jobs import Job
from raincast_service.store.regions import Store, connect, key
from raincast_service.tiles.scans import pack
from raincast_service.totals import job as totals
from raincast_service.worker.job import Attempt

LOOPED, HOURS, WHOLE_JOBS = 24, 26, 22


async def measure(rig: Rig, scans: list[Scan], step: timedelta) -> list[str]:
    settings = Settings(redis_url=f"unix://{rig.folder}/redis/socket")
    models, count = Models(Nowcaster.load(), settings), timedelta(hours=HOURS) // step
    period = scans[0].period_seconds and step.total_seconds()
    packed = [pack(replace(scan, period_seconds=period)) for scan in scans]

    def size(parts: set[str]) -> int:
        return sum(rig.redis.memory_usage(key("wet", part), samples=0) or 0 for part in parts)

    async with connect(settings) as redis:
        store, peak, seconds = Store(redis, 1), 0, []
        for number, (frame, tiles) in zip(range(count), cycle(packed + packed[-2:0:-1]), strict=False):
            frame = frame.model_copy(update={"time": round((START + number * step).timestamp())})
            region, _ = await store.add_scans(
                "wet", Intake(Feed.of(scans[0]), [frame.time], [(frame, tiles)])
            )
            start = time.process_time()
            await totals.count(store, region, models, partial(store.update, "wet"))
            seconds.append(time.process_time() - start)
            if number >= count - WHOLE_JOBS and region.job:
                await Attempt(store, models, Job(b"", "wet", region.job.id), "worker").run()
            if number * step > timedelta(hours=HOURS - 2):
                peak = max(peak, size(region.totals.stacks) + len(region.totals.model_dump_json()))
        region = await store.region("wet")
    rest, (rows, cols) = size(region.stacks - region.totals.stacks), region.grid.shape
    day = region.totals.steps(region.scoring.relation, frame.time - 86_400, frame.time)
    return [
        f"{rows}x{cols}",
        f"{np.mean([scan.dbz >= 5 for scan in scans]):.0%}",
        f"{sum(piece.end - piece.start for piece in day) / 3600:.1f}",
        f"{rest / rows / cols:.0f}",
        f"{peak / rows / cols:.1f} (+{peak / rest:.0%})",
        f"{np.median(seconds) * 1000:.0f}",
    ]


def main(files: list[Path], step_minutes: float = 5) -> None:
    scans = deque((scan for path in files for scan in read_scans(path.read_bytes(), ReadSettings())), LOOPED)
    heads = [
        "Grid",
        "Wet",
        "Hours counted",
        "Scans and forecasts, B/pixel",
        "Past at its peak",
        "Counting, ms",
    ]
    with service() as rig:
        print_table(heads, [asyncio.run(measure(rig, list(scans), timedelta(minutes=step_minutes)))])


if __name__ == "__main__":
    typer.run(main)
