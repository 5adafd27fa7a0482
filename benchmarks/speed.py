"""Time Nowcaster.forecast beside pysteps, in one run and on the same number of threads.

    python benchmarks/speed.py EVENT.nc EVENT.nc:128 [--threads 1] [--no-bfloat16]

FILE:SIDE takes the wettest square of that side. Times include motion, and are the best of several runs.
On one thread they are the process's CPU time, which other work on the machine hardly disturbs.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import events
import numpy as np
import rival
import torch
from threadpoolctl import threadpool_limits

from raincast import Nowcaster
from raincast.scans import HISTORY, Field


def seconds(work: Callable[[], object]) -> float:
    """The best of as many runs as fit in about three seconds."""
    timer = timeit.Timer(work, timer=time.process_time if torch.get_num_threads() == 1 else time.perf_counter)
    first = timer.timeit(1)
    return min([first, *timer.repeat(min(int(3 / first), 20), 1)])


def wettest(dbz: Field, side: int) -> Field:
    rows, cols = (range(0, size - side + 1, 32) for size in dbz.shape[1:])
    squares = (dbz[:, y : y + side, x : x + side] for y in rows for x in cols)
    return max(squares, key=lambda square: np.count_nonzero(square[-1] >= 18)).copy()


def row(nowcaster: Nowcaster, case: str) -> list[str]:
    name, _, side = case.partition(":")
    network, dbz, step_minutes, pixel_km = events.read(Path(name), HISTORY)
    dbz = wettest(dbz, int(side)) if side else dbz
    ours = seconds(partial(nowcaster.forecast, dbz, step_minutes=step_minutes, pixel_km=pixel_km))
    theirs = [seconds(partial(rival.forecast, method, dbz)) for method in ("extrapolation", "sprog")]
    about = [
        network,
        "x".join(map(str, dbz.shape[1:])),
        f"{(dbz[-1] >= 18).mean():.0%}",
        f"{ours * 1000:.0f}",
    ]
    return about + [f"{took * 1000:.0f} ({took / ours:.1f}x)" for took in theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", metavar="FILE[:SIDE]")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--bfloat16", action=argparse.BooleanOptionalAction)
    args = parser.parse_args()
    threadpool_limits(args.threads)
    torch.set_num_threads(args.threads)
    cv2.setNumThreads(args.threads)
    nowcaster = Nowcaster.load(device="cpu", bfloat16=args.bfloat16)
    heads = ["Radar", "Grid", "Wet", "raincast, ms", "Extrapolation, ms", "S-PROG, ms"]
    events.print_table(heads, (row(nowcaster, case) for case in args.cases))


if __name__ == "__main__":
    main()
