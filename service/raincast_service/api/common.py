"""What the routes share: the process's services, and HTTP caching."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from cachetools import LRUCache
from fastapi import Path, Request, Response
from pydantic import BaseModel, Field

from raincast_service.api.cache import RegionCache
from raincast_service.api.changes import Changes
from raincast_service.api.limiter import Limiter, TransferLimiter
from raincast_service.archive.archivist import Archivist
from raincast_service.fields.values import Moment
from raincast_service.products.series.depths import DepthParams
from raincast_service.region.records import fingerprint
from raincast_service.region.settings import REGION_NAME
from raincast_service.settings import Settings
from raincast_service.store.regions import Store

JSON = "application/json"
STALE_HEADER = "Raincast-Stale"  # for pictures and files, which have no field to say it in
REPLY_BYTES = 128 * 2**20

RegionName = Annotated[
    str,
    Path(
        pattern=REGION_NAME,
        description="Up to 64 letters, digits, dots, dashes and underscores.",
        openapi_examples={"demo": {"value": "demo"}},
    ),
]
WarningId = Annotated[
    str, Path(description="From `GET warnings`.", openapi_examples={"one": {"value": "2eb56527f1e4c16b"}})
]
MEDIA_TYPES = {"json": JSON, "csv": "text/csv"}


class SeriesParams(DepthParams):
    """What the routes of points and areas all take."""

    issued_at: Moment | None = Field(None, description="An earlier forecast's. Default: the newest.")
    format: Literal["json", "csv"] = Field("json", description="CSV has a row for each place and time.")


@dataclass
class Services:
    settings: Settings
    store: Store
    cache: RegionCache
    changes: Changes
    uploads: TransferLimiter
    downloads: TransferLimiter
    streams: Limiter
    archivist: Archivist | None
    # Limits how many requests work on whole grids at once, because their memory grows with the grid.
    heavy: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    replies: LRUCache[tuple, tuple[str, bytes]] = field(  # each URL's newest version, and its body
        default_factory=lambda: LRUCache(REPLY_BYTES, lambda reply: len(reply[1]) + 500)
    )


def services(request: Request) -> Services:
    # Not a FastAPI dependency: resolving one costs more than the rest of a poll.
    return request.app.state.services


def not_modified(
    request: Request, etag: str, *, forever: bool = False, stale: bool | None = None
) -> Response | None:
    """A 304 if the caller has the version that `etag` names."""
    held = request.headers.get("if-none-match", "")
    if held == "*" or _marked(etag, stale).removeprefix("W/") in held:
        return Response(status_code=304, headers=caching(etag, forever=forever, stale=stale))
    return None


def caching(etag: str, *, forever: bool = False, stale: bool | None = None) -> dict[str, str]:
    """The caching headers of a reply. Pass `stale` if it can turn stale, since that changes its ETag."""
    lifetime = "max-age=31536000, immutable" if forever else "no-cache"
    headers = {"ETag": _marked(etag, stale), "Cache-Control": lifetime}
    if stale is not None:
        headers[STALE_HEADER] = "true" if stale else "false"
    return headers


def _marked(etag: str, stale: bool | None) -> str:
    return f'{etag[:-1]}-stale"' if stale else etag


def tagged(
    request: Request, reply: BaseModel, ignoring: Any = None, *, stale: bool | None = None
) -> Response:
    """Send `reply` with a hash of it as the ETag, or a 304. Use this for replies that are cheap to make.

    `ignoring` names fields that change with the clock alone, such as an age. The hash leaves them out.
    """
    etag = f'W/"{fingerprint(reply.model_dump_json(exclude=ignoring))}"'
    unchanged = not_modified(request, etag, stale=stale)
    return unchanged or Response(reply.model_dump_json(), 200, caching(etag, stale=stale), JSON)


def tagged_body(request: Request, body: bytes, media_type: str, *, stale: bool | None = None) -> Response:
    """The same for a body that is already written."""
    etag = f'W/"{fingerprint(body)}"'
    unchanged = not_modified(request, etag, stale=stale)
    return unchanged or Response(body, 200, caching(etag, stale=stale), media_type)


async def cached(
    request: Request,
    version: str,
    build: Callable[[], Awaitable[bytes]],
    media_type: str = JSON,
    *,
    forever: bool = False,
    stale: bool | None = None,
) -> Response:
    """Send the reply that `build` makes, or a 304. It is built once for each URL and `version`.

    `version` or `stale` must change whenever the reply would.
    """
    etag = f'W/"{version}"'
    if unchanged := not_modified(request, etag, forever=forever, stale=stale):
        return unchanged
    replies = services(request).replies
    url = request.scope["path"], hash(request.scope["query_string"])
    held, body = replies.get(url, (None, b""))
    if held != (version := _marked(etag, stale)):
        body = await build()
        if len(body) < REPLY_BYTES / 8:
            replies[url] = version, body
    return Response(body, 200, caching(etag, forever=forever, stale=stale), media_type)


def replies_with(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Declares a route's media types, as its `responses` argument."""
    return {200: {"content": {media_type: {} for media_type in media_types}}}
