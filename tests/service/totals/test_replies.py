"""The rain so far, as points, areas and maps."""

import csv

import numpy as np
import pytest
from harness import SHAPE, at, iso, netcdf, refusal, shower

STEPS = 15
OBSERVED = np.arange(SHAPE[1]) < 130


def scan(step):
    return np.where(OBSERVED, shower(step), np.nan)


@pytest.fixture(scope="module")
def storm(service):
    region = service.region("so-far")
    region.post(netcdf(list(map(scan, range(STEPS + 1))), list(map(at, range(STEPS + 1))))).raise_for_status()
    region.wait()
    return region


def fallen(first, last):
    """mm, from the shower itself at ten moments of each step."""
    return sum(scan(step) for step in np.arange(first + 0.05, last, 0.1)) / 120


def data(region, layer):
    stored = np.array(region.image(f"{layer}/data.png"))
    return np.where(stored == 65535, np.nan, stored / 100)


@pytest.mark.parametrize(
    ("name", "first", "share"), [("1h", 3, 1), ("3h", 0, 75 / 180), ("24h", 0, 75 / 1440)]
)
def test_layers_hold_the_depth_along_the_path_and_its_coverage(storm, name, first, share):
    links = storm.json("frames")["past"][name]
    assert (links["since"], links["until"]) == (iso(at(STEPS - 12 * int(name[:-1]))), iso(at(STEPS)))
    np.testing.assert_allclose(data(storm, links["layer"]), fallen(first, STEPS), rtol=0.03, atol=0.03)
    np.testing.assert_allclose(data(storm, links["covered"]["layer"])[7], OBSERVED * share, atol=0.005)


def test_a_map_shows_no_pixel_as_dry_that_was_mostly_unobserved(storm):
    hour, day = (
        storm.image(f"{storm.path}/layers/latest/past-{name}/0/image.png").convert("RGBA")
        for name in ("1h", "24h")
    )
    dry, wet, unobserved = (100, 40), (50, 20), (140, 20)
    assert hour.getpixel(dry)[3] == 0
    assert hour.getpixel(wet) == day.getpixel(wet) == (0x25, 0x80, 0xBD, 255)  # 10 mm and more
    assert all(0 < alpha < 255 for alpha in (day.getpixel(dry)[3], hour.getpixel(unobserved)[3]))
    tile = storm.image(storm.json("frames")["past"]["1h"]["tiles"].format(z=8, x=135, y=127))
    assert hour.getpixel(wet) in {colour for _, colour in tile.convert("RGBA").getcolors()}


def test_an_address_outlasts_one_scan_and_only_latest_turns_stale(region):
    assert region.put()
    assert region.json("frames")["past"] is None
    refusal(region.get("layers/latest/past-1h/0/image.png"), 404)
    region.feed(range(3))
    layer = region.json("frames")["past"]["1h"]["layer"]
    first = region.http.get(f"{layer}/data.png")
    assert "immutable" in first.headers["cache-control"]
    assert region.get("layers/latest/past-1h/0/data.png").headers["raincast-stale"] == "true"
    described = region.json("layers/latest/past-1h/0/tile.json")
    assert described["stale"]
    assert layer in described["tiles"][0]
    region.send(3)
    assert region.http.get(f"{layer}/data.png").content == first.content
    region.send(4)
    refusal(region.http.get(f"{layer}/data.png"), 404)


@pytest.mark.parametrize("address", ["past-2h/0", "past-1h/1", "covered/0"])
def test_a_window_that_there_is_not_is_refused_with_those_that_there_are(storm, address):
    assert "past-24h" in refusal(storm.get(f"layers/latest/{address}/image.png"), 422)


def box(top, left, bottom, right):
    """Of whole pixels."""
    (west, east), (north, south) = (
        9.995 + np.array([left, right]) / 100,
        1.005 - np.array([top, bottom]) / 100,
    )
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}


def test_points_areas_and_maps_agree(storm):
    places = [{"row": 20, "col": col} for col in (50, 129, 140, 999)]
    wet, dry, unobserved, outside = storm.query("points", {"points": places}).json()["points"]
    assert storm.json("point", **places[0])["past"] == wet["past"]
    assert outside["past"] == {}
    for name, share in {"1h": 1, "3h": 0.4167, "6h": 0.2083, "24h": 0.0521}.items():
        links = storm.json("frames")["past"][name]
        depth, times = data(storm, links["layer"]), {end: links[end] for end in ("since", "until")}
        close = pytest.approx(depth[20, 50], abs=0.006)
        assert wet["past"][name] == {"depth_mm": close, "covered_share": share, **times}
        assert dry["past"][name] == {"depth_mm": 0, "covered_share": share, **times}
        assert unobserved["past"][name] == {"depth_mm": None, "covered_share": 0, **times}
        # Of its 120 columns, 14 are unobserved and 16 lie outside the region.
        area = storm.query("area", box(10, 40, 30, 160)).json()["past"][name]
        assert area["depth_mm"] == pytest.approx(depth[10:30, 40:130].mean(), abs=0.002)
        assert area["covered_share"] == pytest.approx(share * 0.75, abs=0.001)


def test_csv_has_the_totals_on_the_row_of_the_newest_scan(storm):
    for ask in (
        lambda **params: storm.get("point", row=20, col=50, **params),
        lambda **params: storm.query("area", box(10, 40, 30, 60), **params),
    ):
        past = ask().json()["past"]
        (row,) = (row for row in csv.DictReader(ask(format="csv").text.splitlines()) if row["past_3h_mm"])
        assert (row["kind"], row["time"]) == ("observed", iso(at(STEPS)))
        assert row["past_3h_since"] == past["3h"]["since"]
        assert float(row["past_1h_mm"]) == past["1h"]["depth_mm"]
        assert float(row["past_3h_covered_share"]) == past["3h"]["covered_share"]


def test_a_look_back_has_the_past_of_its_time_and_a_correction_changes_the_present(region):
    region.feed(range(4))
    then = region.json("point", row=20, col=33)["past"]
    region.feed([4, 5])
    now = region.get("point", row=20, col=33)
    assert region.json("point", row=20, col=33, issued_at=iso(at(3)))["past"] == then != now.json()["past"]
    region.send(3, shower(3) * 1.3)
    corrected = region.get("point", {"if-none-match": now.headers["etag"]}, row=20, col=33).json()["past"]
    assert corrected["1h"]["depth_mm"] > now.json()["past"]["1h"]["depth_mm"] + 0.3
