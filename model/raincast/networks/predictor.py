"""The papers' networks as they see radar: each scan is a picture from 0 to 1, and they draw the next."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raincast.networks.causal import PredRNNPlusPlus
from raincast.networks.convlstm import EncoderForecaster
from raincast.networks.memory_flow import MemoryFlow
from raincast.networks.predrnn import PredRNN, PredRNNV2
from raincast.networks.rollout import MOST_LAYERS, Norm, Recurrent, from_patches, to_patches
from raincast.networks.scene import FLOOR_DBZ, TOP_DBZ
from raincast.scans import HISTORY, NO_ECHO


@dataclass(frozen=True)
class PredictorConfig:
    widths: tuple[int, ...] = (32, 32)  # of the layers, bottom first
    kernel: int = 3
    state_kernel: int | None = None  # ConvLSTM's, where it differs
    patch: int = 4
    norm: str = "none"  # "group" for any grid, or the authors' "layer" for one
    highway: int = 1  # PredRNN++'s
    grid: tuple[int, int] | None = None  # the only one that the network takes
    inputs: int = HISTORY
    dbz_range: tuple[float, float] = (0, TOP_DBZ)  # what 0 and 1 stand for

    def __post_init__(self) -> None:
        low, high = self.dbz_range
        rules = {
            f"widths must be 1 to {MOST_LAYERS} whole numbers above 0": 0 < len(self.widths) <= MOST_LAYERS
            and all(isinstance(width, int) and width > 0 for width in self.widths),
            "kernels must be odd": all(k > 0 and k % 2 for k in (self.kernel, self.state_kernel or 1)),
            "patch must be 1 to 32": self.patch in range(1, 33),
            "norm must be none, group or layer": self.norm in ("none", "group", "layer"),
            "highway must be a layer's number, or 0": self.highway in range(len(self.widths) + 1),
            f"inputs must be 2 to {HISTORY}": self.inputs in range(2, HISTORY + 1),
            "dbz_range must rise": -math.inf < low < high < math.inf,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise ValueError("; ".join(broken))


def fixes_grid(architecture: str, config: PredictorConfig) -> bool:
    return architecture == "fc-lstm" or config.norm == "layer"


class Predictor(nn.Module):
    def __init__(self, architecture: str, config: PredictorConfig) -> None:
        super().__init__()
        self.architecture, self.config, self.grid = architecture, config, config.grid
        if fixes_grid(architecture, config) and not config.grid:
            raise ValueError(f"this {architecture} takes one grid size, and was given none")
        self.patch = config.grid if config.grid and architecture == "fc-lstm" else (config.patch,) * 2
        self.stack = self._stack(math.prod(self.patch))

    def _stack(self, channels: int) -> Recurrent:
        name, config, widths = self.architecture, self.config, self.config.widths
        if name in ("convlstm", "fc-lstm"):
            if config.norm != "none":
                raise ValueError(f"{name} has no normalisation")
            kernel = config.kernel if name == "convlstm" else 1
            return EncoderForecaster(channels, widths, kernel, config.state_kernel or kernel)
        cells = [math.ceil(side / config.patch) for side in config.grid or ()]
        norms: dict[str, Norm | None] = {
            "none": None,
            "group": lambda count: nn.GroupNorm(1, count),
            "layer": lambda count: nn.LayerNorm([count, *cells]),
        }
        if name == "predrnn++":
            return PredRNNPlusPlus(channels, widths, config.kernel, norms[config.norm], config.highway)
        if len(set(widths)) > 1:
            raise ValueError(f"the layers of {name} share a memory, so their widths must be equal")
        stack = {"memory-flow": MemoryFlow, "predrnn": PredRNN, "predrnn-v2": PredRNNV2}[name]
        return stack(channels, widths[0], len(widths), config.kernel, norms[config.norm])

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse a grid that the network cannot take."""
        if self.grid and tuple(shape) != self.grid:
            ours, theirs = ("x".join(map(str, grid)) for grid in (self.grid, shape))
            raise ValueError(f"this {self.architecture} takes only scans of {ours} pixels, not {theirs}")

    def patches(self, dbz: Tensor) -> Tensor:
        """(..., y, x) scans as patches, padded to the south and east with unobserved pixels."""
        rows, cols = (-side % size for side, size in zip(dbz.shape[-2:], self.patch, strict=True))
        return to_patches(F.pad(dbz, (0, cols, 0, rows), value=torch.nan), *self.patch)

    def brightness(self, dbz: Tensor) -> Tensor:
        """0 to 1. These networks have no sign for an unobserved pixel, so that is 0 as well."""
        low, high = self.config.dbz_range
        return ((dbz - low) / (high - low)).clamp_(0, 1).where(dbz >= FLOOR_DBZ, 0)

    def frame(self, dbz: Tensor) -> Tensor:
        """What the stack reads of (n, y, x) scans."""
        frame = self.patches(self.brightness(dbz)).nan_to_num_(0)
        return frame.to(next(self.parameters()).dtype, memory_format=torch.channels_last)

    def scan(self, prediction: Tensor) -> Tensor:
        """The (n, y, x) dBZ that the stack means, still padded."""
        low, high = self.config.dbz_range
        brightness = from_patches(prediction, *self.patch).float().clamp(0, 1)
        dbz = low + (high - low) * brightness
        return dbz.masked_fill_((dbz < FLOOR_DBZ) | (brightness == 0), NO_ECHO)
