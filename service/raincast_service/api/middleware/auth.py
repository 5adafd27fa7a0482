"""Who may read and write. Requests are judged here, before any route or body is looked at."""

import hashlib
import hmac
import re
from dataclasses import dataclass
from urllib.parse import unquote

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import cookie_parser
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raincast_service.api.problems import problem
from raincast_service.settings import Role, Settings

COOKIE = "raincast_key"  # the map page sets it, so that its key is in no URL
CHALLENGE = {"WWW-Authenticate": "Bearer"}

LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
REGION = re.compile(r"/v1/regions/([^/]+)")


@dataclass(frozen=True)
class Key:
    digest: bytes
    role: Role
    regions: frozenset[str]  # none stands for all

    @classmethod
    def parse(cls, entry: SecretStr, role: Role) -> Key:
        secret, *regions = entry.get_secret_value().split(":")
        return cls(_digest(secret), role, frozenset(regions))


def _digest(secret: str) -> bytes:
    """All of one length, so that comparing them does not give away a key's length either."""
    return hashlib.sha256(secret.encode()).digest()


def region_of(scope: Scope) -> str | None:
    found = REGION.match(scope["path"])
    return found[1] if found else None


def is_write(scope: Scope) -> bool:
    return scope["method"] not in ("GET", "HEAD") and not scope["policy"].reads_only


def _take_url_key(scope: Scope) -> str:
    """Out of the query, so that no route can echo it, and all readers share cached replies."""
    if b"key=" not in scope["query_string"]:
        return ""
    parts = scope["query_string"].split(b"&")
    scope["query_string"] = b"&".join(part for part in parts if not part.startswith(b"key="))
    return next((unquote(part[4:]) for part in parts if part.startswith(b"key=")), "")


class AuthMiddleware:
    """Tells the routes `state.url_key`, and `state.known`: whether the caller may read anything at all."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._keys = [Key.parse(entry, role) for role, entries in settings.keys.items() for entry in entries]
        self._private = bool(self._keys) and not settings.open_reads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Cache-Control"] = f"private, {headers.get('cache-control', 'no-cache')}"
            await send(message)

        scope["state"].update(url_key=_take_url_key(scope), known=not self._private)
        judge = self._by_key if self._keys else self._by_origin
        answer = judge(scope, Headers(scope=scope)) or self._app
        return await answer(scope, receive, send_private if self._private else send)

    def _by_origin(self, scope: Scope, headers: Headers) -> Response | None:
        """Any web page can have a browser call loopback: outright, or by pointing its own name there."""
        host = headers.get("host", "")
        if not LOOPBACK.fullmatch(host):
            return problem(
                403,
                f"the Host is {host[:80]!r}; with no keys set, only localhost, 127.0.0.1 and [::1] are "
                "served. Set RAINCAST_WRITE_KEYS to serve other names",
            )
        if is_write(scope) and headers.get("origin") not in (None, f"{scope['scheme']}://{host}"):
            return problem(403, "a page of another origin may not write")
        return None

    def _by_key(self, scope: Scope, headers: Headers) -> Response | None:
        writing = is_write(scope)
        if not (writing or self._private):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer = scheme.lower() == "bearer"
        if not bearer:
            token = scope["state"]["url_key"] or cookie_parser(headers.get("cookie", "")).get(COOKIE, "")
        key = self._find(token.strip())
        if key and key.role != "read" and not bearer:  # URLs get logged, and browsers send cookies unasked
            key = None
        scope["state"]["known"] = key is not None
        if not writing and scope["policy"].public:
            return None
        if key is None:
            sent = "the key is not accepted" if token else "no key was sent"
            ways = "" if writing else ", or a read key as ?key=KEY"
            return problem(401, f"{sent}: send one in the header Authorization: Bearer KEY{ways}", CHALLENGE)
        if writing and key.role == "read":
            needed = "an operator key or a write key" if scope["policy"].operators else "a write key"
            return problem(403, f"this is a read key, and the request needs {needed}")
        if writing and key.role == "operator" and not scope["policy"].operators:
            return problem(403, "this is an operator key, and the request needs a write key")
        if key.regions and region_of(scope) not in key.regions and not scope["policy"].any_region:
            return problem(403, f"this key is only for the regions {', '.join(sorted(key.regions))}")
        return None

    def _find(self, token: str) -> Key | None:
        digest = _digest(token)
        found = [key for key in self._keys if hmac.compare_digest(key.digest, digest)]
        return found[0] if found else None
