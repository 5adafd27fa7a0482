"""A region's warnings as CAP alerts, for other alerting systems."""

import asyncio
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Request, Response

from raincast_service.api.common import RegionName, WarningId, replies_with, services, tagged_body
from raincast_service.notify import cap
from raincast_service.notify.links import map_link
from raincast_service.region.state import NotFound
from raincast_service.warnings.replies import history_of, warnings_of
from raincast_service.warnings.store import Watches

router = APIRouter(tags=["warnings"])


def _base(request: Request) -> str:
    return services(request).settings.public_base or str(request.base_url).rstrip("/")


def _sender(request: Request) -> str:
    """It never depends on the request, or references would not match the alerts that they name."""
    url = services(request).settings.public_url
    return f"raincast@{url.host}" if url else "raincast"


@router.get(
    "/v1/regions/{region}/warnings.atom", response_class=Response, responses=replies_with(cap.ATOM_TYPE)
)
async def get_feed(request: Request, region: RegionName) -> Response:
    """An entry for each warning in force or ended in the last day, with a link to its newest CAP alert.

    The feed's subtitle says how many places cannot be judged, since no entry is no all-clear for those.
    """
    shared = services(request)
    watches, key = Watches(shared.store), request.state.url_key
    watch = await watches.watch(region)
    now = await warnings_of(watches, await shared.store.region(region), watch, await watches.clock())
    blind = {one.place for one in now.unknown} | {one.place for one in now.warnings if one.state == "unknown"}
    in_force, ended = await watches.record(region, cap.ENDED_SECONDS)

    def url(route: str) -> str:
        return f"{_base(request)}/v1/regions/{region}/{route}" + f"?{urlencode({'key': key})}" * bool(key)

    def build() -> bytes:
        warnings = sorted(history_of(in_force, ended), key=lambda warning: warning.urgency)
        doubt = f"Places that cannot be judged at present: {len(blind)}" if blind else ""
        return cap.feed_xml(warnings, region=region, sender=_sender(request), doubt=doubt, url=url)

    async with shared.heavy:
        return tagged_body(request, await asyncio.to_thread(build), cap.ATOM_TYPE, stale=now.stale)


@router.get(
    "/v1/regions/{region}/warnings/{id}/alerts/{number}.xml",
    response_class=Response,
    responses=replies_with(cap.CAP_TYPE),
)
async def get_alert(
    request: Request,
    region: RegionName,
    id: WarningId,
    number: Annotated[int, Path(ge=1, openapi_examples={"first": {"value": 1}})],
) -> Response:
    """One of a warning's `alerts`, counted from 1, in CAP 1.2. Each refers to all those before it."""
    shared = services(request)
    replay, watches = (await shared.cache.get(region)).region.settings.replay, Watches(shared.store)
    warning, geometry = await watches.warning(region, id), None
    if number > len(warning.alerts):
        raise NotFound(f"the warning has {len(warning.alerts)} alerts")
    if warning.state != "withdrawn":  # or the place may have another outline by now
        with suppress(NotFound):
            _, geometry = await watches.place(region, warning.place)
    link = map_link(_base(request), region, warning.place)
    body = cap.alert_xml(warning, number, geometry, sender=_sender(request), link=link, replay=replay)
    return tagged_body(request, body, cap.CAP_TYPE)
