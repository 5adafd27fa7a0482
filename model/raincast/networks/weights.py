"""Weight files: safetensors, with the format's version and the network's configuration inside."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save as to_bytes
from torch import Tensor

from raincast.catalogue import SHIPPED
from raincast.files import replacing
from raincast.networks.architectures import PRESETS, Network, configure, outline
from raincast.networks.guided.network import Guided

FORMAT = "3"
EXTRA = "training/"  # starts the names of what a checkpoint holds besides the network


def shipped() -> Path:
    """The weights that come with raincast: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "weights" if (package / "weights").is_dir() else package.parents[1] / "weights"
    return folder / "raincast.safetensors"


def find(name: str | os.PathLike[str] | None) -> Path:
    return shipped() if name is None or name == SHIPPED else Path(name)


def save(
    network: Network,
    path: Path,
    *,
    steps: int | None,
    extra: Mapping[str, Tensor] | None = None,
    notes: Mapping[str, str] | None = None,
) -> None:
    """Replace `path` whole or not at all. `steps` is how many updates the network has had, if known."""
    tensors = network.state_dict() | {EXTRA + name: value for name, value in (extra or {}).items()}
    if not _finite(tensors):
        raise ValueError(f"training has diverged, so {path} was left as it was")
    about = {"raincast_format": FORMAT, "architecture": network.architecture, "config": _config(network)}
    about |= dict(notes or {}) | ({} if steps is None else {"steps": str(steps)})
    with replacing(path) as part:
        part.write_bytes(to_bytes({name: value.cpu().contiguous() for name, value in tensors.items()}, about))


def read(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    """The metadata and tensors of a weight file."""
    try:
        with safe_open(path, "pt") as file:
            about, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise ValueError(f"cannot read weights from {path}: {error}") from None
    if "raincast_format" not in about:
        raise ValueError(f"{path} holds no raincast model; `raincast train` writes one")
    if (found := about["raincast_format"]) not in ("1", "2", FORMAT):
        raise ValueError(
            f"{path} has weight format {found}, but this raincast reads up to format {FORMAT}: upgrade it"
        )
    return about, tensors


def stored_config(about: Mapping[str, str]) -> dict[str, Any]:
    """The configuration in a file's metadata, as the newest format would state it."""
    config: dict[str, Any] = json.loads(about["config"])
    if about["architecture"] != Guided.architecture or about["raincast_format"] == FORMAT:
        return config
    if about["raincast_format"] == "1":
        config |= {"decoder_width": config["width"], "stride": 1}
    return config | {"standing": False}


def load(path: Path) -> tuple[Network, str]:
    """The trained network in a file, and a name that changes with its weights."""
    about, tensors = read(path)
    tensors = {name: value for name, value in tensors.items() if not name.startswith(EXTRA)}
    if (architecture := about.get("architecture")) not in PRESETS:
        raise ValueError(f"{path} holds a {architecture!r}, which this raincast does not know: upgrade it")
    try:
        # Nothing is allocated until the configuration has matched the tensors.
        network = outline(architecture, configure(architecture, changes=stored_config(about)))
        # Copies, because the tensors map the file, and it may be overwritten while the network is in use.
        network.load_state_dict({name: value.float().clone() for name, value in tensors.items()}, assign=True)
        trained = int(about.get("steps", 1)) > 0
    except (AttributeError, KeyError, ValueError, RuntimeError):
        raise ValueError(f"the weights in {path} do not fit the network that the file describes") from None
    if not trained:
        raise ValueError(f"the weights in {path} have never been trained")
    require_finite(tensors, path)
    # The other networks have settings that their tensors do not show, such as `dbz_range`. Hash those too.
    unseen = None if isinstance(network, Guided) else {"config": _config(network)}
    return network, f"{architecture}-{hashlib.sha256(to_bytes(tensors, unseen)).hexdigest()[:8]}"


def require_finite(tensors: Mapping[str, Tensor], path: Path) -> None:
    if not _finite(tensors):
        raise ValueError(f"the weights in {path} are damaged: some are not finite")


def _finite(tensors: Mapping[str, Tensor]) -> bool:
    return all(value.isfinite().all() for value in tensors.values())


def _config(network: Network) -> str:
    return json.dumps(asdict(network.config))
