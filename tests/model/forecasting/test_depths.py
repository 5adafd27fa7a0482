"""Depths do not depend on the form in which the rain was sent."""

import numpy as np
import pytest

from raincast import Nowcaster
from raincast.rainfall import AS_SENT


@pytest.mark.parametrize("peak", [40, 54.9])
def test_rain_and_reflectivity_give_the_same_depth_under_the_hail_cap(nowcaster, showers, peak):
    dbz = showers((96, 96), [(30, 30), (60, 40)], (1, 2), peak=peak)
    forecast = nowcaster.forecast(dbz, step_minutes=10, pixel_km=1)
    np.testing.assert_allclose(forecast.accumulation(AS_SENT), forecast.accumulation(), rtol=1e-4)


def test_rain_over_the_hail_cap_counts_only_where_it_is_likely(nowcaster, showers):
    forecast = nowcaster.forecast(showers((96, 96), [(48, 48)], (0, 0), peak=65), step_minutes=5, pixel_km=1)
    capped, uncapped = forecast.accumulation()[0], forecast.accumulation(AS_SENT)[0]
    assert uncapped[48, 48] > 2 * capped[48, 48]
    unlikely = forecast.quantile(0.9, AS_SENT)[0] < 50
    # This only shows that there is a chance to leave out. How large it is depends on the weights.
    assert forecast.probability(110, AS_SENT)[0][unlikely].max() > 0.0002
    np.testing.assert_allclose(uncapped[unlikely], capped[unlikely], rtol=1e-3)


@pytest.mark.parametrize("model", ["shipped", "extrapolation"])
@pytest.mark.parametrize("period", [0, 2, 5, 7, 10, 20, 30])
def test_depths_are_on_time_whatever_period_the_scans_are_means_over(model, period):
    """A cell moves east at 1 km a minute, and is at x = 120 at the issue time."""
    rows, cols = np.indices((64, 224))

    def scan(minute):
        moments = minute - period * (np.arange(20) + 0.5) / 20
        return np.mean([20 * np.exp(-((cols - 120 - t) ** 2 + (rows - 32) ** 2) / 72) for t in moments], 0)

    dbz = AS_SENT.dbz([scan(minute) for minute in range(-50, 1, 10)])
    forecast = Nowcaster.load(model).forecast(
        dbz, step_minutes=10, pixel_km=1, period_minutes=period, leads=3
    )
    totals = np.nan_to_num(np.diff(forecast.accumulation(AS_SENT), axis=0, prepend=0))
    centres = (totals * cols).sum((1, 2)) / totals.sum((1, 2))
    assert centres[0] == pytest.approx(125, abs=1)
    assert centres[1:] == pytest.approx([135, 145], abs=3 if model == "shipped" else 1)
    if model == "extrapolation":
        assert totals.sum((1, 2)) == pytest.approx(scan(0).sum() / 6, rel=0.05)
        if period == 10:
            np.testing.assert_allclose(totals, np.nan_to_num(forecast.rain_rate(AS_SENT)) / 6, atol=1e-3)
