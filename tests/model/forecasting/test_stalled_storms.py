"""Storms that have stood in one place through all ten scans, as those that cause flash floods do."""

import numpy as np
import pytest

from raincast import MARSHALL_PALMER
from raincast.coarse import depth

# See "Limits" in the model card. Strict, so that better weights take the mark away.
SHORT = pytest.mark.xfail(strict=True, reason="the shipped weights give this narrow, heavy band too little")


def storm(shape, width_km, mm_h, angle=0.0, pixel_km=1.0, step_minutes=5, amid_rain=False):
    """Scans in which cells run through the storm at 30 km/h, and the pixels in its middle."""
    south, east = (np.indices([round(128 / pixel_km**0.5)] * 2) + 0.5) * pixel_km - 64 * pixel_km**0.5
    along = east * np.cos(angle) + south * np.sin(angle)
    across = south * np.cos(angle) - east * np.sin(angle) - (shape == "arc") * along**2 / 100
    inside = (np.hypot(along, across) if shape == "blob" else abs(across)) < width_km / 2
    inside &= abs(along) < 30
    minutes = step_minutes * np.arange(10)[:, None, None]
    rates = inside * mm_h * (1 + 0.3 * np.sin((along - minutes / 2) / 3))
    if amid_rain:  # which crosses it at 55 km/h
        x, y = east - 0.3 * minutes, south - 0.87 * minutes
        rates = np.maximum(rates, np.exp(np.sin(y / 7) + np.sin(x / 9 + np.sin(y / 17))))
    return MARSHALL_PALMER.dbz(rates), inside & (abs(along) < 15)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"shape": "band", "width_km": 2, "mm_h": 50}, marks=SHORT),
        {"shape": "band", "width_km": 2, "mm_h": 10, "angle": 0.6},
        {"shape": "band", "width_km": 10, "mm_h": 30, "angle": 1.9},
        {"shape": "arc", "width_km": 3, "mm_h": 40, "angle": 2.4},
        {"shape": "blob", "width_km": 6, "mm_h": 40},
        pytest.param(
            {"shape": "band", "width_km": 3, "mm_h": 40, "angle": 0.2, "amid_rain": True}, marks=SHORT
        ),
        pytest.param(
            {"shape": "band", "width_km": 2, "mm_h": 30, "angle": 1, "pixel_km": 0.25, "step_minutes": 2},
            marks=SHORT,
        ),
        {"shape": "band", "width_km": 4, "mm_h": 30, "angle": 0.3, "pixel_km": 2, "step_minutes": 6},
    ],
    ids=lambda case: "-".join(map(str, case.values())),
)
def test_a_storm_that_has_stood_brings_most_of_its_rain_but_not_surely_all(nowcaster, case):
    (dbz, middle), step = storm(**case), case.get("step_minutes", 5)
    forecast = nowcaster.forecast(dbz, step_minutes=step, pixel_km=case.get("pixel_km", 1))
    unchanged = case["mm_h"] * 10 * step / 60
    assert 0.5 < forecast.accumulation()[-1][middle].mean() / unchanged < 1
    assert 0.5 < forecast.probability(case["mm_h"] / 4)[-1][middle].mean() < 0.97


def test_the_depth_under_a_narrow_band_is_that_of_the_members_and_stays_out_of_the_ground_beside_it(
    nowcaster,
):
    dbz, middle = storm("band", 2, 30)
    forecast = nowcaster.forecast(dbz, step_minutes=5, pixel_km=1)
    expected, drawn = forecast.accumulation(), forecast.member_depths(60).mean(0).cumsum(0)
    assert expected[:, middle].mean(1) == pytest.approx(drawn[:, middle].mean(1), rel=0.15)
    assert expected[-1][np.roll(middle, 4, 0)].mean() < 0.1 * expected[-1][middle].mean()
    assert (np.diff(expected, axis=0) >= 0).all()


def test_a_window_through_a_narrow_band_has_the_depths_of_the_whole_grid(nowcaster):
    forecast = nowcaster.forecast(storm("band", 2, 30, 0.6)[0], step_minutes=5, pixel_km=1)
    window = slice(59, 101), slice(30, 67)
    parts = [part.cut(*window) for part in forecast.depths()]
    np.testing.assert_allclose(depth(parts, 6), forecast.accumulation()[6][window], atol=1e-4)
