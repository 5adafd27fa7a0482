"""Totals stay totals, with their period, through every file and array that raincast gives."""

import numpy as np
import pytest
import xarray as xr

from raincast.labels import read_labelled
from raincast.rainfall import AS_SENT
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest import ReadSettings, read_scans
from raincast_service.products.netcdf.writers import write_frames, write_scan

MINUTE = np.timedelta64(1, "m")
ENDS = np.datetime64("2024-06-01T12:00", "ns") + np.arange(3) * 10 * MINUTE
MM = np.array([1, 2, 25])  # in 10 minutes each. The last is above the hail cap.


def sent(values=MM, **attrs):
    axis = 1000.0 * np.arange(16)
    field = np.broadcast_to(np.float32(values)[:, None, None], (3, 16, 16))
    dataset = xr.Dataset(
        {
            "rain": (("time", "y", "x"), field, {"units": "mm"} | attrs),
            "ends": (("time", "side"), np.stack([ENDS - 10 * MINUTE, ENDS], 1)),
        },
        {"time": ("time", ENDS, {"bounds": "ends"})} | {name: (name, axis, {"units": "m"}) for name in "yx"},
    )
    dataset.time.encoding["units"] = "seconds since 1970-01-01"
    return dataset


@pytest.fixture
def read(tmp_path):
    def scans(dataset, **settings):
        dataset.to_netcdf(path := tmp_path / "saved.nc")
        return list(read_scans(path.read_bytes(), ReadSettings(**settings)))

    return scans


def assert_totals(scans, which=slice(None)):
    assert [np.datetime64(scan.time.replace(tzinfo=None)) for scan in scans] == list(ENDS[which])
    assert {(scan.quantity, scan.period_seconds) for scan in scans} == {("accumulation", 600)}
    np.testing.assert_allclose(
        [AS_SENT.rain_rate(scan.dbz[0, 0]) / 6 for scan in scans], MM[which], rtol=1e-3
    )


def assert_labelled_totals(array):
    dbz, labels = read_labelled(array)
    assert (labels.period_minutes, labels.is_rain) == (10, True)
    np.testing.assert_allclose(AS_SENT.rain_rate(dbz[:, 0, 0]) / 6, MM, rtol=1e-3)


@pytest.mark.parametrize("variable", ["rain_rate", "reflectivity"])
def test_frames_nc(read, tmp_path, variable):
    scans, path = read(sent()), tmp_path / "frames.nc"
    frames = [(scan.time, scan.dbz) for scan in scans]
    write_frames(path, frames, grid=scans[0].grid, zr=AS_SENT, periods_seconds=[600] * 3)
    for settings in ({}, {"variable": variable}, {"quantity": "accumulation", "period_seconds": 600}):
        assert_totals(list(read_scans(path.read_bytes(), ReadSettings(**settings))))
    assert_labelled_totals(array := xr.load_dataset(path)[variable])
    assert_totals(read(array))


def test_what_xarray_saves_of_the_engines_dataset(read, tmp_path):
    sent().to_netcdf(path := tmp_path / "sent.nc")
    scans = xr.open_dataset(path, engine="raincast")
    for part in (scans, scans.rain_rate, scans.reflectivity):
        assert_totals(read(part))
    assert_totals(read(scans.isel(time=2)), slice(2, None))


def test_archived_scans_in_plain_xarray(read, tmp_path):
    for number, scan in enumerate(read(sent())):
        write_scan(tmp_path / f"{number}.nc", scan, {})
    arrays = [xr.load_dataset(tmp_path / f"{number}.nc").reflectivity for number in range(3)]
    assert_labelled_totals(xr.concat(arrays, "time"))


def test_a_rate_is_a_total_only_if_it_is_marked_as_a_mean_over_a_known_period(read):
    mean = sent(MM * 6, units="mm/h", cell_methods="area: mean time: mean (interval: 1 minute)")
    assert_totals(read(mean))
    assert_totals(read(mean.rain, period_seconds=600))
    for scans in (
        read(mean.rain),
        read(mean, quantity="rain_rate"),
        read(sent(MM * 6, units="mm/h", cell_methods="time: point area: mean")),
    ):
        assert {(scan.quantity, scan.period_seconds) for scan in scans} == {("rain_rate", None)}


@pytest.mark.parametrize("method", ["maximum", "standard_deviation"])
def test_other_statistics_over_time_are_refused(read, method):
    dataset = sent(cell_methods=f"time: {method}")
    with pytest.raises(UnsupportedFormat, match=method):
        read(dataset)
    with pytest.raises(ValueError, match=method):
        read_labelled(dataset.rain, period_minutes=10)
    assert_totals(read(dataset, overrule="product"))
    assert_totals(read(sent(cell_methods=f"height: {method} time: sum")))


def test_a_start_that_was_left_at_zero_is_no_period(read):
    dataset = sent().isel(time=[2])
    dataset["ends"][0, 0] = np.datetime64("1970-01-01", "ns")
    with pytest.raises(SettingNeeded, match=r"period of .* cannot be right"):
        read(dataset)
    assert_totals(read(dataset, period_seconds=600), slice(2, None))
