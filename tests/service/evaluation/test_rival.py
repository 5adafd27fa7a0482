"""`raincast evaluate --forecasts`, on files that pysteps wrote: see `pysteps_files/write.py`."""

import json
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
from harness import run

from raincast_service.datasets.decoding import Source
from raincast_service.errors import RaincastError
from raincast_service.evaluation.evaluator import load_methods
from raincast_service.evaluation.run import evaluate
from raincast_service.region.settings import RegionSettings

FILES = Path(__file__).parent / "pysteps_files"
ENSEMBLE = FILES / "2.1.0/ensemble"


def write_scans(folder, *, west=0, cols=32, minutes=0):
    rain = np.zeros((6, 24, 32), np.float32)
    for step, scan in enumerate(rain):
        scan[2:10, 2 + 2 * step : 10 + 2 * step] = 6
    coords = {
        "time": np.datetime64("2024-06-01T12:00") + np.timedelta64(1, "m") * (np.arange(6) * 5 + minutes),
        "y": ("y", -4_200_500 - 1000.0 * np.arange(24), {"units": "m"}),
        "x": ("x", west + 500 + 1000.0 * np.arange(cols), {"units": "m"}),
    }
    attrs = {"proj4": "+proj=stere +lat_0=90 +lon_0=10 +lat_ts=60 +R=6370040"}
    variables = {"rain": (("time", "y", "x"), rain[..., :cols], {"units": "mm/h"})}
    xarray.Dataset(variables, coords, attrs).to_netcdf(folder / "scans.nc")
    return folder / "scans.nc"


def scored(scans, folder):
    settings, methods = RegionSettings(), load_methods(["persistence"], "cpu", [folder])
    return evaluate(Source([scans], settings), settings, methods, every=None, depths_every=1, skip_dry=False)


def test_an_ensemble_is_scored_on_the_same_cases_as_ours(tmp_path):
    options = "--forecasts", ENSEMBLE, "--model", "persistence", "-o", tmp_path / "out.html"
    done = run("evaluate", write_scans(tmp_path), *options)
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "out.json").read_text())
    rows = {(row["method"], row["lead_minutes"], row["threshold_mm_h"]): row for row in figures["scores"]}
    assert figures["verdict"]["forecasts"] == 1
    assert {lead for _, lead, _ in rows} == {5, 10}  # the scans would allow 15 too
    assert (rows["persistence", 10, 2]["hits"], rows["persistence", 10, 2]["misses"]) == (32, 32)
    # The members' mean is 4.5 mm/h, and the chance is 3 in 4, on 64 of 768 pixels.
    assert (rows["ensemble", 10, 2]["csi"], rows["ensemble", 10, 5]["csi"]) == (1, 0)
    assert rows["ensemble", 10, 5]["brier"] == pytest.approx(0.25**2 * 64 / 768, rel=0.01)
    depths = [row for row in figures["accumulations"] if row["method"] == "ensemble"]
    assert {row["members"] for row in depths} == {4}
    assert all(0.75 <= row["bias"] < 0.9 for row in depths if row["catchment_km"] is None)


@pytest.mark.parametrize(
    ("folder", "cols"), [("1.21.5/ensemble", 32), ("1.21.5/depths", 32), ("2.1.0/depths", 24)]
)
def test_units_row_order_and_a_wider_grid_are_understood(tmp_path, folder, cols):
    outcome = scored(write_scans(tmp_path, cols=cols), FILES / folder)
    assert outcome.accumulator.total(Path(folder).name).table(threshold=1).csi == 1


def in_db(file):
    file["precip_intensity"][0, 0, 0] = -15


def from_1970(file):
    file["time"].units = "seconds since 1970-01-01"
    file["time"][:] = 1717243800 + np.array([300, 600])


@pytest.mark.parametrize(
    ("scans", "edit", "cause"),
    [
        ({"west": 9000}, id, "must cover the scans"),
        ({"minutes": 60}, id, "issued from 2024-06-01T12:10:00Z"),
        ({}, in_db, "nowcast.nc: .* if it is in dB"),
        ({}, from_1970, "nowcast.nc: .* issue time is not stated"),
    ],
)
def test_forecasts_that_cannot_be_compared_are_refused(tmp_path, scans, edit, cause):
    with netCDF4.Dataset(shutil.copytree(ENSEMBLE, tmp_path / "theirs") / "nowcast.nc", "a") as file:
        edit(file)
    with pytest.raises(RaincastError, match=cause):
        scored(write_scans(tmp_path, **scans), tmp_path / "theirs")
