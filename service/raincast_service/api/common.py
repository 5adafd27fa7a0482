"""What the routes share: the process's services, and the types of their replies."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated

from cachetools import LRUCache
from fastapi import Path, Request, Response
from pydantic import AfterValidator

from raincast_service.api.lane import Lane
from raincast_service.api.views import Views
from raincast_service.errors import RaincastError
from raincast_service.store.regions import Store
from raincast_service.store.settings import REGION_NAME

RegionName = Annotated[
    str,
    Path(
        pattern=REGION_NAME,
        description="Up to 64 letters, digits, dots, dashes and underscores.",
        openapi_examples={"demo": {"value": "demo"}},
    ),
]

# Five significant digits: more would only show float32's noise, and turn 2 mm/h into 1.9999996.
Figure = Annotated[
    float | None, AfterValidator(lambda x: None if x is None or math.isnan(x) else float(f"{x:.5g}"))
]


class BadRequest(RaincastError):
    """A request asks for something that makes no sense for this region."""


@dataclass
class Services:
    store: Store
    views: Views
    uploads: Lane
    downloads: Lane
    scores: LRUCache[str, str] = field(default_factory=lambda: LRUCache(64 * 2**20, len))  # replies by ETag


def services(request: Request) -> Services:
    # Not a FastAPI dependency: resolving one costs more than the rest of a poll.
    return request.app.state.services


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def age(seconds: int) -> int:
    return round(time.time() - seconds)


def not_modified(request: Request, etag: str) -> Response | None:
    """A 304 if the caller has the version that `etag` names."""
    held = request.headers.get("if-none-match", "")
    if held == "*" or etag.removeprefix("W/") in held:
        return Response(status_code=304, headers=revalidate(etag))
    return None


def revalidate(etag: str) -> dict[str, str]:
    return {"ETag": etag, "Cache-Control": "no-cache"}
