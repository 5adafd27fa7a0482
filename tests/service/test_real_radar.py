"""Agency scans in, the shipped model's forecast out, and scores that anyone can count again."""

import tempfile

import numpy as np
import pytest
import xarray as xr
from harness import Service, at, iso

MRMS = {"quantity": "rain_rate", "pixel_km": 2, "png": {"gain": 0.1, "offset": -3, "valid_min": 30}}


@pytest.fixture(scope="module")
def shipped(needs_redis, radar):
    with tempfile.TemporaryDirectory() as folder, Service("--data-dir", folder) as service:
        yield service


def replay(region, files, params):
    """Post one file at a time. Returns every forecast that was issued and every scan, as downloaded.

    Each forecast also has `newest`, its scan as it was believed at the time.
    """
    forecasts, scans = [], {}
    for index, path in enumerate(files):
        assert region.post(path.read_bytes(), **params(index)).status_code == 202
        region.wait()
        # Each time, because a later scan can change the verdict on those in the buffer.
        scans |= {scan.time.item(): scan.values for scan in region.dataset("frames.nc").rain_rate}
        if index:
            forecasts.append(region.dataset(variables="rain_rate").assign_attrs(newest=scans[max(scans)]))
    return forecasts, scans


def csi(counts):
    return np.mean([h / (h + m + f) for (mm_h, _), (h, m, f, _) in counts.items() if mm_h <= 10])


def recount(pairs):
    """In plain numpy: the `scores` package, which checks the small feeds, is slow on this many pixels."""
    totals = {}
    for minutes, forecast, truth in pairs:
        seen = ~np.isnan(truth)
        for mm_h in (0.5, 2, 5, 10, 30):
            predicted, observed = forecast >= mm_h, truth >= mm_h
            cells = [
                predicted & observed,
                ~predicted & observed,
                predicted & ~observed & seen,
                ~predicted & ~observed & seen,
            ]
            counts = np.add(totals.get((mm_h, minutes), 0), [np.count_nonzero(cell) for cell in cells])
            totals[mm_h, minutes] = counts.tolist()
    return totals


def check(region, forecasts, scans):
    assert {forecast.rain_rate.shape for forecast in forecasts} == {(10, 512, 512)}
    verified = [
        ((valid - issued) / 60e9, lead, forecast.newest, scans[valid])
        for forecast in forecasts
        for issued in [forecast.forecast_reference_time.item()]
        for valid, lead in zip(forecast.time.values.tolist(), forecast.rain_rate.values, strict=True)
        if valid in scans
    ]
    model, persistence = region.counts("model"), region.counts("persistence")
    assert len(model) == 5 * 10
    assert model == recount((minutes, lead, truth) for minutes, lead, _, truth in verified)
    assert persistence == recount((minutes, newest, truth) for minutes, _, newest, truth in verified)
    assert csi(model) > csi(persistence)


def test_bom_netcdf(shipped, radar):
    region, files = shipped.region("bom"), sorted((radar / "native" / "bom").glob("*.nc"))
    forecasts, scans = replay(region, files, lambda _: {})
    check(region, forecasts, scans)
    with xr.open_dataset(files[-1]) as sent:
        np.testing.assert_allclose(forecasts[-1].x, sent.x)
        np.testing.assert_allclose(forecasts[-1].y, sent.y)
        # Quality control hides a little ground as blind, and none of it has more than drizzle.
        believed, mm_h = ~np.isnan(scans[max(scans)]), sent.precipitation.values * 10
        assert believed.mean() > 0.9 and not (mm_h[~believed] > 2).any()
        np.testing.assert_allclose(scans[max(scans)][believed], mm_h[believed], rtol=0.01)

    hour_ago = region.json("forecasts")["forecasts"][-11]["issued_at"]
    chances = region.dataset(issued_at=hour_ago, leads=10).probability.sel(threshold=2).values[0]
    errors = (np.nan_to_num(chances) - (scans[max(scans)] >= 2))[~np.isnan(scans[max(scans)])]
    rows = region.json("scores/series", window="1m", lead_minutes=60, threshold_mm_h=2)["series"]
    assert [row["brier"] for row in rows if row["method"] == "model"] == pytest.approx(
        [np.mean(errors**2)], rel=1e-4
    )

    places = [{"row": row, "col": col} for row in range(200, 400, 20) for col in range(100, 400, 20)]
    leads = [
        lead
        for one in region.query("points", {"points": places}).json()["points"]
        for lead in one["forecast"]
    ]
    leads = [lead for lead in leads if lead["mm_h"] is not None]
    assert any(lead["p10_mm_h"] < lead["p90_mm_h"] for lead in leads)
    for lead in leads:  # the range and the chances are one law; rounding may move either a little
        assert lead["probability"][1] <= 0.11 or lead["p90_mm_h"] >= 2
        assert lead["probability"][1] >= 0.89 or lead["p10_mm_h"] <= 2


def test_mrms_png(shipped, radar):
    region, files = shipped.region("mrms"), sorted((radar / "native" / "mrms-png").glob("*.png"))
    region.put(**MRMS)
    check(region, *replay(region, files, lambda index: {"time": iso(at(2 * index))}))
