"""Whatever comes in, a forecast stays within what the scans support. Quality control is off throughout."""

import numpy as np
import pytest
import torch

from raincast import Nowcaster
from raincast.distribution import Distribution
from raincast.networks.recurrent.predictor import Predictor, PredictorConfig
from raincast.rainfall import AS_SENT
from raincast.scans import NO_ECHO

SCALE = {"step_minutes": 5, "pixel_km": 1.0, "quality_control": False}
SHAPE = (128, 128)


@pytest.fixture(scope="module")
def storms(showers):
    """Ten scans of widespread showers, of up to 49 mm/h."""
    return showers(SHAPE, np.random.default_rng(0).uniform(-10, 128, (30, 2)), (0.5, 1), peak=50)


@pytest.mark.parametrize("seed", range(12))
def test_a_steady_narrow_band_does_not_grow(nowcaster, seed):
    random = np.random.default_rng(seed)
    angle, speed = (seed % 2 * np.pi / 2, 0) if seed < 4 else (random.uniform(0, np.pi), seed % 3)
    step, pixel_km = int(random.choice([2, 5, 10])), random.choice([0.25, 0.5, 1, 2, 4])
    rows, cols = np.indices(SHAPE) - random.uniform(45, 55)
    across = rows * np.sin(angle) + cols * np.cos(angle)
    mm_h = [10.0 * (abs(across - speed * time) < 1 + seed % 3 / 2) for time in range(10)]
    leads = min(50 // step, 24)
    forecast = nowcaster.forecast(
        AS_SENT.dbz(mm_h), leads=leads, **SCALE | {"step_minutes": step, "pixel_km": pixel_km}
    )
    assert np.nanmax(forecast.accumulation()) > 0.05
    assert np.nanmax(forecast.rain_rate(AS_SENT)) <= np.nanmax(forecast.quantile(0.9, AS_SENT)) < 16
    assert np.nanmax(forecast.accumulation(AS_SENT)) < 13


@pytest.mark.parametrize("radius", [3, 8, 20])
def test_a_first_shower_neither_explodes_nor_vanishes(nowcaster, radius):
    mm_h = np.zeros((10, *SHAPE))
    mm_h[-1, np.hypot(*np.indices(SHAPE) - 60) < radius] = 20
    forecast = nowcaster.forecast(AS_SENT.dbz(mm_h), **SCALE)
    assert not np.isnan(forecast.dbz).any()
    assert forecast.quantile(0.9, AS_SENT).max() < 30
    # One scan shows no motion, and at a usual speed the smallest shower leaves its centre within a step.
    assert forecast.probability(0.5)[0, 60, 60] > (0.4 if radius == 3 else 0.5)


def test_a_scan_that_is_dry_but_for_a_speck_gives_no_flood(nowcaster, storms):
    dbz = storms.copy()
    dbz[-1] = NO_ECHO
    dbz[-1, 64, 64] = 9
    forecast = nowcaster.forecast(dbz, **SCALE)
    assert np.nanmax(forecast.accumulation(AS_SENT)) < 1
    assert np.nanmax(forecast.quantile(0.9, AS_SENT)) < 1.5
    assert np.nanmax(forecast.probability(30)) < 0.05
    assert np.nanmax(forecast.probability(30)[:4]) < 1e-9


@pytest.mark.parametrize("kind", ["west dry", "north dry before", "clutter", "dry before", "noise"])
def test_a_spoilt_feed_gives_no_more_than_its_wettest_scan_supports(nowcaster, storms, kind):
    dbz = storms.copy()
    match kind:
        case "west dry":
            dbz[-1, :, :64] = NO_ECHO
        case "north dry before":
            dbz[-2, :64] = NO_ECHO
        case "clutter":
            dbz[-1] = NO_ECHO
            dbz[:, 60:65, 60:65] = 50
        case "dry before":
            dbz[:-1] = NO_ECHO
        case "noise":
            dbz[-1] = np.random.default_rng(0).uniform(-10, 50, SHAPE)
    forecast = nowcaster.forecast(dbz, **SCALE)
    persisting_mm = AS_SENT.rain_rate(dbz).mean((1, 2)).max() * 50 / 60
    assert np.nanmean(forecast.accumulation(AS_SENT)[-1]) < 2 * persisting_mm
    assert np.nanmax(forecast.quantile(0.9, AS_SENT)) < 65.1
    assert np.isnan(forecast.dbz).mean() < 0.05
    assert not (forecast.rain_rate() > forecast.quantile(0.9)).any()


def test_a_growing_shower_keeps_its_chance_of_growing_on(nowcaster, showers):
    dbz = showers(SHAPE, [(64, 64)], (0, 0), radius=12, peak=42) - 2 * np.arange(9, -1, -1)[:, None, None]
    forecast = nowcaster.forecast(dbz, **SCALE)
    now_mm_h = AS_SENT.rain_rate(42)
    assert forecast.probability(1.2 * now_mm_h)[:4].max() > 0.1
    assert forecast.probability(2 * now_mm_h)[:4].max() > 0.01


def test_a_recurrent_network_is_bounded_too(showers):
    network = Predictor("convlstm", PredictorConfig(widths=(2,))).eval()
    for parameter in network.parameters():
        torch.nn.init.ones_(parameter)  # draws 70 dBZ everywhere
    dbz = showers((64, 64), [(32, 32)], (0, 0), peak=39)
    mm_h = Nowcaster(network, "flood", torch.device("cpu")).forecast(dbz, **SCALE).rain_rate(AS_SENT)
    assert 0 < mm_h.mean() < 10 * AS_SENT.rain_rate(dbz).mean()
    assert mm_h.max() < 15


def test_the_stored_form_gives_the_same_bounded_quantiles(nowcaster, storms):
    forecast = nowcaster.forecast(storms - 10, leads=2, **SCALE)
    for parts, mm_h in zip(forecast.distributions(), forecast.quantile(0.99999, AS_SENT), strict=True):
        distribution = Distribution.of(parts, forecast.echoes)
        dbz = distribution.quantile_dbz(0.99999)
        assert (dbz == distribution.ceiling_dbz).any()
        np.testing.assert_allclose(AS_SENT.rain_rate(dbz), mm_h, rtol=1e-3, atol=0.08)
