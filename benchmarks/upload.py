"""Time from POST to 202 beside a bare read of the same file, and polls while uploads run.

    python benchmarks/upload.py FILES... [--set NAME=VALUE]

It starts its own service, which needs redis-server. No worker runs while it times, so a two-core host shows
the API alone. Each upload goes to an empty region, so that it is stored and not passed over as a repeat.
"""

import io
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import h5py
import httpx
import netCDF4
import numpy as np
import typer
from PIL import Image

from raincast_service.cli import storm
from raincast_service.cli.client import Client
from raincast_service.cli.reading import Files, SetOption, expand, parse_settings
from raincast_service.ingest import ReadSettings, read_scans
from raincast_service.ingest.odim import is_odim
from raincast_service.runtime.children import RAINCAST

TIME = datetime(2024, 6, 1, tzinfo=UTC)  # for files with none


def bare_reader(data: bytes, settings: ReadSettings) -> tuple[str, Callable[[], object]]:
    """The least that any reader has to do: open the file and read the field."""
    if data.startswith(b"\x89PNG"):
        return "Pillow", lambda: np.asarray(Image.open(io.BytesIO(data)))
    variable = next(read_scans(data, settings, TIME)).variable
    if data.startswith(b"\x89HDF"):
        with h5py.File(io.BytesIO(data)) as file:
            if is_odim(file):
                return "h5py", partial(read_odim, data)
    return "netCDF4", partial(read_netcdf, data, variable)


def read_odim(data: bytes) -> object:
    with h5py.File(io.BytesIO(data)) as file:
        return file["dataset1/data1/data"][:]


def read_netcdf(data: bytes, variable: str | None) -> object:
    with netCDF4.Dataset("bare", memory=data) as file:
        return file[variable][:]


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


@contextmanager
def running(*arguments: str) -> Iterator[None]:
    environment = os.environ | {"RAINCAST_REDIS_URL": "", "RAINCAST_MODEL": "persistence"}
    environment["RAINCAST_LOG_LEVEL"] = "ERROR"
    with subprocess.Popen([*RAINCAST, *arguments], env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def upload(http: httpx.Client, data: bytes) -> float:
    http.delete("/v1/regions/timed/frames").raise_for_status()
    post = partial(http.post, "/v1/regions/timed/frames", content=data, params={"time": TIME.isoformat()})
    return milliseconds(lambda: post().raise_for_status())


def poll(http: httpx.Client) -> float:
    time.sleep(0.002)
    return milliseconds(lambda: http.get("/v1/regions/polled/forecast").raise_for_status())


def main(files: Files, settings: SetOption = None, repeats: Annotated[int, typer.Option(min=1)] = 15) -> None:
    read_settings = parse_settings(ReadSettings, settings)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    connect = partial(httpx.Client, base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
    with (
        tempfile.TemporaryDirectory() as folder,
        running("serve", "--no-worker", "--port", str(port), "--data-dir", folder),
        connect() as http,
        connect() as poller,
        ThreadPoolExecutor(1) as background,
    ):
        polled = Client(http, "polled", patience_seconds=120)
        polled.amend_settings(storm.SETTINGS)
        for step, png in enumerate(storm.scans(2)):
            polled.post(png, TIME.replace(minute=5 * step))
        with running("worker", "--data-dir", folder):
            polled.wait()
        http.put("/v1/regions/timed", json=read_settings.model_dump(mode="json")).raise_for_status()

        idle = np.percentile([poll(poller) for _ in range(500)], [50, 99])
        print(
            f"Medians of {repeats}, in ms. With no upload a poll takes {idle[0]:.1f} (p99 {idle[1]:.1f}).\n"
        )
        print(
            "| File | Bare read | POST to 202 | 2x + 20 ms | Met | Poll meanwhile | p99 |\n|---"
            + "|---" * 6
            + "|"
        )
        for path in expand(files):
            data = path.read_bytes()
            library, read = bare_reader(data, read_settings)
            upload(http, data)  # warms the decoder
            bare, posted = np.median(
                [(milliseconds(read), upload(http, data)) for _ in range(repeats)], axis=0
            )
            uploads, polls = [background.submit(upload, http, data) for _ in range(repeats)], [poll(poller)]
            while not uploads[-1].done():
                polls.append(poll(poller))
            uploads[-1].result()
            target, busy = 2 * bare + 20, np.percentile(polls, [50, 99])
            print(
                f"| {path.name} | {bare:.1f} ({library}) | {posted:.1f} | {target:.1f} "
                f"| {'yes' if posted <= target else 'no'} | {busy[0]:.1f} | {busy[1]:.1f} |"
            )


if __name__ == "__main__":
    typer.run(main)
