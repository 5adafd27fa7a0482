"""How every command takes radar files, their settings and their times."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from raincast_service.archive import FORECAST_SUFFIX
from raincast_service.errors import RaincastError, SettingNeeded, UnreadableFile

# numpy, pydantic and pyproj are imported where they are used, to keep `--help` quick.
if TYPE_CHECKING:
    from pydantic import BaseModel

    from raincast_service.ingest import ReadSettings, Scan

Model = TypeVar("Model", bound="BaseModel")

_PANEL = "For files that do not say it themselves"
_OUR_OWN = (".html", ".safetensors", ".scans", FORECAST_SUFFIX)  # reports, weights, caches and forecasts
_NOT_RADAR = (".md", ".txt", ".json", ".xml", ".part", ".tmp", *_OUR_OWN)

Files = Annotated[list[Path], typer.Argument(help="Radar files, or folders of them.", show_default=False)]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A region setting, such as pixel_km=2 or png.gain=0.5, or @FILE for a JSON file. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]
TimeOption = Annotated[
    str | None,
    typer.Option(
        "--time",
        metavar="ISO|PATTERN",
        help="The first file's time, as in 2024-06-01T12:00Z, or a pattern for the UTC time in each file's "
        "name, as in %Y%m%d_%H%M.",
        rich_help_panel=_PANEL,
    ),
]
StepOption = Annotated[
    float | None,
    typer.Option(
        "--step-seconds", min=1, help="From one file to the next, after --time.", rich_help_panel=_PANEL
    ),
]


def parse_settings(model: type[Model], items: Iterable[str] | None) -> Model:
    """`--set` options as `ReadSettings`, or a subclass of it. Later ones win."""
    from pydantic import ValidationError

    try:
        return model.model_validate(assignments("--set", items))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))} {each['msg']}".strip() for each in error.errors()]
        raise SettingNeeded(
            f"--set: {'; '.join(problems)}. Settings are {', '.join(model.model_fields)}"
        ) from None


def assignments(option: str, items: Iterable[str] | None) -> dict[str, Any]:
    """The values of a repeated NAME=VALUE option, where a dot in NAME nests."""
    values: dict[str, Any] = {}
    for item in items or ():
        try:
            if item.startswith("@"):
                values |= json.loads(Path(item[1:]).read_bytes())
                continue
            name, text = item.split("=", 1)
            *parents, leaf = name.split(".")
            target = values
            for parent in parents:
                target = target.setdefault(parent, {})
            target[leaf] = text if name == "model" and text != "null" else _value(text)  # 1.10 is a name
        except (OSError, ValueError, TypeError, AttributeError) as error:
            reason = f" ({error})" * item.startswith("@")
            raise SettingNeeded(
                f"{option} {item}{reason}: give NAME=VALUE, or @FILE with a JSON object"
            ) from None
    return values


def _value(text: str) -> Any:
    """JSON, or a list without its brackets, or else the text itself."""
    for form in (text, f"[{text}]"):
        with suppress(ValueError):
            return json.loads(form)
    return text


def expand(paths: Iterable[Path]) -> list[Path]:
    """The files as given, and those under each folder in name order, with 2 before 10."""
    files = []
    for path in paths:
        if not path.exists():
            raise UnreadableFile(f"{path} does not exist")
        found = [path]
        if path.is_dir():
            found = [
                file
                for file in path.rglob("*")
                if file.is_file()
                and not file.name.lower().endswith(_NOT_RADAR)
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
        if not found:
            raise UnreadableFile(f"{path} holds no radar files")
        files += sorted(found, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)))
    return files


def file_time(
    path: Path, position: int, time: str | None, step_seconds: float | None = None
) -> datetime | None:
    """What `--time` and `--step-seconds` make the time of the file at a position, from 0."""
    if time is None:
        return None
    if "%" in time:
        return _time_in_name(path.name, time)
    try:
        first = datetime.fromisoformat(time)
    except ValueError:
        first = None
    if not (first and first.tzinfo):
        raise SettingNeeded(
            f"--time {time}: give a time with its zone, as in 2024-06-01T12:00Z, or a pattern"
        )
    if position and not step_seconds:
        raise SettingNeeded("--time is the first file's; give --step-seconds for the others, or a pattern")
    return first + timedelta(seconds=position * (step_seconds or 0))


def _time_in_name(name: str, pattern: str) -> datetime:
    digits = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}", "%z": r"(?:Z|[+-]\d\d:?\d\d)"}
    parts = [
        digits.get(part, r"\d\d") if len(part) == 2 else re.escape(part)
        for part in re.findall("%?.", pattern)
    ]
    # Starts from the beginning of a run of digits: in the middle of one, it could find another valid time.
    for match in re.finditer(rf"(?<!\d)(?=({''.join(parts)}))", name):
        with suppress(ValueError, re.error):
            time = datetime.strptime(match[1], pattern)  # noqa: DTZ007
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    raise SettingNeeded(f"the name {name!r} holds no time of the form {pattern}")


def read_file(path: Path, settings: "ReadSettings", time: datetime | None = None) -> Iterator["Scan"]:
    """The scans of one file. Errors name it."""
    from raincast_service.ingest import MAX_BYTES, read_scans
    from raincast_service.ingest.limits import at_most

    try:
        at_most(MAX_BYTES, path.stat().st_size, "bytes")
        yield from read_scans(path.read_bytes(), settings, time)
    except OSError as error:
        raise UnreadableFile(f"{path}: {error.strerror}") from None
    except SettingNeeded as error:
        raise SettingNeeded(f"{path}: {error} (here: --set NAME=VALUE, or --time)") from None
    except RaincastError as error:
        raise type(error)(f"{path}: {error}") from None


def read_files(
    paths: Iterable[Path],
    settings: "ReadSettings",
    time: str | None = None,
    step_seconds: float | None = None,
) -> Iterator["Scan"]:
    """The scans of files and folders, file by file. That is not always the order of their times."""
    for position, path in enumerate(expand(paths)):
        yield from read_file(path, settings, file_time(path, position, time, step_seconds))
