"""Keys, and what protects a service that has none."""

import json
import os
import re

import pytest
from harness import Service, at, netcdf, refusal, run, shower, until
from playwright.sync_api import expect

WRITE, NORTH, READ, WRONG = (f"{name}-0123456789abcdef" for name in ("write", "north", "read", "wrong"))
SCAN = netcdf([shower(0)], [at(0)])
NEWEST = "/v1/regions/north/layers/latest/rain_rate/1"
READS = [
    "/metrics",
    "/map/settings",
    "/v1/regions",
    "/v1/regions/north",
    f"{NEWEST}/0/0/0.png",
    *(f"/v1/regions/north/{route}" for route in ("forecast", "forecast.nc", "frames", "scores", "events")),
]
OPERATOR, NORTH_READ = "o" * 16, "r-north-" * 2


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def status(service, path, **options):
    with service.http.stream("GET", path, **options) as reply:
        return reply.status_code


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("locked") / "log"


@pytest.fixture(scope="module")
def locked(log):
    settings = {
        "write_keys": f"{WRITE}, {NORTH}:north:north-2",
        "read_keys": f"{READ},{NORTH_READ}:north",
        "operator_keys": f"{OPERATOR}:north",
        "log_level": "DEBUG",
    }
    with (
        log.open("w") as file,
        Service("--memory", stderr=file, model="persistence", cors_origins="*", **settings) as service,
    ):
        service.http.headers.update(bearer(WRITE))
        service.region("north").feed(range(2))
        del service.http.headers["Authorization"]
        yield service


@pytest.mark.parametrize("path", READS)
def test_a_read_needs_a_key_and_a_write_key_stays_out_of_urls(locked, path):
    for key in (READ, WRITE):
        assert status(locked, path, headers=bearer(key)) == 200
    assert status(locked, path, params={"key": READ}) == 200
    assert (
        status(locked, path, headers=bearer(WRONG)) == status(locked, path, headers=bearer(READ[:-1])) == 401
    )
    assert status(locked, path, params={"key": WRITE}) == 401
    assert status(locked, path, headers={"Cookie": f"raincast_key={WRITE}"}) == 401


def test_only_the_page_and_the_probes_are_open(locked):
    document = locked.http.get("/openapi.json").json()
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    answers = {
        (method, path): locked.http.request(method, re.sub(r"{\w+}", "1", path))
        for path, methods in document["paths"].items()
        for method in methods
    }
    assert {path for (_, path), reply in answers.items() if reply.status_code != 401} == {
        "/healthz",
        "/readyz",
    }
    assert answers["get", "/v1/regions"].headers["www-authenticate"] == "Bearer"
    assert answers["get", "/readyz"].json()["workers"] == []
    assert locked.http.get("/readyz", headers=bearer(READ)).json()["workers"]


def test_a_write_needs_a_write_key_for_its_region(locked):
    def post(region, key):
        return locked.http.post(f"/v1/regions/{region}/frames", content=SCAN, headers=bearer(key))

    assert "not accepted" in refusal(post("north", WRONG), 401)
    assert "needs a write key" in refusal(post("north", READ), 403)
    for other in ("south", "north-3", "north-2x"):
        assert "only for the regions north, north-2" in refusal(post(other, NORTH), 403)
    refusal(locked.http.delete("/v1/regions/north", headers=bearer(READ)), 403)
    refusal(locked.http.get("/v1/regions", headers=bearer(NORTH)), 403)
    assert post("north-2", NORTH).status_code == post("north-2", WRITE).status_code == 202
    listed = locked.http.get("/v1/regions", headers=bearer(READ)).json()["regions"]
    assert [region["name"] for region in listed] == ["north", "north-2"]
    asked = {"points": [{"row": 1, "col": 1}]}
    assert locked.http.post("/v1/regions/north/points", json=asked, headers=bearer(READ)).status_code == 200


def test_an_operator_key_changes_places_and_nothing_else_and_any_key_can_be_for_some_regions(locked):
    def answer(method, path, key=OPERATOR, **options):
        return locked.http.request(method, f"/v1/regions/{path}", headers=bearer(key), **options).status_code

    rules = [{"depth_mm": 500, "minutes": 60, "chance": 0.4}]
    place = {"geometry": {"type": "Point", "coordinates": [10.1, 0.9]}, "rules": rules}
    assert answer("PUT", "north/places/a", json=place) == answer("GET", "north/warnings") == 200
    assert answer("POST", "north/warnings/gone/acknowledge", json={"by": "Ada"}) == 404
    assert answer("POST", "north/warnings/gone/acknowledge", READ, json={"by": "Ada"}) == 403
    assert answer("DELETE", "north/places/a") == 204
    for method, path in [
        ("PUT", "north"),
        ("DELETE", "north"),
        ("POST", "north/frames"),
        ("PUT", "s/places/a"),
    ]:
        assert answer(method, path, json={}) == 403
    assert status(locked, "/v1/regions/north/status", params={"key": OPERATOR}) == 401
    assert (answer("GET", "north/status", NORTH_READ), answer("GET", "s/status", NORTH_READ)) == (200, 403)
    assert status(locked, "/v1/legend", headers=bearer(NORTH_READ)) == 200


def test_replies_are_private_and_tilejson_passes_its_key_on(locked):
    template = locked.http.get(f"{NEWEST}/tile.json", params={"key": READ}).json()["tiles"][0]
    tile = locked.http.get(template.format(z=0, x=0, y=0))
    assert tile.headers["cache-control"] == "private, max-age=31536000, immutable"
    again = locked.http.get(tile.url, headers={"If-None-Match": tile.headers["etag"]})
    assert (again.status_code, again.headers["cache-control"]) == (304, tile.headers["cache-control"])
    assert locked.http.get("/metrics", headers=bearer(READ)).headers["cache-control"] == "private, no-cache"


def test_a_page_of_another_origin_may_send_a_key(locked):
    asks = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
    origin = {"Origin": "https://dashboard.example"}
    assert locked.http.options("/v1/regions", headers=origin | asks).status_code == 200
    assert locked.http.get("/v1/regions", headers=origin).headers["access-control-allow-origin"] == "*"


def test_send_uses_its_key_and_stops_at_once_without_one(locked, tmp_path):
    for name in ("a.nc", "b.nc"):
        (tmp_path / name).write_bytes(SCAN)
        os.utime(tmp_path / name, (0, 0))
    assert run("send", "north", tmp_path, "--wait", url=locked.url, key=NORTH).returncode == 0
    denied = run("send", "north", tmp_path, url=locked.url)
    assert (denied.returncode, denied.stderr.count("401")) == (1, 1)
    assert "RAINCAST_KEY" in denied.stderr


def test_the_map_asks_for_a_read_key_and_puts_it_in_no_url(locked, browser):
    with browser.new_context(reduced_motion="reduce") as context:
        context.set_default_timeout(120_000)
        page, urls = context.new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto(f"{locked.url}/?region=north")
        page.get_by_label("Read key").fill(WRONG)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not one of this service's read keys")
        page.get_by_label("Read key").fill(READ)
        page.keyboard.press("Enter")
        expect(page.locator("img.leaflet-tile-loaded").first).to_have_js_property("naturalWidth", 256)
    assert not any(READ in url for url in urls)


def test_the_log_is_json_with_request_and_region_and_no_key(locked, log):
    locked.http.get("/v1/regions/north/point", params={"key": READ, "row": "x"})
    locked.http.get("/v1/regions/a%0A%22b/forecast", params={"key": WRONG})
    reply = locked.http.post("/v1/regions/north/frames", content=b"junk", headers=bearer(WRITE))
    request = reply.headers["x-request-id"]
    until(lambda: request in log.read_text() and log.read_text().endswith("\n"))
    text = log.read_text()
    assert not any(key in text for key in (WRITE, NORTH, READ, WRONG))
    lines = [json.loads(line) for line in text.split("\n")[:-1]]
    (line,) = (line for line in lines if line.get("request") == request)
    assert (line["region"], line["status"], line["detail"]) == ("north", 415, refusal(reply, 415))
    assert any(line["message"].startswith("Issued") and line["region"] == "north" for line in lines)
    assert 'a\n"b' in {line.get("region") for line in lines}


def test_reads_are_open_where_the_operator_says_so():
    with Service("--memory", model="persistence", write_keys=WRITE, open_reads=True) as service:
        reply = service.http.get("/v1/regions", headers={"Host": "rain.example"})
        assert (reply.status_code, reply.headers["cache-control"]) == (200, "no-cache")
        refusal(service.region("r").post(SCAN), 401)


@pytest.mark.parametrize(
    ("options", "settings", "cause"),
    [
        (["--host", "0.0.0.0"], {"read_keys": READ, "open_reads": True}, "set RAINCAST_WRITE_KEYS"),
        ([], {"write_keys": "secret1"}, "key 1 of RAINCAST_WRITE_KEYS must be 16"),
        ([], {"write_keys": WRITE, "read_keys": WRITE}, "listed twice"),
    ],
)
def test_it_does_not_start_unsafely(options, settings, cause):
    result = run("serve", "--memory", "--port", 0, *options, **settings)
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert not any(key in result.stderr for key in (WRITE, READ, "secret1"))


@pytest.mark.parametrize(
    ("host", "answer"),
    [("localhost:9", 200), ("[::1]", 200), ("rain.example", 403), ("127.0.0.1.rain.example", 403), ("", 403)],
)
def test_without_keys_only_loopback_names_are_served(service, host, answer):
    assert status(service, "/v1/regions", headers={"Host": host}) == answer


def test_without_keys_no_other_origin_may_write(service, region):
    def post(origin):
        return service.http.post(f"{region.path}/frames", content=SCAN, headers={"Origin": origin})

    for origin in ("https://rain.example", "null", "http://127.0.0.1"):
        assert "another origin" in refusal(post(origin), 403)
    refusal(region.get("frames"), 404)
    assert post(service.url).status_code == 202
