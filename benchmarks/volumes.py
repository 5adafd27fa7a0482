"""Polar volumes: their hourly depths beside rain gauges, and the time from POST to 202.

    python benchmarks/volumes.py gauges SWEEPS/ gauges.csv [--without ID]...
    python benchmarks/volumes.py upload FILES...

The sweeps are ODIM, 5 minutes apart. `upload` starts its own service, which needs redis-server.
"""

import asyncio
import gzip
import io
import tempfile
import warnings
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import typer
import xarray
from events import print_table
from pyproj import Geod
from rich.console import Console
from rig import milliseconds, service

from raincast import MARSHALL_PALMER, gauges
from raincast.forecasting.depth import depth_between
from raincast_service.datasets.cache import ExactScan
from raincast_service.datasets.decoding import Source
from raincast_service.evaluation.cases import Replay
from raincast_service.ingest import Grid, ReadSettings, read_scans
from raincast_service.region.settings import RegionSettings

FOLDS, REPEATS = 3, 15
app = typer.Typer()


def hourly(steps: pd.DataFrame) -> pd.DataFrame:
    """From (end of 5 minutes, gauge) mm. NaN unless the hour is whole."""
    return steps.resample("h", closed="right", label="right").sum(min_count=12)


def nearest_gates(paths: list[Path], sites: pd.DataFrame) -> pd.DataFrame:
    """(time, gauge) mm/h, with xradar alone."""
    rates = {}
    for path in paths:
        with xarray.open_dataset(path, engine="odim", group="sweep_0") as sweep:
            radar = (np.full(len(sites), sweep[name].item()) for name in ("longitude", "latitude"))
            azimuth, _, metres = Geod(ellps="WGS84").inv(*radar, sites.lon.to_numpy(), sites.lat.to_numpy())
            where = {"azimuth": xarray.DataArray(azimuth % 360), "range": xarray.DataArray(metres)}
            time = pd.Timestamp(sweep.time.min().item(), tz="UTC").round("5min")
            rates[time] = MARSHALL_PALMER.rain_rate(sweep.DBZH.sel(where, method="nearest"))
    return pd.DataFrame(rates, sites.index).T


def counted(paths: list[Path]) -> tuple[np.ndarray, pd.DatetimeIndex, Grid]:
    """The (step, y, x) mm that a region with no settings counts, and the ends of the steps."""
    with tempfile.TemporaryDirectory() as folder:
        files, _ = asyncio.run(Source(paths, RegionSettings()).decode(ExactScan, Path(folder), Console()))
        replay = Replay([scans[0] for scans in files], RegionSettings())
        fields = (scan.believed() for scan in replay.scans.values())
        depths = [depth_between(*pair, minutes=5, pixel_km=replay.grid.pixel_km) for pair in pairwise(fields)]
    return np.array(depths), pd.to_datetime(list(replay.scans)[1:], unit="s", utc=True), replay.grid


@app.command("gauges")
def beside_gauges(folder: Path, table: Path, without: list[str] | None = None) -> None:
    """`--without` starts the id of a gauge that is known to be broken. It adjusts, but is not scored."""
    paths, readings = sorted(folder.iterdir()), pd.read_csv(table, parse_dates=["time"])
    sites = readings.groupby("id")[["lat", "lon"]].first()
    depths, ends, grid = counted(paths)
    rows, cols = (np.rint(axis).astype(int) for axis in grid.rows_cols(sites.lat, sites.lon))
    plain = pd.DataFrame(depths[:, rows, cols], ends, sites.index)
    adjusted = plain.copy()
    for fold in range(FOLDS):
        held_out = np.arange(len(sites)) % FOLDS == fold
        given = gauges.read_csv(readings[readings.id.isin(sites.index[~held_out])].to_csv(index=False))
        row, col = grid.rows_cols(given.lat, given.lon)
        result = gauges.adjust(depths, given, ends=list(ends), minutes=5, rows=row, cols=col, pixel_km=1)
        adjusted.loc[:, held_out] = result.depth_mm[:, rows[held_out], cols[held_out]]

    scored = sites.index[~sites.index.str.startswith(tuple(without or ()))]
    rates = nearest_gates(paths, sites)
    lats, lons = grid.lats_lons(rows, cols)
    at_pixels = nearest_gates(paths, sites.assign(lat=lats, lon=lons))
    methods = {
        "Nearest gate": (rates + rates.shift()) / 24,
        "Nearest gate to the pixel's centre": (at_pixels + at_pixels.shift()) / 24,
        "Nearest gate, each scan for the 5 minutes before it": rates / 12,
        "raincast": plain,
        "raincast, adjusted by the other gauges": adjusted,
        "gauge": readings.pivot(index="time", columns="id", values="depth_mm"),
    }
    hours = pd.DataFrame({name: hourly(mm)[scored].stack() for name, mm in methods.items()})
    known, possible = hours.dropna(), hours.dropna(subset=["Nearest gate", "gauge"])
    print(f"{len(known)} hours at gauges, of {len(possible)} that the nearest gate has")
    gauge = known.pop("gauge")
    errors = known.sub(gauge, axis=0).abs().groupby(level=1).mean()
    draws = np.random.default_rng(0).choice(errors["raincast"] - errors["Nearest gate"], (2000, len(errors)))
    print(
        "95% interval of raincast's MAE less the nearest gate's:",
        np.percentile(draws.mean(1), [2.5, 97.5]).round(3),
    )
    print_table(
        ["Hourly depth by", "MAE, mm", "RMSE, mm", "Correlation", "Sum over the gauges'"],
        (
            [
                name,
                *(
                    f"{figure:.3f}"
                    for figure in (
                        (mm - gauge).abs().mean(),
                        np.sqrt(((mm - gauge) ** 2).mean()),
                        mm.corr(gauge),
                        mm.sum() / gauge.sum(),
                    )
                ),
            ]
            for name, mm in known.items()
        ),
    )


def bare_read(data: bytes, sweeps: list[int], engine: str) -> None:
    """The reflectivity of those sweeps, with xradar alone."""
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    for sweep in sweeps:
        source = io.BytesIO(data) if engine == "odim" else data
        xarray.open_dataset(source, engine=engine, group=f"sweep_{sweep}").DBZH.load()


def sweeps_used(data: bytes) -> tuple[list[int], str]:
    """The numbers of the sweeps that raincast takes from a volume, and xradar's name for its format."""
    if not data.startswith(b"\x89HDF"):
        return [0], "iris" if data.startswith(b"\x1b") else "nexradlevel2"
    (scan,) = read_scans(data, ReadSettings())
    groups = xarray.open_groups(io.BytesIO(data), engine="odim")
    angles = {
        int(name[7:]): sweep.sweep_fixed_angle.item() for name, sweep in groups.items() if "DBZH" in sweep
    }
    return sorted(angles, key=angles.__getitem__)[: str(scan.variable).count(",") + 1], "odim"


@app.command()
def upload(files: list[Path]) -> None:
    """The quickest of some tries, taken in turn, so that a busy host slows both alike."""
    rows = []
    with service() as rig:
        for number, path in enumerate(files):
            sweeps, engine = sweeps_used(data := path.read_bytes())

            def post(region: str, data: bytes = data) -> None:
                rig.http.post(f"/v1/regions/{region}/frames", content=data).raise_for_status()

            tries = [
                (
                    milliseconds(partial(bare_read, data, sweeps, engine)),
                    milliseconds(partial(post, f"r{number}-{n}")),
                )
                for n in range(REPEATS)
            ]
            for n in range(REPEATS):
                rig.http.delete(f"/v1/regions/r{number}-{n}")
            bare, posted = np.min(tries, axis=0)
            rows.append([path.name, str(len(sweeps)), *(f"{ms:.0f}" for ms in (bare, posted, 2 * bare + 50))])
    print_table(["File", "Sweeps", "xradar, ms", "POST, ms", "Twice xradar + 50"], rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="xradar")
    app()
