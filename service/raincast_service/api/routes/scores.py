"""How well a region's forecasts have done."""

import asyncio
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from raincast_service.api.common import RegionName, cached, services
from raincast_service.region.records import fingerprint
from raincast_service.region.state import Region
from raincast_service.scoring.replies import (
    Heading,
    ScoresParams,
    ScoresResponse,
    SeriesParams,
    SeriesResponse,
    summarise,
    trace,
)
from raincast_service.scoring.rules import Scorecard
from raincast_service.scoring.store import read_cards

router = APIRouter(tags=["scores"])


async def answer(request: Request, name: str, work: Callable[[Region, list[Scorecard]], Heading]) -> Response:
    shared = services(request)
    region = (await shared.cache.get(name)).region

    async def build() -> bytes:
        cards = list((await read_cards(shared.store, name)).values())
        return (await asyncio.to_thread(work, region, cards)).model_dump_json().encode()

    model = region.forecasts[-1].model if region.forecasts else None
    version = fingerprint(region.scores_version, region.scoring, region.frames[-1:], model)
    return await cached(request, version, build)


@router.get("/v1/regions/{region}/scores", response_model=ScoresResponse)
async def get_scores(
    request: Request, region: RegionName, params: Annotated[ScoresParams, Query()]
) -> Response:
    """Scores per lead time and threshold, for the model and two baselines on the same pixels.

    Counts are summed over the window, and divided last. Unobserved pixels are left out, and a value on a
    threshold counts as rain. A score is null where it would divide by zero.
    """
    return await answer(request, region, lambda state, cards: summarise(state, cards, params))


@router.get("/v1/regions/{region}/scores/series", response_model=SeriesResponse)
async def get_score_series(
    request: Request, region: RegionName, params: Annotated[SeriesParams, Query()]
) -> Response:
    """The scores of one lead time and threshold against time, oldest first. Beyond a day they are daily."""
    return await answer(request, region, lambda state, cards: trace(state, cards, params))
