"""What a command may write over: its own earlier output, and never an input or a scan."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from raincast.files import replacing
from raincast_service.errors import RaincastError

# An output is known by its first bytes, so that no library opens a file that could hang it.
# HDF5 stores a file's global attributes as plain text, about 6 kB in.
HEAD_BYTES = 16 * 2**10


class OutputKind(NamedTuple):
    name: str
    suffix: str
    matches: Callable[[bytes], bool]  # is given the head of a file


def _is_forecast(head: bytes) -> bool:
    return b"written by raincast" in head and b"Precipitation forecast" in head


def _is_radar(head: bytes) -> bool:
    from raincast_service.ingest.formats import is_recognised

    return is_recognised(head)


def _is_picture(head: bytes) -> bool:
    from raincast_service.products.maps.picture import is_captioned

    return is_captioned(head)


# A downloaded or archived forecast has an id. It records what the service said, so it is never replaced.
FORECAST = OutputKind("forecast", ".nc", lambda head: _is_forecast(head) and b"forecast_id" not in head)
LOOP = OutputKind("loop", ".gif", _is_picture)
DRAWING = OutputKind("drawing", ".png", _is_picture)
COMPOSITE_TITLE = "Radar composite by raincast"
COMPOSITE = OutputKind("composite", ".nc", lambda head: COMPOSITE_TITLE.encode() in head)
DIGITS = OutputKind("digits", ".nc", lambda head: b"Not weather: bouncing" in head)
REPORT = OutputKind("report", ".html", lambda head: b"<title>raincast evaluation" in head)
FIGURES = OutputKind("figures", ".json", lambda head: b'"raincast":' in head and b'"files":' in head)
WEIGHTS = OutputKind("weights", ".safetensors", lambda head: b'"raincast_format":' in head)


def check(path: Path, kind: OutputKind, inputs: Iterable[Path] = ()) -> None:
    """Refuses an output that cannot or must not be written. Call it before the work, which can take hours."""
    if path.suffix != kind.suffix and kind is not WEIGHTS:  # weights may have any name
        raise RaincastError(f"cannot write {path}: give a {kind.suffix} file")
    folder = path.resolve().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise RaincastError(f"cannot write {path}: give a file in a folder that exists and is writable")
    if not path.exists():
        return
    if not (path.is_file() and os.access(path, os.W_OK)):
        raise RaincastError(f"cannot write {path}: it is a folder, or is not writable")
    head = _head(path)
    # A name that ends in .html or .safetensors is not an input's by mistake, so that file may go.
    named = kind in (REPORT, WEIGHTS) and path.resolve().suffix == kind.suffix
    if head and not kind.matches(head) and (not named or _is_radar(head)):
        raise RaincastError(
            f"{path} exists and holds no {kind.name} from this command: choose another output, or move it"
        )
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise RaincastError(f"{path} is one of this command's inputs: choose another output")


def writing(path: Path) -> AbstractContextManager[Path]:
    """A file to write, which replaces `path` once it is whole. A symbolic link's target is replaced."""
    return replacing(path.resolve())


def is_product(path: Path) -> bool:
    """Whether a file that could be taken for a scan is a forecast or a picture that raincast made."""
    matches = {FORECAST.suffix: _is_forecast, LOOP.suffix: _is_picture, DRAWING.suffix: _is_picture}
    try:
        return path.suffix in matches and path.is_file() and matches[path.suffix](_head(path))
    except OSError:  # reading it will report that
        return False


def is_composite(path: Path) -> bool:
    with suppress(OSError):  # reading it will report that
        return path.suffix == COMPOSITE.suffix and COMPOSITE.matches(_head(path))
    return False


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)
