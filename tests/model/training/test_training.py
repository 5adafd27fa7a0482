from copy import deepcopy
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from pretend_gpu import GPU, pretend_gpu

from raincast import MARSHALL_PALMER, Nowcaster
from raincast.networks import weights
from raincast.networks.architectures import PRESETS, build, configure
from raincast.training.checkpoint import Checkpoint
from raincast.training.crops import Crops
from raincast.training.dataset import Dataset, pack
from raincast.training.loop import Loop
from raincast.training.losses import pixel_loss
from raincast.training.objectives import predictor_parts
from raincast.training.process_group import ProcessGroup
from raincast.training.recipes import recipe_for
from raincast.training.sampling import chances_of_truth, sampling_mask
from raincast.training.session import Session
from raincast.training.validation import Validation, verdict

CPU = ProcessGroup(torch.device("cpu"))


@pytest.fixture(scope="module")
def runs(showers):
    """Two days with two hours of showers each."""
    dataset, rng = Dataset(), np.random.default_rng(0)
    for day in range(2):
        scans = showers((48, 48), rng.uniform(-10, 50, (6, 2)), (0.5, 1), times=24)
        dataset.add(day * 86_400 + 300 * np.arange(24), pack(scans), 1)
    return dataset.runs


def tiny(name):
    torch.manual_seed(0)
    sizes = {"cell_width": 4, "width": 8, "memory_width": 4} if name == "guided" else {"widths": [8, 8]}
    return build(name, configure(name, changes=sizes), (48, 48))


def loop_of(name, runs, group=CPU, **chosen):
    return Loop(tiny(name), runs, recipe_for(name, **{"side": 48, "batch": 2, "rate": 0.02} | chosen), group)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", PRESETS)
def test_training_lowers_the_loss_and_reaches_every_weight(runs, name, device):
    loop = loop_of(
        name, runs, ProcessGroup(torch.device(device)), steps=60, augment="none", bfloat16=device == "cuda"
    )
    errors = [losses.error for losses in loop]
    assert np.mean(errors[-10:]) < 0.8 * np.mean(errors[:10])
    assert [part for part, weight in loop.network.named_parameters() if not weight.grad.any()] == []


@pytest.mark.parametrize("name", PRESETS)
def test_training_mixes_no_devices(runs, name):
    expected = [losses.error for losses in loop_of(name, runs, steps=2, bfloat16=False)]
    with pretend_gpu():
        loop = loop_of(name, runs, ProcessGroup(GPU), steps=2, bfloat16=False)
        assert [losses.error for losses in loop] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", PRESETS)
def test_every_architecture_trains_on_feeds_with_gaps_in_mixed_precision(runs, name):
    loop = loop_of(name, runs, steps=12, truncate=7, bfloat16=True, batch=1)
    assert np.isfinite(list(loop)).all()


@pytest.mark.parametrize("name", ["guided", "convlstm"])
def test_each_loss_teaches_something_else(runs, name):
    losses, learned = (
        ["mse", "l1+l2", "weighted", "exceedance" if name == "guided" else "cross-entropy"],
        set(),
    )
    for loss in losses:
        loop = loop_of(name, runs, steps=2, loss=loss)
        assert np.isfinite(list(loop)).all()
        learned.add(sum(weight.double().sum().item() for weight in loop.network.parameters()))
    assert len(learned) == 4


def test_worker_processes_cut_the_crops_that_a_thread_does(runs):
    recipe = recipe_for("guided", steps=4, side=32, batch=2)
    assert list(Loop(tiny("guided"), runs, recipe, CPU, workers=2)) == list(
        Loop(tiny("guided"), runs, recipe, CPU)
    )


def test_a_seed_reproduces_a_run(runs):
    first, again, other = (list(loop_of("guided", runs, steps=3, seed=seed)) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("name", "optimiser"), [("guided", "muon"), ("predrnn", "adam"), ("convlstm", "rmsprop")]
)
def test_a_checkpoint_goes_on_exactly_as_the_run_would_have(runs, tmp_path, name, optimiser):
    whole, resumed = (loop_of(name, runs, steps=6, optimiser=optimiser) for _ in range(2))
    updates = iter(whole)
    list(islice(updates, 3))
    Checkpoint({"seed": 0}, []).write(tmp_path / "saved", whole)
    Checkpoint.read(tmp_path / "saved", {"seed": 0}).restore(resumed)
    torch.testing.assert_close(weights.load(tmp_path / "saved")[0].state_dict(), whole.network.state_dict())
    assert list(resumed) == list(updates)
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)
    with pytest.raises(ValueError, match="differs in seed"):
        Checkpoint.read(tmp_path / "saved", {"seed": 1})


@pytest.mark.parametrize("name", ["convlstm", "memory-flow", "predrnn-v2", "predrnn++"])
def test_truncation_carries_the_state_and_cuts_only_the_gradient(runs, name):
    recipe, results = recipe_for(name, side=32, augment="none"), {}
    batch = Crops(runs, recipe, None, cells=False).batch(np.random.default_rng(0))
    for truncate in (None, 19, 4):
        network, parts = tiny(name), []
        for error, auxiliary in predictor_parts(network, batch, replace(recipe, truncate=truncate), 0.4):
            (error + auxiliary).backward()
            parts.append((error + auxiliary).item())
        gradients = [weight.grad.flatten() for weight in network.parameters()]
        results[truncate] = parts, torch.cat(gradients)
    assert len(results[4][0]) == (3 if name == "convlstm" else 5)  # its first predictions are in the third
    assert sum(results[4][0]) == pytest.approx(results[None][0][0], rel=1e-5)
    assert torch.equal(results[19][1], results[None][1])
    assert not torch.allclose(results[4][1], results[None][1], rtol=0.01)


@pytest.mark.parametrize(
    ("sampling", "iteration", "expected"),
    [
        ("reverse-exponential", 0, (0.5, 0.5)),
        ("reverse-exponential", 27_500, (0.816060, 0.45)),
        ("reverse-exponential", 37_500, (0.996631, 0.25)),
        ("reverse-exponential", 50_000, (1, 0)),
        ("reverse-linear", 30_000, (0.6, 0.4)),
        ("reverse-sigmoid", 37_500, (0.75, 0.25)),
        ("reverse-sigmoid", 40_000, (0.865529, 0.2)),
        ("scheduled", 10_000, (1, 0.8)),
        ("scheduled", 60_000, (1, 0)),
        ("none", 0, (1, 0)),
    ],
)
def test_sampling_follows_the_papers_schedules(sampling, iteration, expected):
    assert chances_of_truth(sampling, iteration / 80_000) == pytest.approx(expected, abs=1e-6)


def test_training_ends_as_the_model_is_served():
    assert sampling_mask("reverse-linear", 0.9, 3, 3, 2).T.tolist() == [[True, True, True, False, False]] * 2


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("mse", 6 * 0.04),
        ("l1+l2", 6 * 0.24),
        ("weighted", (1 + 1 + 2 + 5 + 10 + 30) * 0.24),
        ("cross-entropy", 6 * np.log(2)),
    ],
)
def test_pixel_losses_worked_by_hand(loss, expected):
    truth = torch.tensor(MARSHALL_PALMER.dbz([0, 1.9, 2, 5, 29, 30, np.nan]))
    found = pixel_loss(loss, torch.full((7,), 0.5), torch.full((7,), 0.3), truth)
    assert found.item() == pytest.approx(expected / 7)


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("predrnn", {"loss": "exceedance"}),
        ("predrnn", {"loss": "cross-entropy"}),
        ("predrnn", {"decoupling": 0.1}),
        ("convlstm", {"sampling": "scheduled"}),
    ],
)
def test_an_option_that_cannot_apply_is_refused(name, chosen):
    with pytest.raises(ValueError, match=name):
        recipe_for(name, **chosen)


def test_validation_scores_a_still_storm_as_worked_by_hand():
    scans = np.full((14, 20, 20), -32, np.float32)
    scans[:, :10], scans[10:, 10:15] = 50, 50  # the rain grows by half after the issue time
    scans[::2, :10] += 1  # or quality control would take the feed for frozen
    (dataset := Dataset()).add(range(0, 4200, 300), pack(scans), 1)
    assert Validation(dataset.runs, 5, None, CPU).csi(Nowcaster.load("persistence")) == pytest.approx(2 / 3)


def test_the_best_weights_are_kept_not_the_last(runs, tmp_path, monkeypatch):
    network, scores, seen = tiny("memory-flow"), iter([0.1, 0.3, 0.2, *[0] * 3]), []

    def scripted(*_):
        seen.append(deepcopy(network.state_dict()))
        return next(scores)

    monkeypatch.setattr(Validation, "csi", scripted)
    monkeypatch.setattr("raincast.training.session.REPORTS", 3)
    monkeypatch.setattr("raincast.training.session.MIN_STEPS_APART", 1)
    Session(network, recipe_for("memory-flow", steps=6, side=32), tmp_path / "own", CPU).run(runs)
    kept = weights.load(tmp_path / "own")[0].state_dict()
    torch.testing.assert_close(kept, seen[1], rtol=0, atol=0)
    assert not torch.equal(kept["stack.head.weight"], seen[2]["stack.head.weight"])


def test_fine_tuning_in_place_never_replaces_better_weights(runs, tmp_path, capsys):
    (path := tmp_path / "own.safetensors").write_bytes(weights.shipped().read_bytes())
    recipe = recipe_for("guided", steps=4, side=32, rate=1.0)
    Session(weights.load(path)[0], recipe, path, CPU, start=path).run(runs)
    assert "The starting weights are ahead" in capsys.readouterr().out
    assert path.read_bytes() == weights.shipped().read_bytes()


def test_the_verdict_is_plain():
    def days(*hits):
        """Out of 100 wet pixels a day."""
        return np.array([[[[each, 100 - each, 0, 900]]] for each in hits])

    assert verdict(days(40, 48), days(30, 50)) == (
        "The new weights are ahead, but on too few days to be sure: mean CSI 0.440 for the new weights "
        "and 0.400 for the starting ones. The new ones are ahead on 1 of 2 held-out days."
    )
    assert verdict(days(*[30] * 6), days(*[32] * 6)).startswith("The starting weights are better")
    assert verdict(days(30), days(30)).startswith("The new weights are no better")
