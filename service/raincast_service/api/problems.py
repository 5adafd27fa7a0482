"""Every refusal and fault as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from redis.exceptions import OutOfMemoryError, RedisError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from raincast_service import logs
from raincast_service.errors import Busy, RaincastError, TooLarge, UnsupportedFormat
from raincast_service.region.feed import Conflict
from raincast_service.region.state import NotFound
from raincast_service.store.regions import Replaced, TooManyRegions, UnknownFormat

MEDIA_TYPE = "application/problem+json"

STATUSES: dict[type, int] = {
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    UnsupportedFormat: 415,
    RaincastError: 422,
    TooManyRegions: 429,
    UnknownFormat: 500,
    Busy: 503,
    Replaced: 503,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail.encode(errors="replace").decode()
    )
    logs.context.get({})["detail"] = body.detail
    retry = {"Retry-After": "2"} if status in (429, 503) else {}
    return Response(body.model_dump_json(), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def _cause(error: Mapping) -> str:
    place = ".".join(map(str, error["loc"][1:])) or error["loc"][0]
    if isinstance(error.get("input"), bytes):
        return "send the body as JSON, with the header Content-Type: application/json"
    sent = f" (got {error['input'][:80]!r})" if isinstance(error.get("input"), str) else ""
    return f"{place}: {error['msg'].removeprefix('Value error, ')[:300]}{sent}"


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case RaincastError():
            return problem(
                next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), str(error)
            )
        case RequestValidationError():
            return problem(422, "; ".join(map(_cause, error.errors()[:5])))
        case HTTPException():
            detail = _too_large(request.scope) if error.status_code == 413 else error.detail
            return problem(error.status_code, detail, error.headers)
        case ClientDisconnect():
            return problem(400, "the connection closed before the body had arrived")
        case RedisError():
            logs.context.get({})["cause"] = str(error)
            state = "full" if isinstance(error, OutOfMemoryError) else "not available"
            return problem(503, f"Redis is {state}; it is safe to send the same request again")
    return problem(500, "the service failed; its log has the cause")


def _too_large(scope: Scope) -> str:
    return f"the body is too large: this route takes {scope['policy'].max_bytes:,} bytes"


class BodyLimit:
    """Refuses a body that is larger than the route's policy allows.

    Content-Length is checked here, because Starlette would refuse it in plain text, not as a problem.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PUT"):
            return await self._app(scope, receive, send)
        limit = scope["policy"].max_bytes
        if int(Headers(scope=scope).get("content-length", 0)) > limit:
            return await problem(413, _too_large(scope))(scope, receive, send)
        return await RequestBodyLimitMiddleware(self._app, limit)(scope, receive, send)


def install(app: FastAPI) -> None:
    for kind in (
        RaincastError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
        RedisError,
        Exception,
    ):
        app.add_exception_handler(kind, _answer)
    app.add_middleware(BodyLimit)
