"""Limits on what is in flight."""

from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from harness import Service, at, netcdf, refusal, shower, until

SCAN = netcdf([shower(0)], [at(0)])


@pytest.fixture(scope="module")
def small():
    with Service("--memory", model="persistence", max_streams=2, max_regions=1) as service:
        service.region("r").put()
        yield service


def assert_later(reply, status, cause):
    assert cause in refusal(reply, status)
    assert int(reply.headers["retry-after"]) > 0


def test_regions(small):
    assert_later(small.region("other").post(SCAN), 429, "limit of 1 regions")


def test_streams_and_a_closed_one_frees_its_place(small):
    region = small.region("r")
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(small.http.stream("GET", f"{region.path}/events")).raise_for_status()
        assert_later(region.get("events"), 503, "2 streams")
    until(lambda: small.metric("in_flight", kind="streams") == 0)


def test_64_uploads_are_queued_and_the_next_is_refused(small):
    with ExitStack() as stack:
        senders = [
            stack.enter_context(closing(HTTPConnection("127.0.0.1", small.port, 120))) for _ in range(64)
        ]
        for sender in senders:
            sender.request("POST", "/v1/regions/r/frames", SCAN[:-1], {"Content-Length": len(SCAN)})
        until(lambda: small.metric("in_flight", kind="uploads") == 64)
        assert_later(small.region("r").post(b""), 503, "64 uploads")
        for sender in senders:
            sender.send(SCAN[-1:])
        assert {sender.getresponse().status for sender in senders} == {202}
