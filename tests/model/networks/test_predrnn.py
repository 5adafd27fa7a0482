"""The expected figures are outputs of the PredRNN authors' own code on these weights and frames."""

import pytest
import torch
from torch import nn

from raincast.networks.predrnn import PredRNN, from_patches, to_patches
from raincast.training.losses import decoupling_loss

OFFSETS = {"conv_x": 1, "conv_h": 2, "conv_m": 3, "conv_o": 4, "conv_last": 5}
PLAIN = [0.023977, 0.164971, -0.045042, 19.546104, 0.337524]
NORMED = [0.243886, 0.205276, -0.132370, 12.840700, 0.375784]


def known_network(normed):
    network = PredRNN(4, 4, 2, 3, (lambda channels: nn.LayerNorm([channels, 4, 4])) if normed else None)
    for name, weight in network.named_parameters():
        parts = name.split(".")
        in_cell = parts[0] == "cell_list"
        offset = (
            10 * int(parts[1]) + OFFSETS[parts[2]] if in_cell else {"conv_last": 21, "adapter": 22}[parts[0]]
        )
        angle = torch.arange(weight.numel(), dtype=torch.float64).view_as(weight) ** 2 + offset
        of_norm = 1 + 0.1 * angle.sin() if parts[-1] == "weight" else 0.1 * angle.cos()
        weight.data = (0.5 * angle.sin() if weight.ndim == 4 else of_norm).float()
    return network


@pytest.mark.parametrize(
    ("normed", "beta", "true_steps", "expected"),
    [
        (False, 0, (0, 1, 2), [*PLAIN, 0.471481, 0.337524, 0.152643]),
        (True, 0, (0, 1, 2), [*NORMED, 0.285692, 0.375784, 0.303813]),
        (False, 0.1, (0, 1, 2), [*PLAIN, 0.471481, 0.384672, 0.147647]),
        (True, 0.1, (0, 1, 2), [*NORMED, 0.285692, 0.404353, 0.247102]),
        (
            False,
            0.1,
            (0, 2, 3),
            [0.023977, -0.032443, 0.153970, 13.496080, 0.360777, 0.393211, 0.400098, 0.156314],
        ),
    ],
)
def test_known_answers(normed, beta, true_steps, expected):
    network = known_network(normed)
    frames = (0.5 + 0.5 * (0.37 * torch.arange(384, dtype=torch.float64)).sin()).float().view(6, 8, 8)
    shown = torch.tensor([[step in true_steps] for step in range(5)])
    rollout = network(dict(enumerate(to_patches(frames[:, None], 2))), 5, shown)
    y = from_patches(torch.cat(rollout.predictions), 2)
    mse, decoupling = (y - frames[1:]).square().mean(), decoupling_loss(network.adapter, rollout.increments)
    loss = mse + beta * decoupling
    loss.backward()
    gradient = network.cell_list[0].conv_x[0].weight.grad.norm()
    found = [y[0, 0, 0], y[2, 3, 4], y[4, 7, 2], y[2:].sum(), mse, decoupling, loss, gradient]
    assert [value.item() for value in found] == pytest.approx(expected, abs=2e-5)
    assert sum(weight.numel() for weight in network.parameters()) == 4704 + 3840 * normed


def test_the_papers_network_has_its_published_size():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in PredRNN(16, 128, 4, 5).parameters()) == 23_855_104
