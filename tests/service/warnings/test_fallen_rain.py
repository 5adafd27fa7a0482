"""A rule that is met is raised, and one that is not is never a hit, however the feed misbehaves."""

from itertools import batched

import numpy as np
import pytest
from harness import Service, at, iso, netcdf, refusal, until
from hooks import receiving
from weir import AROUND, COLS, ROWS, WEIR, field, lateness, totals


def watch(region, *rules, name="Weir", geometry=WEIR):
    rules = [{"depth_mm": mm, "minutes": minutes, "chance": 0.4} for mm, minutes in rules]
    return region.http.put(f"{region.path}/places/{name}", json={"geometry": geometry, "rules": rules})


def every_warning(region):
    return region.json("warnings")["warnings"] + region.json("warnings/history")["warnings"]


def test_long_rules_are_exact_to_the_step(region):
    """The burst comes at the end of a clock hour, so spreading that hour evenly would be wrong both ways."""
    region.put()
    watch(region, (60, 180), (66, 180), (28, 150)).raise_for_status()
    depths = {12: 20, 13: 20} | dict.fromkeys(range(20, 30), 2.5)
    for step in range(34):
        reply = totals(region, {step: depths.get(step, 0)}, minutes=10)
        for mm, steps in [(60, 18), (28, 15)]:
            if sum(depths.get(one, 0) for one in range(step - steps + 1, step + 1)) >= mm:
                assert (mm, "hit") in [(one["rule"]["depth_mm"], one["outcome"]) for one in reply["warnings"]]
        past = region.json("point", row=12, col=12)["past"]["3h"]["depth_mm"]
        assert past == pytest.approx(sum(depths.get(one, 0) for one in range(step - 17, step + 1)), abs=0.01)
    hits = [one for one in every_warning(region) if one["outcome"] == "hit"]
    assert {(one["rule"]["depth_mm"], one["observed_mm"], one["reached_at"]) for one in hits} == {
        (60, 65, iso(at(2 * 27))),
        (28, 57.5, iso(at(2 * 13))),
    }


def test_a_new_rule_is_exact_and_a_new_place_says_where_its_hours_are_too_coarse(region):
    region.put()
    watch(region, (100, 60)).raise_for_status()
    depths = {8: 30}  # by 01:40, and the last scan is of 10:25
    for first in range(0, 44, 4):
        totals(region, {step: depths.get(step, 0) for step in range(first, first + 4)}, minutes=15)
    rules = (25, 540), (25, 520)
    watch(region, *rules).raise_for_status()
    watch(region, *rules, name="New", geometry=WEIR | {"coordinates": [10.1201, 0.88]}).raise_for_status()
    region.wait()
    reply = region.json("warnings")
    assert [(one["place"], one["rule"]["minutes"], one["observed_mm"]) for one in reply["warnings"]] == [
        ("Weir", 540, 30)
    ]
    (new,) = reply["unknown"]
    assert (new["place"], new["reason"], len(new["rules"])) == ("New", "coarse", 2)


@pytest.mark.parametrize("at_once", [1, 9])
def test_running_totals_meet_rules_as_they_were_sent(region, at_once):
    """The last hour comes every 20 minutes, and 7 mm fall in each of the steps 12 to 14."""
    region.put(replay=True, leads=1, quantity="accumulation", period_seconds=3600)
    watch(region, (20, 60), (22, 180)).raise_for_status()
    for steps in batched(range(27), at_once, strict=True):
        hours = [field(step, sum(7 for one in (12, 13, 14) if step - 3 < one <= step)) for step in steps]
        region.post(netcdf(hours, [at(4 * step) for step in steps], "mm")).raise_for_status()
        region.wait()
    (hit,) = (one for one in every_warning(region) if one["outcome"] == "hit")
    assert (hit["rule"]["minutes"], hit["observed_mm"], hit["reached_at"]) == (60, 21, iso(at(4 * 14)))


def test_a_lost_scan_at_the_peak_of_a_passing_cell_is_bridged(region, other):
    def cell(step):
        return 110 * np.exp(-((ROWS - 12) ** 2 + (COLS - 12 - 4 * (step - 14)) ** 2) / 32)

    for one, lost in [(region, 14), (other, None)]:
        one.put(replay=True)
        watch(one, (20, 60)).raise_for_status()
        for step in range(22):
            if step != lost:
                one.send(step, cell(step).round(1))
        past = one.json("point", row=12, col=12)["past"]["1h"]
        # 110 mm/h for sqrt(2 pi) steps of five minutes
        assert (past["depth_mm"], past["covered_share"]) == (pytest.approx(23, rel=0.03), 1)
        assert [warning["outcome"] for warning in every_warning(one)] == ["hit"]


@pytest.mark.parametrize("before", [0, 12])
def test_a_gap_that_could_hide_the_depth_is_never_quiet_nor_a_false_alarm(region, before):
    region.put()
    watch(region, (30, 360)).raise_for_status()
    totals(region, dict.fromkeys(range(35), 0), minutes=10)
    warned = totals(region, {35: before, 36: before}, minutes=10)["warnings"]
    assert len(warned) == bool(before)
    totals(region, {44: 0}, minutes=10)  # 70 minutes are lost
    for step in range(45, 78):  # until under 18 minutes of them are left, which could hide 30 mm
        reply = totals(region, {step: 0}, minutes=10)
        (unknown,) = reply["warnings"] + reply["unknown"]
        assert (unknown.get("state", "unknown"), unknown["reason"]) == ("unknown", "gap")
    for step in (78, 79):
        reply = totals(region, {step: 0}, minutes=10)
    assert reply["warnings"] == reply["unknown"] == []
    assert [one["outcome"] for one in every_warning(region)] == ["unverified"] * len(warned)


def test_a_rule_that_was_met_while_the_worker_was_behind_is_raised_and_recorded(region):
    region.put()
    watch(region, (15, 15)).raise_for_status()
    totals(region, dict.fromkeys(range(6), 0))
    (warning,) = totals(region, {6: 8, 7: 9, 8: 0, 9: 0, 10: 0, 11: 0})["warnings"]
    assert (warning["outcome"], warning["observed_mm"], warning["reached_at"]) == ("hit", 17, iso(at(7)))
    watch(region, (15, 15), name="Afterwards").raise_for_status()
    for step in range(12, 20):
        totals(region, {step: 0})
    assert [(one["id"], one["state"]) for one in every_warning(region)] == [(warning["id"], "cleared")]


def test_a_scan_that_comes_out_of_order_still_raises_what_it_shows(region):
    region.put()
    watch(region, (15, 15)).raise_for_status()
    assert totals(region, dict.fromkeys([0, 1, 2, 3, 5, 6, 7, 8, 9], 0))["warnings"] == []
    (warning,) = totals(region, {4: 16})["warnings"]
    assert (warning["outcome"], warning["observed_mm"]) == ("hit", 16)


def test_a_warning_clears_once_the_storm_is_over_short_of_its_depth(region):
    region.put()
    watch(region, (100, 120)).raise_for_status()
    totals(region, dict.fromkeys(range(24), 0))
    assert totals(region, {24: 45, 25: 45})["warnings"]
    for step in range(26, 30):
        totals(region, {step: 0})
    assert [(one["state"], one["outcome"]) for one in every_warning(region)] == [("cleared", "false_alarm")]


def test_a_place_names_the_rule_that_cannot_be_judged_yet(region):
    region.put()
    watch(region, (20, 60), (80, 1440)).raise_for_status()
    (unknown,) = totals(region, dict.fromkeys(range(14), 0))["unknown"]
    assert [rule["minutes"] for rule in unknown["rules"]] == [1440]
    assert unknown["text"].startswith("Weir: 80 mm in any 24 hours cannot be judged")


def test_a_rule_above_the_hail_cap_is_refused_or_else_stands_as_unknown(region):
    region.put(replay=True)
    watch(region, (20, 10), (16, 10)).raise_for_status()  # nothing says yet that reflectivity will come
    region.post(netcdf([10 * field(step, 0) for step in range(4)], list(map(at, range(4))), "dBZ"))
    region.wait()
    (unknown,) = region.json("warnings")["unknown"]
    assert (unknown["reason"], [rule["depth_mm"] for rule in unknown["rules"]]) == ("unreachable", [20])
    assert "16.6 mm" in refusal(watch(region, (20, 10), name="Other"), 422)


@pytest.fixture
def live(redis_server):
    """A service, and the receiver of its webhook."""
    with (
        receiving() as hook,
        Service(redis_url=redis_server.url, model="extrapolation", **hook.settings) as service,
    ):
        yield service, hook


def test_a_late_feed_warns_as_usual_and_a_blind_watch_says_so(live):
    service, hook = live
    late, hopeless, empty, holed = regions = list(map(service.region, ("late", "hopeless", "empty", "holed")))
    for region in regions:
        region.put(leads=24 if region in (empty, holed) else 10)
        watch(region, (10, 30)).raise_for_status()

    for region, minutes in [(late, 16), (hopeless, 600)]:
        shift = lateness(5, minutes)
        for step in range(6):
            region.send(step, field(step, 30 + step), shift)
    (warning,) = late.json("warnings")["warnings"]
    assert (warning["state"], warning["delay_seconds"] // 60 >= 16) == ("active", True)
    assert warning["text"].endswith("minutes late)")
    (warning,) = hopeless.json("warnings")["warnings"]
    assert (warning["state"], warning["reason"], warning["outcome"]) == ("unknown", "stale", "hit")

    shift = lateness(21, 0)
    for step in range(22):
        is_faulty = 6 <= step < 20
        empty.send(step, field(step, 0) * (np.nan if is_faulty else 1), shift)
        holed.send(step, np.where(is_faulty & (AROUND > 0.01), np.nan, field(step, 0)), shift)

    def story(region):
        return [(one["type"], one["reason"], one["places"]) for one in hook.of(region.name, "watch.")]

    until(lambda: service.metric("webhook_waiting") == 0)
    assert story(late) == []
    assert [one["type"] for one in hook.of("late", "warning.")] == ["warning.raised", "warning.reached"]
    assert story(hopeless) == [("watch.interrupted", "stale", None)]
    assert [one["type"] for one in hook.of("hopeless", "warning.")] == [
        "warning.raised",
        "warning.reached",
        "warning.unknown",
    ]
    assert story(empty) == [("watch.interrupted", "rejected", None), ("watch.resumed", None, None)]
    assert story(holed) == [("watch.interrupted", "coverage", ["Weir"]), ("watch.resumed", None, ["Weir"])]


def test_a_full_redis_is_reported_once_and_so_is_its_end(live, redis_server):
    service, hook = live
    region, shift = service.region("r"), lateness(7, 0)
    region.put()
    watch(region, (10, 15)).raise_for_status()
    for step in range(6):
        region.send(step, field(step, 0), shift)
    assert region.json("warnings")["unknown"] == []

    redis_server.client.config_set("maxmemory", 1)
    redis_server.client.delete("raincast:outbox:sender")  # the lock has to be taken anew
    until(lambda: hook.of("r", "watch."))
    assert [one["reason"] for one in region.json("warnings")["unknown"]] == ["full"]
    redis_server.client.config_set("maxmemory", 0)
    region.send(6, field(6, 0), shift)
    until(lambda: hook.of("r", "watch.resumed"))
    assert [one["reason"] for one in hook.of("r", "watch.")] == ["full", None]
    assert region.json("warnings")["unknown"] == []
