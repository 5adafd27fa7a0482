"""Peak memory of a process that loads the model, holds ten scans and forecasts once.

    python benchmarks/memory.py EVENT.nc 1024 1024

The event is repeated side by side, or cut, to that many rows and columns.
"""

import argparse
import resource
import time
from pathlib import Path

import events
import numpy as np

from raincast import Nowcaster
from raincast.scans import HISTORY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("event", type=Path)
    parser.add_argument("shape", type=int, nargs=2)
    args = parser.parse_args()
    _, dbz, step_minutes, pixel_km = events.read(args.event, HISTORY)
    for axis, size in enumerate(args.shape, 1):
        dbz = dbz.take(np.arange(size), axis, mode="wrap")
    nowcaster = Nowcaster.load(device="cpu")

    def report(stage: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{stage}: {time.perf_counter() - start:.1f} s so far, peak {peak:.2f} GB")

    start = time.perf_counter()
    forecast = nowcaster.forecast(dbz, step_minutes=step_minutes, pixel_km=pixel_km)
    report("forecast")
    forecast.probability(2)
    forecast.accumulation()
    report("with a probability and the accumulation")


if __name__ == "__main__":
    main()
