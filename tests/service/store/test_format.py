"""What a release has stored must open in every later one. Never write a format_N.json again to mend this."""

import gzip
import json
import time
from base64 import b64decode
from pathlib import Path

import numpy as np
import pytest
from harness import SHAPE, Service, at, iso, netcdf, shower, until
from hooks import receiving

from raincast_service.region.state import FORMAT

STATE = "raincast:region:kept:state"


def restore(client, name):
    data = Path(__file__).with_name(name).read_bytes()
    for key, value in json.loads(gzip.decompress(data) if name.endswith(".gz") else data).items():
        match value:
            case str():
                client.set(key, value)
            case {"set": members}:
                client.sadd(key, *members)
            case {"zset": members} if key.endswith(":history"):  # as if they had only just ended
                client.zadd(key, {member: time.time() for member, _ in members})
            case {"zset": members}:
                client.zadd(key, dict(members))
            case {"stream": entries}:
                for entry in entries:
                    client.xadd(key, entry)
            case _:
                client.hset(key, mapping={field: b64decode(data) for field, data in value.items()})
    client.sadd("raincast:regions", "kept")


def test_a_region_stored_in_format_1_opens(redis_server):
    """It holds three scans of 16x130: four rows unobserved, four of 2 mm/h, and four pixels of 12 mm/h."""
    restore(redis_server.client, "format_1.json")
    settings = json.loads(redis_server.client.get(STATE))["settings"]

    with Service("--no-worker", redis_url=redis_server.url) as service:
        region = service.region("kept")
        assert service.http.get(region.path).json()["zr"]["a"] == 256
        assert region.json("forecast")["issued_at"] == iso(at(2))
        assert region.counts() == {(2, 5): [524, 0, 0, 1036], (5, 5): [4, 0, 0, 1556]}
        assert region.json("point", row=0, col=0)["observed"][0]["mm_h"] is None

        point = region.json("point", lat=0.91, lon=11.29)
        assert [entry["mm_h"] for entry in point["observed"]] == [12, 12, 12]
        assert {(past["depth_mm"], past["covered_share"]) for past in point["past"].values()} == {(None, 0)}
        assert [
            (round(lead["mm_h"], 1), round(lead["accumulation_mm"], 2), lead["probability"])
            for lead in point["forecast"]
        ] == [(12, 1, [1, 1]), (12, 2, [1, 1])]

        assert region.post(netcdf(region.dataset("frames.nc").rain_rate[:1], [at(3)])).status_code == 202
        assert len(region.json("frames")["frames"]) == 4
        state = json.loads(redis_server.client.get(STATE))
        assert state["format"] == FORMAT
        assert settings.items() <= state["settings"].items()

    with Service(redis_url=redis_server.url, model="persistence") as service:
        region = service.region("kept")
        region.wait()
        for method in ("model", "extrapolation", "persistence"):
            assert region.counts(method)[2, 10] == [524, 0, 0, 1036]
            assert region.counts(method)[2, 5] == [2 * 524, 0, 0, 2 * 1036]
        earlier = region.dataset(issued_at=iso(at(2)))
        assert earlier.probability[:, :, 9, 129].values.tolist() == [[1, 1], [1, 1]]
        assert earlier.accumulation[:, 9, 129].values == pytest.approx([1, 2], abs=0.01)


def test_a_region_stored_in_format_2_opens(redis_server):
    """It holds a network's forecast from two scans of 16x136. The figures are the library's of that time."""
    restore(redis_server.client, "format_2.json")
    expected = {
        "mm_h": pytest.approx([36.825, 30.571, 27.324, 14.217], rel=0.002),
        "p10_mm_h": pytest.approx([11.014, 5.059, 2.422, 0.890], rel=0.05),
        "p90_mm_h": pytest.approx([45.244, 31.842, 23.851, 16.405], rel=0.05),
        "accumulation_mm": pytest.approx([1.960, 3.762, 4.932, 5.628], abs=0.0015),
        "probability": pytest.approx(
            np.array([[0.999, 0.987], [0.982, 0.902], [0.924, 0.723], [0.764, 0.458]]), abs=0.01
        ),
    }
    with Service(redis_url=redis_server.url, model="persistence") as service:
        region = service.region("kept")
        assert service.http.get(region.path).json()["model"] == "shipped"
        wet, unknown = (region.json("point", row=12, col=col)["forecast"] for col in (128, 2))
        assert {name: [lead[name] for lead in wet] for name in expected} == expected
        assert {lead[name] for lead in unknown for name in ("mm_h", "p90_mm_h", "accumulation_mm")} == {None}
        drawn = region.json("point", row=12, col=128, members=True)["forecast"]
        totals = np.sum([lead["members_mm"] for lead in drawn], axis=0)
        assert totals.mean() == pytest.approx(5.628, rel=0.25) and totals.std() > 0.5

        truth = np.roll(shower(2, (24, 136)), 96, 1)[8:]
        truth[:, :24] = np.nan
        region.send(2, truth)
        counts = region.counts("extrapolation", model="guided-c017eddf")
        assert counts == {(2, 5): [213, 1, 5, 1573], (5, 5): [162, 2, 2, 1626]}


def test_regions_stored_in_format_3_open(redis_server):
    """`kept` has had 6 mm/h at the Weir for 200 minutes. `live` has a message waiting."""
    restore(redis_server.client, "format_3.json.gz")
    with (
        receiving() as hook,
        Service(redis_url=redis_server.url, model="extrapolation", **hook.settings) as service,
    ):
        kept, long_name = service.region("kept"), "\u0915\u093c" * 100
        past = kept.json("point", row=0, col=0)["past"]
        assert [window["depth_mm"] for window in past.values()] == [5.989, 18.008, 20.008, 20.008]
        (warning,) = kept.json("warnings")["warnings"]
        assert (warning["id"], warning["state"], warning["outcome"]) == ("2eb56527f1e4c16b", "active", "hit")
        assert b"<msgType>Alert<" in kept.get(f"warnings/{warning['id']}/alerts/1.xml").content
        (ended,) = kept.json("warnings/history")["warnings"]
        assert (ended["place"], ended["state"], ended["observed_mm"]) == ("Gone", "withdrawn", 3.02)
        assert [place["id"] for place in kept.json("places")["features"]] == ["Weir", long_name]
        assert kept.json(f"places/{long_name}")["rules"][0]["depth_mm"] == 50
        kept.http.delete(f"{kept.path}/places/{long_name}").raise_for_status()

        rows, cols = np.indices((24, 32))
        for step in range(41, 53):
            kept.send(step, (6 + 3 * np.sin(rows / 4) * np.sin((cols - step) / 4)).round())
        past = kept.json("point", row=0, col=0)["past"]
        assert [window["depth_mm"] for window in past.values()] == pytest.approx([6, 18, 26, 26], abs=0.05)
        (later,) = kept.json("warnings")["warnings"]
        assert (later["id"], later["state"], later["reached_at"]) == (warning["id"], "active", iso(at(30)))

        until(lambda: hook.of("live", "warning.raised"))
        assert hook.of("live", "warning.raised")[0]["id"] == "b40d5bed52106c07"


def test_an_outage_stored_in_format_3_goes_on(redis_server):
    """The rain of `outage` and `specks` vanished six scans ago, under a warning."""
    restore(redis_server.client, "format_3.json.gz")
    state = json.loads(redis_server.client.get(specks := "raincast:region:specks:state"))
    state["frames"] = state["frames"][-3:]  # as after hours, when no scan in the buffer shows how it began
    redis_server.client.set(specks, json.dumps(state))

    with Service(redis_url=redis_server.url, model="extrapolation") as service:
        for name, share in [("outage", 0), ("specks", 0.003)]:
            region = service.region(name)
            for step in range(10, 36):
                (warning,) = region.json("warnings")["warnings"]
                assert (warning["place"], warning["state"]) == ("Weir", "unknown")
                assert region.json("point", row=20, col=48)["observed"][-1]["mm_h"] is None
                region.send(step, 2.0 * (np.random.default_rng(step).random(SHAPE) < share))
