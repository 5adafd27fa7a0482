import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from harness import PNG_SETTINGS, SHAPE, Service, at, environment, iso, netcdf, png, refusal, shower, until
from prometheus_client import CollectorRegistry, Counter

from raincast_service.archive import archivist
from raincast_service.archive.folder import Folder, NotArchived, Upload
from raincast_service.datasets.reading import read_files
from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest import ReadSettings, read_scans
from raincast_service.store.intake import write_copy

DAY = 86_400
SETTINGS = {"model": "persistence", "archive_reserve_gb": 0}


@pytest.fixture(scope="module")
def archive():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "archive"


@pytest.fixture(scope="module")
def keeping(needs_redis, archive):
    with Service("--data-dir", archive.parent, archive_dir=archive, **SETTINGS) as service:
        yield service


def decoded(path, folder, settings=None):
    """An upload, as the API hands it to the archive."""
    copy = folder / "decoded"
    list(write_copy(read_scans(path.read_bytes(), settings or ReadSettings()), copy))
    return Upload(copy)


def wait_for_disk(service):
    until(lambda: service.metric("scan_archive_waiting") == 0)


def kept(folder):
    return list(read_files([folder], ReadSettings()))


def assert_same(found, sent):
    assert [(scan.time, scan.quantity) for scan in found] == [(scan.time, scan.quantity) for scan in sent]
    for ours, theirs in zip(found, sent, strict=True):
        np.testing.assert_array_equal(ours.dbz, theirs.dbz)
        assert ours.grid.matches(theirs.grid)
        assert ours.grid.pixel_km == pytest.approx(theirs.grid.pixel_km, rel=1e-5)


def test_every_scan_is_kept_once_with_each_forecast_as_it_was_served(keeping, archive):
    region = keeping.region("north")
    region.feed(range(2))
    served = [region.dataset()]
    assert (
        len(region.post(netcdf([shower(n) for n in range(2, 16)], map(at, range(2, 16)))).json()["too_old"])
        == 4
    )
    region.wait()
    served.append(region.dataset())
    region.send(15, 1.2 * shower(15), seconds=5)  # a correction
    served.append(region.dataset())
    refusal(region.post(netcdf([shower(16, (20, 20))], [at(16)])), 409)
    keeping.http.delete(region.path).raise_for_status()

    sent = netcdf([*map(shower, range(15)), 1.2 * shower(15)], [*map(at, range(15)), at(15, 5)])
    wait_for_disk(keeping)
    assert_same(kept(archive / "north"), list(read_scans(sent, ReadSettings())))
    files = sorted(archive.glob("north/forecasts/*/*"))
    assert [file.name[:16] for file in files] == ["20240601T234500Z", "20240602T005500Z", "20240602T005505Z"]
    for file, download in zip(files, served, strict=True):
        written = xr.load_dataset(file)
        xr.testing.assert_equal(written, download)
        assert (written.model, written.forecast_id) == ("persistence", download.forecast_id)
        assert written.raincast_archive_format == "1"
    with pytest.raises(UnsupportedFormat, match="forecast"):
        kept(files[0])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"crs": "EPSG:2263", "bounds": [9e5, 1e5, 13.32e5, 2.44e5]},
        {
            "crs": "EPSG:28992",
            "bounds": [0, 4e5, 144_000, 448_000],
            "quantity": "accumulation",
            "period_seconds": 300,
        },
    ],
)
def test_images_come_back_with_no_settings(keeping, archive, settings):
    region, field = keeping.region(f"image-{len(settings)}"), shower(0)
    field[:4] = np.nan
    region.put(**PNG_SETTINGS | settings)
    region.post(png(field), time=iso(at(0))).raise_for_status()
    sent = read_scans(png(field), ReadSettings(**PNG_SETTINGS | settings), at(0))
    wait_for_disk(keeping)
    assert_same(kept(archive / region.name), list(sent))


@pytest.mark.parametrize(
    "pattern", ["bom/*120000*", "netcdf/cpol*", "netcdf/openMRG_example*", "netcdf/sbmn*", "odim/T_PAAH*"]
)
def test_agency_files_come_back(radar, tmp_path, pattern):
    path = next((radar / "native").glob(pattern))
    settings = ReadSettings(level="max")
    Folder(tmp_path, 0).keep_scans("r", decoded(path, tmp_path, settings))
    assert_same(kept(tmp_path / "r"), list(read_scans(path.read_bytes(), settings)))


@pytest.fixture
def upload(tmp_path):
    (tmp_path / "upload").write_bytes(netcdf([shower(0)], [at(0)]))
    return decoded(tmp_path / "upload", tmp_path)


def test_a_later_format_is_refused_by_name(tmp_path, upload):
    Folder(tmp_path, 0).keep_scans("r", upload)
    with netCDF4.Dataset(tmp_path / "r/scans/2024-06-01/20240601T234000Z.nc", "a") as file:
        file.raincast_archive_format = "2"
    with pytest.raises(UnsupportedFormat, match="archive format 2"):
        kept(tmp_path / "r")


@pytest.mark.parametrize("name", ["..", "../out", "/out", "a/../../out"])
def test_no_name_leads_out_of_the_folder(tmp_path, upload, name):
    with pytest.raises(NotArchived, match="no name for a region"):
        Folder(tmp_path / "archive", 0).keep_scans(name.replace("/out", f"{tmp_path}/out"), upload)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["decoded", "upload"]


def test_a_write_that_breaks_off_leaves_the_earlier_file(tmp_path, upload):
    """A limit on the size of files stands in for a disk that fills up."""
    Folder(tmp_path, 0).keep_scans("r", upload)
    (file,) = tmp_path.glob("r/scans/*/*")
    before = file.read_bytes()
    script = """if True:
        import pathlib, resource, sys
        from raincast_service.archive.folder import Folder, Upload
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        Folder(pathlib.Path(), 0).keep_scans("r", Upload(pathlib.Path("decoded")))
    """
    result = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, text=True)
    assert "NotArchived: cannot write" in result.stderr
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == before


@pytest.mark.parametrize("fault", ["unwritable", "full"])
def test_a_failing_disk_is_reported_and_stops_no_forecast(tmp_path, fault):
    folder, log = tmp_path / "archive", tmp_path / "log"
    if fault == "unwritable":
        folder.touch()
    settings = SETTINGS | {
        "archive_dir": folder,
        "archive_reserve_gb": 1e9 * (fault == "full"),
        "lease_seconds": 2,
    }
    with log.open("w") as stderr, Service("--memory", stderr=stderr, **settings) as service:
        region = service.region("r")
        region.feed(range(2))
        assert region.json("forecast")["issued_at"] == iso(at(1))
        wait_for_disk(service)
        assert service.metric("scan_archive_failures_total") == 2
        until(lambda: service.metric("forecast_archive_failures_total") == 1)
        assert not [path for path in folder.rglob("*") if path.is_file()]
        cause = "cannot write" if fault == "unwritable" else "the disk of"
        assert all(f"{what} was not archived: {cause}" in log.read_text() for what in ("scans", "forecast"))
        if fault == "unwritable":
            folder.unlink()
            region.send(2)
            wait_for_disk(service)
            assert (len(kept(folder)), len(list(folder.glob("r/forecasts/*/*")))) == (1, 2)


def test_a_disk_that_hangs_holds_up_no_upload_and_is_waited_for_once(tmp_path, monkeypatch):
    class Hung:
        calls = 0

        async def run(self, *_):
            self.calls += 1
            await asyncio.Event().wait()

    monkeypatch.setattr(archivist, "PATIENCE_SECONDS", 0.01)
    registry, writer = CollectorRegistry(), Hung()
    failures = Counter("failures", "", registry=registry)
    keeper = archivist.Archivist(Folder(tmp_path, 0), writer, failures, tmp_path)

    async def upload_three():
        for _ in range(3):
            (tmp_path / "scans").touch()
            keeper.keep_scans("r", Upload(tmp_path / "scans"))
        assert (writer.calls, len(keeper.waiting)) == (0, 3)
        await asyncio.wait(keeper.waiting)

    asyncio.run(upload_three())
    assert (writer.calls, registry.get_sample_value("failures_total")) == (1, 3)
    assert not list(tmp_path.iterdir())


def test_a_forecast_whose_worker_was_killed_is_kept_by_the_next(redis_server, tmp_path):
    settings = SETTINGS | {"redis_url": redis_server.url, "lease_seconds": 1, "archive_dir": tmp_path}
    doomed = [
        sys.executable,
        Path(__file__).parents[1] / "runtime" / "doomed_worker.py",
        "_forecast",
        "worker",
    ]
    with Service("--no-worker", **settings) as service:
        region = service.region("r")
        region.feed(range(2), wait=False)
        assert subprocess.run(doomed, env=environment(**settings), timeout=600).returncode == -signal.SIGKILL
        region.send(2, wait=False)
        with Service(**settings):
            region.wait()
    assert len(kept(tmp_path)) == 3
    assert len(list(tmp_path.glob("r/forecasts/*/*.forecast.nc"))) == 2


def test_nothing_worse_replaces_an_archived_scan(keeping, archive):
    region = keeping.region("kept")
    region.post(netcdf([*map(shower, range(14))], map(at, range(14)))).raise_for_status()
    region.send(1, 1.2 * shower(1))  # a correction that is too old for the buffer
    wait_for_disk(keeping)
    before = kept(archive / "kept")
    assert before[1].dbz.max() > before[0].dbz.max()

    for step in (1, 13):
        for value in (0, np.nan):
            region.send(step, np.full(SHAPE, value))
    region.post(netcdf([shower(1)], [at(1)]), if_new=True).raise_for_status()
    keeping.http.delete(f"{region.path}/frames").raise_for_status()
    region.send(13, np.zeros(SHAPE))
    wait_for_disk(keeping)
    assert_same(kept(archive / "kept"), before)

    keeping.http.delete(f"{region.path}/frames").raise_for_status()
    region.send(13, shower(13, (50, 100)))
    wait_for_disk(keeping)
    after = kept(archive / "kept")
    assert_same([scan for scan in after if scan.dbz.shape == SHAPE], before)
    assert len(after) == 15


def test_old_days_go_and_nothing_else_does(tmp_path):
    archive, upload = tmp_path / "archive", tmp_path / "upload"
    upload.write_bytes(netcdf([shower(0)] * 3, [at(288 * day) for day in range(3)]))
    for root, region in ((archive, "r"), (tmp_path / "elsewhere", "linked")):
        Folder(root, 0).keep_scans(region, decoded(upload, tmp_path))
    (archive / "linked").symlink_to(tmp_path / "elsewhere/linked")
    first, second, recent = sorted(archive.glob("r/scans/*"))
    shutil.copytree(archive / "r", archive / "r-flood-KEEP")
    for name in ("the-flood", "2020-01-01"):
        shutil.copytree(first, first.with_name(name))
    (first / f".{'0a' * 16}.part").touch()
    (second / "notes.nc").touch()
    (second / "20240602T000000Z.nc").write_bytes(upload.read_bytes())  # named like ours
    gone = {*first.iterdir(), second / "20240602T234000Z.nc"}
    stay = {path for path in tmp_path.rglob("*") if path.is_file()} - gone
    for day in tmp_path.glob("*/*/scans/*"):
        os.utime(day, (time.time() - (29 if day == recent else 31) * DAY,) * 2)

    Folder(archive, 0).prune("scans", 30)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == stay
    assert not first.exists()


def test_a_service_prunes_its_forecasts_sooner_than_its_scans(tmp_path):
    settings = SETTINGS | {"archive_dir": tmp_path, "archive_days": 30, "archive_forecast_days": 2}
    with Service("--memory", **settings) as service:
        service.region("r").feed(range(2))
    for day in tmp_path.glob("r/*/*"):
        os.utime(day, (time.time() - 3 * DAY,) * 2)
    assert list(tmp_path.glob("r/forecasts/*/*"))
    with Service("--memory", **settings):
        until(lambda: not list(tmp_path.glob("r/forecasts/*")))
    assert len(kept(tmp_path)) == 2
