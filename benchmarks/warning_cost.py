"""What 500 catchments of 16x16 pixels add to a job on 512x512.

    python benchmarks/warning_cost.py [EVENT.nc...]

Each event needs 16 scans of 512x512. Dry weather is always timed, with and without specks of 10 dBZ.
Regions with and without places get the same scans in turn. The figures are the worker's processor time, as
the mean of the last four jobs.
"""

from itertools import product
from pathlib import Path
from typing import Annotated

import events
import numpy as np
import psutil
import typer
from rig import Rig, as_png, feed, service

from raincast_service.client.api import Client
from raincast_service.geo.grid import Grid

SHAPE, SIDE, PLACES = (512, 512), 16, 500
SCANS, TIMED = 16, 4
DEPTHS_MM = (20, 5)  # within 60 minutes, at a chance of 0.4


def add_squares(
    client: Client, corners: list[tuple[int, int]], rules: list[tuple[float, int, float]]
) -> None:
    grid = Grid.model_validate(client.get("/frames")["grid"])
    features = []
    for top, left in corners:
        rows, cols = np.array([[0, 0, 1, 1, 0], [0, 1, 1, 0, 0]]) * SIDE + [[top], [left]] - 0.5
        ring = np.column_stack(grid.lats_lons(rows, cols)[::-1]).tolist()
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "id": f"{top}-{left}", "geometry": geometry})
    named = [dict(zip(("depth_mm", "minutes", "chance"), rule, strict=True)) for rule in rules]
    client.add_places({"type": "FeatureCollection", "features": features, "rules": named})


def watch(client: Client, depth_mm: float) -> None:
    """Squares in a chequerboard, so that every tile has some."""
    corners = product(range(0, SHAPE[0], SIDE), range(0, SHAPE[1], SIDE))
    add_squares(client, [one for one in corners if sum(one) // SIDE % 2][:PLACES], [(depth_mm, 60, 0.4)])


def row(rig: Rig, worker: psutil.Process, name: str, scans: list[bytes]) -> list[str]:
    clients = [rig.region(f"{name}-{depth}", SHAPE) for depth in (0, *DEPTHS_MM)]
    for client in clients:
        feed(client, scans, range(2))
    for client, depth in zip(clients[1:], DEPTHS_MM, strict=True):
        watch(client, depth)
    for client in clients:
        feed(client, scans, range(2, SCANS - TIMED - 1))
    rig.drain()
    ms = np.zeros((TIMED + 1, len(clients)))
    for step, (number, client) in product(range(TIMED + 1), enumerate(clients)):
        before = sum(worker.cpu_times()[:2])
        feed(client, scans, [SCANS - TIMED - 1 + step])
        rig.drain()
        ms[step, number] = (sum(worker.cpu_times()[:2]) - before) * 1000
    alone, *watched = ms[1:].mean(0)
    cells = [
        f"{one - alone:+.0f} ({one / alone - 1:+.0%}), {len(client.get('/warnings')['warnings'])} warnings"
        for one, client in zip(watched, clients[1:], strict=True)
    ]
    return [name, f"{alone:.0f}", *cells]


def main(files: Annotated[list[Path] | None, typer.Argument()] = None) -> None:
    specks = np.random.default_rng(0).random((SCANS, *SHAPE)) < 0.0005
    feeds = {"dry": [as_png(np.zeros(SHAPE, np.uint8))], "specks": list(map(as_png, specks * np.uint8(84)))}
    for event in map(events.read, files or []):
        stored = np.nan_to_num((event.dbz.clip(-32, 95) + 32) * 2, nan=255).round().astype(np.uint8)
        first = (len(stored) - SCANS) // 2
        feeds[event.network] = list(map(as_png, stored[first : first + SCANS]))
    with service() as rig, rig.worker() as worker:
        heads = ["Weather", "Job with no places, ms", *(f"Rule of {depth} mm, ms" for depth in DEPTHS_MM)]
        events.print_table(heads, (row(rig, worker, name, scans) for name, scans in feeds.items()))


if __name__ == "__main__":
    typer.run(main)
