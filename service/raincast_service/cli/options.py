"""The options that commands share, and the parsing of NAME=VALUE settings."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel, ValidationError

from raincast_service.errors import SettingNeeded

_PANEL = "For files that do not say it themselves"

Files = Annotated[list[Path], typer.Argument(help="Radar files, or folders of them.", show_default=False)]
ModelOption = Annotated[
    str | None,
    typer.Option(
        envvar="RAINCAST_MODEL", help="Weights, persistence or extrapolation.", show_default="shipped"
    ),
]
DeviceOption = Annotated[
    str | None, typer.Option(envvar="RAINCAST_DEVICE", help="cpu or cuda.", show_default="the best there is")
]
SkipDamaged = Annotated[bool, typer.Option("--skip-damaged", help="Name unreadable files, and go on.")]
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
        "--step-seconds",
        min=1,
        help="From one file to the next, after an ISO --time.",
        rich_help_panel=_PANEL,
    ),
]


def parse_settings[Model: BaseModel](
    model: type[Model], items: Iterable[str] | None, onto: Mapping[str, Any] = {}, *, partial: bool = False
) -> Model:
    """`--set` options as `ReadSettings`, or a subclass of it. Later ones win.

    `partial` ones will join a region's settings, so they need not suit each other.
    """
    # Groups start from their defaults, so that `zr.cap_dbz=60` has the rest of its relation.
    groups = {name: group for name, group in model().model_dump(mode="json").items() if type(group) is dict}
    try:
        return model.model_validate(assignments("--set", items, groups | dict(onto)))
    except ValidationError as error:
        if partial and not any(each["loc"] for each in error.errors()):
            return model()
        raise SettingNeeded(
            f"--set: {in_one_line(error)}. Settings are {', '.join(model.model_fields)}"
        ) from None


def in_one_line(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, cause['loc']))}: {cause['msg'].removeprefix('Value error, ')}".lstrip(": ")
        for cause in error.errors()
    )


def assignments(option: str, items: Iterable[str] | None, onto: Mapping[str, Any] = {}) -> dict[str, Any]:
    """`onto` as changed by a repeated NAME=VALUE option, where a dot in NAME nests.

    A group such as `png` keeps the members that are not named, also when it is given as a JSON object.
    """
    values = deepcopy(dict(onto))

    def assign(name: str, value: Any) -> None:
        *parents, leaf = name.split(".")
        target = values
        for parent in parents:
            target[parent] = target.get(parent) or {}
            target = target[parent]
        is_group = not parents and isinstance(value, dict) and isinstance(target.get(leaf), dict)
        target[leaf] = target[leaf] | value if is_group else value

    for item in items or ():
        try:
            if item.startswith("@"):
                for name, value in json.loads(Path(item[1:]).read_bytes()).items():
                    assign(name, value)
            else:
                name, text = item.split("=", 1)
                assign(name, text if name == "model" and text != "null" else _value(text))  # 1.10 is a name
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
