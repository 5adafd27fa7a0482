from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import torch

from raincast.networks.guided import Guided, GuidedConfig
from raincast.training.archive import DBZ_OF_BYTE, Run, Series, pack
from raincast.training.loop import Recipe, train
from raincast.training.losses import chances_of_truth, sampling_mask


@pytest.fixture(scope="module")
def runs(showers):
    centres = np.random.default_rng(0).uniform(-20, 90, (14, 2))
    return [Run(pack(showers((70, 90), centres, (0.5, 1), times=24)), 5, 1)]


def trained(runs, steps, device="cpu", **options):
    torch.manual_seed(0)
    network = Guided(GuidedConfig(cell_width=4, width=8, memory_width=4))
    recipe = Recipe(steps=steps, side=48, rate=0.01, **options)
    return network, [update.loss for update in train(network, runs, recipe, torch.device(device))]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_training_lowers_the_loss_and_reaches_every_weight(runs, device):
    network, losses = trained(runs, 80, device, bfloat16=device == "cuda")
    assert np.mean(losses[-20:]) < 0.8 * np.mean(losses[:20])
    assert [name for name, weight in network.named_parameters() if not weight.grad.any()] == []


def test_a_seed_reproduces_a_run(runs):
    assert trained(runs, 3)[1] == trained(runs, 3)[1] != trained(runs, 3, seed=1)[1]


def test_a_dry_archive_is_refused():
    with pytest.raises(ValueError, match="no rain to train on"):
        trained([Run(np.zeros((30, 32, 32), np.uint8), 5, 1)], 1)


@pytest.mark.parametrize(
    ("iteration", "expected"),
    [(0, (0.5, 0.5)), (27_500, (0.816060, 0.45)), (37_500, (0.996631, 0.25)), (50_000, (1, 0))],
)
def test_reverse_scheduled_sampling_follows_the_papers_schedule(iteration, expected):
    assert chances_of_truth(iteration / 80_000) == pytest.approx(expected, abs=1e-6)


def test_training_ends_as_the_model_is_served():
    assert sampling_mask(3, 3, 2, progress=0.9).T.tolist() == [[True, True, True, False, False]] * 2


def test_packing_keeps_half_decibels_and_holes():
    dbz = np.float32([-np.inf, -32, 4.9, 47.3, 200, np.nan])
    np.testing.assert_array_equal(DBZ_OF_BYTE[pack(dbz)], [-32, -32, 5, 47.5, 95, np.nan])


def test_gaps_and_changes_of_step_start_new_runs():
    seconds = [*range(0, 6000, 300), *range(9000, 9900, 300), *range(20_000, 29_000, 600)]
    random, series = np.random.default_rng(0), Series(pixel_km=1)
    for second in random.permutation(seconds):
        time = datetime(2024, 6, 1, tzinfo=UTC) + timedelta(seconds=second + random.uniform(-9, 9))
        series.add(time, np.full((16, 16), 10 + seconds.index(second), np.float32))
    first, second = series.pop_runs()
    assert DBZ_OF_BYTE[first.packed[:, 0, 0]].tolist() == list(range(10, 30))
    assert DBZ_OF_BYTE[second.packed[:, 0, 0]].tolist() == list(range(33, 48))
    assert [first.step_minutes, second.step_minutes] == pytest.approx([5, 10], abs=0.05)
