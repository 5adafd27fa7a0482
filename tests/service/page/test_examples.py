"""The examples in the docs, run as they are written against the demo's storm."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import xarray as xr
from harness import RAINCAST, Service, at, iso, netcdf, png, shower
from playwright.sync_api import expect

from raincast_service.datasets import storm

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A dashboard's own web server: its folder and its origin."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "favicon.ico").touch()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def fill(region):
    region.put(replay=True, **storm.SETTINGS)
    region.query("places", storm.places()).raise_for_status()
    for step, scan in enumerate(list(storm.scans(22))[-3:]):
        region.post(scan, time=iso(at(step)))
        region.wait()


@pytest.fixture(scope="module")
def demo(site):
    with Service("--memory", model="extrapolation", cors_origins=f"https://a.example, {site[1]}") as service:
        fill(service.region("demo"))
        yield service


def examples(page, language, service):
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert blocks
    return "".join(blocks).replace("http://127.0.0.1:8000", service.url)


def output(command, folder):
    direct = os.environ | {"no_proxy": "127.0.0.1"}
    result = subprocess.run(command, cwd=folder, env=direct, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(
    ("doc", "words"),
    [("api.md", '"brier"'), ("dashboards.md", '"now":"outside"'), ("sending.md", '"waiting_for"')],
)
def test_curl(demo, tmp_path, doc, words):
    (tmp_path / "scan.nc").write_bytes(netcdf([shower(0)], [at(0)]))
    (tmp_path / "scan.png").write_bytes(png(shower(0)))
    strict = 'curl() { command curl --fail --silent --show-error "$@"; }\n'
    assert words in output(["bash", "-exc", strict + examples(doc, "sh", demo)], tmp_path)


def test_python(demo, tmp_path):
    assert output([sys.executable, "-c", examples("dashboards.md", "python", demo)], tmp_path).startswith(
        "Rain here in"
    )


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_hydrology(demo, tmp_path):
    strict = 'curl() { command curl --fail --silent --show-error "$@"; }\n'
    strict += f'raincast() {{ {shlex.join(RAINCAST)} "$@"; }}\n'
    output(["bash", "-exc", strict + examples("hydrology.md", "sh", demo)], tmp_path)
    output([sys.executable, "-c", examples("hydrology.md", "python", demo)], tmp_path)
    rows = list(csv.DictReader((tmp_path / "chances.csv").read_text().splitlines()))
    fallen = {row["id"].replace(" ", "_"): float(row["past_1h_mm"]) for row in rows if row["past_1h_mm"]}
    totals = {row["id"].replace(" ", "_"): row["accumulation_mm"] for row in rows}  # of the last lead
    records = [line.split() for line in (tmp_path / "member-19.dat").read_text().splitlines()]
    assert " ".join(records[0][:6]) == f"Mill_Brook {at(0):%Y %m %d %H %M}"  # the first scan
    assert max(map(float, totals.values())) > 1
    for station, mm in totals.items():  # every member of this model is its one field
        assert f" {station} " in examples("hydrology.md", "ini", demo)
        depths = [float(record[6]) for record in records if record[0] == station]
        assert sum(depths[:2]) == pytest.approx(fallen[station], abs=0.01)
        assert sum(depths[2:]) == pytest.approx(float(mm))
    with (
        xr.open_dataset(tmp_path / "ensemble.nc") as members,
        xr.open_dataset(tmp_path / "expected.nc") as one,
    ):
        assert members.depth.dims == ("realization", *one.depth.dims) == ("realization", "time", "y", "x")


def check_moving_map(page, site, service, key=""):
    folder, origin = site
    name = f"{service.port}.html"
    (folder / name).write_text(examples("dashboards.md", "html", service).replace("?key=", f"?key={key}"))
    page.goto(f"{origin}/{name}")
    shown = (
        "() => document.querySelector('.leaflet-layer[style*=\"opacity: 1\"] img.leaflet-tile-loaded')?.src"
    )
    first = page.wait_for_function(shown).json_value()
    assert service.region("demo").json("forecast")["id"] in first
    page.wait_for_function(f"(first) => ![undefined, first].includes(({shown})())", arg=first)
    page.close()


def test_leaflet_from_another_origin(demo, site, page):
    check_moving_map(page, site, demo)


def test_leaflet_with_a_key(site, page):
    read_key, write_key = "r" * 32, "w" * 32
    keys = {"read_keys": read_key, "write_keys": write_key}
    with Service("--memory", model="extrapolation", cors_origins=site[1], **keys) as service:
        service.http.headers["Authorization"] = f"Bearer {write_key}"
        fill(service.region("demo"))
        check_moving_map(page, site, service, read_key)


def test_only_the_listed_origins_may_read(demo, site):
    listed, other = (
        demo.http.get("/v1/legend", headers={"Origin": origin}) for origin in (site[1], "https://b.example")
    )
    assert "ETag" in listed.headers["access-control-expose-headers"]
    assert "access-control-allow-origin" not in other.headers


def execute(block):
    """Presses an operation's Execute, and gives the reply's status and the element that shows its body."""
    block.locator(".execute").click()
    reply = block.locator(".live-responses-table tbody")
    return int(reply.locator(".response-col_status").inner_text()[:3]), reply


def operation(page, method, path):
    block = page.locator(
        f".opblock-{method}", has=page.locator(f"[data-path='/v1/regions/{{region}}/{path}']")
    )
    block.locator(".opblock-summary-control").dispatch_event("click")
    return block


def test_every_example_of_the_manual_runs_in_order_and_spares_the_demo(demo, page, tolerated, tmp_path):
    tolerated.append("Failed to load resource: the server responded with a status of 404")  # checked below
    (tmp_path / "scan.nc").write_bytes(netcdf([shower(0)], [at(0)]))
    before = demo.region("demo").frames()
    paths = demo.http.get("/openapi.json").json()["paths"]
    page.goto(f"{demo.url}/docs")
    expect(page.get_by_text("Start here")).to_be_visible()
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    for block in page.locator(".opblock").all():
        block.locator(".opblock-summary-control").dispatch_event("click")
        path = block.locator("[data-path]").get_attribute("data-path")
        block.locator(".execute").wait_for()
        expect(block.locator("[data-param-in=path] input:not([value=''])")).to_have_count(path.count("{"))
        for chooser in block.locator("input[type=file]").all():
            chooser.set_input_files(tmp_path / "scan.nc")
        status, reply = execute(block)
        # No example can know a warning's id, which is random.
        assert status == 404 if "{id}" in path else 200 <= status < 300, (path, reply.inner_text())
        if path.endswith((".png", ".gif")):
            expect(reply.locator("img")).not_to_have_js_property("naturalWidth", 0)
        if path.endswith("/events"):
            expect(reply).to_contain_text("The stream has no end")
        block.locator(".opblock-summary-control").dispatch_event("click")
    assert demo.region("demo").frames() == before


def test_the_manual_takes_what_it_describes(demo, page):
    page.goto(f"{demo.url}/docs")
    block = operation(page, "get", "point")
    block.get_by_placeholder("lat").fill("52.3")
    block.locator("select.content-type").first.select_option("text/csv")
    expect(execute(block)[1]).to_contain_text("id,row,col,kind")

    block = operation(page, "get", "forecast.nc")
    block.get_by_placeholder("leads").fill("1,5,10")
    block.get_by_placeholder("bbox").fill("5,52,6,52.5")
    assert execute(block)[0] == 200

    block = operation(page, "post", "points")
    block.locator("textarea").fill(json.dumps({"points": [{"lat": 52, "lon": 5}] * 200}))
    with page.expect_response(re.compile("/points")) as answer:
        status, reply = execute(block)
    assert (status, answer.value.headers["content-encoding"]) == (200, "gzip")
    expect(reply).to_contain_text("Download file")  # showing it would freeze the tab


def test_the_manual_lists_each_schema_once_and_explains_its_terms(demo):
    schemas = demo.http.get("/openapi.json").json()["components"]["schemas"]
    assert [name for name, schema in schemas.items() if schema["title"] != name] == []
    terms = re.compile(r"csi|pod|far|bias|hss|brier|lat|lon|row|col|[xy]0|d[xy]|.*p[19]0_.*")
    undescribed = [
        (name, field)
        for name, schema in schemas.items()
        for field, about in schema.get("properties", {}).items()
        if terms.fullmatch(field) and "description" not in about
    ]
    assert undescribed == []
