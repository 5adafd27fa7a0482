"""What the map page says when something is missing or has failed."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import numpy as np
import pytest
from harness import SHAPE, Service, at, netcdf, shower
from playwright.sync_api import expect

TILES = "**/layers/**"


@pytest.fixture
def tolerated():
    return ["Failed to load resource"]


def test_failed_tiles_are_announced_and_tried_again(ui, storm):
    ui.page.route(TILES, lambda route: route.fulfill(status=503))
    ui.page.goto(f"{ui.service.url}/?region=storm")
    expect(ui["#badge"]).to_have_text("Incomplete")
    expect(ui["#warning"]).to_contain_text("The rain could not be loaded")
    ui.page.unroute(TILES)
    expect(ui.picture).to_be_attached()
    expect(ui["#badge"]).to_have_text("Replay")

    ui.page.route(TILES, lambda route: route.abort())  # now for a picture that is already in view
    ui.page.get_by_role("button", name="Zoom in").click()
    expect(ui["#badge"]).to_have_text("Incomplete")
    ui.page.unroute(TILES)
    expect(ui["#warning"]).to_be_hidden()
    assert ui[".shown img"].evaluate_all("tiles => tiles.every(tile => tile.naturalWidth)")


def test_an_unknown_or_deleted_region_shows_no_other(ui, storm, region):
    ui.page.goto(f"{ui.service.url}/?region=<b>x")
    expect(ui["#missing"]).to_contain_text("no region named <b>x")
    expect(ui["#missing"]).to_be_visible()
    region.send(0)
    ui.open(region)
    region.http.delete(region.path)
    ui.poll()
    expect(ui.page.get_by_role("heading", name="No such region")).to_be_visible()
    expect(ui["#map"]).to_be_hidden()
    ui["#region"].select_option("storm")
    expect(ui.picture).to_have_attribute("src", re.compile("/storm/"))


def test_with_the_service_away_there_is_no_answer_and_the_age_counts_on(ui, storm, region):
    now = datetime.now(UTC)
    region.post(netcdf([shower(0), shower(1)], [now - timedelta(minutes=10), now]))
    region.wait()
    ui.page.route("**/map/backdrop*", lambda route: route.abort())  # its reply can come very late
    ui.open(region, "at=0.8,10.27")
    expect(ui["#outlook"]).to_contain_text("Raining")
    expect(ui["#badge"]).to_have_text("Live")
    ui.page.route("**/*", lambda route: route.abort())  # any reply would set the page's clock right
    ui.click(right=100)
    expect(ui["#outlook"]).to_have_text("No answer")
    expect(ui["#place"]).not_to_contain_text("10.27°E")
    expect(ui["#badge"]).to_have_text("Offline")
    ui.page.clock.set_system_time(now + timedelta(minutes=45))
    expect(ui["#age"]).to_contain_text(re.compile(r"4\d min ago"))
    ui["#region"].select_option("storm")
    expect(ui["main"]).to_be_hidden()
    ui.page.unroute("**/*")
    ui.poll()
    expect(ui["#badge"]).to_have_text("Replay")


def test_a_scan_that_is_not_believed_is_noted(ui, region):
    region.put(replay=True)
    region.feed(range(2))
    region.send(2, np.full(SHAPE, np.nan))
    ui.open(region)
    expect(ui["#warning"]).to_contain_text(f"not believed: {region.json('status')['disbelieved']}")
    region.send(3)
    ui.poll()
    expect(ui["#warning"]).to_contain_text("1 of the last 4 scans")


def test_a_feed_that_has_been_frozen_for_long_is_hatched_and_says_why(ui, region):
    region.put(replay=True)
    region.feed(range(3), wait=False)
    region.post(netcdf([shower(2)] * 12, map(at, range(3, 15)))).raise_for_status()
    region.wait()
    ui.open(region, "time=newest")
    expect(ui["#kind"]).to_have_text("Not believed")
    layer = region.json("frames")["frames"][-1]["doubts"]["layer"]
    assert (np.asarray(region.image(layer.replace("doubts", "rain_rate") + "/data.png")) == 65535).all()
    ui.page.get_by_text("Doubts", exact=True).click()
    expect(ui["#legend"]).to_contain_text("frozen")


def test_watched_places_show_their_warnings_and_never_a_false_all_clear(ui, region):
    def watch(name, geometry, depth_mm):
        rules = [{"depth_mm": depth_mm, "minutes": 30, "chance": 0.5}]
        place = {"geometry": geometry, "rules": rules}
        region.http.put(f"{region.path}/places/{quote(name)}", json=place).raise_for_status()

    brook = "<img src=x onerror=alert(1)> & Brook"
    ring = [[10.5, 0.77], [10.6, 0.77], [10.6, 0.83], [10.5, 0.83], [10.5, 0.77]]
    region.put(replay=True)
    watch(brook, {"type": "Polygon", "coordinates": [ring]}, 2)
    watch("Weir", {"type": "Point", "coordinates": [11.2, 0.6]}, 2)
    region.feed(range(3))
    ui.open(region)
    expect(ui["#others"]).to_have_text("WeirNot known for 2 mm in 30 min: too little has been observed")
    region.feed(range(3, 7))  # the rules' half hour
    ui.poll()
    expect(ui["#warned"]).to_contain_text(f"{brook}Amber: Over 95% chance of 2 mm in the 30 min ending")
    expect(ui[".leaflet-tooltip"]).to_have_text(brook)
    expect(ui["#tally"]).to_have_text("1 place with no warning")
    assert ui["path.active"].get_attribute("stroke") != ui["path.quiet"].get_attribute("stroke")

    ui["path.active"].click()
    ui.page.reload()
    expect(ui["#place"]).to_have_text(f"{brook}, 74 km²")  # 0.1 by 0.06 degrees at the equator
    expect(ui["#outlook"]).to_contain_text("mm expected")
    ui["path.active"].click()
    expect(ui["#place"]).to_contain_text("°N")
    expect(ui["#details"]).to_contain_text("So far: ")
    ui["#tally"].click()
    ui["#others button"].press("Enter")
    expect(ui["#place"]).to_have_text("Weir")

    ui.page.route("**/v1/**", lambda route: route.abort())
    ui.poll()
    expect(ui["#tally"]).to_have_text("1 place not known")
    expect(ui["path.quiet"]).to_have_count(0)


def test_from_a_locked_empty_service_with_no_worker_to_a_map_on_a_base_map(page, data_dir):
    credit, read_key, write_key = "<img src=x onerror=alert(1)>", "r" * 32, "w" * 32
    with Service(
        "--data-dir",
        data_dir,
        "--no-worker",
        read_keys=read_key,
        write_keys=write_key,
        basemap_url="/static/icon.svg?{z}/{x}/{y}",
        basemap_attribution=credit,
    ) as service:
        page.goto(service.url)
        expect(page.get_by_label("Read key")).to_be_focused()
        page.keyboard.type(f"{read_key}\n")
        expect(page.locator("#command")).to_have_text(
            'curl -H "Authorization: Bearer $RAINCAST_KEY" --data-binary @scan.nc '
            f"{service.url}/v1/regions/home/frames"
        )
        service.http.headers["Authorization"] = f"Bearer {write_key}"
        service.region("home").post(netcdf([shower(0)], [datetime.now(UTC)]))
        expect(page.locator("img.leaflet-tile[src*='icon.svg']").first).to_be_attached()
        expect(page.locator(".leaflet-control-attribution")).to_contain_text(credit)
        expect(page.locator("#badge")).to_have_text("No worker")
        expect(page.get_by_role("alert")).to_contain_text("No worker is running")
        page.close()
