"""Places and warnings through the API, the event stream and a real receiver of webhooks."""

import asyncio
import base64
import csv
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import numpy as np
import psutil
import pytest
from harness import SHAPE, Service, at, free_port, iso, refusal, run, shower, until
from pydantic import ValidationError
from standardwebhooks import Webhook

from raincast_service.settings import Settings
from raincast_service.store.regions import Store, connect
from raincast_service.warnings.store import Watches

SECRET, OLD_SECRET = (f"whsec_{base64.b64encode(bytes([n] * 32)).decode()}" for n in (251, 7))
RULE = {"depth_mm": 8, "minutes": 30, "chance": 0.4, "level": "amber"}
ODD_NAME = '=1+1 <b>"Rhin/Maïn"</b>?'


def point(row, col):
    return {"type": "Point", "coordinates": [10 + col / 100, 1 - row / 100]}


def box(top, left, side):
    corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
    ring = [point(top + down * side, left + across * side)["coordinates"] for down, across in corners]
    return {"type": "Polygon", "coordinates": [ring]}


TRACK = point(20, 48)  # the shower's strongest cell passes here at step 8, and leaves 11 mm


def put(region, name, geometry=TRACK, rules=(RULE,), **options):
    url = f"{region.path}/places/{quote(name, safe='')}"
    return region.http.put(url, json={"geometry": geometry, "rules": rules}, **options)


def collection(*features, **more):
    features = [{"type": "Feature", "geometry": TRACK, **feature} for feature in features]
    return {"type": "FeatureCollection", "features": features, **more}


def states(region):
    reply = region.json("warnings")
    return {one["place"]: (one.get("state"), one["reason"]) for one in reply["warnings"] + reply["unknown"]}


@contextmanager
def warning_events(region, last=None):
    with region.http.stream("GET", f"{region.path}/events", headers={"Last-Event-ID": last or "0"}) as reply:
        blocks = (block for text in reply.iter_text() for block in text.split("\n\n") if block)
        events = (dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks)
        yield (
            {"number": one["id"], **json.loads(one["data"])}
            for one in events
            if one.get("event") == "warning"
        )


def test_a_shower_raises_one_warning_which_clears_and_is_kept_with_what_fell(service, region):
    region.put(replay=True)
    put(region, ODD_NAME).raise_for_status()
    put(region, "Dry", box(42, 60, 4)).raise_for_status()
    assert states(region) == dict.fromkeys([ODD_NAME, "Dry"], (None, "no_forecast"))
    region.feed(range(6))
    (warning,) = region.json("warnings")["warnings"]
    assert states(region) == {ODD_NAME: ("active", None)}
    assert (warning["rule"], warning["chance"]) == (RULE, 1)
    assert warning["since"] <= iso(at(2)) and iso(at(8)) <= warning["expected_at"] <= iso(at(10))
    assert service.metric("warnings", region=region.name, state="active") == 1

    region.feed(range(6, 19))
    assert states(region) == {}
    (ended,) = region.json("warnings/history")["warnings"]
    assert (ended["id"], ended["state"], ended["outcome"]) == (warning["id"], "cleared", "hit")
    assert ended["observed_mm"] == pytest.approx(10.9, rel=0.05)
    (row,) = csv.DictReader(region.get("warnings/history", format="csv").text.splitlines())
    assert (row["place"], row["rule_chance"]) == (f"'{ODD_NAME}", "0.4")
    assert region.json("warnings/history", place="Dry") == {"warnings": []}
    for route in ("places", "warnings", "warnings/history"):
        assert region.get(route, {"If-None-Match": region.get(route).headers["etag"]}).status_code == 304
    assert service.metric("warnings_raised_total", region=region.name) == 1
    with warning_events(region) as events:
        first, second, last = next(events), next(events), next(events)
    assert [one["change"] for one in (first, second, last)] == ["raised", "reached", "cleared"]
    assert first["place"] == ODD_NAME
    with warning_events(region, first["number"]) as events:
        assert next(events) == second


def test_an_outage_that_is_stored_as_dry_never_gives_an_all_clear(region):
    region.put(replay=True)
    put(region, "Weir").raise_for_status()
    region.feed(range(4))
    for step in range(4, 13):
        region.send(step, np.zeros(SHAPE))
        assert states(region)["Weir"][0] == "unknown"
    assert states(region) == {"Weir": ("unknown", "rejected")}
    for step in (13, 14):
        region.send(step, shower(step - 10))
    assert states(region) == {"Weir": ("active", None)}


def test_nor_does_one_with_specks_until_it_rains_again(region):
    region.put(replay=True)
    put(region, "Weir").raise_for_status()
    region.feed(range(4))
    for step in range(4, 20):
        region.send(step, 2.0 * (np.random.default_rng(step).random(SHAPE) < 0.003))
        assert states(region)["Weir"][0] == "unknown"
    assert states(region) == {"Weir": ("unknown", "rejected")}
    for step in range(20, 40):
        region.send(step, shower(step - 17))
    assert [one["state"] for one in region.json("warnings/history")["warnings"]] == ["cleared"]


def test_what_cannot_be_seen_is_unknown_and_places_outlive_their_scans(region):
    region.put(replay=True)
    region.feed(range(4))
    put(region, "Weir", TRACK | {"coordinates": [*TRACK["coordinates"], 120, 0]}).raise_for_status()
    region.wait()
    assert states(region) == {"Weir": ("active", None)}
    holed = shower(6)
    holed[15:25, 44:52] = np.nan
    for step, field, state in [
        (4, np.zeros(SHAPE), ("unknown", "rejected")),
        (5, None, ("active", None)),
        (6, holed, ("unknown", "coverage")),
        (7, None, ("active", None)),
    ]:
        region.send(step, field)
        assert states(region) == {"Weir": state}

    places = region.json("places")
    region.http.delete(f"{region.path}/frames").raise_for_status()
    assert (region.json("places"), states(region)) == (places, {"Weir": ("unknown", "no_forecast")})
    with warning_events(region) as events:
        assert next(events)["reason"] == "no_forecast"
    for step in range(2):
        region.send(step, shower(step)[:, :40])
    assert states(region) == {"Weir": ("unknown", "outside")}

    region.http.delete(f"{region.path}/places/Weir").raise_for_status()
    (ended,) = region.json("warnings/history")["warnings"]
    assert (ended["state"], ended["outcome"], states(region)) == ("withdrawn", "unverified", {})
    assert "no place 'Weir'" in refusal(region.get("places/Weir"), 404)


def test_the_chance_is_that_of_the_members_that_area_serves(region):
    region.put(replay=True, model="shipped")
    region.feed(range(4))
    area = box(17.3, 39.2, 5)
    reply = region.query("area", area, members="true").json()
    totals = np.sort(np.sum([lead["members_mm"] for lead in reply["forecast"]], axis=0))
    fallen = reply["past"]["1h"]["depth_mm"]
    assert fallen > 0.1
    depths = [fallen + totals[rank - 1 : rank + 1].mean() for rank in (5, 13, 18)]
    put(region, "Brook", area, [{"depth_mm": mm, "minutes": 90, "chance": 0.2} for mm in depths])
    region.wait()
    assert sorted(one["chance"] for one in region.json("warnings")["warnings"]) == [0.35, 0.75]


def test_a_file_of_places_is_loaded_whole_or_not_at_all(service, region, other, tmp_path):
    region.feed(range(2))
    own = {"properties": {"NAAM": 7, "rules": json.dumps([RULE])}}
    (file := tmp_path / "p.geojson").write_text(
        json.dumps(collection(own, {"properties": {"NAAM": " Beek "}, "geometry": box(5, 5, 9)})), "utf-8-sig"
    )
    command = "places", region.name, file, "--url", service.url, "--name-property", "NAAM"
    assert "feature 1: it has no property 'rules'" in run(*command).stderr
    assert region.json("places")["features"] == []
    assert "2 places" in run(*command, "--rule", "20,60,0.5,red").stdout
    assert region.json("places/7") == {
        "name": "7",
        "geometry": TRACK,
        "rules": [RULE],
        "properties": {"NAAM": 7},
    }
    assert region.json("places/Beek")["rules"] == [
        {"depth_mm": 20, "minutes": 60, "chance": 0.5, "level": "red"}
    ]
    other.put()
    other.query("places", region.json("places")).raise_for_status()
    assert other.json("places") == region.json("places")


def test_outlines_are_taken_as_a_gis_exports_them(region):
    """Two squares of 4x4 pixels, which at 1 N are 1.1119 km high and 1.1118 km wide."""
    region.put(replay=True)
    region.feed(range(4))
    corners = [(16, 44), (20, 44), (20, 48), (24, 48), (24, 52), (20, 52), (20, 48), (16, 48), (16, 44)]
    traced = {"type": "Polygon", "coordinates": [[[*point(*one)["coordinates"], 0, None] for one in corners]]}
    spur = {"type": "LineString", "coordinates": [[10, 1], [11, 1]]}
    both = {"type": "GeometryCollection", "geometries": [box(16, 44, 4), spur, box(20, 48, 4)]}
    for name, geometry in {"traced": traced, "both": both}.items():
        assert region.query("area", geometry).json()["area_km2"] == pytest.approx(32 * 1.2363, rel=0.001)
        put(region, name, geometry, [RULE | {"depth_mm": 4}]).raise_for_status()
    region.wait()
    assert states(region) == dict.fromkeys(["traced", "both"], ("active", None))


def test_bad_places_are_refused_by_their_cause(region):
    assert "no region" in refusal(put(region, "a"), 404)
    region.feed(range(2))
    bowtie = {"type": "Polygon", "coordinates": [[[10, 0.9], [11, 0.7], [11, 0.9], [10, 0.7], [10, 0.9]]]}
    many = [{"id": number} for number in range(1001)]
    for reply, status, cause in [
        (put(region, "a", bowtie), 422, "Self-intersection"),
        (put(region, "a", point(20, 500)), 422, "outside"),
        (put(region, "a", {"type": "Point", "coordinates": [5e5, 5e6]}), 422, "longitude"),
        (put(region, "a", {"type": "LineString", "coordinates": []}), 422, "LineString"),
        (put(region, "a", box(-1000, 0, 2000)), 413, "km²"),
        (put(region, "a", rules=[RULE | {"chance": 40}]), 422, "chance"),
        (put(region, "a", rules=[RULE | {"minutes": 2000}]), 422, "1440"),
        (put(region, "a", rules=[RULE | {"depth": 1}]), 422, "depth"),
        (put(region, "a", rules=[RULE | {"minutes": n} for n in range(1, 22)]), 422, "20"),
        (put(region, "a", rules=[RULE, RULE]), 422, "twice"),
        (put(region, "a", rules=[RULE | {"level": "orange"}]), 422, "yellow"),
        (region.query("places", collection({"id": "Beck", "geometry": None})), 422, "'Beck' has no geometry"),
        (
            region.query("places", collection({"id": 1, "properties": {"a": "a" * 20_000}}, rules=[RULE])),
            422,
            "16,384",
        ),
        (put(region, "a", rules=[]), 422, "rules"),
        (put(region, "a\tb"), 422, "control"),
        (put(region, "a" * 101), 422, "100"),
        (put(region, "\u0958" * 100), 422, "this has 200"),
        (region.query("places", collection({"properties": {"ID": 1}}, rules=[RULE])), 422, "are ID"),
        (region.query("places", collection({"id": "a"}, {"id": "a"}, rules=[RULE])), 422, "also named"),
        (region.query("places", collection({"id": "a", "properties": {"rules": "[" * 9999}})), 422, "rules"),
        (region.query("places", collection(*many, rules=[RULE])), 422, "1000"),
    ]:
        assert cause in refusal(reply, status)
    assert region.json("places")["features"] == []
    region.query("places", collection(*many[:1000], rules=[RULE])).raise_for_status()
    assert "1,001 places" in refusal(put(region, "a"), 413)
    region.http.delete(region.path)


class Receiver(ThreadingHTTPServer):
    """Keeps every try whose signature is good. It refuses the first of each message about a Weir."""

    def __init__(self, port):
        self.tries, self.taken, self.awake = [], [], threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                Webhook(OLD_SECRET).verify(body, dict(self.headers))
                message = Webhook(SECRET).verify(body, dict(self.headers))
                place, name = message["data"].get("place"), self.headers["webhook-id"]
                refuse = place == "Weir" and name not in receiver.tries
                receiver.tries.append(name)
                if place == "Slow":
                    receiver.awake.wait()
                if not refuse:
                    receiver.taken.append((name, message))
                self.send_response(503 if refuse else 204)
                self.end_headers()

        super().__init__(("127.0.0.1", port), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def kinds(self, place):
        return [one["type"] for one in dict(self.taken).values() if one["data"].get("place") == place]


def sweep(redis_server, seconds_later=0):
    """What every process does each second, as if Redis's clock were so far on."""

    class Later(Watches):
        async def clock(self):
            return await super().clock() + seconds_later

    async def run():
        async with connect(Settings(redis_url=redis_server.url)) as redis:
            await Later(Store(redis, 10)).sweep()

    asyncio.run(run())


def test_the_webhook_outlasts_a_kill_and_a_bad_receiver_and_tells_of_a_stopped_feed(
    redis_server, tmp_path, monkeypatch
):
    port, key = free_port(), "k" * 16
    settings = {
        "redis_url": redis_server.url,
        "model": "extrapolation",
        "lease_seconds": 2,
        "log_level": "DEBUG",
        "write_keys": key,
        "open_reads": True,
        "webhook_url": f"http://127.0.0.1:{port}/hook/private-token",
        "webhook_secret": f"{SECRET},{OLD_SECRET}",
    }
    lately = time.time() - at(3).timestamp() - 16 * 60  # a feed that is late is still watched
    with (tmp_path / "log").open("w") as log, Service(stderr=log, **settings) as service:
        live, replay = service.region("live"), service.region("replay")
        refusal(put(live, "Weir"), 401)
        service.http.headers["Authorization"] = f"Bearer {key}"
        for region, names in [(replay, ["Replayed"]), (live, ["Slow", "Weir", ODD_NAME])]:
            region.put(replay=region is replay)
            region.query("places", collection(*({"id": name} for name in names), rules=[RULE]))
            for step in range(4):
                region.send(step, seconds=lately)
            assert states(region) == dict.fromkeys(names, ("active", None))
        until(lambda: "did not take" in (tmp_path / "log").read_text())
        assert service.metric("webhook_waiting") == 3
        for process in [*psutil.Process(service.process.pid).children(recursive=True), service.process]:
            process.kill()
    assert not any(secret in (tmp_path / "log").read_text() for secret in ("private-token", SECRET[6:]))

    with Receiver(port) as receiver, Service("--no-worker", **settings) as service:
        live = service.region("live")
        with monkeypatch.context() as patch:  # a process whose own clock is ahead changes nothing
            later = time.time() + 1000
            patch.setattr(time, "time", lambda: later)
            sweep(redis_server)
        assert states(live) == dict.fromkeys(["Slow", "Weir", ODD_NAME], ("active", None))
        sweep(redis_server, seconds_later=1000)
        assert states(live) == dict.fromkeys(["Slow", "Weir", ODD_NAME], ("unknown", "stale"))
        assert states(service.region("replay")) == {"Replayed": ("active", None)}
        service.http.delete(live.path, headers={"Authorization": f"Bearer {key}"}).raise_for_status()
        story = ["warning.raised", "warning.unknown", "warning.withdrawn"]
        until(lambda: receiver.kinds("Weir") == receiver.kinds(ODD_NAME) == story)
        assert receiver.kinds("Slow") == []
        receiver.awake.set()
        until(lambda: service.metric("webhook_waiting") == 0)
        assert (receiver.kinds("Slow"), receiver.kinds("Replayed")) == (story, [])
        assert receiver.kinds(None) == ["watch.interrupted"]


@pytest.mark.parametrize(
    ("url", "secret", "cause"),
    [
        ("http://127.0.0.1/private", "", "set both"),
        ("127.0.0.1/private", SECRET, "URL"),
        ("http://127.0.0.1/private", "whsec_private0", "24 to 64"),
    ],
)
def test_a_bad_webhook_is_refused_without_being_shown(monkeypatch, url, secret, cause):
    monkeypatch.setenv("RAINCAST_WEBHOOK_URL", url)
    monkeypatch.setenv("RAINCAST_WEBHOOK_SECRET", secret)
    with pytest.raises(ValidationError, match=cause) as error:
        Settings()
    assert "private" not in str(error.value)
