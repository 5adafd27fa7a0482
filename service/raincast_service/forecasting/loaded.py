"""The models that regions choose by name, from a worker's weights folder."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from raincast_service.forecasting.models import load_named
from raincast_service.region.settings import WEIGHTS_SUFFIX
from raincast_service.settings import Settings

if TYPE_CHECKING:
    from raincast import Nowcaster

Version = tuple[int, ...]


def _version(path: Path) -> Version:
    """Changes when the file does. Empty if there is none."""
    with suppress(OSError):
        if path.is_file():
            stat = path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return ()


class Models:
    """The worker's own, and the named ones that were used last, on the same device."""

    def __init__(self, default: Nowcaster, settings: Settings) -> None:
        self.default, self._folder = default, settings.weights_folder
        self._loaded: LRUCache[str, tuple[Version, Nowcaster]] = LRUCache(settings.max_models)
        self._thread = ThreadPoolExecutor(1, "models")

    async def run[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Always on one thread, because torch builds its kernels and its pool anew for each."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def get(self, name: str | None) -> Nowcaster:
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
