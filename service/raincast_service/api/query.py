"""Refuses query parameters that a route would ignore. The application applies this to every route."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args, get_origin

from fastapi import Request
from fastapi.dependencies.models import Dependant
from pydantic import BaseModel

from raincast_service.errors import BadRequest

CACHE_BUSTER = "_"  # `key` needs no such exception: auth has taken it out of the query by now


def parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """The name of each query parameter that a route declares, and whether it may be repeated."""
    for declared in dependant.query_params:
        kind, fields = declared.field_info.annotation, {declared.alias: declared.field_info}
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        for name, field in fields.items():
            yield name, list in map(get_origin, (field.annotation, *get_args(field.annotation)))
    for dependency in dependant.dependencies:
        yield from parameters(dependency)


def check(pairs: Sequence[tuple[str, str]], known: Mapping[str, bool]) -> None:
    seen = set()
    for name, _ in pairs:
        if name == CACHE_BUSTER:
            continue
        if name not in known:
            takes = ", ".join(known) or "none"
            raise BadRequest(f"the query parameter {name[:80]!r} is not known; this route takes {takes}")
        if name in seen and not known[name]:
            raise BadRequest(f"the query parameter {name!r} is given more than once; it takes one value")
        seen.add(name)


async def refuse_unknown(request: Request) -> None:
    """Run `check` as a FastAPI dependency. A `PolledRoute` has no dependencies, and calls it itself."""
    if request.scope["query_string"]:
        check(request.query_params.multi_items(), dict(parameters(request.scope["route"].dependant)))
