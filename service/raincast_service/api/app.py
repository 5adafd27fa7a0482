"""The application: its routes, and what they need for as long as the process lives."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from starlette.middleware.cors import CORSMiddleware

from raincast_service.api import manual, polled, problems, query
from raincast_service.api.cache import RegionCache
from raincast_service.api.changes import Changes
from raincast_service.api.common import STALE_HEADER, Services
from raincast_service.api.counters import ARCHIVE_FAILURES, ARCHIVE_WAITING
from raincast_service.api.limiter import Limiter, TransferLimiter
from raincast_service.api.middleware.access_log import AccessLog
from raincast_service.api.middleware.auth import AuthMiddleware
from raincast_service.api.middleware.compression import Compression
from raincast_service.api.policy import FindPolicy
from raincast_service.api.routes import (
    alerts,
    area,
    downloads,
    events,
    forecast,
    frames,
    gauges,
    health,
    maps,
    metrics,
    page,
    places,
    point,
    record,
    regions,
    scores,
    warnings,
)
from raincast_service.archive.archivist import archiving
from raincast_service.process_pool import ProcessPool
from raincast_service.settings import Settings
from raincast_service.store.regions import Store

MAX_DOWNLOADS = 16


def create_app(store: Store, settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        cache = RegionCache(store)
        # Downloads have a process of their own, so that a slow one never holds up a scan.
        async with (
            ProcessPool(max_waiting=settings.max_uploads) as reader,
            ProcessPool(1, deadline_seconds=900) as writer,
            Changes(store, cache) as changes,
            archiving(settings, "scans", ARCHIVE_FAILURES) as archivist,
        ):
            app.state.services = Services(
                settings,
                store,
                cache,
                changes,
                uploads=TransferLimiter("uploads", settings.max_uploads, reader),
                downloads=TransferLimiter("downloads", MAX_DOWNLOADS, writer),
                streams=Limiter("streams", settings.max_streams),
                archivist=archivist,
            )
            ARCHIVE_WAITING.set_function(lambda: len(archivist.waiting) if archivist else 0)
            yield

    refusal = {"content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}}}
    app = FastAPI(
        title="raincast",
        version=version("raincast"),
        summary="Radar scans in; rainfall forecasts and their live scores out.",
        lifespan=lifespan,
        dependencies=[Depends(query.refuse_unknown)],
        docs_url=None,  # the page module serves it, with no CDN
        redoc_url=None,
        responses={"default": {"description": "A problem document that names the cause.", **refusal}},
    )
    # Routes are tried in order, so those that are polled most come first.
    often = polled, scores, regions, forecast, point, maps
    others = warnings, alerts, record, places, events, area, frames, gauges, downloads, health, metrics, page
    routers = [module.router for module in (*often, *others)]
    for router in routers:
        app.include_router(router)
    app.mount("/static", page.files)
    problems.install(app)
    manual.install(app)
    # Each middleware wraps those added before it. CORS wraps auth, because a preflight carries no key.
    app.add_middleware(Compression)
    app.add_middleware(AuthMiddleware, settings)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "If-None-Match", "Last-Event-ID"],
            expose_headers=["ETag", "Retry-After", STALE_HEADER],
        )
    app.add_middleware(AccessLog)
    app.add_middleware(FindPolicy, routers, public_paths=[r"/openapi\.json", "/static/.*"])
    if any(settings.keys.values()):
        _declare_keys(app)
    return app


def _declare_keys(app: FastAPI) -> None:
    """Give /docs its Authorize button.

    FastAPI would do that with a dependency, which would slow every poll.
    """
    document = app.openapi()
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}]
