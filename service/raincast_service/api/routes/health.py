"""Whether the service is alive, and whether it can forecast."""

from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from raincast_service.api.common import services
from raincast_service.api.policy import Policy
from raincast_service.errors import Busy
from raincast_service.store.jobs import WorkerInfo, live_workers

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    workers: list[WorkerInfo] = Field(description="Empty for a caller that may not read.")


@router.get("/healthz")
@Policy(public=True)
async def get_health() -> Health:
    """This process answers."""
    return Health()


@router.get("/readyz")
@Policy(public=True)
async def get_readiness(request: Request) -> Readiness:
    """Redis answers and at least one worker is alive; otherwise 503."""
    if not (workers := await live_workers(services(request).store)):
        raise Busy("Redis is there, but no worker is: start one with `raincast worker`")
    return Readiness(workers=workers if request.state.known else [])
