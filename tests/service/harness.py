"""Real processes for the service's tests, and radar files whose future is known."""

import io
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import netCDF4
import numpy as np
import xarray as xr
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from scores.categorical import ThresholdEventOperator

RAINCAST = [sys.executable, "-m", "raincast_service"]
START = datetime(2024, 6, 1, 23, 40, tzinfo=UTC)  # so that most feeds cross midnight
SHAPE = (48, 144)  # wider than one tile
SPEED = 3  # columns per step
PNG_SETTINGS = {"quantity": "reflectivity", "pixel_km": 1, "png": {"gain": 0.5, "offset": -32, "nodata": 255}}


def at(step, seconds=0):
    return START + timedelta(seconds=300 * step + seconds)


def iso(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def shower(step, shape=SHAPE):
    """mm/h: three cells that move east by SPEED columns a step. The strongest is on row 20."""
    rows, cols = np.indices(shape)
    rate = sum(
        peak * np.exp(-((rows - row) ** 2 + (cols - col - SPEED * step) ** 2) / (2 * size**2))
        for peak, row, col, size in [(40, 20, 24, 4), (8, 33, 34, 5), (4, 10, 40, 3)]
    )
    return np.where(rate < 0.1, 0, rate.round(1)).astype(np.float32)


def netcdf(fields, times, units="mm/h"):
    """CF NetCDF on 0.01 degree pixels, whose north-west one is centred on 1 N, 10 E."""
    fields = np.asarray(fields, np.float32)
    file = netCDF4.Dataset("memory", "w", format="NETCDF3_CLASSIC", memory=1000)
    axes = {
        "time": ([moment.timestamp() for moment in times], "seconds since 1970-01-01"),
        "lat": (1 - 0.01 * np.arange(fields.shape[1]), "degrees_north"),
        "lon": (10 + 0.01 * np.arange(fields.shape[2]), "degrees_east"),
    }
    for name, (values, axis_units) in axes.items():
        file.createDimension(name, len(values))
        file.createVariable(name, "f8", (name,)).units = axis_units
        file[name][:] = values
    variable = file.createVariable("reflectivity" if units == "dBZ" else "rain_rate", "f4", tuple(axes))
    variable.units = units
    variable[:] = fields
    return bytes(file.close())


def png(dbz):
    file = io.BytesIO()
    Image.fromarray(np.nan_to_num((dbz + 32) * 2, nan=255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def until(probe, seconds=120):
    """The first true value of `probe`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := probe():
                return found
        time.sleep(0.02)
    raise TimeoutError("the awaited state never came")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAINCAST_")}
    chosen = {f"RAINCAST_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | {"OMP_NUM_THREADS": "1"} | chosen


def run(*arguments, **settings):
    command = [*RAINCAST, *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=600)


class Service:
    """`raincast serve`, as a user starts it."""

    def __init__(self, *options, port=None, stderr=None, **settings):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        command = [*RAINCAST, "serve", "--port", str(self.port), *map(str, options)]
        self.process = subprocess.Popen(command, env=environment(**settings), stderr=stderr)
        self._probe = "/healthz" if "--no-worker" in options else "/readyz"

    def __enter__(self):
        try:
            until(lambda: self.process.poll() is not None or self.http.get(self._probe).is_success)
            assert self.process.poll() is None, "raincast serve ended"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(120)

    def region(self, name):
        return RegionClient(self.http, name)

    def metric(self, name, **labels):
        """The first sample that has these labels, if any does."""
        for family in text_string_to_metric_families(self.http.get("/metrics").raise_for_status().text):
            for sample in family.samples:
                if sample.name == f"raincast_{name}" and labels.items() <= sample.labels.items():
                    return sample.value
        return None


class RegionClient:
    def __init__(self, http, name):
        self.http, self.name, self.path = http, name, f"/v1/regions/{name}"

    def put(self, **settings):
        return self.http.put(self.path, json=settings).raise_for_status().json()

    def post(self, data, **params):
        return self.http.post(f"{self.path}/frames", content=data, params=params)

    def send(self, step, field=None, seconds=0, wait=True):
        reply = self.post(netcdf([shower(step) if field is None else field], [at(step, seconds)]))
        assert reply.status_code == 202, reply.text
        if wait:
            self.wait()
        return reply.json()

    def feed(self, steps, wait=True):
        for step in steps:
            self.send(step, wait=wait)

    def wait(self):
        until(lambda: not self.json("status")["pending"])
        status = self.json("status")
        assert status["failure"] is None
        return status

    def get(self, route, headers=None, **params):
        return self.http.get(f"{self.path}/{route}", params=params or None, headers=headers)

    def json(self, route, **params):
        return self.get(route, **params).raise_for_status().json()

    def frames(self):
        """Without the region's name, to compare with another's."""
        return self.get("frames").text.replace(self.path, "")

    def query(self, route, body, **params):
        return self.http.post(f"{self.path}/{route}", json=body, params=params)

    def image(self, url):
        return Image.open(io.BytesIO(self.http.get(url).raise_for_status().content))

    def dataset(self, route="forecast.nc", **params):
        file = netCDF4.Dataset("memory", memory=self.get(route, **params).raise_for_status().content)
        return xr.load_dataset(xr.backends.NetCDF4DataStore(file))

    def counts(self, method="model", **params):
        """(hits, misses, false alarms, correct negatives) by threshold and lead in minutes."""
        names = ("hits", "misses", "false_alarms", "correct_negatives")
        return {
            (row["threshold_mm_h"], row["lead_minutes"]): [row[name] for name in names]
            for row in self.json("scores", **params)["scores"]
            if row["method"] == method
        }


def recount(pairs, thresholds=(0.5, 2, 5, 10, 30)):
    """What `RegionClient.counts` should be for (lead minutes, forecast, truth), by the `scores` package."""
    totals = {}
    for lead, forecast, truth in pairs:
        fields = xr.DataArray(np.nan_to_num(np.asarray(forecast))), xr.DataArray(np.asarray(truth))
        for mm_h in thresholds:
            table = (
                ThresholdEventOperator().make_contingency_manager(*fields, event_threshold=mm_h).get_counts()
            )
            counts = [int(table[f"{name}_count"]) for name in ("tp", "fn", "fp", "tn")]
            totals[mm_h, lead] = np.add(totals.get((mm_h, lead), 0), counts).tolist()
    return totals


def refusal(reply, status):
    """The `detail` of a problem document with that status."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), (
        reply.text
    )
    assert reply.json()["status"] == status
    return reply.json()["detail"]
