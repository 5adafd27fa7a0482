"""Event streams over real connections."""

import json
from contextlib import ExitStack, contextmanager
from itertools import islice

from harness import Service, at, iso, netcdf, refusal, shower, until


def messages(lines):
    fields = {}
    for line in lines:
        if name := line.partition(": ")[0]:
            fields[name] = line.partition(": ")[2]
        elif fields:
            yield fields
            fields = {}


@contextmanager
def stream(region, last=None):
    """Its first id, and the events after it."""
    headers = {"Last-Event-ID": last} if last else {}
    with region.http.stream("GET", f"{region.path}/events", headers=headers) as reply:
        events = messages(reply.raise_for_status().iter_lines())
        yield next(events)["id"], events


def take(events, count):
    found = [(event["event"], json.loads(event["data"])) for event in islice(events, count)]
    return [(kind, data.get("time") or data["issued_at"]) for kind, data in found]


def test_scans_and_forecasts_are_pushed_once_and_in_order(service, region, other):
    region.put()
    with stream(region) as (_, events):
        other.send(7)
        region.feed([0, 0, 1])
        assert take(events, 2) == [("scan", iso(at(0))), ("scan", iso(at(1)))]
        news = json.loads(next(events)["data"])
        assert service.http.get(news["url"]).json()["id"] == news["id"] == region.json("forecast")["id"]
        service.http.delete(region.path)
        assert list(events) == []
    refusal(region.get("events"), 404)


def test_a_stream_resumes_after_a_reconnect(region):
    region.send(0)
    with stream(region) as (start, _):
        pass
    region.feed([1, 2])
    with stream(region, start) as (_, events):
        seen = list(islice(events, 2))[-1]["id"]
    with stream(region, seen) as (_, events):
        region.send(3)
        assert take(events, 4) == [(kind, iso(at(step))) for step in (2, 3) for kind in ("scan", "forecast")]
    assert "last-event-id" in refusal(region.get("events", {"Last-Event-ID": "x"}), 422)


def test_streams_share_one_subscription_outlast_redis_and_end_on_sigterm(redis_server):
    with Service("--no-worker", redis_url=redis_server.url) as service, ExitStack() as stack:
        region = service.region("r")
        region.put()
        streams = [stack.enter_context(stream(region))[1] for _ in range(20)]
        redis_server.kill()
        redis_server.start()
        until(lambda: region.post(netcdf([shower(0)], [at(0)])).is_success)
        assert [take(events, 1) for events in streams] == [[("scan", iso(at(0)))]] * 20
        assert until(lambda: redis_server.client.pubsub_numsub("raincast:changes")[0][1]) == 1
        service.process.terminate()
        assert [list(events) for events in streams] == [[]] * 20  # a cut connection would raise
        assert service.process.wait(120) == 0


def test_other_origins_are_not_let_in_by_default(service):
    reply = service.http.get("/v1/regions", headers={"Origin": "https://elsewhere.example"})
    assert "access-control-allow-origin" not in reply.headers
