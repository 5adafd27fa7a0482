"""Agency files against answers that were worked out without the readers."""

import json
from datetime import datetime

import numpy as np
import pytest

from raincast.rainfall import AS_SENT
from raincast_service.errors import SettingNeeded, UnsupportedFormat
from raincast_service.ingest import ReadSettings, read_scans

from .files import NOON, read

MRMS = {"units": "mm/h", "pixel_km": 2, "png": {"gain": 0.1, "offset": -3, "valid_min": 30}}


@pytest.fixture
def native(radar):
    entries = json.loads((radar / "native/expected.json").read_text())["files"]

    def find(name):
        [entry] = [entry for entry in entries if name in entry["path"]]
        return (radar / "native" / entry["path"]).read_bytes(), entry

    return find


def check_values(scan, facts):
    mm_h = (10 ** (scan.dbz / 10) / 200) ** (1 / 1.6)
    assert np.nanmax(mm_h) == pytest.approx(facts["max_mm_h"], rel=1e-3)
    assert (mm_h >= 1 - 1e-5).sum() == facts["pixels_at_least_1_mm_h"]
    for probe in facts["probes"]:
        pixel = probe["row"], probe["col"]
        assert mm_h[pixel] == pytest.approx(probe["mm_h"], rel=1e-3)
        if probe["lat"] is not None:
            assert scan.grid.locate(probe["lat"], probe["lon"]) == pixel
            np.testing.assert_allclose(scan.grid.rows_cols(probe["lat"], probe["lon"]), pixel, atol=0.1)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *[(name, {}) for name in ("bom/", "PAAH", "PABV", "0855_000", "twp1440", "sbmn", "90minutes")],
        ("mrms-png", MRMS),
        ("mrms-png", {"pixel_km": 2, "png": {"scale": "nowcastnet"}}),
    ],
)
def test_accepted(native, name, settings):
    data, entry = native(name)
    scans = read(data, NOON, **settings)
    times = [datetime.fromisoformat(time) for time in entry["valid_times"] or [NOON.isoformat()]]
    assert [scan.time for scan in scans] == (times[:1] if "sequence" in entry else times)
    first = scans[0]
    assert (first.variable, first.quantity) == (entry["variable"], entry["quantity"])
    assert list(first.dbz.shape) == list(first.grid.shape) == entry["shape"]
    assert first.grid.pixel_km == pytest.approx(entry["pixel_km"], rel=0.01)
    assert np.isnan(first.dbz).sum() == entry["unobserved_pixels"]
    check_values(first, entry["first_step"])


def test_a_forecast_is_refused(native):
    with pytest.raises(UnsupportedFormat, match="forecast"):
        read(native("0855_050")[0])


@pytest.mark.parametrize(
    ("level", "answer"), [("max", "column_maximum"), (500, "lowest_level_500_m"), (2000, "level_2000_m")]
)
def test_a_volume_asks_for_its_level(native, level, answer):
    data, entry = native("cpol_2006")
    with pytest.raises(SettingNeeded, match="`level`"):
        read(data)
    [scan] = read(data, level=level)
    assert scan.time == datetime.fromisoformat(entry["valid_times"][0])
    assert np.isnan(scan.dbz).sum() == entry["if_told"][answer]["unobserved_pixels"]
    check_values(scan, entry["if_told"][answer]["first_step"])


def test_a_field_without_units_asks_for_them(native):
    data, entry = native("180minutes")
    with pytest.raises(SettingNeeded, match="`units`"):
        read(data)
    scans = read(data, units="mm/h")
    assert [scan.time for scan in scans] == [datetime.fromisoformat(time) for time in entry["valid_times"]]
    check_values(scans[8], entry["if_told"]["rain_rate_mm_h"]["step_2015-08-27T01:00:00Z"])


SWISS = {"crs": "EPSG:21781", "bounds": (255_000, -160_000, 965_000, 480_000)}
AGENCIES = {
    **{name: {} for name in ("knmi_rap_2010.h5", "dwd_ry.bin.gz", "mrms_preciprate.grib2", "saf_crr.nc")},
    "fmi.pgm.gz": {"scale": "fmi"},
    "fmi_finutm.tif": {"scale": "fmi"},
    "mch_aqc.gif": SWISS | {"scale": "meteoswiss", "period_seconds": 300},
    "kwaj_convsf.cdf": {
        "variable": "maxdz",
        "units": "dBZ",
        "crs": "+proj=aeqd +lat_0=8.717896 +lon_0=167.732395",
    },
    "cdo_mrms_rate.nc": {"units": "mm/h"},
}


@pytest.mark.parametrize("name", AGENCIES)
def test_agency_files(radar, name):
    entry = json.loads((radar / "agencies/expected.json").read_text())[name]
    data, time = (radar / "agencies" / name).read_bytes(), datetime.fromisoformat(entry["time"])
    told = time if "time" in (entry["sender_must_say"] or "") else None
    [scan] = read_scans(data, ReadSettings(**AGENCIES[name]), told, any_size=True)
    assert (scan.time, list(scan.dbz.shape)) == (time, entry["shape"])
    assert np.isnan(scan.dbz).mean() == pytest.approx(entry["unobserved_share"], abs=1e-4)
    for probe in entry["probes"]:
        dbz = scan.dbz[pixel := scan.grid.locate(probe["lat"], probe["lon"])]
        np.testing.assert_allclose(scan.grid.rows_cols(probe["lat"], probe["lon"]), pixel, atol=0.05)
        value = dbz if probe["units"] == "dBZ" else AS_SENT.rain_rate(dbz)
        assert value == pytest.approx(probe["value"], rel=1e-3)


def test_missing_means_dry_leaves_what_is_out_of_range(native):
    scan = read(native("twp1440")[0], missing_means_dry=True, coverage_km=140)[0]
    assert np.isnan(scan.dbz).sum() == pytest.approx(3848, rel=0.02)
