"""The router of the routes that are polled hardest."""

from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError, create_model

from raincast_service.api import query


class PolledRoute(APIRoute):
    """A route that validates all its parameters in one call to pydantic.

    FastAPI validates them one by one, which takes longer than answering a poll. The endpoint takes
    `request`, the path's parameters and, as `params`, a model of single query values.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint, include_extras=True)
        fields = {name: hint for name, hint in hints.items() if name not in ("request", "return")}
        arguments, has_query = create_model("Arguments", **fields), "params" in fields
        known = dict(query.parameters(self.dependant))

        async def handle(request: Request) -> Response:
            pairs = parse_qsl(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
            query.check(pairs, known)
            params = {"params": dict(pairs)} if has_query else {}
            try:
                checked = arguments.model_validate(request.path_params | params)
            except ValidationError as error:
                raise RequestValidationError([_placed(cause) for cause in error.errors()]) from None
            return await self.endpoint(request, **vars(checked))

        return handle


def _placed(cause: Any) -> dict[str, Any]:
    first, *rest = cause["loc"]
    return {**cause, "loc": ("query", *rest) if first == "params" else ("path", first)}


router = APIRouter(route_class=PolledRoute)
