"""The members of real forecasts, beside the forecasts' other products."""

import numpy as np
import pytest

from raincast import RELATIONS, Nowcaster
from raincast.scans import NO_ECHO

SCALE = {"step_minutes": 5, "pixel_km": 1.0}


@pytest.fixture(scope="module")
def storm(showers):
    """Two fast showers, and a north-east corner that the radar never sees."""
    dbz = showers((70, 150), [(25, 5), (45, 30)], (0, 6), times=6, radius=11)
    dbz[:, :16, 126:] = np.nan
    return dbz


@pytest.fixture(scope="module")
def forecast(nowcaster, storm):
    return nowcaster.forecast(storm, leads=5, **SCALE)


@pytest.mark.parametrize("relation", ["marshall-palmer", "tropical"])
def test_members_agree_with_the_chances_at_every_pixel(forecast, relation):
    zr = RELATIONS[relation]
    members = np.concatenate([forecast.members(40, seed, zr) for seed in range(10)])
    for mm_h in (0.5, 5, 20):
        chance, share = forecast.probability(mm_h, zr), (members >= mm_h).mean(0)
        assert np.nanmax(chance) > 0.5
        assert np.nanmax(abs(share - chance)) < 0.1  # four standard errors of 400 draws at a toss-up
        assert share.sum() == pytest.approx(np.nansum(chance), rel=0.02)


def test_members_are_dry_where_nothing_can_fall_and_unknown_where_the_forecast_is(forecast):
    members, unknown = forecast.members(), np.isnan(forecast.dbz)
    assert (members.shape, members.dtype) == ((20, 5, 70, 150), np.float32)
    impossible = forecast.probability(0.01) == 0
    assert impossible.any() and not members[:, impossible].any()
    assert unknown.any() and (np.isnan(members) == unknown).all()
    assert (np.isnan(forecast.member_depths(2).cumsum(1)) == np.isnan(forecast.accumulation())).all()


def test_depths_stay_unknown_once_a_hole_in_coverage_has_passed(nowcaster, showers):
    dbz = showers((70, 200), [(20, 5), (50, 15), (35, 100)], (0, 8), times=6, radius=14)
    dbz[:, :, 70:94] = np.nan
    forecast = nowcaster.forecast(dbz, leads=10, **SCALE)
    unknown = np.isnan(forecast.accumulation())
    assert (unknown & ~np.isnan(forecast.dbz)).any()  # the rate is known again behind the hole
    assert (np.isnan(forecast.member_depths(2)) == unknown).all()


def test_a_seed_reproduces_the_members_and_a_larger_count_adds_to_them(nowcaster, storm, forecast):
    again = nowcaster.forecast(storm, leads=5, **SCALE).members(23, seed=7)
    np.testing.assert_array_equal(forecast.members(3, seed=7), again[:3])
    assert not np.array_equal(forecast.members(3, seed=8), again[:3], equal_nan=True)
    assert len(np.unique(np.nansum(again, (1, 2, 3)))) == 23


@pytest.mark.parametrize(("period_minutes", "late"), [(0, 0), (0, 2), (2, 0), (5, 0), (10, 0)])
def test_the_members_mean_depth_is_the_expected_depth(nowcaster, storm, period_minutes, late):
    scans = np.concatenate([storm, storm[:late] * np.nan])
    forecast = nowcaster.forecast(scans, leads=5, period_minutes=period_minutes, **SCALE)
    mean = np.mean([forecast.member_depths(40, seed).mean(0) for seed in range(3)], 0)
    expected = np.diff(forecast.accumulation(), axis=0, prepend=0)
    steps = slice(1 if late else 0, None)  # without a scan to start from, members miss the first step's decay
    assert np.nansum(mean[steps], (1, 2)) == pytest.approx(np.nansum(expected[steps], (1, 2)), rel=0.04)
    assert np.nansum(abs((mean - expected).sum(0))) < 0.1 * np.nansum(expected)


@pytest.mark.parametrize(("shape", "pixel_km"), [((16, 16), 1), ((33, 17), 4), ((70, 90), 0.1)])
def test_a_dry_sky_has_dry_members(nowcaster, shape, pixel_km):
    dry = nowcaster.forecast(np.full((2, *shape), NO_ECHO), step_minutes=5, pixel_km=pixel_km, leads=1)
    for fields in (dry.members(1), dry.member_depths(1)):
        np.testing.assert_array_equal(fields, np.zeros((1, 1, *shape)))


@pytest.mark.parametrize("model", ["persistence", "extrapolation"])
def test_a_model_without_a_distribution_gives_its_one_field(storm, model):
    forecast, zr = Nowcaster.load(model).forecast(storm, leads=3, **SCALE), RELATIONS["dwd"]
    np.testing.assert_array_equal(forecast.members(2, zr=zr), [forecast.rain_rate(zr)] * 2)
    depths = forecast.member_depths(2, zr=zr)
    assert depths.dtype == np.float32
    np.testing.assert_allclose(depths.cumsum(1), [forecast.accumulation(zr)] * 2, atol=1e-5)


@pytest.mark.parametrize("wrong", [{"count": 0}, {"count": 2.5}, {"seed": -1}, {"seed": None}], ids=str)
def test_a_count_or_seed_that_makes_no_sense_is_refused(forecast, wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be a whole number"):
        forecast.members(**wrong)
