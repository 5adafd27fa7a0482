"""A run that has not ended: a weight file that also holds all that it takes to go on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from raincast.networks import weights
from raincast.networks.guided.network import Guided
from raincast.training.loop import Loop

FORMAT = 1


def path_for(output: Path) -> Path:
    return output.with_suffix(".checkpoint.safetensors")


def former_size(output: Path) -> dict[str, Any]:
    """The configuration of a run that began in an older weight format, with other presets. Else nothing."""
    about = weights.read(path)[0] if (path := path_for(output)).exists() else {}
    former = about.get("architecture") == Guided.architecture and about["raincast_format"] != weights.FORMAT
    return weights.stored_config(about) if former else {}


def _given(value: Any) -> Any:
    """JSON without the fields that are null, so that a release may add settings."""
    if isinstance(value, dict):
        return {name: _given(field) for name, field in value.items() if field is not None}
    return list(map(_given, value)) if isinstance(value, list) else value


@dataclass
class Checkpoint:
    plan: dict[str, Any]  # what makes this run the one that it is, as JSON has it
    days: list[int]  # held out
    step: int = 0
    minutes: float = 0
    best_step: int = 0
    reported_step: int = 0
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)  # of "network", "optimiser", "best"

    @classmethod
    def read(cls, path: Path, plan: Mapping[str, Any]) -> Self:
        """Refuses the checkpoint of any other run, which starting afresh would overwrite."""
        about, tensors = weights.read(path)
        notes = json.loads(about.get("training", "{}"))
        advice = "delete it, start from it with --init, or choose another output"
        if notes.pop("format", None) != FORMAT:
            raise ValueError(f"{path} cannot be resumed by this raincast: {advice}")
        notes["plan"]["config"] = weights.stored_config(about)
        if changed := [name for name in plan if _given(notes["plan"].get(name)) != _given(plan[name])]:
            raise ValueError(f"{path} is from a run that differs in {', '.join(changed)}: {advice}")
        parts: dict[str, dict[str, Tensor]] = {"network": {}, "optimiser": {}, "best": {}}
        for key, value in tensors.items():
            part, _, name = key.removeprefix(weights.EXTRA).rpartition("/")
            parts[part or "network"][name] = value
        return cls(**notes, tensors=parts)

    def restore(self, loop: Loop) -> None:
        loop.network.load_state_dict(self.tensors.pop("network"))
        loop.optimiser.restore(self.tensors.pop("optimiser"))
        loop.step, loop.minutes = self.step, self.minutes

    def write(self, path: Path, loop: Loop) -> None:
        self.step, self.minutes = loop.step, loop.minutes
        parts = {"optimiser": loop.optimiser.state(), "best": self.tensors.get("best", {})}
        extra = {f"{part}/{name}": value for part in parts for name, value in parts[part].items()}
        notes = {name: value for name, value in vars(self).items() if name != "tensors"} | {"format": FORMAT}
        weights.save(loop.network, path, steps=loop.step, extra=extra, notes={"training": json.dumps(notes)})
