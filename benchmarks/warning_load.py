"""What 1,000 places of five rules add to a job, in processor time and in the worker's peak memory.

    python benchmarks/warning_load.py EVENT.nc

The event needs 12 scans of 512x512, of which the wettest run is used. The places are squares of 16x16
pixels, which cover nearly all of the grid. A worker of its own runs each region, with and without them.
"""

import re
from itertools import product
from pathlib import Path

import events
import numpy as np
import typer
from rig import as_png, feed, service
from warning_cost import SHAPE, SIDE, add_squares

SCANS, TIMED = 12, 3
RULES = [(8, 10, 0.3), (10, 30, 0.4), (20, 60, 0.4), (30, 60, 0.3), (40, 180, 0.4)]
SIZES = [(20, 10), (100, 24)]  # members and leads


def measure(scans: list[bytes], members: int, leads: int, *, watched: bool) -> tuple[float, float, int]:
    """The seconds of a job, the worker's peak in MB, and the warnings in force."""
    with service() as rig:
        client = rig.region("r", SHAPE, members=members, leads=leads)
        feed(client, scans, range(SCANS - TIMED - 1))
        if watched:
            corners = list(product(range(0, SHAPE[0], SIDE), range(0, SHAPE[1], SIDE)))
            add_squares(client, corners[:1000], RULES)
        with rig.worker() as worker:
            rig.drain(0.1)
            seconds = []
            for step in range(SCANS - TIMED - 1, SCANS):
                before = sum(worker.cpu_times()[:2])
                feed(client, scans, [step])
                rig.drain(0.1)
                seconds.append(sum(worker.cpu_times()[:2]) - before)
            (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
        return float(np.mean(seconds[1:])), int(peak_kb) / 1000, len(client.get("/warnings")["warnings"])


def main(file: Path) -> None:
    stored = np.nan_to_num((events.read(file).dbz.clip(-32, 95) + 32) * 2, nan=255).round().astype(np.uint8)
    wetness = ((stored > 124) & (stored < 255)).sum((1, 2))  # pixels of over 30 dBZ
    first = np.convolve(wetness, np.ones(SCANS), "valid").argmax()
    scans = list(map(as_png, stored[first : first + SCANS]))

    def row(members: int, leads: int) -> list[str]:
        (alone, alone_mb, _), (seconds, mb, count) = (
            measure(scans, members, leads, watched=watched) for watched in (False, True)
        )
        added = f"+{seconds - alone:.2f} s, {mb - alone_mb:+.0f} MB"
        return [str(members), str(leads), f"{alone:.2f} s, {alone_mb:.0f} MB", added, str(count)]

    heads = ["Members", "Leads", "Job with no places", "The places add", "Warnings"]
    events.print_table(heads, (row(*size) for size in SIZES))


if __name__ == "__main__":
    typer.run(main)
