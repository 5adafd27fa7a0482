"""One radar's volume becomes the rain near the ground."""

import bz2
import gzip
import io
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray
import xradar
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from raincast_service.errors import NoObservation, SettingNeeded, TooLarge, UnreadableFile, UnsupportedFormat

from .files import mm_h_of, netcdf, read, setting
from .volumes import (
    AZIMUTHS,
    NOON,
    SITE,
    cfradial,
    datamet,
    disc,
    furuno,
    gamic,
    gates,
    odim,
    rainbow,
    uniform,
)

RAIN, DRY = gates(uniform(30)), gates(uniform(-32))
SHOWER = gates(disc(30, -50, 8))


def scan_of(data, **how):
    (scan,) = read(data, **{"range_km": 120} | how)
    return scan


def polar_places(scan):
    """Each pixel's km from the radar, and its azimuth."""
    east, north = np.meshgrid(scan.grid.x / 1000, scan.grid.y / 1000)
    return np.hypot(east, north), np.degrees(np.arctan2(east, north)) % 360


def at(scan, east_km, north_km):
    """The dBZ at a place that is found on the globe, and not on the scan's own axes."""
    azimuth, metres = np.degrees(np.arctan2(east_km, north_km)), np.hypot(east_km, north_km) * 1000
    lon, lat, _ = Geod(ellps="WGS84").fwd(SITE[1], SITE[0], azimuth, metres)
    return scan.dbz[scan.grid.locate(lat, lon)]


def centre_km(scan):
    rain = np.nan_to_num(mm_h_of(scan.dbz))
    return np.array([rain.sum(0) @ scan.grid.x, rain.sum(1) @ scan.grid.y]) / rain.sum() / 1000


def cfradial2(tmp_path):
    (source := tmp_path / "volume.h5").write_bytes(odim({3: RAIN, 0.5: SHOWER}))
    with xarray.open_datatree(source, engine="odim") as volume:
        xradar.io.to_cfradial2(volume.load(), tmp_path / "volume.nc")
    return (tmp_path / "volume.nc").read_bytes()


@pytest.mark.filterwarnings("ignore:xradar")
@pytest.mark.parametrize(
    "write",
    [
        lambda _: odim({0.5: SHOWER}),
        lambda _: gzip.compress(odim({89.9: RAIN, 40: RAIN, 0.5: SHOWER, 1.5: RAIN})),
        lambda _: cfradial({3: RAIN, 0.5: SHOWER}),
        lambda _: cfradial({3: RAIN, 0.5: SHOWER}, form="NETCDF3_CLASSIC", name="DBZ"),
        lambda _: rainbow(SHOWER),
        lambda _: gamic(SHOWER),
        lambda _: furuno(SHOWER),
        lambda _: datamet(SHOWER),
        cfradial2,
    ],
)
def test_every_format_gives_the_lowest_sweep_on_the_map(write, tmp_path):
    scan = scan_of(write(tmp_path))
    distance, _ = polar_places(scan)
    assert (scan.time, scan.quantity, scan.beam.elevation) == (NOON, "reflectivity", 0.5)
    assert at(scan, 30, -50) == pytest.approx(40, abs=0.01)
    assert at(scan, -30, -50) == at(scan, 30, 50) == -32
    assert centre_km(scan) == pytest.approx([30, -50], abs=0.15)
    assert not np.isnan(scan.dbz[distance < 99.5]).any()
    assert np.isnan(scan.dbz[distance > 100.5]).all()


def test_gates_lie_under_the_beams_real_path():
    # 11 km along a beam at 20 degrees is only 10.3 km over the ground.
    ring = np.where(np.arange(200) // 2 == 55, 40, DRY[:, :1])
    scan = scan_of(odim({20: ring}, gate_km=0.1), pixel_km=0.1, range_km=15)
    distance, _ = polar_places(scan)
    rain = np.nan_to_num(mm_h_of(scan.dbz))
    assert np.average(distance, weights=rain) == pytest.approx(11.1 * np.cos(np.radians(20)), abs=0.02)
    assert np.isnan(scan.dbz[distance > 11.2]).all()  # where the beam is over 4 km high


def test_fine_gates_are_averaged_as_rain():
    scan = scan_of(odim({0.5: np.tile([40.0, -32], (360, 400))}, gate_km=0.125))
    inner = (polar_places(scan)[0] > 3) & (polar_places(scan)[0] < 99)
    np.testing.assert_allclose(mm_h_of(scan.dbz[inner]), mm_h_of(np.array(40)) / 2, rtol=0.01)


@settings(max_examples=12, derandomize=True)
@given(st.sampled_from([90, 360, 420, 720]), st.sampled_from([0.1, 0.6, 2]), st.integers(0, 99))
def test_any_gates_leave_no_holes_and_keep_the_rain(rays, gate_km, seed):
    count = round(60 / gate_km)
    dbz = np.random.default_rng(seed).integers(10, 60, (rays, count)).astype(float)
    scan = scan_of(odim({0: dbz}, gate_km=gate_km))
    assert not np.isnan(scan.dbz[polar_places(scan)[0] < 59.5]).any()
    areas = 2 * np.pi * (np.arange(count) + 0.5) * gate_km**2 / rays
    assert np.nansum(mm_h_of(scan.dbz)) == pytest.approx((mm_h_of(dbz) * areas).sum(), rel=0.02)


SECTOR = (AZIMUTHS > 350) | (AZIMUTHS < 30)
BLANKED = np.where(SECTOR[:, None], np.nan, RAIN)


@pytest.mark.parametrize(
    "data",
    [
        odim({0.5: BLANKED}),
        odim({0.5: np.where(SECTOR[:, None], -32, RAIN)}, edit=setting("dataset1/data1/what", nodata=0.0)),
        cfradial({0.5: BLANKED}),
        cfradial({0.5: RAIN[~SECTOR]}, azimuths=AZIMUTHS[~SECTOR]),
    ],
    ids=["nodata", "one code", "fill value", "no rays"],
)
def test_a_missing_sector_is_unobserved(data):
    scan = scan_of(data)
    distance, azimuth = polar_places(scan)
    ring = (distance > 20) & (distance < 99)
    assert np.isnan(scan.dbz[ring & ((azimuth > 351) | (azimuth < 29))]).all()
    np.testing.assert_allclose(scan.dbz[ring & (azimuth > 31) & (azimuth < 349)], 30, atol=0.01)


def test_a_higher_sweep_fills_holes_while_it_is_near_the_ground():
    scan = scan_of(odim({0.5: BLANKED, 4: gates(uniform(20), 4)}))
    assert (at(scan, 5, 40), at(scan, 5, -40)) == pytest.approx((20, 30), abs=0.01)
    assert np.isnan(at(scan, 10, 70))


@pytest.mark.parametrize("clockwise", [True, False])
def test_rays_lie_where_the_file_says(clockwise):
    azimuths = (np.arange(360) * (1 if clockwise else -1) + 137.2) % 360
    half = 0.5 if clockwise else -0.5
    edit = setting("dataset1/how", startazA=(azimuths - half) % 360, stopazA=(azimuths + half) % 360)
    scan = scan_of(odim({0.5: gates(disc(30, -50, 8), azimuths=azimuths)}, edit=edit))
    assert centre_km(scan) == pytest.approx([30, -50], abs=0.15)


def test_attributes_may_be_inherited_and_in_arrays():
    def edit(file):
        for name, value in file["dataset1/data1/what"].attrs.items():
            file["dataset1/what"].attrs[name] = [value]
        del file["dataset1/data1/what"], file["dataset1/where"].attrs["a1gate"]

    assert at(scan_of(odim({0.5: SHOWER}, edit=edit)), 30, -50) == pytest.approx(40, abs=0.01)


def test_the_corrected_field_is_taken_unless_another_is_named():
    data = odim({0.5: {"TH": RAIN + 20, "DBZH": RAIN}})
    assert at(scan_of(data), 9, 9) == pytest.approx(30, abs=0.01)
    assert at(scan_of(data, variable="TH"), 9, 9) == pytest.approx(50, abs=0.01)


@pytest.mark.parametrize(
    ("dbz", "correlation", "expected"),
    [(40, 0.98, 40), (40, 0.85, 40), (40, 0.5, np.nan), (12, 0.5, -32), (60, 0.75, 60), (40, np.nan, 40)],
    ids=["rain", "melting snow", "clutter may hide rain", "insects", "hail", "not measured"],
)
def test_echoes_that_do_not_correlate_are_dropped(dbz, correlation, expected):
    fields = {"DBZH": gates(uniform(dbz)), "RHOHV": gates(uniform(correlation))}
    scan = scan_of(odim({0.5: fields, 0.52: gates(uniform(dbz))}))  # the second must not bring them back
    np.testing.assert_allclose(at(scan, 20, 20), expected, atol=0.01)


@pytest.mark.parametrize("parent", ["dataset1", "dataset1/data1"])
@pytest.mark.parametrize(("task", "believed"), [("se.smhi.detector.beamblockage", False), ("distance", True)])
def test_gates_of_poor_quality_are_unobserved(parent, task, believed):
    def edit(file):
        file[f"{parent}/quality1/data"] = np.where(SECTOR[:, None], 0, 255 + 0 * DRY).astype(np.uint8)
        file.create_group(f"{parent}/quality1/what").attrs.update(gain=1 / 255, offset=0.0, undetect=0.0)
        file.create_group(f"{parent}/quality1/how").attrs["task"] = np.bytes_(task)

    scan = scan_of(odim({0.5: DRY}, edit=edit))
    assert (at(scan, 5, -40), at(scan, 5, 40) == -32) == (-32, believed)


def test_a_radar_that_reports_a_malfunction_is_not_dry():
    data = odim({0.5: DRY}, edit=setting("how", malfunc=np.bytes_("True")))
    assert np.isnan(scan_of(data).dbz).all() and "malfunction" in scan_of(data).variable
    assert at(scan_of(data, overrule="product"), 9, 9) == -32


def test_a_volume_with_no_site_is_off_the_map_until_it_is_given_one():
    data = odim({0.5: SHOWER}, site=(0.0, 0.0))
    assert not scan_of(data).grid.georeferenced
    assert at(scan_of(data, site=SITE), 30, -50) == pytest.approx(40, abs=0.01)


def declares_too_much(file):
    del file["dataset1/data1/data"]
    file.create_dataset("dataset1/data1/data", (3600, 10**6), "u1", chunks=(100, 100))


def links_out(file):
    file["dataset1/data2"] = h5py.ExternalLink("other.h5", "/")


def nexrad_of_zeros():
    record = bz2.compress(bytes(2**24))
    return b"AR2V0006.001" + bytes(12) + (struct.pack(">i", len(record)) + record) * 17


@pytest.mark.parametrize(
    ("write", "how", "error", "cause"),
    [
        (lambda: odim({0.5: {"VRADH": DRY}}), {}, NoObservation, "has VRADH; a reflectivity"),
        (lambda: odim({90: RAIN}), {}, NoObservation, "below 60 degrees"),
        (lambda: odim({0.5: RAIN}), {"site": (51, 10)}, SettingNeeded, "stands at latitude 50.*`site`"),
        (lambda: odim({0.5: RAIN}), {"crs": "EPSG:3035"}, SettingNeeded, "`crs` cannot take effect"),
        (lambda: odim({0.5: RAIN}), {"pixel_km": 0.1}, SettingNeeded, "5,000 pixels a side"),
        (lambda: netcdf(), {"range_km": 100}, SettingNeeded, "`range_km` cannot take effect"),
        (lambda: odim({0.5: RAIN}, edit=declares_too_much), {}, TooLarge, "gates in a sweep"),
        (lambda: odim({0.5: RAIN}, edit=links_out), {}, UnsupportedFormat, "is a link"),
        (lambda: b"\x1b\0\x08\0" + bytes(20) + b"\3\0", {}, UnsupportedFormat, "IRIS product other"),
        (nexrad_of_zeros, {}, TooLarge, "once decompressed"),
        (lambda: cfradial({0.5: RAIN}, form="NETCDF3_CLASSIC")[:-9000], {}, UnreadableFile, "cut off"),
    ],
)
def test_refusals_name_their_cause(write, how, error, cause):
    with pytest.raises(error, match=cause):
        read(write(), **how)


def test_xradar_is_imported_only_for_a_volume():
    modules = "cli", "api.app", "ingest.readers.hdf5", "evaluation.run", "composite.run"
    code = f"import sys, {', '.join(f'raincast_service.{name}' for name in modules)}"
    assert (
        subprocess.run([sys.executable, "-c", f"{code}; sys.exit('xradar' in sys.modules)"]).returncode == 0
    )


def test_real_volumes_give_their_lowest_reflectivity(radar):
    for path in (radar / "polar/europe").iterdir():
        with h5py.File(path) as file:
            angles = [
                np.ravel(sweep["where"].attrs["elangle"])[0]
                for name, sweep in file.items()
                if "dataset" in name
            ]
        (scan,) = read(path.read_bytes())
        assert scan.beam.elevation == pytest.approx(min(angles), abs=0.01), path.name
        assert np.mean(scan.dbz == -32) > 0.1, path.name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "engine"),
    [("nexrad/KHTX20080411_181144.gz", "nexradlevel2"), ("iris/CDV140530163022.RAWDLHJ", "iris")],
)
def test_real_sweeps_agree_with_their_nearest_gates(radar, name, engine):
    data = (radar / "polar" / name).read_bytes()
    scan = scan_of(data)
    plain = gzip.decompress(data) if name.endswith(".gz") else io.BytesIO(data)
    sweep = xarray.open_dataset(plain, engine=engine, group="sweep_0").DBZH.load()
    distance, azimuth = (xarray.DataArray(part) for part in polar_places(scan))
    nearest = sweep.sel(range=distance * 1000, azimuth=azimuth, method="nearest").fillna(-32).to_numpy()
    ours, theirs = (mm_h_of(dbz[distance < 119]) for dbz in (scan.dbz, nearest))
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.03)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9


def test_nexrad_records_in_bzip2_read_as_plain_ones_do(radar):
    plain = gzip.decompress((radar / "polar/nexrad/KHTX20080411_181144.gz").read_bytes())[: 24 + 2432 * 1600]
    records = [bz2.compress(plain[at : at + 2432 * 400], 1) for at in range(24, len(plain), 2432 * 400)]
    packed = plain[:24] + b"".join(struct.pack(">i", len(record)) + record for record in records)
    np.testing.assert_array_equal(scan_of(packed).dbz, scan_of(plain).dbz)
