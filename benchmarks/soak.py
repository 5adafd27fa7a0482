"""Memory over a long feed, then the time to recover from kill -9.

    python benchmarks/soak.py [--scans 2000] [--side 32] [--leads 2] [--model WEIGHTS]

Every scan gets its forecast and a poll. The small grid, the few leads and the baseline in place of the
network only save time. The region's figures are Redis's MEMORY USAGE; the others are resident sizes.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil
import typer
from events import print_table
from rig import Rig, feed, milliseconds, paved, service, until

from raincast_service.store.regions import key


def memory(rig: Rig, worker: psutil.Process, scans: int, side: int, leads: int) -> Iterator[list[str]]:
    shape = side, side
    client, server = rig.region("long", shape, leads=leads), rig.redis_process()
    decoders = [child for child in rig.api.children() if child != server]

    def row(name: str) -> list[str]:
        sizes = {
            part: rig.redis.memory_usage(part, samples=0) for part in rig.redis.keys("raincast:region:*")
        }
        scores = sizes.pop(key("long", "scores").encode(), 0)
        groups = [server], [rig.api], decoders, [worker]
        resident = [f"{sum(one.memory_info().rss for one in group) / 1e6:.0f}" for group in groups]
        return [name, f"{sum(sizes.values()) / 1000:.0f}", f"{scores / 1000:.0f}", *resident]

    for step in range(scans):
        feed(client, paved(shape), [step])
        client.get("/point?row=9&col=9")
        rig.drain(0.001)
        if (step + 1) % (scans // 5) == 0:
            yield row(f"{step + 1:,}")
    rig.http.delete("/v1/regions/long").raise_for_status()
    yield row("Deleted")


def recovery() -> Iterator[list[str]]:
    shape = 256, 256
    with tempfile.TemporaryDirectory() as folder, (rig := Rig(folder)).http:

        def interrupt(step: int, victims: list[psutil.Process]) -> None:
            feed(client, paved(shape), [step])
            until(lambda: b'"owner":"' in rig.redis.get(key("hit", "state")), 0.001)
            for victim in victims:
                with suppress(psutil.NoSuchProcess):
                    victim.kill()

        def restart() -> float:
            started = time.perf_counter()
            with rig.serve():
                rig.drain()
                assert client.get("/forecast")["frames_used"] == 4
                return time.perf_counter() - started

        with rig.serve() as api:
            client = rig.region("hit", shape)
            feed(client, paved(shape), range(2))
            rig.drain()
            interrupt(2, [rig.redis_process()])
            yield ["Redis", f"{milliseconds(rig.drain) / 1000:.1f}"]
            interrupt(3, [api, *api.children()])
        yield ["API, worker and Redis, with `serve` started again at once", f"{restart():.1f}"]


def main(scans: int = 2000, side: int = 32, leads: int = 2, model: str = "extrapolation") -> None:
    with service() as rig, rig.worker(model) as worker:
        heads = [
            "Scans",
            "Region, kB",
            "Its scores, kB",
            "Redis, MB",
            "API, MB",
            "Decoders, MB",
            "Worker, MB",
        ]
        print_table(heads, memory(rig, worker, scans, side, leads))
    print_table(["Killed in mid-job", "Seconds until it is forecast and scored"], recovery())


if __name__ == "__main__":
    typer.run(main)
