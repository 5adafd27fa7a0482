"""Weight files: safetensors, with the format's version and the network's configuration inside."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as to_bytes

from raincast.networks.guided import Guided, GuidedConfig

FORMAT = "1"


def shipped() -> Path:
    """The weights that come with raincast: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "weights" if (package / "weights").is_dir() else package.parents[1] / "weights"
    return folder / "raincast.safetensors"


def save(network: Guided, path: Path, *, steps: int) -> None:
    """Replace `path` whole or not at all. `steps` is how many updates the network has had."""
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    if not all(value.isfinite().all() for value in tensors.values()):
        raise ValueError(f"training has diverged, so {path} was left as it was")
    about = {"architecture": "guided", "config": json.dumps(asdict(network.config)), "steps": str(steps)}
    partial = path.with_name(f".{path.name}.part")
    partial.write_bytes(to_bytes(tensors, {"raincast_format": FORMAT, **about}))
    partial.replace(path)


def load(path: Path) -> tuple[Guided, str]:
    """The trained network in a file, and a name that changes with its weights."""
    try:
        with safe_open(path, "pt") as file:
            about, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise ValueError(f"cannot read weights from {path}: {error}") from None
    if "raincast_format" not in about:
        raise ValueError(f"{path} holds no raincast model; `raincast train` writes one")
    if (found := about["raincast_format"]) != FORMAT:
        raise ValueError(
            f"{path} has weight format {found}, but this raincast reads format {FORMAT}: upgrade it"
        )
    try:
        with torch.device("meta"):  # nothing is allocated until the configuration has matched the tensors
            network = Guided(GuidedConfig(**json.loads(about["config"])))
        network.load_state_dict({name: value.float() for name, value in tensors.items()}, assign=True)
        trained = int(about["steps"]) > 0
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise ValueError(f"the weights in {path} do not fit the network that the file describes") from None
    if not trained:
        raise ValueError(f"the weights in {path} have never been trained")
    if not all(value.isfinite().all() for value in tensors.values()):
        raise ValueError(f"the weights in {path} are damaged: some are not finite")
    digest = hashlib.sha256(to_bytes(tensors)).hexdigest()
    return network, f"guided-{digest[:8]}"
