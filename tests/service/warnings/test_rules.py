"""The rules of warnings, on rain that is worked out by hand, and on any sequence of forecasts."""

from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raincast_service.region.records import utc
from raincast_service.region.state import Region
from raincast_service.warnings.rules.assessment import Assessment, Fallen, Outlook, Rainfall
from raincast_service.warnings.rules.place_rain import PERIOD, PlaceRain
from raincast_service.warnings.rules.places import Place, Rule
from raincast_service.warnings.rules.watch import Unjudged, Watch

RULE = Rule(depth_mm=20, minutes=30, chance=0.4)
MET = Assessment(1, met=True, holds=True, chance=0.65, expected=1800)
NEAR, CALM, UNSEEN = (
    Assessment(1, holds=True, chance=0.1),
    Assessment(1),
    Assessment(0.5, "coverage", observed=False),
)


def rainfall(past, members, *, covered=1, now=1, ahead=1, coarse=0, began=None):
    """Of one place, in steps of ten minutes up to the time 0. The first `coarse` steps are one period."""
    edges = [-600 * len(past), *range(600 * (max(coarse, 1) - len(past)), 1, 600)]
    depths = np.array([sum(past[: max(coarse, 1)]), *past[max(coarse, 1) :]])
    periods = np.array([(start, end, end - start > 600) for start, end in pairwise(edges)], PERIOD)
    table = PlaceRain(
        ["a"], periods, (depths * 3600 / np.diff(edges))[None], np.ones((1, len(depths))) * covered
    )
    outlook = Outlook(600, np.array([np.mean(members, 0).sum()]), np.array([ahead]), np.array([ahead]))
    return Rainfall(0, table, np.array([now]), outlook, first_end=0, began=began or edges[0])


def assess(past, members, rule=RULE, **coverage):
    return rainfall(past, members, **coverage).assess(0, rule, np.array(members, float), warned=True)


def verdict(found):
    return found.met, found.holds, found.chance, found.expected


def test_observed_and_forecast_rain_add_up_within_the_minutes_and_no_further():
    members = [
        [8, 0, 0, 0],  # 4 + 8 + 8, exactly the depth, after one step
        [0, 11, 0, 0],  # 8 + 0 + 11
        [0, 10, 5, 5],  # all of it still to come
        [5, 5, 5, 5],  # 20 mm, but in 40 minutes
        [2, 10, 0, 0],  # 8 + 2 + 10, after two steps
    ]
    found = assess([6, 4, 8], members)
    assert (found.met, found.chance, found.expected) == (True, 0.6, 1200)
    assert found.fallen[-1] == pytest.approx((0, 18, 18, 1), abs=0.001)
    assert not assess([6, 4, 8], members, RULE.model_copy(update={"chance": 0.65})).met


def test_minutes_need_not_be_whole_steps():
    # The wettest quarter of an hour starts with the wet step, and has half of the next: 16 + 4.
    for depth_mm, chance in [(20, 1), (20.1, 0)]:
        assert assess([0, 0], [[0, 16, 8]], Rule(depth_mm=depth_mm, minutes=15, chance=1)).chance == chance


def test_rain_that_has_fallen_meets_a_rule_until_its_minutes_have_passed():
    assert verdict(assess([20, 0, 0], [[0]])) == (True, True, 1, 0)
    assert verdict(assess([20, 0, 0, 0], [[0]])) == (False, False, 0, None)


def test_a_warning_holds_at_four_fifths_of_what_is_lacking_and_half_the_chance():
    assert assess([0], [[16], [0], [0], [0], [0]]).holds
    assert not assess([0], [[15.9]] * 5).holds
    assert not assess([0], [[50]] + [[0]] * 5).holds
    assert assess([10], [[8]]).holds
    assert not assess([19], [[0]]).holds  # the storm is over


def test_gaps_lower_the_coverage_but_only_an_unseen_place_stops_a_warning():
    for found, share, met in [
        (assess([0, 0, 0], [[25]], covered=[1, 0, 0.5]), 0.5, True),
        (assess([0], [[25]]), 0.3333, True),
        (assess([0, 0, 0], [[25]], ahead=0.2), 0.2, True),
        (assess([0, 0, 0], [[25]], now=0.7), 0.7, False),
    ]:
        assert (found.covered_share, found.doubt, found.met, found.holds) == (share, "coverage", met, met)


def test_a_gap_is_a_doubt_for_as_long_as_it_could_hide_the_depth():
    rule, covered = Rule(depth_mm=30, minutes=60, chance=0.4), [1, 0, 1, 1, 1, 1]  # up to 16.7 mm are hidden
    assert assess([13.4, 0, 0, 0, 0, 0], [[0]], rule, covered=covered).doubt == "gap"
    assert assess([13.2, 0, 0, 0, 0, 0], [[0]], rule, covered=covered).doubt is None
    assert assess([29, 0, 0, 0, 0, 0], [[0]], rule, covered=0.8, now=0.8).doubt is None  # a radar's edge


def test_rain_on_a_corner_of_a_place_counts_only_for_that_corner():
    assert assess([0, 0, 40], [[0]], covered=[1, 1, 0.25]).fallen[-1].depth_mm == pytest.approx(10, abs=0.001)


def test_an_hour_that_a_window_cuts_through_can_neither_meet_a_rule_nor_rule_it_out():
    def found(depth_mm):
        return assess([60, 0, 0, 0, 0, 0, 5], [[0]], Rule(depth_mm=depth_mm, minutes=40, chance=1), coarse=6)

    assert [(found(mm).met, found(mm).doubt) for mm in (5, 30, 66)] == [
        (True, None),
        (False, "coarse"),
        (False, None),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_chance_is_that_of_a_search_minute_by_minute_and_screening_hides_none(seed):
    random = np.random.default_rng(seed)
    for _ in range(40):
        past, members = random.gamma(0.4, 5, 6), random.gamma(0.3, random.uniform(1, 12), (10, 5))
        rule = Rule(
            depth_mm=random.uniform(2, 30), minutes=random.integers(1, 61), chance=random.uniform(0.05, 1)
        )
        minutes = np.hstack([np.tile(past, (10, 1)), members]).repeat(10, axis=1) / 10
        most = np.max([minutes[:, end - rule.minutes : end].sum(1) for end in range(60, 111)], axis=0)
        found = assess(past, members, rule)
        assert found.chance == np.mean(most >= rule.depth_mm)
        quick = rainfall(past, members).shortcut(0, rule, 20, warned=False)
        assert quick is None or quick.met == found.met


def test_members_are_spared_where_the_depth_is_far_off_or_has_fallen():
    def shortcut(past, expected, chance=0.4, warned=False):
        rule = RULE.model_copy(update={"chance": chance})
        return rainfall(past, [[expected]]).shortcut(0, rule, 20, warned=warned)

    assert shortcut([0, 0, 10], 3.9) == CALM
    assert shortcut([0, 0, 10], 4.1) is shortcut([0, 0, 10], 0, warned=True) is None
    assert shortcut([0, 0, 0], 0.01, chance=0.1) is None  # two members in twenty can do anything
    assert verdict(shortcut([0, 0, 20], 50, warned=True)) == (True, True, 1, 0)


def follow(watch, *steps):
    """The changes after each (minute, assessment), or reason for blindness."""
    changes = (
        watch.lose(step, Region(name="r")) if isinstance(step, str) else review(watch, *step)
        for step in steps
    )
    return [" ".join(change.kind for change in some) for some in changes]


def review(watch, minute, found):
    findings = {"Mill Brook": {RULE: found}}
    return watch.note_fallen(60 * minute, findings) + watch.review(60 * minute, findings)


def fell(found, *windows):
    """With past windows, each as its last minute and its depth."""
    return found._replace(fallen=tuple(Fallen(60 * minute, mm, mm, 1) for minute, mm in windows))


def test_a_warning_is_raised_once_and_clears_after_ten_calm_minutes():
    watch = Watch(region="r")
    assert follow(watch, (0, NEAR), (190, MET._replace(expected=220 * 60))) == ["", "raised"]
    assert (
        watch.warnings[0].text
        == "Mill Brook: amber, 65% chance of 20 mm in the 30 minutes ending about 03:40 UTC"
    )
    assert watch.warnings[0].sentence(ZoneInfo("Australia/Brisbane")).endswith("about 13:40 AEST")
    steps = (195, CALM), (200, CALM), (205, NEAR), (210, MET), (215, CALM), (220, CALM), (225, CALM)
    assert follow(watch, *steps) == [""] * 6 + ["cleared"]
    assert (watch.warnings, watch.unknown, watch.raised) == ([], {}, 1)


def test_a_forecast_that_is_made_again_can_raise_a_warning_and_cannot_clear_one():
    assert follow(Watch(region="r"), (0, CALM), (0, MET), *[(0, CALM)] * 5) == ["", "raised", *[""] * 5]


@pytest.mark.parametrize("loss", ["stale", "rejected", (10, UNSEEN)])
def test_an_unknown_warning_needs_ten_calm_minutes_anew(loss):
    steps = (0, MET), (5, CALM), loss, loss, (60, CALM), (65, CALM), (70, CALM)
    assert follow(Watch(region="r"), *steps) == ["raised", "", "unknown", "", "", "", "cleared"]
    assert follow(Watch(region="r"), (0, MET), loss, (60, NEAR)) == ["raised", "unknown", "resumed"]


def test_a_quiet_place_that_cannot_be_seen_is_unknown():
    watch = Watch(region="r")
    assert watch.review(0, {"a": {RULE: UNSEEN}, "b": None, "c": {RULE: CALM}}) == []
    assert watch.unknown == {
        "a": [Unjudged(reason="coverage", rules=[RULE])],
        "b": [Unjudged(reason="outside")],
    }


@pytest.mark.parametrize(
    ("middle", "outcome", "observed_mm"),
    [
        (fell(MET, (-5, 50), (5, 21), (10, 23)), "hit", 23),  # 50 was before the warning
        (fell(MET, (10, 19)), "false_alarm", 19),
        (MET._replace(fallen=(Fallen(600, 19, 21, 0.9),)), "unverified", 19),
        (UNSEEN, "unverified", 0),
    ],
)
def test_an_ended_warning_says_what_fell(middle, outcome, observed_mm):
    watch = Watch(region="r")
    follow(watch, (0, MET), (10, middle), (20, CALM))
    ((_, ended),) = watch.review(1800, {"Mill Brook": {RULE: CALM}})
    assert (ended.outcome, ended.observed_mm) == (outcome, observed_mm)
    assert ended.reached_at == (utc(300) if outcome == "hit" else None)


def test_rain_that_met_a_rule_between_two_assessments_raises_one_warning():
    watch, burst = Watch(region="r"), fell(CALM, (10, 25), (15, 21), (30, 0))
    steps = (0, CALM), (30, burst), (35, burst), (40, burst), (45, burst)
    assert follow(watch, *steps[:2]) == ["", "raised reached"]
    assert (watch.warnings[0].notice_minutes, watch.warnings[0].raised_chance) == (0, None)
    assert (
        watch.warnings[0].text
        == "Mill Brook: amber level of 20 mm reached, 25.0 mm fell in the 30 minutes to 00:10 UTC"
    )
    assert follow(watch, *steps[2:]) == ["", "cleared", ""]


def test_a_depth_is_reached_once_and_the_warning_keeps_its_notice_and_its_chances():
    watch, surer, fallen = Watch(region="r"), MET._replace(chance=0.9), fell(MET._replace(chance=1), (15, 21))
    steps = (0, MET), (5, surer), (10, NEAR), (15, fallen), (20, fallen)
    assert follow(watch, *steps) == ["raised", "", "", "reached", ""]
    (warning,) = watch.warnings
    assert (warning.notice_minutes, warning.raised_chance, warning.peak_chance) == (15, 0.65, 0.9)


def test_rain_that_gauges_show_after_the_newest_scan_had_no_notice():
    assert follow(watch := Watch(region="r"), (0, fell(CALM, (40, 25)))) == ["raised reached"]
    assert watch.warnings[0].notice_minutes == 0


def test_a_hit_is_taken_back_with_the_scan_that_it_rested_on():
    watch = Watch(region="r")
    follow(watch, (0, MET), (5, fell(MET, (0, 8), (5, 30))))
    assert watch.warnings[0].outcome == "hit"
    follow(watch, (10, fell(NEAR, (0, 8), (5, 9), (10, 7))))
    assert (watch.warnings[0].outcome, watch.warnings[0].observed_mm) == (None, 9)


def test_a_warning_that_can_be_judged_again_drops_its_old_reason():
    follow(watch := Watch(region="r"), (0, MET), "stale", (60, CALM))
    assert (watch.warnings[0].state, watch.warnings[0].reason) == ("unknown", "easing")


def test_a_warning_is_withdrawn_only_with_its_rule_or_outline():
    place, other = (
        Place(rules=[RULE], outline="a", vertices=1, km2=0),
        RULE.model_copy(update={"minutes": 60}),
    )
    for update, kinds in [
        ({"rules": (other, RULE)}, []),
        ({"rules": (RULE.model_copy(update={"chance": 0.2}),)}, []),
        ({"rules": (RULE.model_copy(update={"chance": 0.2, "level": "red"}),)}, ["changed"]),
        ({"rules": (RULE.model_copy(update={"chance": 0.8, "level": "red"}), RULE)}, []),
        ({"rules": (other,)}, ["withdrawn"]),
        ({"outline": "b"}, ["withdrawn"]),
        (None, ["withdrawn"]),
    ]:
        follow(watch := Watch(region="r"), (0, MET))
        new = {"Mill Brook": place.model_copy(update=update)} if update else {}
        assert [kind for kind, _ in watch.edit({"Mill Brook": place}, new, 0, utc(60))] == kinds
        assert watch.unknown == {name: [Unjudged(reason="pending")] for name in new}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 5, 15]), st.sampled_from([MET, NEAR, CALM, CALM, UNSEEN, "stale"]))
    )
)
def test_whatever_comes_only_ten_minutes_of_seen_calm_are_an_all_clear(steps):
    watch, minute, calm_since, in_force = Watch(region="r"), 0, None, False
    for later, found in steps:
        minute += later
        (kind,) = follow(watch, found if found == "stale" else (minute, found))
        calm_since = (minute if calm_since is None else calm_since) if found == CALM else None
        assert (kind == "raised") == (found == MET and not in_force)
        assert (kind == "cleared") == (in_force and calm_since is not None and minute - calm_since >= 10)
        in_force = (in_force or kind == "raised") and kind != "cleared"
        assert len(watch.warnings) == in_force
        if in_force and found != CALM:
            assert watch.warnings[0].state == ("active" if found in (MET, NEAR) else "unknown")
        watch = Watch.model_validate_json(watch.model_dump_json(round_trip=True))
