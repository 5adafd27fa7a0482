"""The files that the service writes: their headers, and that they tell the story of its other replies."""

import numpy as np
import pytest
import xarray as xr
from harness import at, netcdf, refusal, run, shower


@pytest.mark.parametrize("route", ["forecast.nc", "ensemble.nc", "frames.nc"])
def test_a_file_of_an_old_storm_is_stale_unless_it_is_a_replay(region, route):
    region.feed(range(2))
    old = region.get(route)
    held = {"If-None-Match": old.headers["etag"]}
    assert (old.headers["raincast-stale"], region.get(route, held).status_code) == ("true", 304)
    region.put(replay=True)
    replay = region.get(route, held)
    assert (replay.headers["raincast-stale"], replay.status_code) == ("false", 200)


def test_totals_in_frames_nc_are_totals_in_another_region(service, region):
    region.put(period_seconds=300, replay=True)
    region.post(netcdf([shower(step) / 12 for step in range(3)], map(at, range(3)), "mm"))
    copy = service.region("copy-of-totals")
    copy.post(region.get("frames.nc").content)
    frames = xr.load_dataset(copy.get("frames.nc").content, engine="raincast")
    assert list(frames.period / np.timedelta64(1, "s")) == [300] * 3
    np.testing.assert_allclose(frames.rain_rate, [shower(step) for step in range(3)], rtol=2e-3)


def storm(step):
    """Several of a file's chunks wide and tall, with rain across their borders."""
    return np.roll(np.tile(shower(step, (90, 100)), (3, 3)), (55, 20), (0, 1))


@pytest.fixture(scope="module", params=["shipped", "extrapolation"])
def wet(service, request):
    region = service.region(f"members-of-{request.param}")
    region.put(model=request.param, leads=3, members=22)
    for step in range(3):
        region.send(step, storm(step))
    return region


@pytest.fixture(scope="module")
def members(wet):
    return wet.dataset("ensemble.nc")


def test_the_file_has_the_members_of_points_and_areas(wet, members):
    assert (
        members.depth.sizes == members.rain_rate.sizes == {"realization": 22, "time": 3, "y": 270, "x": 300}
    )
    forecast = wet.dataset()
    for row, col in [(75, 55), (255, 255), (257, 257)]:
        leads = wet.json("point", row=row, col=col, members=True)["forecast"]
        assert leads[0]["depth_mm"] > 0.1
        for file, name in ((members, "members_mm"), (forecast, "depth_mm")):
            served = [lead[name] for lead in leads]
            np.testing.assert_allclose(file.depth[..., row, col].T, served, atol=1e-6, rtol=1e-6)
    west, east, south, north = 12.495, 12.595, -1.595, -1.495  # rows and columns 250 to 259
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    area = wet.query("area", {"type": "Polygon", "coordinates": [ring]}, members=True).json()["forecast"]
    means = members.depth[..., 250:260, 250:260].mean(("y", "x"))
    np.testing.assert_allclose(means.T, [lead["members_mm"] for lead in area], atol=0.001)


@pytest.mark.parametrize("route", ["ensemble.nc", "forecast.nc"])
def test_a_cut_is_a_part_of_the_whole(wet, route):
    fewer = {"members": 3} if route == "ensemble.nc" else {}
    part = wet.dataset(route, variables="depth", leads="3,1", bbox="10.3,-1.68,12.9,0.95", **fewer)
    whole = wet.dataset(route).sel({dim: part[dim] for dim in part.depth.dims}, method="nearest")
    assert "rain_rate" not in part and part.depth.shape[-3:] == (2, 264, 261)
    np.testing.assert_array_equal(part.depth, whole.depth)
    assert (part.time_bounds.diff("bounds") == np.timedelta64(5, "m")).all()


def test_the_command_writes_the_same_members_over_its_own_output(wet, members, tmp_path):
    (tmp_path / "scans.nc").write_bytes(netcdf([storm(step) for step in range(3)], map(at, range(3))))
    output, model = tmp_path / "out.nc", wet.name.removeprefix("members-of-")
    for count in (1, 2)[model == "shipped" :]:
        options = "--members", count, "--model", model, "--set", "leads=3"
        done = run("forecast", tmp_path, "-o", output, *options)
        assert done.returncode == 0, done.stderr
    xr.testing.assert_equal(xr.load_dataset(output), members.isel(realization=[0, 1]))


def test_what_cannot_be_given_is_refused(region):
    region.put(leads=24, members=100)
    for step in range(2):
        region.send(step, shower(step, (330, 330)))
    assert "522,720,000 values" in (detail := refusal(region.get("ensemble.nc"), 413)) and "bbox=" in detail
    assert "choose from rain_rate,depth" in refusal(region.get("ensemble.nc", variables="probability"), 422)
    before = region.get("ensemble.nc", leads=1, variables="depth")
    assert "is a forecast" in refusal(region.post(before.content), 415)
    region.put(leads=24, members=2)
    assert "the region has 2" in refusal(region.get("ensemble.nc", members=3), 422)
    held = {"If-None-Match": before.headers["etag"]}
    assert region.get("ensemble.nc", held, leads=1, variables="depth").status_code == 200
