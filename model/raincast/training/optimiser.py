"""Updates with warm-up and a linear fall to zero: Muon beside AdamW, or the papers' Adam or RMSProp."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn, optim

from raincast.training.recipes import OptimiserName

WEIGHT_DECAY, MAX_GRADIENT_NORM = 0.05, 0.5
WARM_UP_STEPS, FALLING_SHARE = 40, 0.8  # the learning rate falls over the last 80% of a run
MAX_FAILURES = 20  # gradients in a row that are not finite
# Muon's equal-sized updates suit hidden layers only.
OUTPUT_LAYERS = ("head", "steer", "standing.head", "stack.head", "stack.conv_last")


def _matrix(kernel: Tensor) -> Tensor:
    """A channels-last kernel as (outputs, inputs), in the same memory."""
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


class Optimiser:
    def __init__(self, network: nn.Module, kind: OptimiserName, rate: float) -> None:
        self._network, self._rate, self._failures = network, rate, 0
        self._kernels: dict[Tensor, Tensor] = {}
        self._parts: list[optim.Optimizer]
        named = dict(network.named_parameters())
        if kind == "adam":
            self._parts = [optim.Adam(named.values(), rate, fused=True)]
        elif kind == "rmsprop":
            self._parts = [optim.RMSprop(named.values(), rate, alpha=0.9)]
        else:
            hidden = [name for name in named if named[name].ndim == 4 and not name.startswith(OUTPUT_LAYERS)]
            self._kernels = {(kernel := named.pop(name)): _matrix(kernel) for name in hidden}
            self._parts = [
                optim.Muon(self._kernels.values(), rate, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
                optim.AdamW(named.values(), rate, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True),
            ]

    def step(self, number: int, progress: float) -> None:
        """Update `number`, from 1, by the gradients, in a run that is `progress` (0 to 1) done."""
        if not nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM).isfinite():
            self._failures += 1
            if self._failures == MAX_FAILURES:
                raise ValueError("training has diverged: try a lower learning rate")
            return
        self._failures = 0
        for kernel, matrix in self._kernels.items():
            matrix.grad = None if kernel.grad is None else _matrix(kernel.grad)
        share = min(number / WARM_UP_STEPS, 1, (1 - progress) / FALLING_SHARE + 0.005)
        for part in self._parts:
            part.param_groups[0]["lr"] = self._rate * share
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{which}.{index}.{name}": value
            for which, part in enumerate(self._parts)
            for index, moments in part.state_dict()["state"].items()
            for name, value in moments.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        wholes = [part.state_dict() for part in self._parts]
        for key, value in state.items():
            which, index, name = key.split(".")
            weight = self._parts[int(which)].param_groups[0]["params"][int(index)]
            # Fused steps read a moment in the order in which its weight lies in memory.
            moment = torch.empty_like(weight).copy_(value) if value.ndim else value.clone()
            wholes[int(which)]["state"].setdefault(int(index), {})[name] = moment
        for part, whole in zip(self._parts, wholes, strict=True):
            part.load_state_dict(whole)
