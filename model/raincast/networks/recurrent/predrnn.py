"""PredRNN and PredRNN-V2 (Wang et al., arXiv 2103.09504): stacked ST-LSTM cells with a zigzag memory."""

import torch
from torch import Tensor, nn

from raincast.networks.recurrent.rollout import Increments, Norm, Recurrent, State, gates


def _write(memories: Tensor, signals: Tensor) -> tuple[Tensor, Tensor]:
    """Both memories after their input, forget and candidate gates have acted, and what was added to each.

    They are written together, because on small grids and on GPUs the number of calls is what takes the time.
    """
    admit, forget, candidate = signals.unflatten(1, (2, 3, -1)).unbind(2)  # each (n, memory, width, y, x)
    increments = admit.sigmoid() * candidate.tanh()
    kept = (forget + 1).sigmoid_()  # 1 is the forget bias
    return torch.addcmul(increments, kept, memories.unflatten(1, (2, -1))).flatten(1, 2), increments


class STLSTM(nn.Module):
    """The spatiotemporal LSTM cell. Memory c passes along time; memory m climbs the layers."""

    def __init__(self, channels: int, width: int, kernel: int, norm: Norm | None) -> None:
        super().__init__()
        self.conv_x = gates(channels, 7 * width, kernel, norm, bias=False)
        self.conv_h = gates(width, 4 * width, kernel, norm, bias=False)
        self.conv_m = gates(width, 3 * width, kernel, norm, bias=False)
        self.conv_o = gates(2 * width, width, kernel, norm, bias=False)
        self.conv_last = nn.Conv2d(2 * width, width, 1, bias=False)

    def forward(self, x: Tensor, h: Tensor, c: Tensor, m: Tensor, drive: Tensor | None) -> tuple[Tensor, ...]:
        """The new h, c and m, and the increments of c and m. `drive` is added to the seven gates of x."""
        from_x = self.conv_x(x) if drive is None else self.conv_x(x) + drive
        width = h.shape[1]
        x_memories, x_out = from_x.split_with_sizes([6 * width, width], 1)
        h_c, h_out = self.conv_h(h).split_with_sizes([3 * width, width], 1)
        both, increments = _write(torch.cat([c, m], 1), torch.cat([h_c, self.conv_m(m)], 1).add_(x_memories))
        h = (x_out + h_out + self.conv_o(both)).sigmoid_() * self.conv_last(both).tanh_()
        return h, *both.chunk(2, 1), *increments.unbind(1)


class PredRNN(Recurrent):
    """Parameters are named as in the authors' checkpoints."""

    def __init__(self, channels: int, width: int, layers: int, kernel: int, norm: Norm | None = None) -> None:
        super().__init__()
        self.width = width
        inputs = [channels] + [width] * (layers - 1)
        self.cell_list = nn.ModuleList(STLSTM(count, width, kernel, norm) for count in inputs)
        self.conv_last = nn.Conv2d(width, channels, 1, bias=False)

    def read(self, x: Tensor, state: State) -> Increments:
        m, increments = state.recall("m", self.width, x), []
        for layer, cell in enumerate(self.cell_list):
            h, c = (state.recall(f"{name}{layer}", self.width, x) for name in "hc")
            x, c, m, dc, dm = cell(x, h, c, m, None if layer else state.get("drive"))
            state[f"h{layer}"], state[f"c{layer}"] = x, c
            increments.append((dc, dm))
        state["top"], state["m"] = x, m
        return increments

    def predict(self, state: State) -> Tensor:
        return self.conv_last(state["top"])


class PredRNNV2(PredRNN):
    """The same network, with the adapter that the decoupling loss looks through."""

    def __init__(self, channels: int, width: int, layers: int, kernel: int, norm: Norm | None = None) -> None:
        super().__init__(channels, width, layers, kernel, norm)
        self.adapter = nn.Conv2d(width, width, 1, bias=False)
