"""Faults that last, clutter and the mask, as a region's readers see them."""

import numpy as np
import pytest
from harness import at, iso, netcdf, refusal, shower

WIDE = (64, 300)
EAST = np.arange(300) >= 150
FARM = {"row": 41, "col": 101}


def storms(step):
    """Two that go to and fro, so that they stay on the grid."""
    return np.maximum(*(np.roll(2 * shower(abs((step + 8) % 16 - 8), WIDE), cols, 1) for cols in (20, 180)))


def with_farm(rain):
    rain = rain.copy()
    rain[40:43, 100:103] = 38.5
    return rain


def post(region, steps, scan):
    region.post(netcdf([scan(step) for step in steps], [at(step) for step in steps])).raise_for_status()
    return region.wait()


def doubts(region):
    return [doubt["fault"] for doubt in region.json("status")["doubts"]]


def fault_at(region, row, col):
    """By the layer and the legend."""
    value = np.asarray(region.image(f"{region.path}/layers/latest/doubts/0/data.png"))[row, col] / 100
    names = {entry["value"]: entry["fault"] for entry in region.http.get("/v1/legend").json()["doubts"]}
    return names.get(value)


def box(west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}


@pytest.mark.parametrize(
    ("fault", "scan"),
    [
        ("vanished", lambda step: np.where(EAST, 0, storms(step))),
        ("vanished", lambda step: np.zeros(WIDE)),
        ("frozen", lambda step: np.where(EAST, storms(3), storms(step))),
        ("frozen", lambda step: storms(3)),
    ],
)
def test_a_fault_outlasts_the_buffer_and_is_never_dry(region, fault, scan):
    post(region, range(4), storms)
    for first in range(4, 40, 6):
        status = post(region, range(first, first + 6), scan)
    assert [(doubt["fault"], doubt["since"]) for doubt in status["doubts"]] == [(fault, iso(at(4)))]
    assert fault_at(region, 20, 213) == fault
    point = region.json("point", row=20, col=213)
    assert point["now"] == "unobserved"
    assert (point["past"]["1h"]["depth_mm"], point["past"]["1h"]["covered_share"]) == (None, 0)

    post(region, [40, 41], storms)
    assert doubts(region) == []
    assert region.json("forecast")["issued_at"] == iso(at(41))


def test_the_operator_ends_a_doubt_and_it_stays_ended(region):
    post(region, range(4), storms)
    post(region, range(4, 20), lambda _: np.zeros(WIDE))
    assert region.http.delete(f"{region.path}/doubts?fault=frozen").status_code == 204
    assert doubts(region) == ["vanished"]
    assert region.http.delete(f"{region.path}/doubts").status_code == 204
    region.wait()
    assert region.json("point", row=20, col=213)["now"] == "dry"
    for first in (20, 26):
        assert post(region, range(first, first + 6), lambda _: np.zeros(WIDE))["doubts"] == []
    assert "masked" in refusal(region.http.delete(f"{region.path}/doubts?fault=masked"), 422)


def test_a_region_that_starts_afresh_has_no_doubt(region):
    post(region, range(4), storms)
    post(region, range(4, 20), lambda _: np.zeros(WIDE))
    region.http.delete(f"{region.path}/frames").raise_for_status()
    assert "no scan" in refusal(region.http.delete(f"{region.path}/doubts"), 404)
    assert post(region, range(20, 24), lambda _: np.zeros(WIDE))["doubts"] == []


def test_a_wind_farm_stops_raining_and_rain_over_it_still_counts(region):
    for first in range(0, 96, 12):
        post(region, range(first, first + 12), lambda _: with_farm(np.zeros(WIDE)))
    assert (doubts(region), fault_at(region, 41, 101), fault_at(region, 41, 110)) == (
        ["clutter"],
        "clutter",
        None,
    )
    point = region.json("point", **FARM)
    assert (point["now"], point["past"]["1h"]["depth_mm"], point["past"]["1h"]["covered_share"]) == (
        "dry",
        0,
        1,
    )

    rows, cols = np.indices(WIDE)
    post(region, range(96, 99), lambda step: with_farm(4 - np.hypot(rows - 41, cols - step).clip(8, 20) / 5))
    assert region.dataset("frames.nc").rain_rate[-1, 41, 101] == pytest.approx(2.4, abs=0.05)

    region.http.delete(f"{region.path}/doubts?fault=clutter").raise_for_status()
    region.wait()
    assert region.dataset("frames.nc").rain_rate[-1, 41, 101] == pytest.approx(38.5, abs=0.01)


def test_a_mask_takes_effect_at_once_and_leaves_the_scans_whole(region):
    post(region, range(4), storms)
    before = region.json("point", row=20, col=53)
    region.put(mask=box(10.395, 0.695, 10.605, 0.905))  # columns 40 to 60, and rows 10 to 30
    status = region.wait()
    assert (status["doubts"][0]["fault"], status["disbelieved"]) == ("masked", None)
    hidden = region.dataset("frames.nc").rain_rate.isnull().all("time")
    assert np.argwhere(hidden.values)[[0, -1]].tolist() == [[10, 40], [30, 60]]
    assert region.json("point", row=20, col=53)["past"]["1h"]["depth_mm"] is None

    region.put()
    region.wait()
    assert region.json("point", row=20, col=53) == before


def test_a_mask_that_can_have_no_effect_is_refused(region):
    post(region, range(2), storms)
    assert "outside" in refusal(region.http.put(region.path, json={"mask": box(50, 50, 51, 51)}), 422)
    twisted = {"type": "Polygon", "coordinates": [[[10, 0], [11, 1], [11, 0], [10, 1], [10, 0]]]}
    assert "broken" in refusal(region.http.put(region.path, json={"mask": twisted}), 422)
