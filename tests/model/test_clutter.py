import numpy as np
import pytest

from raincast.quality import ClutterMap, Screening

ROWS, COLS = np.indices((128, 128))
FARM = (abs(ROWS - 60) <= 1) & (abs(COLS - 60) <= 1)
HILLS = (abs(ROWS - 60) <= 12) & (abs(COLS - 60) <= 12)
DRY = np.full(ROWS.shape, -32, np.float32)


def feed(screening, hours, scan, start=0):
    """The last scan as it is believed, and whether any scan had a fault."""
    for minute in range(60 * start, 60 * (start + hours), 5):
        sent = np.float32(scan(minute))
        screening.add(sent, minute)
    repairs = screening.repairs[-1]
    return repairs.apply(sent) if repairs else sent, any(verdict.fault for verdict in screening.verdicts)


def echoes(where, dbz=45, noise=3):
    return lambda minute: np.where(where, np.random.default_rng(minute).normal(dbz, noise, DRY.shape), DRY)


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize("where", [FARM, ROWS == COLS, (abs(ROWS % 16 - 8) <= 1) & (abs(COLS % 16 - 8) <= 1)])
def test_small_clutter_is_filled_with_dry_ground_and_that_is_no_outage(where, noise):
    believed, faulty = feed(Screening(DRY.shape, 1), 7, echoes(where, noise=noise))
    assert (believed == -32).all() and not faulty


def test_rain_that_passes_over_clutter_is_counted():
    screening = Screening(DRY.shape, 1)
    feed(screening, 8, echoes(FARM))
    rain = np.float32(25 + COLS / 16)
    repairs = screening.clutter.repairs(np.where(FARM, 45, rain))
    assert repairs.apply(rain) == pytest.approx(rain, abs=0.2)


def test_wide_clutter_is_unobserved_but_for_rain_that_is_far_stronger():
    screening = Screening(DRY.shape, 1)
    believed, _ = feed(screening, 8, echoes(HILLS, dbz=30))
    assert np.isnan(believed[52:69, 52:69]).all() and not (believed > 0).any()
    storm = np.full_like(DRY, 48)
    assert (screening.clutter.repairs(storm).apply(storm) == 48).all()


@pytest.mark.parametrize("where", [FARM, HILLS, ROWS == COLS])
def test_a_storm_that_stalls_for_three_hours_is_never_erased(where):
    screening = Screening(DRY.shape, 1)
    feed(screening, 2, echoes(where, dbz=20))
    feed(screening, 3, echoes(where), start=2)
    feed(screening, 2, echoes(where, dbz=20), start=5)
    assert not any(screening.repairs)


def test_rain_that_hills_keep_in_place_is_not_clutter():
    def scan(minute):
        reach = 4 + 16 * np.random.default_rng(minute).random()
        return np.where(np.hypot(ROWS - 60, COLS - 60) < reach, 25, DRY)

    clutter = ClutterMap.blank(DRY.shape, 1)
    for minute in range(0, 600, 10):
        clutter, repairs = clutter.clean(np.float32(scan(minute)), minute)
        assert repairs is None


def test_a_frozen_storm_does_not_turn_into_clutter():
    screening = Screening(DRY.shape, 1)
    feed(screening, 9, lambda minute: echoes(HILLS)(min(minute, 30)))
    assert screening.verdicts[-1].fault == "frozen" and not screening.clutter.clutter.any()


def test_clutter_that_goes_is_forgotten():
    screening = Screening(DRY.shape, 1)
    feed(screening, 24, echoes(FARM))
    stored = ClutterMap.from_bytes(screening.clutter.to_bytes())
    assert (stored.clutter == FARM).all()
    feed(screening, 11, lambda _: DRY, start=24)
    assert not screening.clutter.clutter.any()
