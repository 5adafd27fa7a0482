"""What the service works out from stored laws, against what the library gives for the same scans."""

import tempfile

import numpy as np
import pytest
from harness import PNG_SETTINGS, Service, at, iso, png, recount, shower

from raincast import MARSHALL_PALMER, Nowcaster
from raincast.forecasting import sharp
from raincast_service import tiles
from raincast_service.tiles import derived

SHAPE = (140, 150)  # four tiles, with rain across their seams
THRESHOLDS = (0.5, 5, 500)  # the hail cap keeps the last out of reach


def scan(step):
    dbz = np.round(MARSHALL_PALMER.dbz(np.roll(shower(step, SHAPE), (105, 85), (0, 1))) * 2) / 2
    dbz[:, :30] = np.nan
    return dbz


@pytest.fixture(scope="module")
def shipped(needs_redis):
    with tempfile.TemporaryDirectory() as folder, Service("--data-dir", folder) as service:
        yield service


@pytest.mark.parametrize(("pixel_km", "leads"), [(1, 6), (0.8, 4), (0.5, 1)])
def test_every_product_is_the_librarys(shipped, pixel_km, leads):
    region = shipped.region(f"km-{pixel_km}")
    region.put(**PNG_SETTINGS | {"pixel_km": pixel_km}, leads=leads, thresholds_mm_h=THRESHOLDS)
    for step in range(3):
        region.post(png(scan(step)), time=iso(at(step)))
        region.wait()
    nowcaster, scale = Nowcaster.load(device="cpu"), {"step_minutes": 5, "pixel_km": pixel_km}
    forecast = nowcaster.forecast([scan(step) for step in range(3)], leads=leads, **scale)
    chances, depths = np.array([forecast.probability(mm_h) for mm_h in THRESHOLDS]), forecast.accumulation()
    assert np.isnan(depths).any() and np.nanmax(chances) > 0.9

    file = region.dataset()
    np.testing.assert_allclose(file.probability, chances, atol=0.01)
    np.testing.assert_allclose(file.accumulation, depths, atol=0.001, rtol=0.001)
    layer = region.json("forecast")["leads"][-1]["probability"][1]["layer"]
    drawn = np.asarray(region.image(f"{layer}/data.png"))
    np.testing.assert_allclose(np.where(drawn == 65535, np.nan, drawn / 100), chances[1, -1], atol=0.01)

    rows, cols = (axis.ravel() for axis in np.mgrid[112:140, 0:150:5])
    places = [{"row": int(row), "col": int(col)} for row, col in zip(rows, cols, strict=True)]
    points = region.query("points", {"points": places}).json()["points"]

    def figure(name):
        return np.array([[lead[name] for lead in point["forecast"]] for point in points], float).T

    np.testing.assert_allclose(figure("probability"), chances[..., rows, cols], atol=0.01)
    np.testing.assert_allclose(figure("accumulation_mm"), depths[:, rows, cols], atol=0.001, rtol=1e-4)
    for name, share, outwards in (("p10_mm_h", 0.1, -1), ("p90_mm_h", 0.9, 1)):
        served, exact = figure(name), forecast.quantile(share)[:, rows, cols]
        wet = (served > 0) & (exact > 0)
        wider_db = outwards * 16 * np.log10(served[wet] / exact[wet])
        assert wider_db.min() > -0.002 and wider_db.max() < 0.5
        assert np.mean((served > 0) != (exact > 0)) < 0.01

    assert not (figure("mm_h") > figure("p90_mm_h")).any()

    earlier = nowcaster.forecast([scan(0), scan(1)], leads=leads, **scale)
    truth = MARSHALL_PALMER.rain_rate(scan(2))
    for method, dbz in (("extrapolation", earlier.extrapolation()[0]), ("persistence", scan(1))):
        assert region.counts(method) == recount([(5, MARSHALL_PALMER.rain_rate(dbz), truth)], THRESHOLDS)
    errors = (np.nan_to_num(earlier.probability(0.5)[0]) - (truth >= 0.5))[~np.isnan(truth)]
    assert region.json("scores")["scores"][0]["brier"] == pytest.approx(np.mean(errors**2), rel=0.02)


@pytest.mark.parametrize("peak_dbz", [25, 50, 66])
def test_the_stored_map_never_exceeds_its_stored_90_percent_quantile(peak_dbz, monkeypatch):
    monkeypatch.setattr(sharp, "CUTS", (-9,) * len(sharp.CUTS))  # so that the map reaches that quantile
    rows, cols = np.indices((96, 96))
    dbz = [peak_dbz * np.sin((cols - 2 * step) / 5) * np.sin(rows / 7) for step in range(4)]
    forecast = Nowcaster.load(device="cpu").forecast(dbz, step_minutes=5, pixel_km=1, leads=6)
    stored, codec = derived.encode_distributions(forecast.distributions()), derived.high(forecast.echoes)
    highs = [codec.packing.unpack(codec.decode(stored[tiles.name(lead, 0, 0)])) for lead in range(6)]
    room_db = np.reshape(highs, forecast.dbz.shape) - tiles.FORECAST_DBZ.rounded(forecast.dbz)
    assert 0 <= np.nanmin(room_db[forecast.dbz > 0]) < 0.3
