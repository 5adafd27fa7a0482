"""PredRNN-V2 (Wang et al., arXiv 2103.09504): stacked ST-LSTM cells with a zigzag memory."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Norm = Callable[[int], nn.Module]  # builds a normalisation for so many channels


def _write(memory: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    """A memory after its input, forget and candidate gates have acted, and what was added to it."""
    admit, forget, candidate = gates.chunk(3, 1)
    increment = admit.sigmoid() * candidate.tanh()
    return torch.addcmul(increment, (forget + 1).sigmoid_(), memory), increment


class STLSTM(nn.Module):
    """The spatiotemporal LSTM cell. Memory c passes along time; memory m climbs the layers."""

    def __init__(self, channels: int, width: int, kernel: int, norm: Norm | None) -> None:
        super().__init__()

        def gates(inputs: int, count: int) -> nn.Sequential:
            conv = nn.Conv2d(inputs, count * width, kernel, padding=kernel // 2, bias=False)
            return nn.Sequential(conv, norm(count * width)) if norm else nn.Sequential(conv)

        self.conv_x = gates(channels, 7)
        self.conv_h = gates(width, 4)
        self.conv_m = gates(width, 3)
        self.conv_o = gates(2 * width, 1)
        self.conv_last = nn.Conv2d(2 * width, width, 1, bias=False)

    def forward(self, x: Tensor, h: Tensor, c: Tensor, m: Tensor, drive: Tensor | None) -> tuple[Tensor, ...]:
        """The new h, c and m, and the increments of c and m. `drive` is added to the seven gates of x."""
        from_x = self.conv_x(x) if drive is None else self.conv_x(x) + drive
        width = h.shape[1]
        x_c, x_m, x_out = from_x.split_with_sizes([3 * width, 3 * width, width], 1)
        h_c, h_out = self.conv_h(h).split_with_sizes([3 * width, width], 1)
        c, dc = _write(c, x_c + h_c)
        m, dm = _write(m, x_m + self.conv_m(m))
        both = torch.cat([c, m], 1)
        h = (x_out + h_out + self.conv_o(both)).sigmoid_() * self.conv_last(both).tanh_()
        return h, c, m, dc, dm


class Rollout(NamedTuple):
    """One entry per step, each (n, channels, y, x)."""

    predictions: list[Tensor]  # of the next frame
    hidden: list[Tensor]  # the top layer's h
    increments: list[tuple[Tensor, Tensor]]  # of c and m, per step and layer; kept in training only


class PredRNN(nn.Module):
    """Predicts each next frame of patches. Parameters are named as in the authors' checkpoints."""

    def __init__(self, channels: int, width: int, layers: int, kernel: int, norm: Norm | None = None) -> None:
        super().__init__()
        self.width = width
        inputs = [channels] + [width] * (layers - 1)
        self.cell_list = nn.ModuleList(STLSTM(count, width, kernel, norm) for count in inputs)
        self.conv_last = nn.Conv2d(width, channels, 1, bias=False)
        self.adapter = nn.Conv2d(width, width, 1, bias=False)  # for the decoupling loss alone

    def forward(
        self,
        frames: Mapping[int, Tensor],
        steps: int,
        shown: Tensor | None = None,
        drive: Callable[[int], Tensor] | None = None,
    ) -> Rollout:
        """Run `steps` steps from frames[0].

        A step reads the last prediction where `frames` has no entry for it, or where the (steps, n) mask
        `shown` of scheduled sampling is False. drive(step) tells the bottom layer what no frame shows.
        """
        x = frames[0]
        m = x.new_zeros(len(x), self.width, *x.shape[2:])
        h, c = [m] * len(self.cell_list), [m] * len(self.cell_list)
        result = Rollout([], [], [])
        for step in range(steps):
            if step and step in frames:
                x = frames[step] if shown is None else frames[step].where(shown[step, :, None, None, None], x)
            for layer, cell in enumerate(self.cell_list):
                extra = drive(step) if drive and not layer else None
                x, c[layer], m, dc, dm = cell(x, h[layer], c[layer], m, extra)
                h[layer] = x
                if self.training:
                    result.increments.append((dc, dm))
            result.hidden.append(x)
            x = self.conv_last(x)
            result.predictions.append(x)
        return result


def to_patches(frames: Tensor, size: int) -> Tensor:
    """(..., y, x) frames as (..., size * size, y / size, x / size)."""
    return F.pixel_unshuffle(frames.unsqueeze(-3), size)


def from_patches(patches: Tensor, size: int) -> Tensor:
    return F.pixel_shuffle(patches, size).squeeze(-3)
