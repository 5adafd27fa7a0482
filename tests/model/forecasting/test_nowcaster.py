import numpy as np
import pytest
import torch

from raincast import ZR, Nowcaster
from raincast.forecasting import inference, pixels
from raincast.motion.fields import places
from raincast.networks.guided.distribution import CHANNELS, ECHOES, CellDistributions
from raincast.scans import NO_ECHO, TooFewScans

SCALE = {"step_minutes": 5, "pixel_km": 1.0}


def products(forecast):
    return [forecast.dbz, forecast.rain_rate(), forecast.probability(2), forecast.accumulation()]


def centre(dbz):
    return np.argwhere(dbz >= 25).mean(0)


@pytest.fixture(scope="module")
def storm(showers):
    """20 scans of one shower, which moves a pixel south and three east per step."""
    return showers((120, 170), [(45, 40)], (1, 3), times=20, radius=12)


@pytest.mark.parametrize(
    "lost",
    [[], [4], [8], [9], [8, 9], range(6), range(8), [0, 1, 2, 3, 4, 5, 6, 8]],
    ids=str,
)
def test_a_shower_keeps_its_course_whichever_scans_are_missing(nowcaster, storm, lost):
    past = storm[:10].copy()
    past[list(lost)] = np.nan
    forecast = nowcaster.forecast(past, **SCALE)
    for lead, pixels_off in ((0, 2), (4, 5)):
        assert centre(forecast.dbz[lead]) == pytest.approx(centre(storm[10 + lead]), abs=pixels_off)
        assert centre(forecast.extrapolation()[lead]) == pytest.approx(centre(storm[10 + lead]), abs=1)
    assert np.nanmax(forecast.dbz[0]) == pytest.approx(48, abs=4)


@pytest.mark.parametrize("blank", [5, 9])
def test_a_blank_scan_is_a_missing_scan(nowcaster, storm, blank):
    blanked, lost = storm[:10].copy(), storm[:10].copy()
    blanked[blank], lost[blank] = NO_ECHO, np.nan
    np.testing.assert_array_equal(
        nowcaster.forecast(blanked, **SCALE).dbz, nowcaster.forecast(lost, **SCALE).dbz
    )


def test_rain_under_a_radar_that_drops_out_is_still_forecast(nowcaster, storm):
    past = storm[:10].copy()
    past[-1, :, :100] = np.nan
    assert centre(nowcaster.forecast(past, **SCALE).dbz[1]) == pytest.approx(centre(storm[11]), abs=3)


@pytest.mark.parametrize("seed", range(12))
def test_any_grid_scale_and_length_gives_consistent_products(nowcaster, showers, seed):
    random = np.random.default_rng(seed)
    shape = (16, 16) if seed == 0 else tuple(random.integers(16, 150, 2))
    leads, scans = random.integers(1, 25), random.integers(2, 13)
    dbz = showers(shape, random.uniform(0, shape, (4, 2)), random.uniform(-1, 1, 2), times=scans)
    dbz[:, random.random(shape) < 0.02] = np.nan
    before = dbz.copy()
    scale = {"step_minutes": random.choice([1, 5, 15, 60]), "pixel_km": random.choice([0.1, 0.5, 0.7, 1, 4])}
    forecast = nowcaster.forecast(dbz, leads=leads, **scale)

    np.testing.assert_array_equal(dbz, before)
    assert all(field.shape == (leads, *shape) and field.dtype == np.float32 for field in products(forecast))
    known = ~np.isnan(forecast.dbz)
    assert known[0].mean() > 0.9
    chances = np.array([forecast.probability(mm_h)[known] for mm_h in (0.01, 0.5, 2, 2.01, 30, 99, 500)])
    assert (np.diff(chances, axis=0) <= 0).all()
    assert 0 == chances.min() < chances.max() <= 1
    assert np.isnan(forecast.probability(2)[~known]).all()
    assert not (np.diff(forecast.accumulation(), axis=0, prepend=0) < 0).any()


@pytest.mark.parametrize("no_echo", [0, NO_ECHO, -np.inf, 3])
def test_dry_input_gives_exactly_dry_output(nowcaster, no_echo):
    dbz, *amounts = products(nowcaster.forecast(np.full((10, 40, 56), no_echo), **SCALE))
    assert (dbz == NO_ECHO).all()
    assert not np.any(amounts)


def test_air_from_far_beyond_coverage_is_unknown(nowcaster, showers):
    centres = np.random.default_rng(0).uniform((0, -80), (96, 300), (40, 2))
    dbz = showers((96, 300), centres, (0, 8))
    dbz[..., :40] = np.nan
    unknown = np.isnan(nowcaster.forecast(dbz, leads=20, **SCALE).dbz)
    assert unknown[:, :, :36].all()
    assert not unknown[2, :, 44:].any()
    assert unknown[19, :, :90].all()
    assert not unknown[19, :, 180:].any()


def test_nothing_is_drawn_below_the_radars_floor(nowcaster, storm):
    dbz = nowcaster.forecast(np.where(storm[:10] >= 15, storm[:10], 0), **SCALE).dbz
    assert dbz[dbz > 0].min() >= 15


def test_a_distant_storm_changes_little(nowcaster, showers):
    alone = showers((160, 1200), [(70, 60)], (1, 3), radius=12)
    both = np.maximum(alone, showers((160, 1200), [(70, 1100)], (1, 3), radius=25, peak=60))
    first, second = (nowcaster.forecast(dbz, **SCALE).dbz[..., :250] >= 25 for dbz in (alone, both))
    assert (first & second).sum() > 0.95 * (first | second).sum()


def test_a_fast_cell_leaves_an_even_swath_of_the_right_depth(showers):
    dbz = showers((64, 420), [(32, 130)], (0, 12), times=4, radius=5)
    forecast = Nowcaster.load("extrapolation").forecast(dbz, **SCALE)
    along_the_track = forecast.accumulation()[-1, 32, 190:260]
    passing_over = ZR().rain_rate(dbz[0, 32]).sum() / 12 * 5 / 60  # each pixel of it stays 1/12 step
    assert along_the_track == pytest.approx(passing_over, rel=0.15)


def test_the_expected_depth_agrees_with_the_chances(nowcaster, showers):
    forecast = nowcaster.forecast(showers((96, 96), [(48, 48)], (0, 0), radius=14), **SCALE)
    edges = np.append(0, np.geomspace(0.07, 99.85, 200))
    rates = sum(
        forecast.probability(mm_h) * rise for mm_h, rise in zip(edges[1:], np.diff(edges), strict=True)
    )
    depth = forecast.accumulation()
    assert (depth[3] - depth[2]).sum() == pytest.approx(rates[2:4].mean(0).sum() * 5 / 60, rel=0.05)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_quantiles_agree_with_the_chances(nowcaster, storm, share):
    forecast = nowcaster.forecast(storm[:10], **SCALE)
    mm_h, chance = forecast.quantile(share), forecast.probability(2)
    assert chance[mm_h > 2].min() > 0.999 - share
    assert chance[mm_h < 2].max() < 1.001 - share


def test_persistence_is_certain_and_adds_up():
    forecast = Nowcaster.load("persistence").forecast(np.full((2, 16, 20), 40.0), step_minutes=6, pixel_km=1)
    assert forecast.accumulation()[-1] == pytest.approx(11.531, abs=1e-3)
    assert forecast.accumulation(ZR(300, 1.4))[-1] == pytest.approx(12.240, abs=1e-3)
    assert (forecast.probability(11) == 1).all()
    assert (forecast.probability(12) == 0).all()


def test_masked_flipped_and_read_only_arrays_are_read_as_they_mean(nowcaster, storm):
    dbz = storm[:10].copy()
    dbz[:, 50:60, 60:70] = np.nan
    expected = nowcaster.forecast(dbz, **SCALE).dbz
    masked = np.ma.array(np.nan_to_num(dbz, nan=9999), mask=np.isnan(dbz))
    flipped = dbz[:, ::-1].copy()[:, ::-1]
    for form in (masked, list(masked), flipped, dbz.astype(">f8"), np.broadcast_to(dbz, dbz.shape)):
        np.testing.assert_array_equal(nowcaster.forecast(form, **SCALE).dbz, expected)


def test_working_a_lead_at_a_time_changes_nothing(storm, monkeypatch):
    nowcaster = Nowcaster.load(device="cpu", bfloat16=False)
    whole = nowcaster.forecast(storm[:10], **SCALE).probability(2)
    monkeypatch.setattr(inference, "chunk_size", lambda *_, **__: 1)
    monkeypatch.setattr(pixels, "chunk_size", lambda *_, **__: 1000)
    monkeypatch.setattr("raincast.forecasting.probabilistic.MAX_KEPT_PIXELS", 0)
    np.testing.assert_allclose(nowcaster.forecast(storm[:10], **SCALE).probability(2), whole, atol=1e-3)


@pytest.mark.parametrize("cell", [4, 5, 8])
def test_pixels_are_served_as_they_are_trained(cell):
    torch.manual_seed(cell)
    cells = CellDistributions(torch.randn(1, 3, CHANNELS, 4, 8))
    fine, standing = torch.rand(1, 2, 4 * cell, 8 * cell), torch.rand(1, 1, 4 * cell, 8 * cell)
    unbounded = torch.full((3, 4, 8), 1000.0)
    table = pixels.table(cells.values[0], unbounded, unbounded, unbounded)
    pieces = list(pixels.refine(table, fine, standing, unbounded.nonzero(), ECHOES))
    served = pixels.paint(torch.zeros(3, 4, 8), cell, pieces, lambda piece: piece.distribution.logit_at(22.4))
    trained = cells.at(places(torch.zeros_like(fine[0])), fine, standing).logit_at(22.4)[0]
    torch.testing.assert_close(served, trained, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((20, 20), {}, r"\(time, y, x\)"),
        ((10, 15, 99), {}, "at least 16x16"),
        ((10, 16, 16), {"leads": 25}, "1 to 24"),
        ((10, 16, 16), {"pixel_km": 0}, "above 0"),
        ((10, 16, 16), {"step_minutes": np.nan}, "above 0"),
    ],
)
def test_bad_arguments_are_named(nowcaster, shape, options, message):
    with pytest.raises(ValueError, match=message):
        nowcaster.forecast(np.zeros(shape), **SCALE | options)


@pytest.mark.parametrize("dbz", [np.zeros((0, 16, 16)), np.zeros((1, 16, 16)), np.full((10, 16, 16), np.nan)])
def test_two_usable_scans_are_needed(nowcaster, dbz):
    with pytest.raises(TooFewScans):
        nowcaster.forecast(dbz, **SCALE)
