"""Gzip for large replies of text."""

from starlette.middleware.gzip import DEFAULT_EXCLUDED_CONTENT_TYPES, GZipMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

MIN_BYTES = 16_000
COMPRESSED = (*DEFAULT_EXCLUDED_CONTENT_TYPES, "application/x-netcdf")


class Compression(GZipMiddleware):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__(app, MIN_BYTES, compresslevel=4, exclude_content_types=COMPRESSED)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handle = super().__call__ if scope["policy"].compress else self.app
        await handle(scope, receive, send)
