"""How well a region's forecasts have done."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from raincast.verification import Counts
from raincast_service.api.common import RegionName, not_modified, revalidate, services
from raincast_service.store.records import fingerprint
from raincast_service.store.region import Region
from raincast_service.store.scorecards import Method, Scorecard, add_up

router = APIRouter(tags=["scores"])


class Score(BaseModel):
    method: Method
    threshold_mm_h: float
    lead_minutes: float
    forecasts: int = Field(description="How many forecasts these counts rest on.")
    hits: int
    misses: int
    false_alarms: int
    correct_negatives: int
    csi: float | None
    pod: float | None
    far: float | None = Field(description="False alarm ratio.")
    bias: float | None
    hss: float | None
    unknown_share: float | None = Field(description="Observed pixels with no forecast, which count as dry.")


class ScoresResponse(BaseModel):
    model: str | None
    models: list[str] = Field(description="Every model that has scores under the present settings.")
    issues_skipped: int = Field(description="Scans that never had a forecast of their own.")
    scores: list[Score]


def summarise(region: Region, cards: list[Scorecard], model: str | None) -> ScoresResponse:
    basis = region.basis
    cards = [card for card in cards if card.basis == basis]
    model = model or (region.forecasts[-1].model if region.forecasts else None)
    scores = []
    for lead, tally in add_up(card for card in cards if card.model == model).items():
        for method, rows in tally.counts.items():
            for mm_h, counts in zip(basis.thresholds_mm_h, map(Counts._make, rows), strict=True):
                scores.append(
                    Score(
                        method=method,
                        threshold_mm_h=mm_h,
                        lead_minutes=lead / 60,
                        forecasts=tally.forecasts,
                        **counts._asdict(),
                        **{name: getattr(counts, name) for name in ("csi", "pod", "far", "bias", "hss")},
                        unknown_share=tally.unknown[method] / sum(counts) if sum(counts) else None,
                    )
                )
    return ScoresResponse(
        model=model,
        models=sorted({card.model for card in cards}),
        issues_skipped=region.issues_skipped,
        scores=scores,
    )


@router.get("/v1/regions/{region}/scores", response_model=ScoresResponse)
async def get_scores(
    request: Request,
    region: RegionName,
    model: Annotated[str | None, Query(max_length=200, description="Default: the newest forecast's.")] = None,
) -> Response:
    """Scores per lead time and threshold, for the model and two baselines on the same pixels.

    Counts are summed over every forecast kept, and divided last. Unobserved pixels are left out, and a value
    on a threshold counts as rain. A score is null where it would divide by zero.
    """
    shared = services(request)
    state = (await shared.views.get(region)).region
    etag = f'W/"{fingerprint(state.scores_version, state.basis, model)}"'
    if unchanged := not_modified(request, etag):
        return unchanged
    if (body := shared.scores.get(etag)) is None:
        cards = list((await shared.store.scorecards(region)).values())
        body = shared.scores[etag] = (
            await asyncio.to_thread(summarise, state, cards, model)
        ).model_dump_json()
    return Response(body, headers=revalidate(etag), media_type="application/json")
