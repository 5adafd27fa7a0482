import numpy as np
import pytest

from raincast import quality

SIDE = 192


def storm(seed, steps=10, speed=(1, 4), side=SIDE):
    """(time, y, x) dBZ on 1 km pixels: rain over a third of the grid, which drifts and slowly changes."""
    rng = np.random.default_rng(seed)
    ky, kx = np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)
    drift = np.exp(-2j * np.pi * (ky * speed[0] + kx * speed[1]))
    spectrum, scans = np.fft.rfft2(rng.normal(size=(side, side))), []
    for _ in range(steps):
        spectrum = 0.99 * drift * spectrum + 0.14 * np.fft.rfft2(rng.normal(size=(side, side)))
        field = np.fft.irfft2(spectrum * (np.hypot(ky, kx) + 0.03) ** -2.5)
        scans.append(12 + 14 * (field - field.mean()) / field.std())
    return np.where(np.array(scans) < 5, -32, scans).astype(np.float32)


def faults(scans):
    """A letter for each scan: its fault's first, a capital where nothing of it is left, or a dot."""
    return "".join(
        (str.upper if verdict.missing else str.lower)((verdict.fault or ".")[0])
        for verdict in quality.judge_scans(scans, 5, 1)
    )


def specks(shape, share=0.03):
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < share, rng.uniform(5, 45, shape), -32)


NOISE = np.random.default_rng(1).uniform(0, 60, (SIDE, SIDE))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("speed", [(0, 0), (1, 4), (-7, 7)])
def test_weather_is_believed_at_any_speed(seed, speed):
    scans = storm(seed, speed=speed)
    assert quality.screen(scans, 5, 1) is scans


def test_rain_that_dies_away_or_leaves_the_grid_is_believed():
    decaying = storm(0, 16) - 4 * np.arange(16, dtype=np.float32)[:, None, None]
    assert (decaying[-1] < 5).all()
    assert set(faults(decaying)) == {"."}
    rows, cols = np.indices((64, 64))
    leaving = np.float32([50 - np.hypot(rows - 32, cols - 32 - 8 * step) * 2 for step in range(10)])
    assert set(faults(leaving)) == {"."}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda scan: scan * 0 - 32, "V"),
        (lambda scan: specks(scan.shape), "V"),
        (lambda scan: NOISE / 5, "V"),
        (lambda scan: scan * np.nan, "E"),
        (lambda scan: NOISE, "N"),
        (lambda scan: scan * 0 + 50, "N"),
        (lambda scan: scan + 15, "N"),
    ],
)
def test_a_short_fault_costs_only_its_own_scans(seed, spoil, fault):
    scans = storm(seed)
    scans[4:7] = [spoil(scan) for scan in scans[4:7]]
    assert faults(scans[:5]) == "...." + fault
    assert faults(scans) == "...." + 3 * fault + "..."


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fill", [-32, specks((SIDE, 96)), NOISE[:, :96]])
def test_only_the_spoilt_part_of_a_scan_is_lost(seed, fill):
    clean = storm(seed)
    scans = clean.copy()
    scans[-1, :, :96] = fill
    newest = quality.screen(scans, 5, 1)[-1]
    assert np.isnan(newest[:, :96][clean[-1, :, :96] > 20]).mean() > 0.9
    assert np.isnan(newest[:, 128:][clean[-1, :, 128:] > 20]).mean() < 0.05


@pytest.fixture(scope="module")
def night():
    """Four hours."""
    return storm(0, 48)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda scans, n: scans[n] * 0 - 32, "V"),
        (lambda scans, n: np.roll(specks((SIDE, SIDE)), n), "V"),
        (lambda scans, n: scans[3], "F"),
        (lambda scans, n: np.roll(NOISE, 7 * n), "N"),
        (lambda scans, n: scans[n] * 0 + 50, "N"),
        (lambda scans, n: scans[n] + 15, "N"),
    ],
)
def test_a_fault_is_never_believed_and_ends_with_the_first_good_scan(night, spoil, fault):
    scans = night.copy()
    scans[4:44] = [spoil(night, n) for n in range(4, 44)]
    assert faults(scans) == "...." + 40 * fault + "...."


@pytest.mark.parametrize("first", [96, 99])
@pytest.mark.parametrize("kind", ["vanished", "frozen", "blind"])
def test_a_part_that_fails_for_hours_is_unobserved_until_it_works(night, kind, first):
    scans, broken = night.copy(), np.s_[0 if kind == "blind" else 4 : 40, :, first:]
    scans[broken] = night[3, :, first:] if kind == "frozen" else -32
    verdicts = quality.judge_scans(scans, 5, 1)
    hidden = quality.to_pixels(verdicts[39].rejected, 4, (SIDE, SIDE))
    assert verdicts[39].fault == kind
    assert hidden[:, 100:].mean() > 0.95
    assert hidden[:, :92][night[39, :, :92] > 20].mean() < 0.01
    assert verdicts[-1].rejected is None


def test_a_distant_shower_does_not_end_the_doubt_where_rain_vanished():
    rows, cols = np.indices((SIDE, SIDE))
    scans = np.float32([50 - 1.5 * np.hypot(rows - 40, cols - 40 - step) for step in range(24)])
    scans[4:20] = -32
    scans[20:] = [35 - 3 * np.hypot(rows - 160, cols - 130 - step) for step in range(4)]
    newest = quality.screen(scans, 5, 1)[-1]
    assert np.isnan(newest[40, 43])
    assert newest[160, 133] == 35


def test_noise_does_not_end_an_outage(night):
    scans = night[:30].copy()
    scans[4:] = -32
    scans[24:] = [np.roll(NOISE, 7 * n) for n in range(6)]
    assert faults(scans)[24:] == "VVVVVV"


def test_a_cloudburst_from_nothing_is_believed_once_it_has_moved_like_weather():
    rows, cols = np.indices((SIDE, SIDE))
    scans = np.float32([60 - np.hypot(rows - 90, cols - 60 - 2 * step) ** 2 / 60 for step in range(8)])
    scans[:3] = -32
    assert faults(scans[:5]).lower() == "...nn"
    assert faults(scans) == "." * 8


@pytest.mark.parametrize("speed", [0, 2])
def test_rain_that_is_sharp_all_round_blinds_nothing(speed):
    rows, cols = np.indices((SIDE, SIDE))
    scans = [
        np.where(
            (abs(rows - 90) < 12) & (abs(cols - 60 - speed * step) < 40), 40 + np.sin(cols / 2 - step), -32
        )
        for step in range(30)
    ]
    assert set(faults(np.float32(scans))) == {"."}


def test_a_feed_that_freezes_on_light_showers_is_found_too(night):
    scans = night[:10] - 32
    scans[4:] = scans[3]
    assert 0 < (scans[3] > 5).mean() < 0.04
    assert faults(scans) == "....FFFFFF"


@pytest.mark.parametrize("cut", [1, 7, 20])
def test_a_stored_memory_gives_the_same_verdicts(night, cut):
    scans = night[:30].copy()
    scans[5:25, :, 96:] = -32
    summaries, minutes = [quality.summarise(scan, 1) for scan in scans], range(0, 150, 5)
    before = quality.Judge(4)
    for summary, minute in zip(summaries[:cut], minutes, strict=False):
        before.add(summary, minute)
    after = quality.judge(
        summaries[cut:], minutes[cut:], 4, quality.Memory.from_bytes(before.memory.to_bytes())
    )
    np.testing.assert_equal(after, quality.judge(summaries, minutes, 4)[cut:])


def test_a_radar_that_comes_back_is_believed_at_once_and_shows_no_growth():
    scans = storm(0)
    scans[:-1] = -32
    screened = quality.screen(scans, 5, 1)
    np.testing.assert_array_equal(screened[-1], scans[-1])
    assert np.isnan(screened[-2][scans[-1] > 25]).mean() > 0.95


@pytest.mark.parametrize(
    ("pictures", "expected"),
    [
        ("0123444", ".....FF"),
        ("01222267", "...FFF.."),
        ("0122222", "...FFFF"),
        ("0000000", "......."),
        ("00224466", ".F.F.F.F"),
        ("0000006", ".FFFFF."),
    ],
)
def test_a_picture_that_is_sent_again_is_frozen_unless_that_is_all_there_is(pictures, expected):
    scans = storm(0)[[int(digit) for digit in pictures]]
    assert faults(scans) == expected
    assert (~np.isnan(quality.screen(scans, 5, 1)).all((1, 2))).sum() >= 2


def test_a_first_storm_that_fills_a_small_radar_still_leaves_two_scans():
    scans = storm(0, 4)[:, :64, :64] * 0 - 32
    scans[-1] = 25 + storm(1, 1)[0, :64, :64].clip(5) / 2
    scans[:, np.hypot(*np.indices((64, 64)) - 32) > 24] = np.nan
    np.testing.assert_array_equal(quality.screen(scans, 5, 1)[-2], scans[-1])


def test_a_picture_that_never_changed_cannot_vanish_either():
    scans = storm(0)[[0] * 10]
    scans[7] = -32
    assert faults(scans) == ".......V.."


def test_one_radar_of_a_composite_may_repeat_itself_for_under_ten_minutes():
    scans = storm(0)
    scans[-2:, :, :96] = scans[-3, :, :96]
    assert faults(scans[:-1]) == "." * 9
    assert faults(scans) == "........ff"


def test_a_feed_that_starts_with_noise_is_believed_from_its_first_real_scan():
    scans = storm(0, 3)
    scans[0] = NOISE
    assert np.isnan(quality.screen(scans, 5, 1)).all((1, 2)).tolist() == [True, False, False]


@pytest.mark.parametrize("index", [0, 2, 4])
def test_a_correction_may_replace_a_scan_and_a_fault_may_not(index):
    scans, minutes = storm(0, 5), range(0, 25, 5)

    def allowed(old, new):
        summaries = [quality.summarise(old if n == index else scan, 1) for n, scan in enumerate(scans)]
        return quality.may_replace(summaries, minutes, 4, index, quality.summarise(np.float32(new), 1))

    good = scans[index]
    assert allowed(good, good + 1)
    for bad in (good * 0 - 32, good * np.nan, NOISE, np.where(np.arange(SIDE) < 96, -32, good)):
        assert not allowed(good, bad)
        assert allowed(np.float32(bad), good)
