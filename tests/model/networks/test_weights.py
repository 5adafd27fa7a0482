from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from raincast import Nowcaster
from raincast.networks import weights
from raincast.networks.guided.network import Guided, GuidedConfig


def test_weights_come_back_with_their_configuration_and_a_name_of_their_own(tmp_path):
    names = set()
    for _ in range(2):
        network = Guided(GuidedConfig(width=8, memory_width=4, layers=3))
        weights.save(network, tmp_path / "own.safetensors", steps=1)
        loaded, name = weights.load(tmp_path / "own.safetensors")
        assert loaded.config == network.config
        torch.testing.assert_close(loaded.state_dict(), network.state_dict())
        names.add(name)
    assert len(names) == 2


@pytest.mark.parametrize(
    ("file", "name", "leads", "chances"),
    [
        (
            "format_1.checkpoint.safetensors",
            "guided-be3b5314",
            [0, 1, 3],
            [[0.594, 0.993, 0.355, 0.003], [0.271, 0.815, 0.332, 0.025], [0.149, 0.506, 0.409, 0.074]],
        ),
        (
            "format_2.safetensors",
            "guided-baf28c8e",
            [0, 2, 3],
            [[0.845, 1.0, 0.941, 0.003], [0.237, 0.946, 0.910, 0.088], [0.138, 0.839, 0.912, 0.165]],
        ),
    ],
)
def test_weights_of_older_formats_keep_their_name_and_their_forecast(file, name, leads, chances):
    """The files, their names and the chances are from releases 0.2.0 and 0.3.0. Scores are stored by name."""
    nowcaster = Nowcaster.load(Path(__file__).parents[2] / file, bfloat16=False)
    assert nowcaster.name == name
    rows, cols = np.indices((64, 96))
    scans = [(45 - 1.5 * np.hypot(rows - 30, cols - 20 - 2 * step)).clip(0) for step in range(10)]
    found = nowcaster.forecast(scans, step_minutes=5, pixel_km=1, leads=4).probability(2)
    np.testing.assert_allclose(found[leads, 30, 30:61:10], chances, atol=0.005)


def test_a_loaded_network_outlives_its_file(tmp_path):
    (path := tmp_path / "own.safetensors").write_bytes(weights.shipped().read_bytes())
    network = weights.load(path)[0]
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    torch.testing.assert_close(network.state_dict(), load_file(weights.shipped()))


def test_diverged_weights_never_replace_good_ones(tmp_path):
    network, path = Guided(GuidedConfig()), tmp_path / "own.safetensors"
    weights.save(network, path, steps=1)
    good = path.read_bytes()
    network.head.bias.data[0] = torch.nan
    with pytest.raises(ValueError, match="diverged"):
        weights.save(network, path, steps=2)
    assert path.read_bytes() == good


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": "0"}, "never been trained"),
        ({"raincast_format": "99"}, "format 99"),
        ({"config": '{"width": 100000}'}, "do not fit"),
        ({"config": '{"layers": 1000000000}'}, "do not fit"),
        ({"architecture": "predrnn"}, "do not fit"),
        ({"architecture": "transformer"}, "'transformer', which this raincast does not know"),
        (None, "no raincast model"),
    ],
)
def test_wrong_weights_are_refused(tmp_path, change, message):
    with safe_open(weights.shipped(), "pt") as file:
        about = change and file.metadata() | change
    save_file(load_file(weights.shipped()), tmp_path / "wrong.safetensors", about)
    with pytest.raises(ValueError, match=message):
        Nowcaster.load(tmp_path / "wrong.safetensors")


def test_absent_and_cut_off_files_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(weights.shipped().read_bytes()[:50_000])
    for name in ("absent", "cut"):
        with pytest.raises(ValueError, match=f"cannot read weights from .*{name}"):
            Nowcaster.load(tmp_path / name)
