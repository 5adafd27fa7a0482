"""The models that regions choose by name, from a worker's weights folder."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache

import raincast
from raincast_service.errors import RaincastError
from raincast_service.settings import Settings
from raincast_service.store.settings import WEIGHTS_SUFFIX

if TYPE_CHECKING:
    import torch

    from raincast import Nowcaster

BUILT_IN = ("shipped", "persistence", "extrapolation")

T = TypeVar("T")
Version = tuple[int, ...]


class ModelRefused(RaincastError):
    """The model is not there, is damaged or does not take these scans. Trying again would change nothing."""


def load_named(name: str, folder: Path, device: "torch.device | str | None") -> "Nowcaster":
    """Its errors are shown to readers of the region, so they name no folder."""
    path = folder.absolute() / f"{name}{WEIGHTS_SUFFIX}"
    if name not in BUILT_IN and not _version(path):
        raise ModelRefused(
            f"there is no model {name!r}: put {path.name} in the weights folder (RAINCAST_WEIGHTS_DIR), or "
            f"choose {', '.join(BUILT_IN)} or another file's name"
        )
    try:
        return raincast.Nowcaster.load(name if name in BUILT_IN else path, device=device)
    except ValueError as error:
        raise ModelRefused(f"model {name!r}: {str(error).replace(str(path), path.name)}") from None


def _version(path: Path) -> Version:
    """Changes when the file does. Empty if there is none."""
    with suppress(OSError):
        if path.is_file():
            stat = path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return ()


class Models:
    """The worker's own, and the named ones that were used last, on the same device."""

    def __init__(self, default: "Nowcaster", settings: Settings) -> None:
        self.default, self._folder = default, settings.weights_folder
        self._loaded: LRUCache[str, tuple[Version, Nowcaster]] = LRUCache(settings.max_models)
        self._thread = ThreadPoolExecutor(1, "models")

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Always on one thread, because torch builds its kernels and its pool anew for each."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def get(self, name: str | None) -> "Nowcaster":
        """As its file is now."""
        if name is None:
            return self.default
        version = _version(self._folder / f"{name}{WEIGHTS_SUFFIX}")
        if name not in self._loaded or self._loaded[name][0] != version:
            self._loaded.pop(name, None)
            self._loaded[name] = version, load_named(name, self._folder, self.default.device)
        return self._loaded[name][1]

    def versions(self) -> set[tuple[str, Version]]:
        """Of every model in the folder, by name."""
        with suppress(OSError):
            return {(path.stem, _version(path)) for path in self._folder.glob(f"*{WEIGHTS_SUFFIX}")}
        return set()
