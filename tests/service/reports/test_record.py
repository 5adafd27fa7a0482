"""What fell and how the warnings did, from the service and from a backtest, on depths worked out by hand."""

import csv
import json

import numpy as np
import pytest
from harness import at, iso, netcdf, refusal, run
from lxml import html
from weir import WEIR, field, totals

from raincast_service.reports.depths import Series
from raincast_service.warnings.rules.place_rain import PERIOD, PlaceRain

NAME = "=<i>Weir</i>"
# Steps 18 to 20 are lost. The forecast is that each step's rain goes on for one more.
DEPTHS = dict.fromkeys([*range(18), *range(21, 25)], 0) | {4: 4, 5: 6, 6: 7, 7: 1}
RULES = [
    {"depth_mm": 3, "minutes": 5, "chance": 0.4, "level": "yellow"},  # falls unforeseen in step 4
    {"depth_mm": 15, "minutes": 15, "chance": 0.4},  # foreseen in step 5, and falls in step 6
    {"depth_mm": 19, "minutes": 15, "chance": 0.4, "level": "red"},  # foreseen in step 6, and never falls
]
FEATURE = {"type": "Feature", "geometry": WEIR, "properties": {"name": NAME}}
PLACES = {"type": "FeatureCollection", "features": [FEATURE], "rules": RULES}


def rows(page, table):
    return [[cell.text_content() for cell in row] for row in page.xpath(f"//table[@*='{table}']/tr")]


def check_report(text):
    page = html.fromstring(text)
    assert rows(page, "levels")[:3] == [
        ["Red", "0", "0", "0", "1", "0", "0", "–", "–"],  # noqa: RUF001
        ["Amber", "1", "1", "0", "0", "0", "0", "5 min", "5 min"],
        ["Yellow", "1", "0", "1", "0", "0", "0", "–", "–"],  # noqa: RUF001
    ]
    assert rows(page, "blind") == [["2 Jun 01:05", "2 Jun 01:20", "15 min", "1 of 1"]]
    assert rows(page, "greatest")[1] == ["mm", "7.0*", "17.0*", "18.0*"]
    assert page.find(".//h3").text.strip() == NAME
    assert not page.xpath("//script | //i | //*[@src]")
    return page


def test_rain_history_and_report(region):
    region.put()
    region.query("places", PLACES).raise_for_status()
    for step, mm in DEPTHS.items():
        totals(region, {step: mm})
    stretch = {"since": iso(at(0)), "until": iso(at(24))}

    (place,) = region.json("rain", **stretch, interval="30m", place=NAME)["places"]
    assert [tuple(one.values()) for one in place["rain"]] == [
        (iso(at(6)), 17, 1),
        (iso(at(12)), 1, 1),
        (iso(at(18)), 0, 0.8333),
        (iso(at(24)), 0, 0.6667),
    ]
    table = list(csv.DictReader(region.get("rain", **stretch, interval="5m", format="csv").text.splitlines()))
    assert [row["depth_mm"] and float(row["depth_mm"]) for row in table] == [
        DEPTHS.get(n, "") for n in range(1, 25)
    ]
    assert table[0]["place"] == f"'{NAME}"
    assert "no place" in refusal(region.get("rain", place="Mill"), 404)
    assert "kept for 30" in refusal(region.get("rain", since=iso(at(-9000))), 413)
    assert "before until" in refusal(region.get("report", since=iso(at(30))), 422)
    assert "time_zone" in refusal(region.get("report", time_zone="Europe"), 422)

    def notices(**dates):
        return {
            one["rule"]["level"]: one["notice_minutes"]
            for one in region.json("warnings/history", **dates)["warnings"]
        }

    assert notices(**stretch) == {"yellow": 0, "amber": 5, "red": None}
    assert (notices(until=iso(at(4))), notices(since=iso(at(16)))) == ({"yellow": 0}, {})
    check_report(region.get("report", **stretch).text)


def test_a_backtest_gives_the_same_report_with_no_server(tmp_path):
    scans, places, report = tmp_path / "scans.nc", tmp_path / "places.geojson", tmp_path / "report.html"
    scans.write_bytes(netcdf([field(*one) for one in DEPTHS.items()], list(map(at, DEPTHS)), "mm"))
    places.write_text(json.dumps(PLACES))
    settings = "--set", "leads=1", "--set", "quantity=accumulation", "--set", "period_seconds=300"
    result = run(
        "backtest",
        scans,
        "--places",
        places,
        "-o",
        report,
        "--model",
        "extrapolation",
        "--chance",
        0.9,
        *settings,
    )
    assert result.returncode == 0, result.stderr
    trials = rows(check_report(report.read_text()), "trials")
    # This model's chances are 0 or 1, so each rule does the same at any chance, and is counted once at each.
    assert [row[1] for row in trials] == ["As set", "90%"] * 3
    assert [row[2:] for row in trials[::2]] == [row[2:] for row in trials[1::2]]


def test_a_part_of_a_whole_hour_is_marked():
    periods = np.array([(0, 3600, True), (3600, 5400, False)], PERIOD)
    series = Series(PlaceRain(["a"], periods, np.array([[10.0, 4]]), np.ones((1, 2))), 0)
    edges = np.array([0, 1800, 3600, 5400])
    assert (series.depths(edges), series.coarse(edges).tolist()) == (
        pytest.approx([5, 5, 2]),
        [True, True, False],
    )
    assert not series.coarse(np.array([0, 3600])).any()
