"""Feeds as they really arrive."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import xarray as xr
from harness import PNG_SETTINGS, SHAPE, SPEED, at, iso, netcdf, png, recount, refusal, shower


def columns_per_five_minutes(region):
    """How fast the forecast moves the rain."""
    forecast = region.dataset(variables="rain_rate", leads="1,4")
    by_column = forecast.rain_rate.sum("y").values
    centres = by_column @ np.arange(SHAPE[1]) / by_column.sum(axis=1)
    return np.diff(centres).item() / (np.diff(forecast.time).item() / 300e9)


def forecasts_scored(region):
    return {row["lead_minutes"]: row["forecasts"] for row in region.json("scores")["scores"]}


def test_a_shuffled_repeated_and_corrected_feed_gives_the_clean_forecast(region, other):
    other.feed(range(12), wait=False)
    other.wait()
    region.send(7, shower(2))
    region.send(11, shower(11) * 3)
    region.feed(random.Random(1).sample([*range(12), 3, 9, 11], 15))

    # The totals may differ, because the first scans can arrive too late for the buffer.
    assert region.frames().partition('"past"')[0] == other.frames().partition('"past"')[0]
    assert region.json("forecast")["id"] == other.json("forecast")["id"]
    xr.testing.assert_identical(region.dataset(), other.dataset())


def test_uploads_at_once_are_all_taken(region):
    files = [netcdf([shower(step)], [at(step)]) for step in range(32)]
    with ThreadPoolExecutor(32) as pool:
        assert {reply.status_code for reply in pool.map(region.post, files)} == {202}
    region.wait()
    assert [frame["time"] for frame in region.json("frames")["frames"]] == [iso(at(n)) for n in range(22, 32)]
    assert region.json("forecast")["issued_at"] == iso(at(31))


def test_a_repeated_scan_changes_nothing(region):
    region.feed(range(4))
    before = region.json("forecast")["made_at"], region.json("scores")
    assert region.send(2) == {"accepted": [iso(at(2))], "too_old": []}
    region.send(3)
    assert (region.json("forecast")["made_at"], region.json("scores")) == before


@pytest.mark.parametrize("restamped_by", [0, 4])
def test_a_correction_takes_the_place_of_the_first_counts(region, other, restamped_by):
    other.feed(range(4))
    region.feed(range(3))
    region.send(3, shower(9))
    assert region.counts() != other.counts()
    region.send(3, seconds=restamped_by)
    assert region.counts() == other.counts()

    for feed in (region, other):
        feed.send(4)
    assert region.counts() == other.counts()
    assert forecasts_scored(region) == {5: 3, 10: 2, 15: 1}


def test_a_late_scan_scores_the_forecasts_made_for_it(region):
    region.feed([0, 1, 2, 4])
    assert forecasts_scored(region) == {5: 1, 10: 1, 15: 1}
    region.send(3)
    assert forecasts_scored(region) == {5: 2, 10: 2, 15: 1}
    assert region.json("forecast")["frames_used"] == 5
    assert region.json("scores")["issues_skipped"] == 1


def test_a_scan_too_old_for_the_buffer_is_reported(region):
    receipt = region.post(
        netcdf([shower(step) for step in range(12)], [at(step) for step in range(12)])
    ).json()
    assert receipt == {"accepted": [iso(at(n)) for n in range(2, 12)], "too_old": [iso(at(0)), iso(at(1))]}
    assert region.send(1) == {"accepted": [], "too_old": [iso(at(1))]}
    assert len(region.json("frames")["frames"]) == 10


def test_scans_that_rush_through_the_buffer_still_verify(region):
    region.feed(range(2))
    forecast = region.dataset().rain_rate
    region.post(netcdf([shower(step) for step in range(2, 30)], [at(step) for step in range(2, 30)]))
    assert region.wait()["issues_skipped"] == 27
    assert region.counts() == recount((5 * (n + 1), forecast[n], shower(n + 2)) for n in range(10))


def test_jitter_across_midnight_keeps_one_step(region):
    for step, seconds in enumerate([7, -9, 11, -4, -6, 12, -11]):
        region.send(step, seconds=seconds)
        assert step == 0 or region.json("forecast")["step_seconds"] == 300
    assert region.json("forecast")["frames_used"] == 7
    assert forecasts_scored(region) == {5: 5, 10: 4, 15: 3, 20: 2, 25: 1}


def test_a_set_step_overrules_the_feed(region):
    region.put(step_seconds=600)
    region.feed(range(5), wait=False)
    region.wait()
    forecast = region.json("forecast")
    assert (forecast["frames_used"], forecast["leads"][0]["lead_minutes"]) == (3, 10)
    assert columns_per_five_minutes(region) == pytest.approx(SPEED, rel=0.15)


@pytest.mark.parametrize("steps", [[0, 1, 2, 3, 5], [0, 1, 3, 5, 6], [0, 2]])
def test_a_missing_scan_does_not_speed_up_the_rain(region, steps):
    region.feed(steps)
    assert columns_per_five_minutes(region) == pytest.approx(SPEED, rel=0.15)


@pytest.mark.parametrize("back", [11, 100])
def test_scans_from_before_an_outage_are_not_recent(region, back):
    region.feed(range(4))
    region.send(back, shower(0))
    assert region.json("forecast")["issued_at"] == iso(at(3))
    assert "no usable scan lies" in region.json("status")["waiting_for"]
    assert all(lead["time"] > iso(at(back)) for lead in region.json("point", row=1, col=1)["forecast"])

    region.send(back + 1, shower(1))
    forecast = region.json("forecast")
    assert (forecast["issued_at"], forecast["frames_used"], forecast["step_seconds"]) == (
        iso(at(back + 1)),
        2,
        300,
    )


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_scan_is_neither_dry_weather_nor_scored(region, other, value):
    other.feed([0, 1, 2, 4])
    region.feed(range(3))
    region.send(3, np.full(SHAPE, value))
    assert region.json("forecast")["issued_at"] == iso(at(2))
    assert region.json("point", row=20, col=33)["observed"][-1] == {"time": iso(at(3)), "mm_h": None}

    region.send(4)
    assert [frame["missing"] for frame in region.json("frames")["frames"]] == [False] * 3 + [True, False]
    xr.testing.assert_identical(region.dataset(), other.dataset())
    assert region.counts() == other.counts()

    for feed in (region, other):  # until the blank one is the oldest in the buffer
        feed.post(netcdf([shower(step) for step in range(5, 13)], [at(step) for step in range(5, 13)]))
        feed.wait()
    assert region.json("frames")["frames"][0]["missing"]
    assert region.counts() == other.counts()


def test_rain_that_really_stops_is_scored_as_dry_once_the_operator_says_so(region):
    region.feed(range(2))
    for step in range(2, 6):
        region.send(step, np.zeros(SHAPE))
        assert region.json("forecast")["issued_at"] == iso(at(1))
    region.http.delete(f"{region.path}/doubts").raise_for_status()
    region.wait()
    assert {lead["max_mm_h"] for lead in region.json("forecast")["leads"]} == {0}
    hits, misses, false_alarms, _ = region.counts()[0.5, 20]
    assert (hits, misses) == (0, 0)
    assert false_alarms > 100


def test_a_radar_that_drops_out_is_unobserved_and_leaves_the_motion_alone(region):
    region.feed(range(3))
    partial = shower(3)
    partial[:, 30:80] = np.nan
    region.send(3, partial)
    assert region.json("point", row=20, col=33)["observed"][-1]["mm_h"] is None
    assert region.json("point", row=20, col=36)["forecast"][0]["mm_h"] != 0  # where the cell will be
    assert sum(region.counts()[0.5, 10]) == np.count_nonzero(~np.isnan(partial))

    region.send(4)
    assert columns_per_five_minutes(region) == pytest.approx(SPEED, rel=0.15)


def test_a_scan_from_the_future_is_refused_and_the_feed_goes_on(region):
    now = datetime.now(UTC)
    region.send(0)
    assert "future" in refusal(
        region.post(netcdf([shower(1), shower(2)], [at(1), now + timedelta(hours=1)])), 422
    )
    assert len(region.json("frames")["frames"]) == 1
    assert region.post(netcdf([shower(1)], [now + timedelta(minutes=4)])).status_code == 202


def test_an_old_storm_is_stale_unless_it_is_a_replay(region):
    region.feed(range(2))
    stale = region.get("forecast")
    region.put(replay=True)
    replay = region.get("forecast", {"If-None-Match": stale.headers["etag"]})
    assert (stale.json()["stale"], stale.json()["replay"]) == (True, False)
    assert (replay.json()["stale"], replay.json()["replay"]) == (False, True)


@pytest.mark.parametrize(
    ("time", "cause"),
    [("2024-06-01T12:00:00", "timezone"), ("202406011200", "time"), ("0001-01-01T00:00+09:00", "1970")],
)
def test_a_time_that_leaves_doubt_is_refused(region, time, cause):
    region.put(**PNG_SETTINGS)
    assert cause in refusal(region.post(png(shower(0)), time=time), 422)
    assert region.post(png(shower(0)), time="2024-06-01T14:00+02:00").json()["accepted"] == [
        "2024-06-01T12:00:00Z"
    ]


def test_a_changed_grid_is_a_conflict_whose_advice_works(region):
    region.put(leads=3)
    region.feed(range(3))
    moved = [netcdf([shower(step, (50, 100))], [at(step)]) for step in (3, 4)]
    detail = refusal(region.post(moved[0]), 409)
    assert all(part in detail for part in ("50x100", "48x144", f"DELETE {region.path}/frames"))
    assert len(region.json("frames")["frames"]) == 3

    region.http.delete(f"{region.path}/frames").raise_for_status()
    assert [region.post(file).status_code for file in moved] == [202, 202]
    region.wait()
    assert region.dataset().rain_rate.shape == (3, 50, 100)
    assert region.counts() == {}


def test_reflectivity_does_not_join_a_feed_of_rain(region):
    region.send(0)
    assert "holds reflectivity" in refusal(region.post(netcdf([shower(1)], [at(1)], "dBZ")), 409)


@pytest.mark.parametrize(
    ("change", "mm_h"),
    [({"zr": "wsr-88d"}, (1e4 / 300) ** (1 / 1.4)), ({"thresholds_mm_h": [2, 7]}, (1e4 / 200) ** (1 / 1.6))],
)
def test_new_settings_never_mix_with_old_values_or_counts(region, change, mm_h):
    def send(step):
        region.post(netcdf([np.full(SHAPE, 40)], [at(step)], "dBZ")).raise_for_status()
        region.wait()

    for step in range(4):
        send(step)
    before = region.json("forecast")
    region.put(**change)
    point = region.json("point", row=20, col=70)  # perhaps before the worker has made it again
    assert [entry["mm_h"] for entry in point["observed"] + point["forecast"]] == pytest.approx(
        [mm_h] * (4 + len(point["forecast"])), rel=0.01
    )
    region.wait()
    assert region.json("forecast")["id"] != before["id"]
    assert region.json("forecast")["leads"][0]["max_mm_h"] == pytest.approx(mm_h, rel=0.01)
    assert region.counts() == {}

    send(4)
    assert forecasts_scored(region) == {5: 1}
    region.put()
    assert forecasts_scored(region) == {5: 2, 10: 2, 15: 1}
