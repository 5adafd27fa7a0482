import numpy as np
import pytest

from raincast.training import days
from raincast.training.crops import Crops
from raincast.training.dataset import DBZ_OF_BYTE, Dataset, pack
from raincast.training.recipes import Recipe

HOUR = 3600


def archive_of(times, scans):
    (archive := Dataset()).add(list(times), pack(np.asarray(scans, np.float32)), 1)
    return archive


def steady(times, dbz=30):
    return archive_of(times, np.full((len(times), 16, 16), dbz)).runs


def test_packing_keeps_half_decibels_and_holes():
    dbz = np.float32([-np.inf, -32, 4.9, 47.3, 200, np.nan])
    np.testing.assert_array_equal(DBZ_OF_BYTE[pack(dbz)], [-32, -32, 5, 47.5, 95, np.nan])


def test_gaps_and_changes_of_step_start_new_runs():
    seconds = np.array([*range(0, 6000, 300), *range(9000, 9900, 300), *range(20_000, 29_000, 600)])
    seconds += np.random.default_rng(0).integers(-9, 9, len(seconds))
    archive = archive_of(seconds, [np.full((16, 16), 20 + index) for index in range(len(seconds))])
    first, second = ([DBZ_OF_BYTE[scan[0, 0]] for scan in run.scans] for run in archive.runs)
    assert (first, second) == (list(range(20, 40)), list(range(43, 58)))
    assert [run.step_minutes for run in archive.runs] == pytest.approx([5, 10], abs=0.05)
    assert +archive.dropped == {"in runs of under 14": 3}


def test_failed_scans_and_dry_runs_are_dropped():
    levels = [30] * 15 + [-32] + [30] * 15 + [np.nan] * 13 + [-32] * 20
    archive = archive_of(range(0, 300 * len(levels), 300), [np.full((16, 16), dbz) for dbz in levels])
    assert [len(run) for run in archive.runs] == [15, 15]
    assert +archive.dropped == {"vanished": 1, "empty": 13, "in runs with no rain": 20}


def test_a_scan_stamped_again_a_little_later_costs_no_run():
    archive = archive_of(sorted([*range(0, 6300, 300), 3004]), np.full((22, 16, 16), 30))
    assert [len(run) for run in archive.runs] == [21]
    assert +archive.dropped == {"as copies": 1}


def test_the_part_of_a_scan_that_is_not_believed_is_unobserved(showers):
    scans = showers((128, 256), [(64, 30), (40, 60), (90, 60), (64, 200)], (0, 1), times=20)
    scans[12, :, :128] = -32
    (run,) = archive_of(range(0, 6000, 300), scans).runs
    assert len(run) == 20
    assert np.isnan(DBZ_OF_BYTE[run.scans[12][:][64, 42]])
    assert DBZ_OF_BYTE[run.scans[12][:][64, 212]] > 30


@pytest.fixture(scope="module")
def cluttered(showers):
    """Twelve hours in which one shower passes a tower."""
    scans = showers((96, 128), [(48, -30)], (0, 3), times=144)
    scans[:, 40:43, 70:74] = 50
    return scans


def test_a_tower_is_taken_out_once_it_is_known_as_it_is_in_service(cluttered):
    archive = archive_of(range(0, 12 * HOUR, 300), cluttered)
    (run,) = archive.runs
    assert archive.clutter_pixels == 12
    assert run.scans[20][41:42][0, 71] == 2 * (50 + 32)
    assert not run.scans[-1][38:45].any()


def test_rain_that_stays_is_not_clutter(cluttered):
    assert archive_of(range(0, 3 * HOUR, 300), cluttered[:36]).clutter_pixels == 0
    assert archive_of(range(0, 12 * HOUR, 300), np.maximum(cluttered, 20)).clutter_pixels == 0
    windward = np.where(np.arange(128) < 40, 30, np.full_like(cluttered, -32))
    assert archive_of(range(0, 12 * HOUR, 300), windward).clutter_pixels == 0


def test_crops_prefer_the_rainy_hours_and_places(showers):
    scans = showers((256, 256), [(200, 40)], (0, 0.1), times=100)
    scans[:60] = scans[75:] = -32
    runs = archive_of(range(0, 100 * 120, 120), scans).runs
    batch = Crops(runs, Recipe(batch=50, side=96, augment="none"), None, cells=False).batch(
        np.random.default_rng(0)
    )
    assert (batch.past[:, -1].amax((1, 2)) > 30).all()


@pytest.mark.parametrize("seed", range(10))
def test_no_training_scan_is_on_or_near_a_held_out_day(seed):
    rng = np.random.default_rng(seed)
    starts = np.sort(rng.choice(np.arange(0, 240, 0.25), 8, replace=False)) * HOUR
    runs = [run for start in starts for run in steady(start + 900 * np.arange(rng.integers(30, 200)))]
    split = days.split(runs, days.choose_days(runs, 0.2))
    training, held_out = (np.concatenate([run.times for run in part]) for part in split[:2])
    assert set(held_out // 86_400) == set(split.days)
    assert set(training // 86_400).isdisjoint(split.days)
    assert np.abs(training[:, None] - held_out).min() >= 3 * HOUR
    assert len(training) > len(held_out)


@pytest.mark.parametrize("hours", [(2, 20), (22, 26)])
def test_one_day_or_one_storm_is_all_trained_on(hours):
    assert days.choose_days(steady(range(hours[0] * HOUR, hours[1] * HOUR, 300)), 0.15) == []
