"""Finds the radar files that paths stand for, and the times of those that hold none."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from raincast_service.datasets.outputs import is_product
from raincast_service.errors import SettingNeeded, UnreadableFile

_OUR_OWN = (".html", ".safetensors", ".scans", ".forecast.nc")  # reports, weights, caches, archived forecasts
_NOT_RADAR = (".md", ".txt", ".json", ".xml", ".part", ".tmp", *_OUR_OWN)


def expand(paths: Iterable[Path]) -> list[Path]:
    """The files that paths stand for. Forecasts and pictures that were written among scans are left out."""
    files = [file for path in paths for file in listed(path)]
    # If there is nothing else they are kept, so that the reader can say why it refuses them.
    return [file for file in files if not is_product(file)] or files


def listed(path: Path, skipped: tuple[str, ...] = _NOT_RADAR, kind: str = "radar files") -> list[Path]:
    """A file, or those under a folder in name order, with 2 before 10."""
    if not path.exists():
        raise UnreadableFile(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and not file.name.lower().endswith(skipped)
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise UnreadableFile(f"{path} holds no {kind}")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)))


class Timing:
    """`--time` and `--step-seconds`: the first file's time and the step, or a pattern for file names."""

    def __init__(self, time: str | None = None, step_seconds: float | None = None) -> None:
        self.time, self.step_seconds = time, step_seconds
        self.first: datetime | None = None
        if time is not None and "%" not in time:
            with suppress(ValueError):
                self.first = datetime.fromisoformat(time)
            if not (self.first and self.first.tzinfo):
                raise SettingNeeded(
                    f"--time {time}: give a time with its zone, as in 2024-06-01T12:00Z, or a pattern"
                )
        if step_seconds and not self.first:
            raise SettingNeeded("--step-seconds needs the first file's time, as in --time 2024-06-01T12:00Z")

    def of(self, path: Path, position: int = 0) -> datetime | None:
        """The time of the file at a position, from 0. None leaves it to the file."""
        if not self.first:
            return _time_in_name(path.name, self.time) if self.time else None
        if position and not self.step_seconds:
            raise SettingNeeded("--time is the first file's; add --step-seconds, or give a pattern")
        return self.first + timedelta(seconds=position * (self.step_seconds or 0))


def _time_in_name(name: str, pattern: str) -> datetime:
    digits = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}", "%z": r"(?:Z|[+-]\d\d:?\d\d)"}
    parts = [
        digits.get(part, r"\d\d") if len(part) == 2 else re.escape(part)
        for part in re.findall("%?.", pattern)
    ]
    # A match must not start within a number, where it could find another valid time.
    for match in re.finditer(rf"(?<!\d)(?=({''.join(parts)}))", name):
        with suppress(ValueError, re.error):
            time = datetime.strptime(match[1], pattern)  # noqa: DTZ007
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    raise SettingNeeded(f"the name {name!r} holds no time of the form {pattern}")
