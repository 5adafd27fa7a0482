"""Volumes as a feed: in several files, and at intervals that wander."""

import json

import numpy as np
import pytest
import xarray
from harness import run

from raincast_service.ingest.archived import ARCHIVE_FORMAT, FORMAT_MARK
from raincast_service.products.netcdf.writers import write_scan

from .files import mm_h_of, read
from .volumes import NOON, disc, gates, odim, uniform


def blob(seconds, km_h=60):
    """A smooth shower that starts 35 km west of the radar and moves east."""
    centre = -35 + km_h * seconds / 3600
    return lambda east, north: np.maximum(45 - 2.5 * np.hypot(east - centre, north - 5), -32)


def sweeps(volumes):
    """Each volume's files, by elevation. Only the lowest sweep has rain, and the others differ in range."""
    return [
        (seconds + later, odim({angle: gates(field, count=count)}, seconds=seconds + later))
        for seconds in range(0, 300 * volumes, 300)
        for later, angle, count, field in [
            (0, 0.5, 70, blob(seconds)),
            (70, 1.0, 70, uniform(-32)),
            (200, 8, 30, disc(0, 0, 9)),
        ]
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_volume_in_several_files_is_its_lowest_sweep(region, order):
    region.put(range_km=64, replay=True)
    for _, data in sweeps(3)[::order]:
        receipt = region.post(data).raise_for_status().json()
    region.wait()
    assert bool(receipt.get("ignored")) == (order == 1)
    scans = region.dataset("frames.nc").reflectivity
    assert list(scans.time - scans.time[0]) == [np.timedelta64(minutes, "m") for minutes in (0, 5, 10)]
    assert (scans.max(["y", "x"]) > 40).all()


def test_a_wobbling_antenna_loses_no_scan_and_the_raw_field_replaces_none(region):
    region.put(range_km=64, replay=True)
    for step, angle in enumerate([0.3, 0.4, 0.5, 0.3]):
        region.post(odim({angle: gates(blob(300 * step))}, seconds=300 * step)).raise_for_status()
    assert region.post(odim({0.3: {"TH": gates(blob(900)) + 3}}, seconds=900)).json()["ignored"]
    assert region.wait()["frames"] == 4


def test_commands_take_a_folder_of_sweeps_and_winds(tmp_path):
    (folder := tmp_path / "sweeps").mkdir()
    for seconds, data in sweeps(4):
        (folder / f"{seconds}.h5").write_bytes(data)
    (folder / "winds.h5").write_bytes(odim({0.5: {"VRADH": gates(uniform(3))}}))
    options = folder, "--set", "range_km=64", "--model", "persistence", "-o"
    assert "from 4 scans" in run("forecast", *options, tmp_path / "out.nc").stdout
    assert run("evaluate", *options, tmp_path / "out.html").returncode == 0
    figures = json.loads((tmp_path / "out.json").read_text())
    assert (len(figures["feeds"]), figures["verdict"]["forecasts"]) == (1, 2)
    with xarray.open_dataset(folder / "0.h5", engine="raincast", range_km=64) as scans:
        assert scans.reflectivity.sel(x=-35_500, y=4500).item() > 40


@pytest.mark.parametrize("gaps", [(240, 420, 260, 400, 250, 420), (420, 420, 410, 250, 240, 245), (257,) * 6])
def test_intervals_that_wander_give_the_right_speed_and_totals(region, gaps):
    region.put(range_km=80, replay=True, leads=3)
    times = np.cumsum([0, *gaps]).tolist()
    for seconds in times:
        volume = gates(blob(seconds))
        region.post(odim({0.5: volume}, seconds=seconds)).raise_for_status()
        region.wait()

    forecast = region.dataset().rain_rate.isel(time=-1).fillna(0)
    centre_km = float((forecast * forecast.x).sum() / forecast.sum()) / 1000
    seconds = (forecast.time.to_numpy() - np.datetime64(NOON.replace(tzinfo=None))) / np.timedelta64(1, "s")
    assert centre_km == pytest.approx(-35 + seconds / 60, abs=0.7)

    # The shower's middle has passed over this place, and no scan need have seen it there.
    past = region.json("point", lat=50 + 5 / 111.2, lon=10 - 20 / 71.7)["past"]["1h"]
    moments = np.arange(times[-1])
    rates = mm_h_of(np.array([blob(moment)(-20, 5) for moment in moments]))
    assert past["covered_share"] == pytest.approx(times[-1] / 3600, abs=0.01)
    assert past["depth_mm"] == pytest.approx(rates.sum() / 3600, rel=0.12)


def test_an_archived_volume_is_still_known_for_one(tmp_path):
    (scan,) = read(odim({0.5: gates(blob(0))}), range_km=64)
    write_scan(tmp_path / "scan.nc", scan, {FORMAT_MARK: ARCHIVE_FORMAT})
    assert read((tmp_path / "scan.nc").read_bytes(), range_km=64)[0].beam == scan.beam
