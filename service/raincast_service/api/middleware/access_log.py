"""Counts every request, and logs writes and refusals. It never looks at a query or a header."""

import logging
import os
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raincast_service import logs
from raincast_service.api.counters import REPLIES, UPLOADS_REFUSED
from raincast_service.api.middleware.auth import is_write, region_of

log = logging.getLogger(__name__)


class AccessLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, region = os.urandom(8).hex(), region_of(scope)
        logs.context.set({"request": request, "region": region and region[:64]})
        start, status = time.perf_counter(), 500

        async def send_named(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request.encode())]
            await send(message)

        try:
            return await self._app(scope, receive, send_named)
        finally:
            _record(scope, status, time.perf_counter() - start)


def _record(scope: Scope, status: int, seconds: float) -> None:
    method, path = scope["method"], scope["path"]
    REPLIES[status // 100].inc()
    if status >= 400 and method == "POST" and path.endswith("/frames"):
        UPLOADS_REFUSED.labels(status).inc()
    level = logging.WARNING if status >= 500 else logging.INFO
    if status < 400 and not is_write(scope):
        level = logging.DEBUG  # logging a poll would cost more than answering it
    if log.isEnabledFor(level):
        log.log(level, "%s %s", method, path[:200], extra={"status": status, "ms": round(seconds * 1000, 1)})
