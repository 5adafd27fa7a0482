"""What a route declares about itself, for the middleware that sees a request before the route does."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fastapi import APIRouter
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_GEOJSON_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Policy:
    """Put one above an endpoint as a decorator, where it differs from these defaults."""

    max_bytes: int = 64 * 2**10  # of the request's body
    reads_only: bool = False  # a POST that changes nothing, so that a read key will do
    operators: bool = False  # a change that an operator key may make too
    any_region: bool = False  # it holds nothing of any region, so a key for some regions will do
    public: bool = False  # it needs no key
    compress: bool = True  # large replies. Looking at a reply costs a poll 5% of its time

    def __call__[F: Callable[..., object]](self, endpoint: F) -> F:
        endpoint.policy = self  # type: ignore[attr-defined]
        return endpoint


USUAL = Policy()


class FindPolicy:
    """Puts each request's policy in its scope. One pattern for each method finds it in a single match."""

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter], public_paths: Iterable[str]) -> None:
        """`public_paths` are patterns of what is served by no route of ours."""
        found: dict[str, dict[str, Policy]] = defaultdict(dict)
        for method in ("GET", "HEAD"):
            found[method] = dict.fromkeys(public_paths, Policy(public=True))
        for route in (route for router in routers for route in router.routes):
            if isinstance(route, Route) and (policy := getattr(route.endpoint, "policy", None)):
                for method in route.methods or ():
                    found[method][re.sub(r"\(\?P<\w+>", "(?:", route.path_regex.pattern)] = policy
        self._app = app
        self._methods = {
            method: (re.compile("|".join(f"({path})" for path in paths)), [USUAL, *paths.values()])
            for method, paths in found.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["policy"] = USUAL
        if declared := self._methods.get(scope.get("method", "")):
            paths, policies = declared
            if match := paths.fullmatch(scope["path"]):
                scope["policy"] = policies[match.lastindex or 0]
        await self._app(scope, receive, send)
