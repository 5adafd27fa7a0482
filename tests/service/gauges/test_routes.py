"""Gauges and `rain_factor` through the API, on rain whose depth is known."""

import json

import numpy as np
import pytest
import xarray as xr
from harness import SHAPE, Service, at, iso, netcdf, refusal, run

ROWS, COLS = np.indices(SHAPE)
HOUR_STEPS = 12
FIRST = 4  # the step at midnight
SITES = {f"g{row}-{col}": (row, col) for row in (12, 24, 36) for col in range(20, 130, 12)}
PIXEL = {"row": 18, "col": 126}  # between gauges, and two pixels from the next tile


def rain(step):
    """mm/h of ripples that drift east, one in each hour. So every pixel gets 6 mm in any hour."""
    return 6 + 2 * np.sin(2 * np.pi * (COLS + ROWS / 2 - 2 * step) / 24)


def send(region, steps, field=rain):
    region.post(netcdf([field(step) for step in steps], [at(step) for step in steps])).raise_for_status()
    region.wait()


def hours(first, last):
    return range(FIRST + first * HOUR_STEPS, FIRST + last * HOUR_STEPS + 1)


def readings(hour, depth_mm, sites=SITES):
    """Of the hour that ends so long after midnight."""
    time = iso(at(FIRST + hour * HOUR_STEPS))
    return [
        {
            "id": name,
            "lat": 1 - row / 100,
            "lon": 10 + col / 100,
            "time": time,
            "minutes": 60,
            "depth_mm": depth_mm,
        }
        for name, (row, col) in sites.items()
    ]


def post(region, rows):
    receipt = region.query("gauges", rows).raise_for_status().json()
    region.wait()
    return receipt


def watch(region, name, row, col, depth_mm):
    place = {
        "geometry": {"type": "Point", "coordinates": [10 + col / 100, 1 - row / 100]},
        "rules": [{"depth_mm": depth_mm, "minutes": 60, "chance": 0.5}],
    }
    region.http.put(f"{region.path}/places/{name}", json=place).raise_for_status()
    region.wait()


def drawn(region, layer):
    """A layer's value at `PIXEL`."""
    return (
        region.image(f"{region.path}/layers/latest/{layer}/data.png").getpixel((PIXEL["col"], PIXEL["row"]))
        / 100
    )


def assert_one_story(region):
    """Every product has the point's values. Returns the point."""
    point = region.json("point", **PIXEL, members="true")
    lead, near = point["forecast"][2], lambda value: pytest.approx(value, abs=0.011, rel=0.001)
    assert drawn(region, "past-1h/0") == near(point["past"]["1h"]["depth_mm"])
    assert drawn(region, "rain_rate/0") == near(point["observed"][-1]["mm_h"])
    assert drawn(region, "rain_rate/3") == near(lead["mm_h"])
    assert drawn(region, "accumulation/3") == near(lead["accumulation_mm"])
    assert drawn(region, "probability-10/3") == near(lead["probability"][3])

    file, members = region.dataset(), region.dataset("ensemble.nc", members=2)
    assert file.rain_rate.values[2, *PIXEL.values()] == near(lead["mm_h"])
    assert file.accumulation.values[2, *PIXEL.values()] == near(lead["accumulation_mm"])
    assert members.depth.values[1, 2, *PIXEL.values()] == near(lead["members_mm"][1])
    assert drawn(region, "member-1/3") == near(members.rain_rate.values[1, 2, *PIXEL.values()])
    assert region.json("forecast")["leads"][2]["max_mm_h"] == near(float(file.rain_rate[2].max()))

    lon, lat = 10 + PIXEL["col"] / 100, 1 - PIXEL["row"] / 100
    ring = [[lon + x * 0.004, lat + y * 0.004] for x, y in [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]]
    area = region.query("area", {"type": "Polygon", "coordinates": [ring]}).json()
    assert area["past"] == point["past"]
    assert area["observed"][-1]["mean_mm_h"] == near(point["observed"][-1]["mm_h"])
    assert area["forecast"][2]["accumulation_mm"] == near(lead["accumulation_mm"])
    assert area["forecast"][2]["accumulation_p90_mm"] == near(lead["accumulation_p90_mm"])
    return point


def test_gauges_adjust_every_product_and_leave_the_scores_alone(service, region, other):
    for one in region, other:
        one.put(replay=True)
        send(one, hours(0, 2))
    watch(region, "mill", *PIXEL.values(), depth_mm=10)
    plain, old_layer = region.json("point", **PIXEL), region.json("frames")["past"]["1h"]["layer"]
    assert "radar_mm" not in plain["past"]["1h"]
    assert region.json("warnings")["warnings"] == []

    blocked, outside = {"blocked": (30, 62)}, {"abroad": (-300, 0)}
    sent = [readings(hour, 12, SITES | outside) + readings(hour, 0, blocked) for hour in (1, 2)]
    assert post(region, sent[0] + sent[1])["outside"] == ["abroad"]

    point = assert_one_story(region)
    assert point["past"]["1h"]["depth_mm"] == pytest.approx(12, rel=0.03)
    assert point["past"]["3h"]["depth_mm"] == pytest.approx(24, rel=0.03)
    assert point["past"]["1h"]["radar_mm"] == plain["past"]["1h"]["depth_mm"] == pytest.approx(6, rel=0.01)
    assert point["forecast"][2]["mm_h"] == pytest.approx(2 * plain["forecast"][2]["mm_h"], rel=0.05)
    assert "past_1h_radar_mm" in region.get("point", **PIXEL, format="csv").text
    region.image(f"{old_layer}/data.png")  # a map may still be showing it
    (warning,) = region.json("warnings")["warnings"]
    assert warning["observed_mm"] == pytest.approx(point["past"]["1h"]["depth_mm"], abs=0.011)

    report = region.json("gauges")
    gauges = {gauge["id"]: gauge for gauge in report["gauges"]}
    assert [name for name, gauge in gauges.items() if gauge["state"] != "used"] == ["abroad", "blocked"]
    assert (gauges["g24-56"]["gauge_mm"], gauges["g24-56"]["radar_mm"]) == pytest.approx((24, 12), rel=0.01)
    assert report["leave_one_out"]["radar_mm"] == pytest.approx(6, rel=0.01)
    assert report["leave_one_out"]["adjusted_mm"] < 0.3
    assert service.metric("gauges", region=region.name, state="rejected") == 2

    for one in region, other:
        send(one, [hours(0, 2).stop])
    assert region.counts() == other.counts() != {}

    region.http.delete(f"{region.path}/gauges").raise_for_status()
    region.wait()
    assert region.json("point", **PIXEL) == other.json("point", **PIXEL)


def test_rain_factor_scales_a_probabilistic_forecast_like_stronger_thresholds():
    with Service("--memory") as service:
        region, settings = service.region("r"), {"replay": True, "leads": 4, "members": 4}
        region.put(**settings, thresholds_mm_h=[0.25, 1, 2.5, 5])
        send(region, hours(0, 1))
        plain = region.json("point", **PIXEL, members="true")
        region.put(**settings, thresholds_mm_h=[0.5, 2, 5, 10], rain_factor=2)
        region.wait()
        point = assert_one_story(region)

    assert point["past"]["1h"]["depth_mm"] == pytest.approx(12, rel=0.01)
    assert point["past"]["1h"]["radar_mm"] == plain["past"]["1h"]["depth_mm"]
    for lead, before in zip(point["forecast"], plain["forecast"], strict=True):
        assert lead["probability"] == before["probability"]
        for name in ("mm_h", "p10_mm_h", "p90_mm_h", "accumulation_mm", "accumulation_p90_mm", "members_mm"):
            assert lead[name] == pytest.approx(np.multiply(2, before[name]), rel=0.005)
    assert 0 < point["forecast"][0]["probability"][3] < 1


def test_a_late_reading_corrects_its_hour_and_the_factor_fades_without_more(service, region):
    region.put(replay=True)
    send(region, hours(0, 1))
    post(region, readings(1, 9))
    assert region.json("status")["gauges"] == {"used": len(SITES), "rejected": 0, "silent": 0, "strength": 1}
    for first in (1, 4):
        send(region, hours(first, first + 3)[1:])
    send(region, hours(7, 8)[1:])
    past = region.json("point", **PIXEL)["past"]
    assert past["1h"]["depth_mm"] == past["1h"]["radar_mm"]
    assert region.json("status")["gauges"] == {"used": 0, "rejected": 0, "silent": len(SITES), "strength": 0}
    assert service.metric("adjustment_strength", region=region.name) == 0

    post(region, readings(1, 6))
    corrected = region.json("point", **PIXEL)["past"]["24h"]
    assert past["24h"]["depth_mm"] > 51
    assert corrected["depth_mm"] == pytest.approx(48, rel=0.01)


def test_bad_readings_are_refused_whole_and_a_spreadsheet_is_read(region):
    assert "no region" in refusal(region.query("gauges", readings(1, 1)), 404)
    region.put(replay=True)
    bad = readings(1, 1)
    bad[2]["depth_mm"] = -1
    assert "row 3" in refusal(region.query("gauges", bad), 422)
    assert "JSON list" in refusal(region.query("gauges", bad[0]), 422)
    assert region.json("status")["gauges"] is None

    sheet = "\ufeffID;Lat;Lon;Time;Minutes;Depth_mm;Note\n\nmill;0,8;10,5;2024-06-02T01:00Z;60;7,5;x\n"
    region.http.post(f"{region.path}/gauges", content=sheet.encode()).raise_for_status()
    send(region, hours(0, 1))
    (gauge,) = region.json("gauges")["gauges"]
    assert (gauge["id"], gauge["gauge_mm"], gauge["state"]) == ("mill", 7.5, "used")


def test_in_an_outage_gauges_raise_the_warnings_near_them(region):
    region.put(replay=True)
    send(region, hours(0, 1))
    post(region, readings(1, 6) + readings(1, 0, blocked := {"blocked": (2, 2)}))
    for name, (row, col) in {"near": (13, 21), "far": (12, 68), "unbelieved": (0, 0)}.items():
        watch(region, name, row, col, depth_mm=20)
    send(region, hours(1, 2)[1:], lambda step: np.where(COLS < 80, np.nan, rain(step)))
    assert region.json("warnings")["warnings"] == []

    post(region, readings(2, 25, {"g12-20": (12, 20), **blocked}))
    reply = region.json("warnings")
    assert [(one["place"], one["state"], one["observed_mm"]) for one in reply["warnings"]] == [
        ("near", "active", 25)
    ]
    assert {one["place"] for one in reply["unknown"]} == {"far", "unbelieved"}


def test_gauges_raise_a_warning_after_the_scans_have_stopped(region):
    send(region, hours(0, 1))
    watch(region, "near", 13, 21, depth_mm=20)
    post(region, readings(3, 25))
    (warning,) = region.json("warnings")["warnings"]
    assert (warning["reached_at"], warning["observed_mm"]) == (iso(at(FIRST + 3 * HOUR_STEPS)), 25)


def test_the_commands_send_readings_and_forecast_as_the_service_does(service, region, tmp_path):
    steps, table = hours(0, 1), tmp_path / "gauges" / "readings.json"
    (tmp_path / "scans.nc").write_bytes(netcdf(list(map(rain, steps)), list(map(at, steps))))
    table.parent.mkdir()
    table.write_text(json.dumps(readings(1, 12)))
    (table.parent / "bad.csv").write_text("id,lat\nmill,1")
    send(region, steps)
    sent = run("gauges", region.name, table.parent, "--url", service.url)
    assert (sent.returncode, "accepted 30 readings" in sent.stdout, "bad.csv: 422" in sent.stderr) == (
        1,
        True,
        True,
    )
    region.wait()

    options = "--gauges", table, "--model", "extrapolation", "-o", tmp_path / "out.nc"
    assert "30 used" in run("forecast", tmp_path / "scans.nc", *options).stderr
    offline, served = xr.load_dataset(tmp_path / "out.nc"), region.dataset()
    assert offline.rain_rate.mean() == pytest.approx(12, rel=0.05)
    for name in ("rain_rate", "accumulation"):
        np.testing.assert_allclose(offline[name], served[name], rtol=0.005)


def test_evaluate_reports_the_error_at_gauges_and_which_lie_outside_the_range(tmp_path):
    steps, flooded = hours(0, 2), dict(list(SITES.items())[15:16])
    (tmp_path / "scans.nc").write_bytes(netcdf(list(map(rain, steps)), list(map(at, steps))))
    (tmp_path / "g.json").write_text(json.dumps(readings(1, 12) + readings(2, 12) + readings(2, 24, flooded)))
    options = (
        "--gauges",
        tmp_path / "g.json",
        "--set",
        "leads=12",
        "--every",
        60,
        "-o",
        tmp_path / "out.html",
    )
    assert "left out" in run("evaluate", tmp_path / "scans.nc", *options).stdout
    (found,) = json.loads((tmp_path / "out.json").read_text())["gauges"]
    assert found["leave_one_out"]["radar_mm"] == pytest.approx(6.2, rel=0.01)
    assert found["leave_one_out"]["adjusted_mm"] < 1
    assert "g24-56" in (tmp_path / "out.html").read_text()
    assert found["ranges"] == [{"method": "shipped", "below": 0, "within": 29, "above": 1}]
