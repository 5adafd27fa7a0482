"""The operator's file of who is told what."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_core import to_json

from raincast_service.errors import RaincastError
from raincast_service.notify import channels
from raincast_service.region.settings import REGION_NAME
from raincast_service.warnings.rules.places import RANKS, Level

MAX_BYTES = 2**20
MAX_DEPTH = 8  # deeper than any setting lies

Location = tuple[str | int, ...]
_CAUSES = {
    "extra_forbidden": "there is no such setting here",
    "missing": "it is missing",
    "model_type": "give settings, each as NAME: VALUE",
    "zoneinfo_str": "give a time zone such as Europe/London",
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


type OneOrMore[T] = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
Urls = OneOrMore[Annotated[SecretStr, AfterValidator(channels.checked)]]


class Escalation(BaseModel, extra="forbid"):
    after_minutes: float = Field(gt=0, le=720)
    to: Urls


class Route(BaseModel, extra="forbid"):
    name: str = Field(min_length=1, max_length=100)
    to: Urls
    regions: OneOrMore[Annotated[str, Field(pattern=REGION_NAME)]] | None = None
    level: Level = "yellow"
    where: dict[str, OneOrMore[str]] = {}
    time_zone: ZoneInfo = ZoneInfo("UTC")
    escalate: Escalation | None = None

    def covers_region(self, region: str) -> bool:
        return self.regions is None or region in self.regions

    def covers_level(self, level: Level) -> bool:
        return RANKS[level] <= RANKS[self.level]

    def covers_place(self, name: str, properties: Mapping[str, Any] | None) -> bool:
        """A place whose properties are no longer known could be anyone's."""
        if properties is None:
            return True
        known = {**properties, "name": name}
        return all(key in known and _texts(known[key]) & set(values) for key, values in self.where.items())


def _texts(value: object) -> set[str]:
    """How the file would write a property's value, or each of a list of them."""
    if isinstance(value, list):
        return {text for one in value for text in _texts(one)}
    if isinstance(value, float) and value.is_integer():  # a GIS may write 7 as 7.0
        return {str(value), str(int(value))}
    return {value if isinstance(value, str) else to_json(value).decode()}


class _File(BaseModel, extra="forbid"):
    routes: list[Route] = Field(min_length=1)


def read_routes(path: Path) -> list[Route]:
    """A refusal gives the line and never quotes it, since it may hold a password."""
    lines: dict[Location, int] = {(): 1}

    def refusal(line: int, cause: str) -> RaincastError:
        return RaincastError(f"{path}, line {line}: {cause}")

    def plain(node: yaml.Node, at: Location) -> object:
        """Every value stays text, or YAML would take the district NO for false."""
        lines.setdefault(at, node.start_mark.line + 1)
        if len(at) > MAX_DEPTH:
            raise refusal(lines[at], "this is nested too deeply")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, (*at, number)) for number, item in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return node.value
        found = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in found:
                raise refusal(key.start_mark.line + 1, "a setting needs a name, and is given only once")
            lines[*at, key.value] = key.start_mark.line + 1
            found[key.value] = plain(value, (*at, key.value))
        return found

    try:
        if path.stat().st_size > MAX_BYTES:
            raise RaincastError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
        text = path.read_text("utf-8-sig", errors="surrogateescape")
        root = yaml.compose(text, yaml.BaseLoader)
        return _File.model_validate(plain(root, ()) if root else {}).routes
    except OSError as error:
        raise RaincastError(f"RAINCAST_NOTIFY_FILE: cannot read {path}: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        raise refusal(text.count("\n", 0, error.position) + 1, "this is not plain text in UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise refusal(line, "this is not YAML; check its indentation and its quotes") from None
    except ValidationError as error:
        # A misspelt setting is also a missing one, and its own line helps more.
        fault = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        at = fault["loc"]
        line = next(lines[at[:end]] for end in range(len(at), -1, -1) if at[:end] in lines)
        name = next(
            (part for part in reversed(at) if isinstance(part, str) and part.isidentifier()), "the file"
        )
        cause = _CAUSES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        raise refusal(line, f"{name}: {cause}") from None
