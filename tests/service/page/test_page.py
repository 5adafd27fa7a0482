"""The map page and /docs in Chromium. The `page` fixture fails a test on any console error."""

import re
from datetime import UTC, datetime, timedelta

from harness import PNG_SETTINGS, Service, at, iso, netcdf, png, shower
from playwright.sync_api import expect


def visit(page, service, region):
    page.goto(f"{service.url}/?region={region.name}")
    expect(page.locator("#kind")).to_have_text("Observed")


def test_it_plays_answers_a_click_and_picks_up_a_new_forecast(page, service, region):
    region.put(replay=True)
    region.feed(range(4))
    page.emulate_media(reduced_motion="no-preference")
    page.goto(f"{service.url}/?region={region.name}")
    page.wait_for_function("() => document.getElementById('kind').textContent.startsWith('Forecast')")
    page.get_by_role("button", name="Pause").click()
    page.locator("#scrub").press("Home")
    expect(page.locator("#time")).to_have_text("23:40")
    expect(page.locator("#kind")).to_have_text("Observed")
    expect(page.locator("#age")).to_have_attribute("data-state", "Replay")
    expect(page.locator("#warning")).to_be_hidden()
    expect(page.locator("#score-chart")).to_have_attribute(
        "aria-label", re.compile(r"CSI: [\d.]+ at 5 minutes")
    )

    page.locator("#map").click()
    expect(page.locator("#place")).to_have_text(re.compile(r"0\.7\d+°N 10\.7\d+°E"))
    expect(page.locator("#outlook")).to_contain_text("Rain in")
    expect(page.locator("#point-chart canvas")).to_be_visible()

    region.send(4)
    expect(page.locator("#scrub")).to_have_attribute("max", "14")
    page.locator("#scrub").press("End")
    expect(page.locator("#time")).to_have_text("00:50")
    newest = region.json("forecast")["id"]
    for name, variable in [
        ("Rain rate", "rain_rate"),
        ("Accumulation", "accumulation"),
        ("Probability", "probability-0.5"),
    ]:
        page.get_by_text(name, exact=True).click()
        expect(
            page.locator(f"img.leaflet-tile-loaded[src*='{newest}/{variable}/10/']").first
        ).to_be_attached()


def test_an_old_plain_grid_on_a_phone_by_keyboard(page, service, region):
    region.put(**PNG_SETTINGS)
    for step in range(2):
        region.post(png(shower(step)), time=iso(at(step)))
    region.wait()
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, service, region)
    expect(page.get_by_role("alert")).to_contain_text("Out of date")
    expect(page.locator("img.leaflet-image-layer")).to_have_js_property("naturalWidth", 144)
    page.locator("#map").press("Enter")
    expect(page.locator("#place")).to_have_text(re.compile(r"Row 2[34], column 7[12]"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_from_no_region_to_a_live_map_on_a_base_map(page):
    credit = "<img src=x onerror=alert(1)>"
    with Service(
        "--memory",
        model="persistence",
        basemap_url="/static/icon.svg?{z}/{x}/{y}",
        basemap_attribution=credit,
    ) as service:
        page.goto(f"{service.url}/?region=<b>x")
        expect(page.locator("#command")).to_have_text(
            f"curl --data-binary @scan.nc {service.url}/v1/regions/home/frames"
        )
        times = [datetime.now(UTC) - timedelta(minutes=minutes) for minutes in (10, 0)]
        service.region("home").post(netcdf([shower(0), shower(1)], times))
        expect(page.locator("#scrub")).to_have_attribute("max", "11")
        expect(page.locator("#age")).to_have_attribute("data-state", "Live")
        expect(page.locator("img.leaflet-tile[src*='icon.svg']").first).to_be_attached()
        expect(page.locator(".leaflet-control-attribution")).to_contain_text(credit)
        page.close()


def test_without_a_base_map_there_are_coasts_and_towns(service):
    fiji = service.http.get(
        "/map/backdrop", params={"west": 177, "south": -19, "east": 182, "north": -16}
    ).json()
    assert fiji["towns"][0]["name"] == "Suva"
    longitudes = [lon for ring in fiji["land"] for lon, _ in ring]
    assert 177 <= min(longitudes) < 180 < max(longitudes) <= 182


def test_the_api_manual_needs_no_other_host(page, service):
    page.goto(f"{service.url}/docs")
    page.locator("[data-path='/v1/regions/{region}/area']").click()
    expect(page.get_by_text("Pixels that the outline cuts")).to_be_visible()
