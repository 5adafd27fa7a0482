"""Notices new and changed files, and waits until they have been written."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from raincast_service.datasets.files import listed
from raincast_service.datasets.outputs import is_product
from raincast_service.errors import UnreadableFile

QUIET_SECONDS = 2  # a file that changed more recently may be half-written
LOOK_SECONDS = 0.5

Version = tuple[str, int, int]  # of a file: its absolute path, its size and when it last changed
Find = Callable[[Path], list[Path]]  # the files that a path stands for


def _is_quiet(path: Path) -> bool:
    return abs(time.time() - path.stat().st_mtime) >= QUIET_SECONDS


def once_written(path: Path) -> Path:
    with suppress(OSError):  # reading it will report that
        while not _is_quiet(path):
            time.sleep(LOOK_SECONDS)
    return path


def version_of(path: Path) -> Version:
    stat = path.stat()
    return str(path.absolute()), stat.st_size, stat.st_mtime_ns


def versions(folders: list[Path], find: Find = listed) -> dict[Path, Version]:
    present = {}
    for folder in folders:
        with suppress(UnreadableFile, OSError):  # empty just now, or being tidied
            for path in find(folder):
                with suppress(OSError):
                    present[path] = version_of(path)
    return present


def watched(
    folders: list[Path],
    caught_up: Callable[[Iterable[Version]], object] = id,
    looked: Callable[[], None] = lambda: None,
    find: Find = listed,
) -> Iterator[Path]:
    """Each file once it has been written, and again if it changes. Polling works on network mounts too.

    After each batch, `caught_up` is told which files there are. `looked` is called after every look.
    """
    seen: dict[Path, Version] = {}
    while True:
        present, news = versions(folders, find), False
        for path in [path for path in present if seen.get(path) != present[path]]:
            with suppress(OSError):
                present[path] = version_of(path)  # those before it may have taken a while
                if _is_quiet(path):
                    seen[path], news = present[path], True
                    if not is_product(path):
                        yield path
        if news:
            caught_up(present.values())
        looked()
        seen = {path: seen[path] for path in present if path in seen}
        time.sleep(LOOK_SECONDS)
