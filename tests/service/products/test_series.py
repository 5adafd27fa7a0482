"""Points and areas, on weather that stands still or moves at a known speed."""

import csv
import math

import numpy as np
import pytest
from harness import SHAPE, SPEED, at, iso, netcdf, refusal, shower

from raincast_service.fields.timeline import Timeline
from raincast_service.products.series.pixels import Series
from raincast_service.products.series.points import describe
from raincast_service.region.records import ForecastRecord, Frame, LeadSummary, ScoringSettings


@pytest.fixture(scope="module")
def still(service):
    """Columns 0-39 are unobserved, 60-99 have 6 mm/h, 100-139 have 12 mm/h, and the rest are dry."""
    field = np.zeros(SHAPE, np.float32)
    field[:, :40], field[:, 60:100], field[:, 100:140] = np.nan, 6, 12
    region = service.region("still")
    region.post(netcdf([field] * 3, [at(step) for step in range(3)]))
    region.wait()
    return region


def ring(top, left, bottom, right):
    """Around those edges of the harness's pixels."""
    corners = [(top, left), (bottom, left), (bottom, right), (top, right), (top, left)]
    return [[9.995 + col / 100, 1.005 - row / 100] for row, col in corners]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def test_rain_starts_peaks_and_stops_as_the_cell_passes(region):
    region.feed(range(4))
    col = 24 + SPEED * 8
    point = region.json("point", row=20, col=col, wet_mm_h=10)
    wet = [step for step in range(4, 14) if shower(step)[20, col] >= 10]
    assert point["now"] == "dry"
    turns = [point[name]["time"] for name in ("starts", "peak", "stops")]
    assert turns == [iso(at(step)) for step in (wet[0], 8, wet[-1] + 1)]
    assert point["peak"]["lead_minutes"] == 25
    for lead in point["forecast"]:
        assert (
            lead["mm_h"] * 0.95 <= lead["p10_mm_h"] <= lead["mm_h"] <= lead["p90_mm_h"] <= lead["mm_h"] * 1.05
        )


def test_an_unknown_lead_is_neither_wet_nor_dry():
    rates = [3, math.nan, 4, 0, 9]
    summary = LeadSummary(max_mm_h=9, mean_mm_h=1, wet_share=1, unknown_share=0)
    scoring = ScoringSettings(relation=None, thresholds_mm_h=(1,))
    record = ForecastRecord(
        id="",
        time=0,
        step=60,
        model="",
        scoring=scoring,
        frames_used=2,
        made_at=0,
        leads=[summary] * 5,
        variables=(),
    )
    frames = [Frame(time=0, digest="", max_dbz=0, unobserved_pixels=0)]
    line = Timeline(frames, frames, record, list(range(5)), scoring, False, "", None, 1)
    point = describe(line, (0, 0), Series([2.0], [[rate] * 8 for rate in rates], None), {}, 0.1)
    assert (point["now"], point["starts"], len(point["forecast"])) == ("rain", None, 5)
    assert [point[name]["lead_minutes"] for name in ("stops", "resumes", "peak")] == [4, 5, 5]
    assert point["known_until"] == "1970-01-01T00:01:00Z"


def test_dry_unobserved_and_outside_are_three_answers(still):
    places = [{"row": 9, "col": col} for col in (50, 5, 80, 144)] + [{"lat": -40, "lon": 10, "id": 7}]
    dry, unobserved, rain, *outside = still.query("points", {"points": places}).json()["points"]
    assert [point["now"] for point in (dry, unobserved, rain)] == ["dry", "unobserved", "rain"]
    assert [(point["now"], point["id"]) for point in outside] == [("outside", None), ("outside", 7)]
    assert {lead["mm_h"] for lead in dry["observed"] + dry["forecast"]} == {0}
    assert {lead["mm_h"] for lead in unobserved["observed"] + unobserved["forecast"]} == {None}
    assert (dry["known_until"], unobserved["known_until"]) == (iso(at(12)), None)
    assert rain["forecast"][-1]["accumulation_mm"] == pytest.approx(5, rel=0.01)
    assert rain["forecast"][-1]["probability"] == [1, 1, 1, 0, 0]


def test_a_thousand_points_come_back_in_order(region):
    random = np.random.default_rng(0)
    field = random.integers(0, 500, (140, 150)) / 10
    region.send(0, field)
    pixels = random.integers(0, field.shape, (1000, 2)).tolist()
    places = [
        {"id": f"gauge {n}", "lat": 1 - row / 100, "lon": 10 + col / 100}
        for n, (row, col) in enumerate(pixels)
    ]
    points = region.query("points", {"points": places}).json()["points"]
    assert [point["observed"][0]["mm_h"] for point in points] == [field[row, col] for row, col in pixels]
    assert "1000" in refusal(region.query("points", {"points": [*places, places[0]]}), 422)


def test_csv_has_the_figures_of_the_json_and_no_formula(still):
    names = ["=1+1", "@SUM(A1)", "\t-2", 'a,"b"\nc']
    places = [{"id": name, "row": 9, "col": col} for name, col in zip(names, (80, 5, 500, 50), strict=True)]
    reply = still.query("points", {"points": places}, format="csv")
    rows = list(csv.DictReader(reply.text.splitlines(keepends=True)))
    assert reply.headers["content-type"].startswith("text/csv")
    assert list(dict.fromkeys(row["id"] for row in rows)) == ["'=1+1", "'@SUM(A1)", "'\t-2", names[3]]
    point = still.json("point", row=9, col=80)
    assert [float(row["mm_h"]) for row in rows[:13]] == [
        one["mm_h"] for one in point["observed"] + point["forecast"]
    ]
    assert ({row["mm_h"] for row in rows[13:26]}, rows[26]["kind"]) == ({""}, "outside")


@pytest.mark.parametrize(
    ("shape", "mean", "most", "share"),
    [
        (polygon(ring(10, 80, 20, 120)), 9, 12, 1),
        (polygon(ring(10, 99.25, 11, 100.25)), 7.5, 12, 1),
        (polygon(ring(10.4, 80.4, 10.401, 80.401)), 6, 6, 1),
        (polygon(ring(10, 20, 20, 80)), 3, 6, 2 / 3),
        (polygon(ring(-30, 70, 10, 90)), 6, 6, 1 / 4),
        (polygon(ring(10, 10, 20, 20)), math.nan, math.nan, 0),
        (polygon(ring(10, 80, 30, 120), ring(15, 100, 25, 110)), (400 * 6 + 300 * 12) / 700, 12, 1),
        ({"type": "MultiPolygon", "coordinates": [[ring(0, 45, 9, 55)], [ring(0, 125, 9, 135)]]}, 6, 12, 1),
    ],
    ids=["box", "cut pixels", "speck", "part unobserved", "part outside", "unobserved", "hole", "two parts"],
)
def test_an_area_worked_by_hand(still, shape, mean, most, share):
    area = still.query("area", {"type": "Feature", "properties": None, "geometry": shape}).json()
    for row in (area["observed"][-1], area["forecast"][0]):
        found = np.array([row["mean_mm_h"], row["max_mm_h"], row["covered_share"]], float)
        np.testing.assert_allclose(found, [mean, most, share], rtol=0.005)


def test_an_area_has_its_size_and_depth_in_json_and_csv(still):
    shape = polygon(ring(10, 80, 20, 120))
    area = still.query("area", shape).json()
    assert area["area_km2"] == pytest.approx(11.12 * 44.48, rel=0.002)
    last = list(csv.DictReader(still.query("area", shape, format="csv").text.splitlines()))[-1]
    assert (
        float(last["accumulation_mm"])
        == area["forecast"][-1]["accumulation_mm"]
        == pytest.approx(7.5, rel=0.01)
    )


CIRCLE = [[10.5 + math.cos(n / 2400) / 9, 0.8 + math.sin(n / 2400) / 9] for n in [*range(15_000), 0]]


@pytest.mark.parametrize(
    ("shape", "status", "cause"),
    [
        (polygon([[10, 0.6], [11, 1], [11, 0.6], [10, 1], [10, 0.6]]), 422, "Self-intersection"),
        (polygon(ring(0, 0, 9, 9)[:4]), 422, "not closed"),
        (polygon(ring(0, 0, 9, 9)[:3]), 422, "at least 4"),
        (polygon([[10, 1]] * 4), 422, "broken"),
        (polygon([[1, 145], [2, 145], [2, 146], [1, 145]]), 422, "longitude and then latitude"),
        (polygon([["NaN", 1], [2, 1], [2, 2], ["NaN", 1]]), 422, "finite"),
        (polygon(ring(500, 0, 600, 9)), 422, "outside the region"),
        ({"type": "Point", "coordinates": [10, 1]}, 422, "Polygon"),
        (polygon([[-180, -90], [180, -90], [180, 90], [-180, -90]]), 413, "spans 360"),
        (polygon([[n % 2 * 80, n / 100] for n in [*range(99), 0]]), 413, "outline"),
        (polygon([[10 + n / 9999, 0.8 + n % 2 / 99] for n in [*range(999), 0]]), 413, "one parallel"),
        (polygon(CIRCLE, CIRCLE), 413, "vertices"),
        (polygon(CIRCLE * 15), 413, "too large"),
    ],
)
def test_a_bad_polygon_is_refused(still, shape, status, cause):
    assert cause in refusal(still.query("area", shape), status)


def collection(*features):
    wet = polygon(ring(10, 80, 20, 120))
    return {
        "type": "FeatureCollection",
        "features": [{"type": "Feature", "geometry": wet} | feature for feature in features],
    }


def test_a_certain_forecast_is_every_member(still):
    params = {"members": True, "depths_mm": "4.9,8"}
    point, area = still.json("point", row=9, col=80, **params), still.query("area", collection({}), **params)
    for place, depth in ((point, 0.5), (area.json(), 0.75)):
        last = place["forecast"][-1]
        assert last["members_mm"] == [last["depth_mm"]] * 20 == pytest.approx([depth] * 20, rel=0.01)
        assert last["accumulation_p10_mm"] == last["accumulation_mm"] == last["accumulation_p90_mm"]
        assert (last["accumulation_probability"], last["rain_by_then"]) == ([1, 0], 1)
    assert [still.json("point", row=9, col=col)["forecast"][-1]["rain_by_then"] for col in (50, 5)] == [
        0,
        None,
    ]


def test_an_old_forecast_keeps_its_rates(region):
    region.feed(range(6))
    params = {"issued_at": iso(at(1)), "members": True}
    point = region.json("point", row=20, col=30, **params)["forecast"][0]
    area = region.query("area", polygon(ring(20, 30, 21, 31)), **params).json()["forecast"][0]
    assert area["mean_mm_h"] == area["max_mm_h"] == point["mm_h"] > 30
    for lead in (point, area):
        assert {*lead["members_mm"], lead["depth_mm"], lead["accumulation_mm"], lead["rain_by_then"]} == {
            None
        }


def test_each_catchment_is_answered_under_its_id(still):
    body = collection(
        {"id": "=1+1", "properties": {"id": "not this", "code": "a"}},
        {"properties": {"id": 7, "code": "b"}, "geometry": polygon(ring(500, 0, 600, 9))},
        {"properties": {"name": "007", "code": "c"}, "geometry": polygon(ring(10, 70, 20, 90))},
        {"properties": {"name": {"en": "Mill Brook"}, "code": "d"}},
    )
    areas = still.query("area", body).json()["areas"]
    assert [(area["id"], area["outside"], len(area["forecast"])) for area in areas] == [
        ("=1+1", False, 10),
        (7, True, 0),
        ("007", False, 10),
        (3, False, 10),
    ]
    assert [areas[n]["observed"][0]["mean_mm_h"] for n in (0, 2)] == [9, 6]
    assert [area["id"] for area in still.query("area", body, id_property="code").json()["areas"]] == [*"abcd"]
    rows = list(csv.DictReader(still.query("area", body, format="csv").text.splitlines()))
    assert list(dict.fromkeys(row["id"] for row in rows)) == ["'=1+1", "7", "007", "3"]
    assert rows[13]["kind"] == "outside"


def test_a_collection_of_one_is_also_answered_as_a_polygon(still):
    alone = still.query("area", polygon(ring(10, 80, 20, 120))).json()
    collected = still.query("area", collection({"id": "a"})).json()
    assert collected.pop("areas")[0]["forecast"] == alone["forecast"]
    assert collected == alone


@pytest.mark.parametrize(
    ("body", "params", "status", "cause"),
    [
        (
            collection({}, {"id": "b", "geometry": polygon(ring(0, 0, 9, 9)[:4])}),
            {},
            422,
            "feature 'b': a ring",
        ),
        (collection({}, {"geometry": None}), {}, 422, "features.1: the feature has no geometry"),
        (collection({"id": 1}, {"id": "1"}), {}, 422, "2 features have the id '1'"),
        (collection({"properties": {"code": [1]}}), {"id_property": "code"}, 422, "that is a number"),
        (collection({"properties": {"NAME": "a"}}), {"id_property": "name"}, 422, "its properties are NAME"),
        (polygon(ring(0, 0, 9, 9)), {"id_property": "name"}, 422, "is for a FeatureCollection"),
        (collection(*[{}] * 501), {}, 422, "at most 500"),
        (collection(*[{"geometry": polygon(ring(0, 0, 4000, 4000))}] * 40), {}, 413, "long together"),
    ],
)
def test_a_bad_collection_is_refused(still, body, params, status, cause):
    assert cause in refusal(still.query("area", body, **params), status)
