"""Muon for the convolutions and AdamW for the rest, with warm-up and a linear fall to zero."""

import torch
from torch import Tensor, nn

RATE, DECAY, CLIP = 3e-3, 0.05, 0.5
WARM_UP_STEPS, FALLING_SHARE = 40, 0.8
OUTPUT_LAYERS = ("head", "steer")  # Muon's equal-sized updates suit hidden layers only


def _matrix(kernel: Tensor) -> Tensor:
    """A channels-last kernel as (outputs, inputs), in the same memory."""
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


class Optimiser:
    def __init__(self, network: nn.Module, rate: float = RATE) -> None:
        self._network, self._rate, self._steps = network, rate, 0
        named = dict(network.named_parameters())
        hidden = [name for name in named if named[name].ndim == 4 and not name.startswith(OUTPUT_LAYERS)]
        self._kernels = {(kernel := named.pop(name)): _matrix(kernel) for name in hidden}
        self._parts = (
            torch.optim.Muon(self._kernels.values(), rate, DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(named.values(), rate, betas=(0.9, 0.98), weight_decay=DECAY, fused=True),
        )

    def step(self, loss: Tensor, progress: float) -> None:
        """One update, in a run that is `progress` (0 to 1) done."""
        self._network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self._network.parameters(), CLIP).isfinite():
            return
        for kernel, matrix in self._kernels.items():
            matrix.grad = None if kernel.grad is None else _matrix(kernel.grad)
        self._steps += 1
        share = min(self._steps / WARM_UP_STEPS, 1, (1 - progress) / FALLING_SHARE + 0.005)
        for part in self._parts:
            part.param_groups[0]["lr"] = self._rate * share
            part.step()
