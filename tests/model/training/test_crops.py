import numpy as np
import pytest
import torch

from raincast.networks.guided.features import cell_pixels
from raincast.training import augmentation, stalled_storms
from raincast.training.crops import Crops
from raincast.training.dataset import Dataset, pack
from raincast.training.recipes import recipe_for


def batches(showers, pixel_km, augment, count):
    dataset = Dataset()
    dataset.add(300 * np.arange(16), pack(showers((256, 256), [(120, 100)], (0, 1), 16, 30)), pixel_km)
    crops = Crops(dataset.runs, recipe_for("guided", side=32, batch=1, augment=augment), None, cells=True)
    return [crops.batch(np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize(("pixel_km", "cell"), [(2, 4), (1, 4), (0.5, 8), (0.125, 32)])
def test_a_radar_is_trained_on_the_cells_that_it_is_served_on(showers, pixel_km, cell):
    (batch,) = batches(showers, pixel_km, "none", 1)
    assert batch.cell == cell == cell_pixels(pixel_km, (256, 256))
    assert batch.scale.tolist() == [[5, cell * pixel_km]]
    assert batch.truth.shape[2:] == tuple(side // cell for side in batch.past.shape[2:])


def test_a_storm_also_passes_for_one_of_100_m_pixels_and_1_minute_steps(showers):
    found = [
        (batch.scale[0, 0], batch.scale[0, 1] / batch.cell) for batch in batches(showers, 1, "full", 300)
    ]
    minutes, pixel_km = np.transpose(found)
    assert (minutes[pixel_km < 0.1] < 1).any()
    assert 0.8 < np.mean(pixel_km > 0.7) < 0.95


@pytest.mark.parametrize("seed", range(6))
def test_steady_rain_moves_without_change(showers, seed):
    scan = torch.from_numpy(showers((96, 96), [(48, 48)], (0, 0), 1)[0]).clamp(min=0)
    frames = augmentation.steady_rain(scan, np.arange(-2, 3), 2, np.random.default_rng(seed))
    assert not torch.equal(frames[0], frames[-1])
    np.testing.assert_allclose(frames.amax((1, 2)), frames[2].max(), rtol=0.02)
    np.testing.assert_allclose(frames.sum((1, 2)), frames[2].sum(), rtol=0.15)


def test_made_up_storms_stay_where_they_are_and_some_of_them_end():
    minutes, kept = 5.0 * np.arange(-9, 11), []
    for seed in range(80):
        past, truth = torch.zeros(10, 96, 96), torch.zeros(10, 24, 24)
        past[:, :8] = torch.nan
        stalled_storms.add(past, truth, minutes, 1, 4, (1, 2), np.random.default_rng(seed))
        assert past[:, :8].isnan().all()
        stood, comes = past[:, 9::4, 2::4].amax(0), truth[:, 2:]
        assert (stood[comes.amax(0) > 35] > 0).all()
        if (heavy := past[-1, 9::4, 2::4] > 30).any():
            kept.append(float((comes[-1][heavy] > 20).float().mean()))
    assert 0.5 < np.mean(kept) < 0.9


def test_a_spoilt_example_keeps_its_holes(showers):
    clean = torch.from_numpy(showers((64, 64), [(32, 20)], (0, 2), radius=20)).clamp(min=0)
    clean[:, :8] = torch.nan
    changed = 0
    for seed in range(60):
        augmentation.spoil(past := clean.clone(), np.random.default_rng(seed))
        assert torch.equal(past.isnan(), clean.isnan())
        changed += not torch.equal(past[:, 8:], clean[:, 8:])
    assert changed > 50
