"""`raincast composite`."""

import os
import subprocess
from datetime import timedelta

import numpy as np
import pytest
from harness import RAINCAST, environment, run, until

from raincast.rainfall import MARSHALL_PALMER
from raincast_service.composite.mosaic import View, grid_around, join
from raincast_service.composite.schedule import Schedule

from .files import netcdf, read
from .volumes import NOON, disc, gates, odim, uniform

WEST, EAST = (50.0, 10.0), (50.0, 12.0)  # 143 km apart, and each reaches 100 km


def volume(site, field, seconds=0, angle=0.5, count=100):
    return odim({angle: gates(field, count=count)}, site=site, seconds=seconds)


def view(site, dbz, count=100):
    (scan,) = read(volume(site, uniform(dbz), count=count), range_km=count)
    return View(scan.dbz, scan.grid, scan.beam)


def along_50_north(dbz, grid, lons):
    return np.array([dbz[grid.locate(50, lon)] for lon in lons])


def test_radars_that_disagree_blend_without_a_seam():
    views = view(WEST, 30), view(EAST, 36)
    grid = grid_around([one.beam for one in views], 1, None)
    dbz = join(views, [], grid, MARSHALL_PALMER)
    line = along_50_north(dbz, grid, np.arange(9, 13, 0.01))
    assert (line[0], line[-1]) == pytest.approx((30, 36), abs=0.01)
    assert np.diff(line).min() > -0.01 and np.diff(line).max() < 0.4
    # Halfway, the mean of 2.73 and 6.48 mm/h.
    assert MARSHALL_PALMER.rain_rate(along_50_north(dbz, grid, [11])) == pytest.approx(4.6, abs=0.1)
    assert np.isnan(dbz[grid.locate(50.85, 11)])


def test_a_missing_radars_ground_is_not_dry_by_a_high_beam():
    west, far = view(WEST, -32, 240), view((50, 13), 30, 240)
    grid = grid_around([west.beam, far.beam], 2, None)
    line = along_50_north(join([west], [far], grid, MARSHALL_PALMER), grid, [9, 11.5, 13, 14])
    np.testing.assert_array_equal(line, [-32, -32, np.nan, np.nan])


def test_files_are_joined_by_time_and_a_bad_one_is_named(tmp_path):
    files = {
        "west": volume(WEST, disc(71.7, 1, 9), 20),
        "east": volume(EAST, disc(-71.7, 1, 9), -15),
        "east high": volume(EAST, uniform(50), 60, angle=3),
        "west later": volume(WEST, uniform(-32), 310),
        "map": netcdf(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        os.utime(tmp_path / name, (0, 0))
    done = run("composite", tmp_path, "-o", tmp_path / "out")
    assert done.returncode == 1 and "map: the file is a map" in done.stderr
    assert "12:05:00Z: 1 of 2 radars, without 50.00, 12.00" in done.stdout
    first, second = (read(path.read_bytes())[0] for path in sorted((tmp_path / "out").iterdir()))
    assert (first.time, second.time) == (NOON, NOON + timedelta(minutes=5))
    np.testing.assert_allclose(along_50_north(first.dbz, first.grid, [10, 11, 12]), [-32, 40, -32], atol=0.01)
    np.testing.assert_array_equal(along_50_north(second.dbz, first.grid, [10, 12]), [-32, np.nan])
    assert np.count_nonzero(first.dbz > 35) == pytest.approx(np.pi * 9**2, rel=0.1)  # one shower, not two


def test_a_late_radar_is_waited_for_and_then_corrects_its_composite():
    schedule, noon = Schedule(300, wait_seconds=60), NOON.timestamp()

    def add(site, seconds, now):
        (scan,) = read(volume(site, uniform(30), seconds, count=20), range_km=20)
        schedule.add(scan, scan.beam, site, now)

    def due(now):
        made = [(time - noon, sorted(scans)) for time, scans in schedule.due(now)]
        schedule.forget()
        return made

    add(WEST, 0, 0), add(EAST, 0, 5)
    assert (due(59), due(60)) == ([], [(0, [WEST, EAST])])  # more radars might have come
    add(WEST, 300, 300), add(EAST, 300, 310)
    assert due(310) == [(300, [WEST, EAST])]
    add(WEST, 600, 600)
    assert (due(659), due(660), due(661)) == ([], [(600, [WEST])], [])
    add(EAST, 600, 700)
    assert due(700) == [(600, [WEST, EAST])]
    add(WEST, 9000, 9000)  # a radar that is long gone is not waited for, but nor is it forgotten
    assert due(9000) == [(9000, [WEST])] and EAST in schedule.radars


def test_live_folders_are_sent_to_a_region_on_one_grid(service, region, tmp_path):
    def arrive(site, seconds):
        (path := tmp_path / f"{site} {seconds}.h5").write_bytes(
            volume(site, disc(seconds / 60, 0, 20), seconds)
        )
        os.utime(path, (0, 0))

    region.put(replay=True)
    arrive(WEST, 0), arrive(EAST, 0)
    assert run("composite", tmp_path, "--region", region.name, "--url", service.url).returncode == 0
    for path in list(tmp_path.iterdir()):
        path.unlink()
    options = "--watch", "--wait-seconds", "0", "--region", region.name, "--url", service.url
    with subprocess.Popen([*RAINCAST, "composite", tmp_path, *options], env=environment()) as process:
        try:
            arrive(WEST, 300)
            until(lambda: region.json("status")["frames"] == 2)
        finally:
            process.terminate()
    first, second = region.dataset("frames.nc").reflectivity.notnull().sum(["y", "x"])
    assert second == pytest.approx(np.pi * 100**2, rel=0.02) and first > 1.5 * second


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "--output FOLDER"),
        (("-o", "x", "--set", "leads=3"), "no use for leads"),
        (("-o", "x", "--wait-seconds", 3), "without --watch"),
    ],
)
def test_options_that_would_do_nothing_are_refused(tmp_path, options, cause):
    assert cause in run("composite", tmp_path, *options).stderr
