"""Every architecture by name, with its two sizes."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any, get_args

import torch

from raincast.catalogue import Architecture
from raincast.networks.guided.network import Guided, GuidedConfig
from raincast.networks.recurrent.predictor import Predictor, PredictorConfig, fixes_grid

Network = Guided | Predictor
Config = GuidedConfig | PredictorConfig

MAX_PARAMETERS = 500_000_000  # 8 GB to train

_SMALL, _PAPER = PredictorConfig((32, 32)), PredictorConfig((128,) * 4, kernel=5)
_PAPER_CORE = GuidedConfig(decoder_width=48, memory_width=128, layers=4, kernel=5, stride=1)
_USUAL: dict[str, Config] = {"small": _SMALL, "paper": _PAPER}
PRESETS: dict[str, dict[str, Config]] = dict.fromkeys(get_args(Architecture), _USUAL) | {
    "guided": {"small": GuidedConfig(), "paper": _PAPER_CORE},
    "convlstm": {"small": _SMALL, "paper": PredictorConfig((128, 64, 64), kernel=5)},
    "fc-lstm": {"small": PredictorConfig((128, 128)), "paper": PredictorConfig((2048, 2048))},
    "predrnn++": {"small": _SMALL, "paper": PredictorConfig((128, 64, 64, 64), kernel=5, norm="group")},
}


def configure(architecture: str, preset: str = "small", changes: Mapping[str, Any] | None = None) -> Config:
    """A preset with some of its fields changed, which may come from JSON."""
    if architecture not in PRESETS:
        raise ValueError(f"{architecture!r} is no architecture; there are {', '.join(PRESETS)}")
    if preset not in PRESETS[architecture]:
        raise ValueError(f"{preset!r} is no preset; there are {', '.join(PRESETS[architecture])}")
    config: Any = PRESETS[architecture][preset]
    given: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in (changes or {}).items()}
    if isinstance(given.get("widths"), int):
        given["widths"] = (given["widths"],)
    try:
        return replace(config, **given)
    except TypeError:
        known = ", ".join(f"{field.name}={getattr(config, field.name)}" for field in fields(config))
        raise ValueError(f"{architecture} cannot take {given}; its configuration is like {known}") from None


def outline(architecture: str, config: Config) -> Network:
    """The network with no storage for its weights, to count them or to load a file into."""
    try:
        with torch.device("meta"):
            return _network(architecture, config)
    except (TypeError, RuntimeError):
        raise ValueError(f"{architecture} cannot be built from {asdict(config)}") from None


def build(architecture: str, config: Config, grid: tuple[int, int] | None = None) -> Network:
    """A network with random weights. `grid` is for those that take one size only."""
    if isinstance(config, PredictorConfig) and fixes_grid(architecture, config):
        config = replace(config, grid=config.grid or grid)
    if (size := count(outline(architecture, config))) > MAX_PARAMETERS:
        raise ValueError(
            f"this {architecture} would have {size:,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
    return _network(architecture, config)


def resized(network: Network, config: Config) -> Network:
    """A network of another size, which inherits the layers that still fit. The others start at random."""
    other, old = build(network.architecture, config, network.grid), dict(network.named_modules())
    for name, layer in other.named_modules():
        own, inherited = layer.state_dict(), old[name].state_dict() if name in old else {}
        if own.keys() == inherited.keys() and all(own[key].shape == inherited[key].shape for key in own):
            layer.load_state_dict(inherited)
    return other


def count(network: Network) -> int:
    return sum(weight.numel() for weight in network.parameters())


def _network(architecture: str, config: Config) -> Network:
    return Guided(config) if isinstance(config, GuidedConfig) else Predictor(architecture, config)
