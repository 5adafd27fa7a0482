"""A region's score counts, added up over a window or against time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, Field

from raincast.cadence import DAY
from raincast.verification import Counts
from raincast_service.errors import BadRequest
from raincast_service.region.records import utc
from raincast_service.region.state import Region
from raincast_service.scoring.rules import DAYS_KEPT, Method, Scorecard, Tally

SPAN = r"^[1-9][0-9]{0,5}[mhd]$"

Tallies = dict[int, list[tuple[int, Tally]]]  # by lead time, each with the time that it is filed under


class Score(BaseModel):
    method: Method = Field(description="The model, or a baseline that was scored on the same pixels.")
    threshold_mm_h: float = Field(description="The rate from which a pixel counts as rain.")
    lead_minutes: float = Field(description="How far ahead it was forecast.")
    forecasts: int = Field(description="How many forecasts these counts rest on.")
    hits: int = Field(description="Pixels where rain was forecast and fell.")
    misses: int = Field(description="Pixels where rain fell and was not forecast.")
    false_alarms: int = Field(description="Pixels where rain was forecast and did not fall.")
    correct_negatives: int = Field(description="Pixels where rain was not forecast and did not fall.")
    csi: float | None = Field(
        description="Critical success index: hits / (hits + misses + false alarms). 1 is perfect."
    )
    pod: float | None = Field(description="Probability of detection: hits / (hits + misses). 1 is perfect.")
    far: float | None = Field(
        description="False alarm ratio: false alarms / (hits + false alarms). 0 is perfect."
    )
    bias: float | None = Field(description="Frequency bias: forecast over observed rain area. 1 is perfect.")
    hss: float | None = Field(description="Heidke skill score. 1 is perfect, and 0 is no better than chance.")
    brier: float | None = Field(
        description="Mean squared error of the chance; 0 is perfect. A baseline's chance is 0 or 1."
    )
    unknown_share: float | None = Field(description="Observed pixels with no forecast, which count as dry.")


class DatedScore(Score):
    time: datetime = Field(description="When the rain fell, or the start of the interval.")


class Heading(BaseModel):
    model: str | None = Field(description="The model whose scores these are.")
    models: list[str] = Field(description="Every model that has scores under the present settings.")
    since: datetime | None = Field(description="Where the window starts. Null is everything kept.")
    issues_skipped: int = Field(description="Scans that never had a forecast of their own.")


class ScoresResponse(Heading):
    scores: list[Score]


class SeriesResponse(Heading):
    series: list[DatedScore]


class ScoresParams(BaseModel):
    window: str | None = Field(
        None, pattern=SPAN, description="Back from the newest scan: 1h, 1d, 30d. Default: everything kept."
    )
    model: str | None = Field(None, max_length=200, description="Default: the newest forecast's.")


class SeriesParams(ScoresParams):
    threshold_mm_h: float | None = Field(None, allow_inf_nan=False, description="Default: the lowest.")
    lead_minutes: float | None = Field(None, gt=0, le=1440, description="Default: the shortest.")
    interval: str | None = Field(None, pattern=SPAN, description="Add up over 30m, 1h or 1d. Default: none.")


def seconds(span: str) -> int:
    return int(span[:-1]) * {"m": 60, "h": 3600, "d": DAY}[span[-1]]


def select(region: Region, cards: list[Scorecard], params: ScoresParams) -> tuple[Heading, Tallies]:
    scoring = region.scoring
    cards = [card for card in cards if card.scoring == scoring]
    model = params.model or (region.forecasts[-1].model if region.forecasts else None)
    since = None
    if params.window and region.frames:
        span = min(seconds(params.window), (DAYS_KEPT + 1) * DAY)
        since = region.frames[-1].time - span
        # Beyond a day, counts are kept by the day. Within one, an hour holds 12 scans and not 13.
        since = since // DAY * DAY if span > DAY else since + 1
    tallies: Tallies = defaultdict(list)
    for card in cards:
        for lead, tally in card.leads.items():
            if card.model == model and card.verified_at(lead) >= (since or 0):
                tallies[lead].append((card.verified_at(lead), tally))
    heading = Heading(
        model=model,
        models=sorted({card.model for card in cards}),
        since=None if since is None else utc(since),
        issues_skipped=region.issues_skipped,
    )
    return heading, dict(sorted(tallies.items()))


def rows(lead: int, tally: Tally, thresholds: dict[int, float]) -> Iterator[Score]:
    for method, table in tally.counts.items():
        for index, mm_h in thresholds.items():
            counts = Counts(*table[index])
            pixels = sum(counts)
            error = tally.squared_errors[index] if method == "model" else counts.misses + counts.false_alarms
            yield Score(
                method=method,
                threshold_mm_h=mm_h,
                lead_minutes=lead / 60,
                forecasts=tally.forecasts,
                **counts._asdict(),
                **{name: getattr(counts, name) for name in ("csi", "pod", "far", "bias", "hss")},
                brier=error / pixels if pixels else None,
                unknown_share=tally.unknown[method] / pixels if pixels else None,
            )


def summarise(region: Region, cards: list[Scorecard], params: ScoresParams) -> ScoresResponse:
    heading, tallies = select(region, cards, params)
    thresholds = dict(enumerate(region.scoring.thresholds_mm_h))
    scores = [
        row
        for lead, dated in tallies.items()
        for row in rows(lead, Tally.total([tally for _, tally in dated]), thresholds)
    ]
    return ScoresResponse(**heading.model_dump(), scores=scores)


def trace(region: Region, cards: list[Scorecard], params: SeriesParams) -> SeriesResponse:
    heading, tallies = select(region, cards, params)
    thresholds = region.scoring.thresholds_mm_h
    mm_h = thresholds[0] if params.threshold_mm_h is None else params.threshold_mm_h
    if mm_h not in thresholds:
        raise BadRequest(f"threshold_mm_h: got {mm_h:g}; the region has {list(thresholds)}")
    known = {*tallies, *(valid - record.time for record in region.forecasts for valid in record.valid_times)}
    lead = min(known, default=0) if params.lead_minutes is None else round(params.lead_minutes * 60)
    if known and lead not in known:
        raise BadRequest(f"lead_minutes: got {lead / 60:g}; the region has {[s / 60 for s in sorted(known)]}")
    interval = seconds(params.interval) if params.interval else 1
    buckets = defaultdict(list)
    for time, tally in tallies.get(lead, []):
        buckets[time // interval * interval].append(tally)
    series = [
        DatedScore(time=utc(time), **row.model_dump())
        for time in sorted(buckets)
        for row in rows(lead, Tally.total(buckets[time]), {thresholds.index(mm_h): mm_h})
    ]
    return SeriesResponse(**heading.model_dump(), series=series)
