"""From files to xarray, and on to a forecast."""

import asyncio
import os
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from harness import PNG_SETTINGS, at, netcdf, png, shower
from PIL import Image

from raincast import RELATIONS, Nowcaster
from raincast.labels import read_labelled
from raincast_service.datasets import labelled
from raincast_service.errors import SettingNeeded, UnreadableFile
from raincast_service.ingest import ReadSettings, read_scans
from raincast_service.offline import Offline
from raincast_service.process_pool import ProcessPool
from raincast_service.products.netcdf.writers import write_frames
from raincast_service.region.settings import RegionSettings

ROOT = Path(__file__).parents[3]


@pytest.fixture
def scans(tmp_path, monkeypatch):
    """Files whose names are not in the order of their times, with a gap."""
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for name, steps in {"a": [4], "b": [0, 1, 2], "c": [5]}.items():
        Path(f"scans/{name}.nc").write_bytes(netcdf([shower(step) for step in steps], map(at, steps)))
    return xr.open_mfdataset("scans/*.nc", engine="raincast")


def example(page):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1], names)
    return names


def test_the_readme_goes_from_files_to_a_plot(scans):
    peak = example("README.md")["forecast"].accumulation[-1].argmax(("y", "x"))
    assert abs(peak["y"] - 20) <= 2 and peak["x"] > 24 + 3 * 5  # east of the strongest cell
    assert len(Image.open("rain.png").getcolors(10**6)) > 100


def test_the_manuals_example_runs(scans):
    assert example("docs/xarray.md")["chance"][0].sel(y=0.8, x=10.42, method="nearest") > 0.5


def test_rain_is_as_it_was_sent(scans):
    np.testing.assert_array_equal(scans.rain_rate, [shower(step) for step in (0, 1, 2, 4, 5)])
    one = xr.open_dataset("scans/b.nc", engine="raincast")
    assert one.rain_rate[0, 20, 24] == 40 and one.rain_rate[::-1, 20].shape == (3, 144)
    assert one.time[0] == np.datetime64("2024-06-01T23:40") and one.y[0] == 1 and one.x[0] == 10


@pytest.mark.parametrize("variable", ["rain_rate", "reflectivity"])
def test_the_dataset_is_forecast_nc(scans, variable):
    nowcaster = Nowcaster.load(bfloat16=False)
    files = (Path(f"scans/{name}.nc").read_bytes() for name in "bac")
    offline = Offline(RegionSettings(), (scan for file in files for scan in read_scans(file, ReadSettings())))
    offline.write_netcdf(nowcaster, Path("forecast.nc"))
    file = xr.load_dataset("forecast.nc").set_coords("crs")
    # The motion is the library's alone: a stored forecast keeps only a coarse copy of it.
    dataset = nowcaster.forecast(scans[variable]).to_xarray().drop_vars(["motion_east", "motion_north"])
    xr.testing.assert_allclose(dataset, file, atol=0.011, rtol=0.003)
    for name in {*dataset.variables} - {"time", "forecast_reference_time", "time_bounds"}:
        assert dataset[name].attrs == file[name].attrs


def test_settings_and_times_are_keywords(tmp_path):
    for minute in (10, 20):
        (tmp_path / f"radar_20240601_12{minute}.png").write_bytes(png(np.full((20, 30), 40)))
    files = sorted(tmp_path.iterdir())
    scans = xr.open_mfdataset(files, engine="raincast", time="%Y%m%d_%H%M", zr="wsr-88d", **PNG_SETTINGS)
    assert scans.time.dt.minute.values.tolist() == [10, 20] and (scans.reflectivity == 40).all()
    np.testing.assert_allclose(scans.rain_rate, 12.24, atol=0.01)
    with pytest.raises(SettingNeeded, match=r"1210\.png: .*give `time`"):
        xr.open_dataset(files[0], engine="raincast", **PNG_SETTINGS)
    with pytest.raises(TypeError, match="takes no 'leads'"):
        xr.open_dataset(files[0], engine="raincast", leads=3)


def test_totals_keep_their_period_and_take_no_relation(tmp_path):
    (path := tmp_path / "totals.nc").write_bytes(netcdf([shower(0)] * 2, [at(0), at(1)], "mm"))
    scans = xr.open_dataset(path, engine="raincast", period_seconds=600)
    assert scans.rain_rate.max() == 240 and read_labelled(scans.rain_rate)[1].period_minutes == 10
    with pytest.raises(SettingNeeded, match="`zr` cannot take effect"):
        xr.open_dataset(path, engine="raincast", period_seconds=600, zr=RELATIONS["dwd"])


def test_a_file_that_hangs_its_library_raises_also_in_a_notebook(scans, monkeypatch):
    [scan] = read_scans(Path("scans/a.nc").read_bytes(), ReadSettings())
    write_frames("hangs.nc", [(scan.time, scan.dbz)], grid=scan.grid, zr=RELATIONS["dwd"])
    data = bytearray(Path("hangs.nc").read_bytes())
    data[(start := data.index(b"GCOL") + 16) : start + 16] = bytes(16)  # a heap object of no size

    async def cell():
        async with ProcessPool(1, stall_seconds=2) as impatient:
            monkeypatch.setattr(labelled, "_reader", {os.getpid(): impatient}.get)
            with pytest.raises(UnreadableFile, match="hung or crashed"):
                xr.open_dataset(bytes(data), engine="raincast")
            assert xr.open_dataset("scans/a.nc", engine="raincast").rain_rate.max() == 40

    asyncio.run(cell())


def test_xarrays_own_keywords_mean_what_they_do_for_netcdf(tmp_path):
    (path := tmp_path / "scans.nc").write_bytes(netcdf([shower(0), shower(1)], [at(0), at(1)], "mm"))

    def opened(**keywords):
        return xr.open_dataset(path, engine="raincast", period_seconds=300, **keywords)

    plain = opened()
    xr.testing.assert_identical(opened(decode_times=True, mask_and_scale=True, concat_characters=True), plain)
    for raw in (opened(decode_times=False), opened(decode_cf=False)):
        assert raw.time.dtype.kind in "if" and list(raw.period) == [300, 300]
        np.testing.assert_array_equal(xr.decode_cf(raw).time, plain.time)
    assert opened(decode_timedelta=False).period.units == "seconds"
    assert opened(decode_times=xr.coders.CFDatetimeCoder(use_cftime=True)).time.dtype == object
    assert opened(decode_coords="all").rain_rate.encoding["grid_mapping"] == "crs"
