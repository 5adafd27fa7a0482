import re
from pathlib import Path

import numpy as np
import pytest

from raincast.gauges import Adjustment, Correction, Hours, Network, Readings, adjust, part_of_hour

SHAPE, PIXEL_KM = (60, 110), 2
ROWS, COLS = (np.indices((4, 4)).reshape(2, -1) * 5 + 10).astype(int)  # 10 km apart, in the west
STORM = [0, 1, 6, 2, 0, 0, 0, 4, 9, 1, 0, 3]  # mm in each hour


def uniform(hourly):
    return np.multiply.outer(hourly, np.ones(SHAPE))


def run(radar, caught, rows=ROWS, cols=COLS):
    """`caught` is (hour, gauge), with NaN for no reading."""
    ends = np.datetime64("2024-06-01T00", "s") + np.arange(len(radar)).astype("m8[h]")
    hour, gauge = np.nonzero(np.isfinite(caught))
    places = {f"{number:03}": (0, 0) for number in range(len(rows))}
    readings = Readings.of(places, [gauge, ends[hour].astype(int), 0 * hour + 60, caught[hour, gauge]])
    return adjust(radar, readings, ends=ends, minutes=60, rows=rows, cols=cols, pixel_km=PIXEL_KM)


def test_gauges_that_agree_with_the_radar_change_nothing_and_so_do_none():
    radar = uniform(STORM)
    for result in run(radar, radar[:, ROWS, COLS]), run(radar, np.empty((12, 0)), [], []):
        assert (result.depth_mm == radar).all() and (result.factor == 1).all()


@pytest.mark.parametrize("bias", [0.35, 2, 3])
def test_a_bias_is_taken_out_while_dry_and_unobserved_ground_stay_so(bias):
    radar = uniform(STORM)
    radar[:, :, 100:], radar[:, 3, 4] = 0, np.nan
    result = run(radar, bias * radar[:, ROWS, COLS])
    assert result.depth_mm[8, 17, 17] == pytest.approx(9 * bias, rel=0.03)
    assert result.depth_mm[8, 50, 90] == pytest.approx(9 * bias, rel=0.15)
    assert result.factor[17, 17] == pytest.approx(bias, rel=0.15)
    assert not result.depth_mm[:, :, 100:].any()
    assert (np.isnan(result.depth_mm) == np.isnan(radar)).all()
    assert {gauge.state for gauge in result.gauges} == {"used"}
    assert result.errors.radar_mm == pytest.approx(abs(bias - 1) * 26 / 7)
    assert result.errors.adjusted_mm < result.errors.radar_mm / 10


FAULTS = {
    "blocked": lambda mm: 0 * mm,
    "scale": lambda mm: 10 * mm,
    "partly blocked": lambda mm: mm / 10,
    "ticking": lambda mm: mm + 6,
    "stuck": lambda mm: 0 * mm + 2,
    "2 h after.*local time": lambda mm: np.append([0, 0], mm[:-2]),
    "misplaced": lambda mm: np.array([5, 0, 0, 0, 7, 0, 6, 0, 0, 8, 0, 0]),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_broken_gauge_is_rejected_with_its_reason_and_comes_back(words):
    radar = uniform(STORM * 2)
    caught = radar[:, ROWS, COLS]
    caught[:12, 5] = FAULTS[words](caught[:12, 5])
    broken = run(radar[:12], caught[:12])
    assert [gauge.id for gauge in broken.gauges if gauge.state != "used"] == ["005"]
    assert re.search(words, broken.gauges[5].reason)
    assert broken.depth_mm[-1] == pytest.approx(radar[11], rel=0.01)
    assert run(radar, caught).gauges[5].state == "used"


def test_a_dry_spell_does_not_clear_a_blocked_gauge():
    radar = uniform([5] + [0] * 23)
    assert run(radar, radar[:, ROWS, COLS] * (np.arange(16) != 5)).gauges[5].state == "rejected"


def test_gauges_are_believed_where_the_radar_reads_low_at_all_of_them():
    radar, rows, cols = uniform(STORM), np.append(ROWS, ROWS[:6]), np.append(COLS, COLS[:6] + 70)
    result = run(radar, radar[:, rows, cols] * np.where(cols > 60, 4, 1), rows, cols)
    assert {gauge.state for gauge in result.gauges} == {"used"}
    assert result.depth_mm[8, 12, 85] == pytest.approx(36, rel=0.1)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 16])
@pytest.mark.parametrize("times", [0, 0.4, 2.5, 5, 100])
def test_one_gauge_hardly_changes_the_rain_far_from_itself(count, times):
    radar, rows, cols = uniform(STORM), ROWS[:count], COLS[:count]
    caught = radar[:, rows, cols]
    caught[:, 0] *= times
    far = run(radar, caught, rows, cols).depth_mm[:, :, 55:]
    np.testing.assert_allclose(far, radar[:, :, 55:], rtol=0.06 if count > 2 else 0)


def test_a_cell_between_dry_gauges_is_kept():
    radar = uniform([0.3])
    radar[0, 17, 17] = 40
    assert run(radar, np.zeros((1, 16))).depth_mm[0, 17, 17] > 15


def test_the_adjustment_fades_when_readings_stop():
    radar = uniform([5] * 12)
    caught = 2 * radar[:, ROWS, COLS]
    caught[6:] = np.nan
    result = run(radar, caught)
    depths = result.depth_mm[7:, 17, 17]
    assert depths[0] > 9 and (np.diff(depths) < 0).all() and depths[-1] == 5
    assert (result.factor == 1).all()
    assert {gauge.state for gauge in result.gauges} == {"silent"}


def test_a_gauge_outside_the_grid_is_listed_and_changes_nothing():
    result = run(uniform([5]), np.array([[9.0, 9.0]]), [-1, np.nan], [3, np.nan])
    assert {(gauge.reason, gauge.radar_mm) for gauge in result.gauges} == {("it is outside the grid", None)}
    assert (result.depth_mm == 5).all()


def noisy(seed):
    random = np.random.default_rng(seed)
    radar = random.gamma(2, 2, (3, 16))
    gauge = radar * random.uniform(1, 2, radar.shape)
    return Hours(3600.0 * np.arange(4), gauge, radar, radar, np.ones_like(radar))


@pytest.mark.parametrize("seed", range(3))
def test_a_stored_correction_gives_the_same_on_any_pixels(seed):
    correction = Adjustment(Network(ROWS, COLS, (61, 47), 0.7), noisy(seed)).correction()
    stored, random = Correction.from_bytes(correction.to_bytes()), np.random.default_rng(seed)
    radar = random.gamma(1, 3, (61, 47))
    whole = correction.apply(radar)
    for pixels in np.s_[7:30, 40:], (random.integers(0, 61, 99), random.integers(0, 47, 99)):
        np.testing.assert_allclose(stored.apply(radar[pixels], *pixels), whole[pixels], rtol=1e-5, atol=1e-5)


def test_a_gauge_has_no_say_in_its_own_left_out_depth():
    network, hours = Network(ROWS, COLS, SHAPE, PIXEL_KM), noisy(0)
    before = Adjustment(network, hours).left_out()
    hours.gauge_mm[:, 5] *= 1.2
    after = Adjustment(network, hours).left_out()
    assert after[:, 5] == pytest.approx(before[:, 5]) and (after[:, 6] > before[:, 6]).all()


def test_the_parts_of_an_hour_add_up_to_it():
    parts = np.array([[1, 0, np.nan], [3, 0, 2]], np.float32)
    shared = part_of_hour(parts, np.array([4, 0, 2]), np.array([8, 1, 3]), 0.5)
    np.testing.assert_array_equal(shared, [[2, 0.5, np.nan], [6, 0.5, 3]])


def test_the_manuals_example_runs():
    manual, names = (Path(__file__).parents[3] / "docs" / "gauges.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert names["adjusted"].depth_mm[:, 20, 20].sum() == pytest.approx(12, rel=0.05)
