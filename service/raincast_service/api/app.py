"""The application: its routes, and what they need for as long as the process lives."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from raincast_service.api import downloads, forecast, frames, health, point, problems, regions, scores
from raincast_service.api.common import Services
from raincast_service.api.lane import Lane
from raincast_service.api.views import Views
from raincast_service.ingest import Decoder
from raincast_service.store.regions import Store

MAX_UPLOADS = 64
MAX_DOWNLOADS = 16


def create_app(store: Store) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Downloads have a process of their own, so that a slow one never holds up a scan.
        async with Decoder() as reader, Decoder(1, deadline_seconds=900) as writer:
            app.state.services = Services(
                store,
                Views(store),
                uploads=Lane("uploads", reader, MAX_UPLOADS),
                downloads=Lane("downloads", writer, MAX_DOWNLOADS),
            )
            yield

    refusal = {"content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}}}
    app = FastAPI(
        title="raincast",
        version=version("raincast"),
        summary="Radar scans in; rainfall forecasts and their live scores out.",
        description="The examples use the region `demo`, which `raincast demo --keep` creates.",
        lifespan=lifespan,
        redoc_url=None,
        responses={"default": {"description": "A problem document that names the cause.", **refusal}},
    )
    # Routes are tried in order, so the polled ones come first.
    for module in (forecast, point, scores, frames, downloads, regions, health):
        app.include_router(module.router)
    problems.install(app)
    return app
