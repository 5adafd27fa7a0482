import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import pytest
import rasterio
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker
from pyproj import Transformer

from raincast.georef import Samples
from raincast.rainfall import AS_SENT, MARSHALL_PALMER, ZR
from raincast.scans import NO_ECHO
from raincast.verification import THRESHOLDS_MM_H, Truth
from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest import Grid, ReadSettings, read_scans
from raincast_service.ingest.placement import from_samples
from raincast_service.products.netcdf.writers import Lead, write_ensemble, write_forecast, write_frames

NOON = datetime(2024, 6, 1, 12, tzinfo=UTC)
STEP = timedelta(minutes=6)
SHAPE = (20, 30)
PLAIN = Grid.plain(SHAPE, 1)


def on(crs, x0, y0, size, units):
    return Grid(shape=SHAPE, pixel_km=1, x0=x0, y0=y0, dx=size, dy=size, units=units, crs=crs)


MAPPED = {
    "metres": on("EPSG:3035", 4e6, 3e6, 1000, "m"),
    "km": on("+proj=aea +lat_1=-18 +lat_2=-36 +lat_0=-38 +lon_0=145 +ellps=GRS80", -100, 100, 1, "km"),
    "km with a false origin": on("EPSG:3035", 4000, 3000, 1, "km"),
    "projection in km": on("+proj=laea +lat_0=50 +x_0=9000 +datum=WGS84 +units=km", 1e5, 1e5, 1000, "m"),
    "degrees": on("EPSG:4326", 130, -12, 0.01, "degrees"),
    "polar": on("+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +x_0=543196 +R=6370040", 0, -4e6, 1000, "m"),
    "shifted datum": on("+proj=tmerc +lon_0=9 +ellps=bessel +towgs84=598,73,418", 0, 5.5e6, 1000, "m"),
    "no name in CF": on("EPSG:28992", 1e5, 5e5, 1000, "m"),
    "mercator": on("EPSG:3857", 1e6, 6e6, 1000, "m"),
    "rotated pole": on(
        "+proj=ob_tran +o_proj=longlat +o_lat_p=40 +o_lon_p=0 +lon_0=10 +R=6371229", 1, 1, 0.01, "degrees"
    ),
}
PIXELS = np.indices(SHAPE)
GRIDS = MAPPED | {
    "plain": PLAIN,
    "positions only": from_samples(Samples(SHAPE, *PIXELS, *MAPPED["polar"].lats_lons(*PIXELS))).grid,
}


def field(seed=0, shape=SHAPE):
    rng = np.random.default_rng(seed)
    return rng.choice([np.nan, *[NO_ECHO] * 500, *np.arange(0, 6000) / 100], shape).astype(np.float32)


def forecast(path, fields, grid=PLAIN, zr=MARSHALL_PALMER, **options):
    depths, thresholds = (
        zr.rain_rate(fields) / 10,
        sorted(options.get("thresholds_mm_h", THRESHOLDS_MM_H)),
    )
    leads = (
        Lead(NOON + STEP * step, dbz, [zr.reaches(dbz, mm_h) for mm_h in thresholds], total, depth)
        for step, dbz, total, depth in zip(count(1), fields, np.cumsum(depths, 0), depths)
    )
    write_forecast(path, leads, grid=grid, issued_at=NOON, step=STEP, zr=zr, **options)
    return xr.load_dataset(path, decode_timedelta=False)


def ensemble(path, grid=PLAIN):
    def draw(window, members):
        return np.stack([[MARSHALL_PALMER.rain_rate(field(member))[window]] * 2 for member in members])

    options = {"grid": grid, "issued_at": NOON, "step": STEP, "zr": AS_SENT}
    write_ensemble(path, {"rain_rate": draw, "depth": draw}, count=3, leads=[0, 1], **options)


def frames(path, dbz, grid=PLAIN, zr=MARSHALL_PALMER, **options):
    write_frames(path, [(NOON, dbz)], grid=grid, zr=zr, **options)
    return xr.load_dataset(path)


def test_a_forecast_worked_by_hand(tmp_path):
    fields = [AS_SENT.dbz(np.full(SHAPE, mm_h)) for mm_h in (10, 0, 4000)]
    fields[1][0, 0] = np.nan
    file = forecast(tmp_path / "f.nc", fields, zr=AS_SENT)
    assert file.probability.dims == ("threshold", "time", "y", "x")
    assert file.time[0] == np.datetime64("2024-06-01T12:06")
    assert file.forecast_period.values.tolist() == [360, 720, 1080]
    assert file.rain_rate[:, 5, 5].values.tolist() == [10, 0, 4000]
    assert file.accumulation[:, 5, 5].values.tolist() == [1, 1, 401]
    np.testing.assert_allclose(file.depth[:, 5, 5], [1, 0, 400], rtol=1e-5)
    np.testing.assert_equal(
        file.time_bounds[1].values, np.array(["2024-06-01T12:06", "2024-06-01T12:12"], "M8")
    )
    assert file.probability[:, 0, 5, 5].values.tolist() == [1, 1, 1, 1, 0]
    np.testing.assert_allclose(file.reflectivity[:, 5, 5], [39.01, -32, 80.64], atol=1e-4)
    np.testing.assert_equal(file.accumulation[:, 0, 0].values, [1, np.nan, np.nan])
    assert file.probability[:, 1, 0, 0].isnull().all()


def test_probabilities_are_the_leads_own(tmp_path):
    lead = Lead(
        NOON + timedelta(minutes=5),
        np.zeros(SHAPE, "f4"),
        [np.full(SHAPE, chance, "f4") for chance in (1, 1 / 3)],
        None,
    )
    write_forecast(
        tmp_path / "f.nc", [lead], grid=PLAIN, issued_at=NOON, step=STEP, zr=AS_SENT, thresholds_mm_h=[3, 1]
    )
    chance = xr.load_dataset(tmp_path / "f.nc").probability
    np.testing.assert_allclose(chance.sel(threshold=[1, 3])[:, 0, 0, 0], [1, 1 / 3], atol=0.005)


@pytest.mark.parametrize("zr", [MARSHALL_PALMER, AS_SENT, ZR(300, 1.4)])
@pytest.mark.parametrize("precision", ["f4", "f8"])
def test_a_recount_from_the_files_equals_the_scores(tmp_path, zr, precision):
    thresholds = (*THRESHOLDS_MM_H, 0.01, 0.7, 1 / 3, 150)
    predicted, observed = field(1, (200, 200)), field(2, (200, 200))
    near = zr.dbz(np.outer(thresholds, 1 + np.linspace(-2e-5, 2e-5, 200)))
    predicted[: len(near)], observed[-len(near) :] = near, near
    options = {"grid": Grid.plain((200, 200), 1), "zr": zr, "thresholds_mm_h": thresholds}
    f = forecast(tmp_path / "f.nc", [predicted], **options).rain_rate.values.astype(precision)
    o = frames(tmp_path / "o.nc", observed, **options).rain_rate.values.astype(precision)
    recount = [
        [((f >= t) & (o >= t)).sum(), (~(f >= t) & (o >= t)).sum(), ((f >= t) & (o < t)).sum()]
        for t in thresholds
    ]
    assert recount == Truth(observed, thresholds_mm_h=thresholds, zr=zr).count(predicted)[:, :3].tolist()


def test_rates_come_back_as_sent_and_39_dbz_stays_below_10(tmp_path):
    sent = np.resize(np.float32([0, 0.01, 0.1, 0.5, 2, 5, 10, 16.7, 30, 1205]), SHAPE)
    np.testing.assert_equal(
        frames(tmp_path / "a.nc", AS_SENT.dbz(sent), zr=AS_SENT).rain_rate.values[0], sent
    )
    assert frames(tmp_path / "b.nc", np.full(SHAPE, 39, "f4")).rain_rate.max() == np.float32(9.985)


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize(("zr", "quantity"), [(MARSHALL_PALMER, "reflectivity"), (AS_SENT, "rain_rate")])
def test_frames_read_back_as_observations(tmp_path, name, zr, quantity):
    frames(tmp_path / "o.nc", field(), GRIDS[name], zr)
    [scan] = read_scans((tmp_path / "o.nc").read_bytes(), ReadSettings())
    assert (scan.time, scan.quantity) == (NOON, quantity)
    assert scan.grid.matches(GRIDS[name])
    np.testing.assert_allclose(scan.dbz, field(), atol=0.01)


@pytest.mark.parametrize("variables", [["reflectivity", "rain_rate"], ["accumulation"], ["probability"]])
def test_a_forecast_is_refused_as_an_observation(tmp_path, variables):
    forecast(tmp_path / "f.nc", [field()], variables=variables).to_netcdf(tmp_path / "saved again.nc")
    for name in ("f.nc", "saved again.nc"):
        with pytest.raises(UnsupportedFormat, match="is a forecast"):
            next(read_scans((tmp_path / name).read_bytes(), ReadSettings()))


def test_an_all_dry_forecast_is_zero_not_missing(tmp_path):
    file = forecast(tmp_path / "f.nc", [np.full(SHAPE, NO_ECHO, "f4")] * 2)
    for name in ("rain_rate", "accumulation", "probability"):
        assert (file[name] == 0).all()


@pytest.mark.parametrize("name", MAPPED)
def test_gdal_finds_the_rain_in_the_right_place(tmp_path, name):
    dbz = np.full(SHAPE, NO_ECHO, "f4")
    dbz[3, 25] = 40
    forecast(tmp_path / "f.nc", [dbz], MAPPED[name])
    with rasterio.open(f"netcdf:{tmp_path / 'f.nc'}:rain_rate") as file:
        [[row, col]] = np.argwhere(file.read(1) > 0)
        place = Transformer.from_crs(file.crs.to_wkt(version="WKT2_2019"), 4326, always_xy=True).transform(
            *file.xy(row, col)
        )
    assert place[::-1] == pytest.approx(MAPPED[name].lat_lon(3, 25), abs=1e-4)


# The checker's own table for Mercator is broken: it asks for an attribute for each letter of a name.
@pytest.mark.parametrize("name", sorted(GRIDS.keys() - {"mercator", "no name in CF"}))
@pytest.mark.filterwarnings("ignore:The ioos_sos checker")
def test_the_cf_checker_finds_nothing(tmp_path, name):
    forecast(tmp_path / "f.nc", [field(), field(1)], GRIDS[name])
    frames(tmp_path / "o.nc", field(), GRIDS[name])
    ensemble(tmp_path / "e.nc", GRIDS[name])
    CheckSuite.load_all_available_checkers()
    for path in (tmp_path / "f.nc", tmp_path / "o.nc", tmp_path / "e.nc"):
        report = tmp_path / "report.txt"
        passed, crashed = ComplianceChecker.run_checker(
            str(path), ["cf:1.11"], 0, "normal", output_filename=str(report)
        )
        assert passed and not crashed, report.read_text()


def test_a_disk_that_fills_raises_and_does_not_crash(tmp_path):
    program = """
import resource, signal, sys, numpy
from datetime import UTC, datetime
from raincast import MARSHALL_PALMER
from raincast_service.products.netcdf.writers import Grid, write_frames
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
noise = numpy.random.default_rng(0).uniform(0, 50, (300, 300)).astype("f4")
scans = [(datetime.now(UTC), noise)] * 2
write_frames(sys.argv[1], scans, grid=Grid.plain(noise.shape, 1), zr=MARSHALL_PALMER)
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "o.nc"], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith("File too large\n")
