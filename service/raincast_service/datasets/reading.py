"""Reads radar files in a child process, since a damaged file can hang or crash the library that reads it."""

import asyncio
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

from raincast_service.datasets.files import Timing, expand
from raincast_service.errors import NoObservation, RaincastError, SettingNeeded, UnreadableFile
from raincast_service.ingest import MAX_BYTES, ReadSettings, Scan, read_scans
from raincast_service.ingest.limits import at_most
from raincast_service.process_pool import ProcessPool

DEADLINE_SECONDS = 3600  # for a file; one scan has the pool's usual limit

_items: Iterator[Any] | None = None  # in a child: what it is streaming


def read_file(
    path: Path,
    settings: ReadSettings,
    time: datetime | None = None,
    through: Callable[..., Iterator[Scan]] = call,
    any_size: bool = False,
) -> Iterator[Scan]:
    """The scans of one file. Errors name it. Call it in a child process, or `through` a stream."""
    try:
        at_most(MAX_BYTES, path.stat().st_size, "bytes")
        yield from through(partial(read_scans, any_size=any_size), path.read_bytes(), settings, time)
    except OSError as error:
        raise UnreadableFile(f"{path}: {error.strerror}") from None
    except SettingNeeded as error:
        raise SettingNeeded(f"{path}: {error} (here: --set NAME=VALUE, or --time)") from None
    except RaincastError as error:
        raise type(error)(f"{path}: {error}") from None


def read_files(
    paths: Iterable[Path], settings: ReadSettings, timing: Timing | None = None
) -> Generator[Scan]:
    """The scans of files and folders, file by file. The child ends when this is exhausted or closed."""
    files, refusals = expand(paths), []
    with streaming() as stream:
        for position, path in enumerate(files):
            try:
                yield from read_file(path, settings, timing.of(path, position) if timing else None, stream)
            except NoObservation as error:
                refusals.append(error)
    if note := passed_over(refusals, len(files)):
        print(note, file=sys.stderr)


def passed_over(refusals: Sequence[NoObservation], files: int) -> str | None:
    """A sentence on the files that hold no observed rain. If no other was given, that is an error."""
    if not refusals:
        return None
    if len(refusals) == files:
        raise refusals[0]
    return f"Passed over {len(refusals)} of {files} files that hold no observed rain, such as {refusals[0]}."


@contextmanager
def streaming() -> Iterator[Callable[..., Iterator[Any]]]:
    """Gives `stream(function, *args)`, which runs a generator in a child, and hands over an item at a time.

    So a file of many scans takes no more memory than a file of one. Finish a stream before the next.
    """
    with asyncio.Runner() as runner:

        def stream(function: Callable[..., Iterator[Any]], *args: Any) -> Iterator[Any]:
            item = runner.run(child.run(_first, function, args))
            while item is not None:
                yield item
                item = runner.run(child.run(_next))

        child = runner.run(ProcessPool(1, deadline_seconds=DEADLINE_SECONDS).__aenter__())
        try:
            yield stream
        finally:
            runner.run(child.__aexit__())


def _first(function: Callable[..., Iterator[Any]], args: tuple[Any, ...]) -> Any:
    global _items
    _items = function(*args)
    return _next()


def _next() -> Any:
    if _items is None:
        raise UnreadableFile("its decoder was killed while reading it")
    return next(_items, None)
