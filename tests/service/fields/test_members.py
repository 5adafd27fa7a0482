"""Depths, ranges and chances from the shipped network: no reply may contradict itself or another."""

import csv
import tempfile
from contextlib import ExitStack

import numpy as np
import pytest
from harness import Service, at, iso, netcdf, refusal, shower, until

from raincast import Nowcaster
from raincast.rainfall import AS_SENT

SHAPE = (140, 150)  # four tiles, with rain across their seams
LEADS = 6
ROWS, COLS = (axis.ravel() for axis in np.mgrid[110:140:3, 0:150:4])
PLACES = {"points": [{"row": int(row), "col": int(col)} for row, col in zip(ROWS, COLS, strict=True)]}


def scan(step):
    field = np.roll(shower(step, SHAPE), (105, 85), (0, 1))
    field[:, :30] = np.nan
    return field


def box(top, left, bottom, right):
    """Around those edges of the harness's pixels."""
    corners = [(top, left), (bottom, left), (bottom, right), (top, right), (top, left)]
    return {"type": "Polygon", "coordinates": [[[9.995 + x / 100, 1.005 - y / 100] for y, x in corners]]}


def figure(places, name):
    """(place, lead, ...)."""
    return np.array([[lead[name] for lead in place["forecast"]] for place in places], float)


@pytest.fixture(scope="module")
def regions(needs_redis):
    """One region, through each of two API processes."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        service = stack.enter_context(Service("--data-dir", folder))
        second = stack.enter_context(Service("--no-worker", redis_url=f"unix://{folder}/redis/socket"))
        storm = service.region("storm")
        storm.put(leads=LEADS)
        storm.post(netcdf([scan(step) for step in range(3)], [at(step) for step in range(3)]))
        storm.wait()
        yield storm, second.region("storm")


@pytest.fixture(scope="module")
def points(regions):
    return regions[0].query("points", PLACES, members=True, depths_mm="2,0.5").json()["points"]


def check_one_story(places, depths_mm):
    totals = figure(places, "members_mm").cumsum(1).round(6)
    unknown = totals[..., 0] * 0
    np.testing.assert_allclose(figure(places, "depth_mm").cumsum(1), figure(places, "accumulation_mm"))
    np.testing.assert_array_equal(np.isnan(figure(places, "accumulation_mm")), np.isnan(unknown))
    for name, share in (("accumulation_p10_mm", 0.1), ("accumulation_p90_mm", 0.9)):
        np.testing.assert_allclose(figure(places, name), np.quantile(totals, share, -1), atol=0.00051)
    shares = np.stack([(totals >= mm).mean(-1) + unknown for mm in depths_mm], -1)
    np.testing.assert_allclose(figure(places, "accumulation_probability"), shares, atol=1e-5)
    by_then = figure(places, "rain_by_then")
    np.testing.assert_array_equal(np.isnan(by_then), np.isnan(unknown))
    assert not (by_then < (totals > 0).mean(-1) - 1e-5).any()
    assert (by_then[figure(places, "accumulation_mm") > 0] > 0).all()
    assert not (np.diff(by_then) < 0).any() and not (figure(places, "depth_mm") < 0).any()


def test_catchments_in_opposite_corners_of_a_tile(regions):
    """The box around both reaches the tile to the south-east, which neither does by itself."""
    features = [{"type": "Feature", "geometry": box(y, x, y + 4, x + 4)} for y, x in ((2, 124), (124, 40))]
    reply = regions[1].query("area", {"type": "FeatureCollection", "features": features})
    assert [len(area["forecast"]) for area in reply.raise_for_status().json()["areas"]] == [LEADS, LEADS]


def test_a_points_figures_follow_from_its_members(points):
    check_one_story(points, (2, 0.5))
    chances, by_then = figure(points, "accumulation_probability"), figure(points, "rain_by_then")
    assert ((chances > 0.2) & (chances < 0.8)).any() and np.isnan(chances).any() and (by_then == 0).any()
    assert not (by_then < figure(points, "probability")[..., 0]).any()


def test_the_members_are_the_librarys(points):
    scans = [AS_SENT.dbz(scan(step)) for step in range(3)]
    forecast = Nowcaster.load(device="cpu").forecast(scans, step_minutes=5, pixel_km=1.11, leads=LEADS)
    exact = forecast.member_depths(20, seed=int(at(2).timestamp()), zr=AS_SENT)[..., ROWS, COLS].T
    served = figure(points, "members_mm")
    np.testing.assert_array_equal(np.isnan(served), np.isnan(exact))
    assert np.nansum(np.abs(served - exact)) < 0.02 * np.nansum(exact)


def test_every_process_and_every_path_gives_the_same_figures(regions, points):
    second = regions[1]
    assert second.query("points", PLACES, members=True, depths_mm="2,0.5").json()["points"] == points
    asked = {"members_mm", "accumulation_probability"}
    plain = [[{key: lead[key] for key in lead.keys() - asked} for lead in one["forecast"]] for one in points]
    for _ in range(4):  # the tiles turn busy, and their ranges are then read from the cache
        assert [one["forecast"] for one in second.query("points", PLACES).json()["points"]] == plain
    for n in np.argsort(np.nan_to_num(figure(points, "accumulation_mm")[:, -1]))[-40:]:
        assert second.json("point", row=ROWS[n], col=COLS[n])["forecast"] == plain[n]


def test_an_areas_members_are_the_mean_of_its_pixels(regions):
    storm = regions[0]
    pixels = {"points": [{"row": row, "col": col} for row in range(124, 132) for col in range(122, 132)]}
    points = storm.query("points", pixels, members=True).json()["points"]
    area = storm.query("area", box(124, 122, 132, 132), members=True, depths_mm="1").json()
    check_one_story([area], (1,))
    for name in ("members_mm", "depth_mm", "accumulation_mm"):
        np.testing.assert_allclose(figure([area], name)[0], figure(points, name).mean(0), atol=0.0005)
    (rates,), total = figure([area], "mean_mm_h"), area["forecast"][-1]["accumulation_mm"]
    assert total > 1 and rates.sum() / 12 == pytest.approx(total, rel=1e-4)
    np.testing.assert_allclose(figure([area], "max_mm_h")[0], figure(points, "mm_h").max(0).clip(rates))
    assert (figure([area], "rain_by_then") >= figure(points, "rain_by_then")).all()


def test_catchments_together_are_as_each_alone(regions):
    storm, random = regions[0], np.random.default_rng(0)
    corners = random.uniform((95, 0), (135, 145), (12, 2))
    shapes = [box(*corner, *(corner + random.uniform(0.1, 40, 2))) for corner in corners]
    features = [{"type": "Feature", "id": n, "geometry": shape} for n, shape in enumerate(shapes)]
    params = {"members": True, "depths_mm": "0.1,1"}
    areas = storm.query("area", {"type": "FeatureCollection", "features": features}, **params).json()["areas"]
    check_one_story(areas, (0.1, 1))
    assert [area["forecast"] for area in areas] == [
        storm.query("area", shape, **params).json()["forecast"] for shape in shapes
    ]


def test_csv_has_a_column_for_each_depth_and_member(regions):
    storm, params = regions[0], {"members": True, "depths_mm": "0.5,2"}
    for ask in (
        lambda **more: storm.get("point", row=125, col=122, **params, **more),
        lambda **more: storm.query("area", box(120, 110, 130, 130), **params, **more),
    ):
        row, lead = (
            list(csv.DictReader(ask(format="csv").text.splitlines()))[-1],
            ask().json()["forecast"][-1],
        )
        assert [float(row[f"member_{n}_mm"]) for n in range(20)] == lead["members_mm"]
        assert float(row["accumulation_probability_2"]) == lead["accumulation_probability"][1]
        for name in ("depth_mm", "accumulation_p10_mm", "accumulation_p90_mm", "rain_by_then"):
            assert float(row[name]) == lead[name]


@pytest.mark.parametrize("depths", ["", "0", "-1", "nan", "5;20", "5,", ",".join("1" * 11)])
def test_bad_depths_are_refused(regions, depths):
    assert "depths_mm" in refusal(regions[0].get("point", row=0, col=0, depths_mm=depths), 422)
    assert "depths_mm" in refusal(regions[0].query("area", box(0, 0, 9, 9), depths_mm=depths), 422)


def test_the_setting_chooses_how_many_and_changes_none(regions):
    storm = regions[0]

    def members(count):
        storm.put(leads=LEADS, members=count)

        def served():
            point = storm.json("point", row=125, col=122, members=True, depths_mm="1")
            return len(point["forecast"][0]["members_mm"]) == count and point

        check_one_story([point := until(served)], (1,))
        return figure([point], "members_mm")

    np.testing.assert_array_equal(members(7), members(20)[..., :7])
    assert "members" in refusal(storm.http.put(storm.path, json={"members": 101}), 422)


def test_depths_add_up_when_an_observed_lead_is_left_out(regions):
    storm, params = regions[0], {"members": True, "depths_mm": "1"}
    storm.send(3, np.full(SHAPE, np.nan))  # it gives no new forecast

    def ask(**more):
        area = storm.query("area", box(120, 110, 130, 130), **params, **more).json()
        return [storm.json("point", row=125, col=122, **params, **more), area]

    until(lambda: len(ask()[0]["forecast"]) == LEADS - 1)
    now, as_issued = ask(), ask(issued_at=iso(at(2)))
    check_one_story(now, (1,))
    for name in ("accumulation_mm", "accumulation_p90_mm", "rain_by_then"):
        np.testing.assert_array_equal(figure(now, name), figure(as_issued, name)[:, 1:])
    hours = np.diff(figure(now[1:], "lead_minutes"), prepend=0) / 60
    np.testing.assert_allclose(figure(now[1:], "mean_mm_h") * hours, figure(now[1:], "depth_mm"), atol=1e-4)
