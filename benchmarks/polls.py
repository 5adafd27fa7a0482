"""Requests a second under wrk, beside an empty FastAPI app on a uvicorn of its own with no access log.

    python benchmarks/polls.py [--seconds 1] [--rounds 3]

It needs wrk and redis-server. The region is 1226x760. The routes take turns, and each figure is a median.
"""

import sys
import time
from itertools import product
from pathlib import Path

import httpx
import numpy as np
import typer
from events import print_table
from fastapi import FastAPI
from rig import feed, free_port, paved, running, service, until, wrk

from raincast_service.products.series.pixels import BUSY_REQUESTS
from raincast_service.tiles import SIDE

SHAPE = (1226, 760)
PLACES = 30_000  # more than a round asks for, and new in each, so that no reply comes from the cache

empty = FastAPI()


@empty.get("/")
async def nothing() -> dict:
    return {}


def main(seconds: float = 1, rounds: int = 3) -> None:
    port, random = free_port(), np.random.default_rng(0)
    uvicorn = [sys.executable, "-m", "uvicorn", "polls:empty", "--app-dir", str(Path(__file__).parent)]
    with service() as rig, running(*uvicorn, "--port", str(port), "--no-access-log", "--log-level", "error"):
        client, base = rig.region("polled", SHAPE), "/v1/regions/polled"
        feed(client, paved(SHAPE), range(10))
        with rig.worker():
            client.wait()
        until(lambda: httpx.get(f"http://127.0.0.1:{port}", trust_env=False))
        tile = client.get("/forecast")["leads"][0]["tiles"].format(z=7, x=67, y=42)

        def pixels(count: int) -> list[str]:
            return [f"{base}/point?row={row}&col={col}" for row, col in random.integers(0, SHAPE, (count, 2))]

        def places() -> list[str]:
            degrees = random.uniform((47, 5.5), (57, 14.5), (PLACES, 2))
            return [f"{base}/point?lat={lat:.4f}&lon={lon:.4f}" for lat, lon in degrees]

        # Once after each forecast, the API reads each busy block of 128x128 pixels and works out its ranges.
        before = rig.api.cpu_times()
        for row, col, n in product(*(range(0, size, SIDE) for size in SHAPE), range(BUSY_REQUESTS)):
            rig.http.get(f"{base}/point?row={row}&col={col + n}").raise_for_status()
        rig.settle()
        print(f"Reading every block took {sum(rig.api.cpu_times()[:2]) - sum(before[:2]):.1f} s of CPU.\n")
        cases = {
            "Empty app": (port, lambda: ["/"], ""),
            "`forecast`": (rig.port, lambda: [f"{base}/forecast"], "0.6"),
            "`point`, the same place": (rig.port, lambda: [f"{base}/point?lat=52&lon=10"], "0.3"),
            "`point`, a new row and col each time": (rig.port, lambda: pixels(PLACES), "0.28"),
            "`point`, a new lat and lon each time": (rig.port, places, "0.26"),
            "A cached tile": (rig.port, lambda: [tile], "0.5"),
            "`scores`": (rig.port, lambda: [f"{base}/scores"], ""),
            "`status`": (rig.port, lambda: [f"{base}/status"], ""),
            "`point?members=true`, a new place each time": (
                rig.port,
                lambda: [f"{path}&members=true" for path in pixels(PLACES)],
                "",
            ),
        }

        def measure(port: int, paths: list[str]) -> list[float]:
            rig.settle()
            with wrk(port, paths) as result:
                time.sleep(seconds)
            return [result["rate"], result["p99_ms"], result["errors"]]

        runs = np.array(
            [[measure(port, paths()) for port, paths, _ in cases.values()] for _ in range(rounds)]
        )
    rates, tails, _ = np.median(runs, axis=0).T
    print_table(
        ["Route", "Requests a second", "Ratio", "Target", "p99, ms", "Errors"],
        (
            [name, f"{rate:,.0f}", f"{rate / rates[0]:.2f}", cases[name][2], f"{tail:.1f}", f"{errors:.0f}"]
            for name, rate, tail, errors in zip(cases, rates, tails, runs[..., 2].sum(0), strict=True)
        ),
    )


if __name__ == "__main__":
    typer.run(main)
