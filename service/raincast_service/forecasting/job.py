"""Making one forecast from a region's scans, and packing it for the store."""

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from raincast.ensemble import Texture
from raincast.scans import NO_ECHO, Field
from raincast_service import job_metrics, tiles
from raincast_service.forecasting.models import run_model
from raincast_service.region.records import (
    ForecastRecord,
    LeadSummary,
    Motion,
    Scale,
    ScoringSettings,
    Variable,
    unbounded,
)
from raincast_service.region.state import Region
from raincast_service.tiles import derived, scaled
from raincast_service.tiles.layout import PACKINGS

if TYPE_CHECKING:
    from raincast import Forecast, Nowcaster
    from raincast.forecasting.extrapolation import Extrapolator

Scans = dict[int, tiles.Layer]  # a region's inputs, by time


def forecast_region(nowcaster: Nowcaster, region: Region, step: int, scans: Scans) -> Forecast:
    label, leads = region.settings.model or nowcaster.name, region.settings.leads
    with job_metrics.INFERENCE.time():
        return run_model(
            nowcaster,
            region.inputs(step),
            lambda frame: scans[frame.time].field(),
            grid=region.grid,
            step=step,
            leads=leads,
            label=label,
        )


def make_forecast(
    nowcaster: Nowcaster, region: Region, step: int, scans: Scans, factor: Field | None = None
) -> tuple[ForecastRecord, dict[Variable, tiles.Tiles]]:
    """`factor` is the (y, x) field of the region's scale, if it has one."""
    from raincast.forecasting.probabilistic import ProbabilisticForecast

    forecast, scoring = forecast_region(nowcaster, region, step, scans), region.scoring
    probabilistic = forecast if isinstance(forecast, ProbabilisticForecast) else None
    extrapolator = forecast.extrapolator()
    stacks: dict[Variable, tiles.Tiles] = {
        variable: tiles.encode(layers, PACKINGS[variable])
        for variable, layers in _layers(forecast, extrapolator, scoring, certain=not probabilistic)
    }
    if probabilistic:
        stacks["laws"] = derived.encode_distributions(probabilistic.distributions())
        stacks["depths"] = derived.encode_depths(probabilistic.depths(scoring.zr))
    newest = region.inputs(step)[-1]
    record = ForecastRecord(
        id=region.forecast_id(step, nowcaster.name),
        time=max(scans),
        step=step,
        model=nowcaster.name,
        scoring=scoring,
        frames_used=len(scans),
        made_at=time.time(),
        leads=[_summarise(dbz, scoring, factor) for dbz in forecast.dbz],
        variables=tuple(stacks),
        echoes=probabilistic.echoes if probabilistic else None,
        texture=probabilistic.texture if probabilistic else Texture(),
        period_minutes=((newest and newest.period_seconds) or 0) / 60,
        motion=Motion(shape=extrapolator.flow.shape[1:], cell=extrapolator.cell, late=extrapolator.late),
    )
    return record.with_scale(region.scale, record.leads), stacks


def rescaled(
    record: ForecastRecord, leads: list[tiles.Layer], scale: Scale | None, factor: Field | None
) -> ForecastRecord:
    """A stored forecast with another scale. `leads` are its plain dBZ."""
    return record.with_scale(scale, [_summarise(dbz.field(), record.scoring, factor) for dbz in leads])


def _layers(
    forecast: Forecast, extrapolator: Extrapolator, scoring: ScoringSettings, *, certain: bool
) -> Iterator[tuple[Variable, Iterable[Field]]]:
    """One variable at a time, which bounds the memory."""
    zr = scoring.zr
    yield "dbz", forecast.dbz
    yield "scan", [extrapolator.scan.numpy(force=True)]
    yield "flow", extrapolator.flow.numpy(force=True)
    if certain:
        yield (
            "probability",
            (layer for mm_h in scoring.thresholds_mm_h for layer in forecast.probability(mm_h, zr)),
        )
        yield "accumulation", forecast.accumulation(zr)
        yield "low", map(zr.dbz, forecast.quantile(derived.LOW, zr))
        yield "high", (zr.dbz(zr.rain_rate(PACKINGS["dbz"].rounded(dbz))) for dbz in forecast.dbz)


def _summarise(dbz: Field, scoring: ScoringSettings, factor: Field | None) -> LeadSummary:
    """Figures of the values as they are stored, so that they agree with the download."""
    if not (known := dbz.size - np.count_nonzero(np.isnan(dbz))):
        return LeadSummary(max_mm_h=None, mean_mm_h=None, wet_share=None, unknown_share=1)
    has_echo, zr = dbz > NO_ECHO, scoring.zr
    echoes = PACKINGS["dbz"].rounded(dbz[has_echo])
    if factor is not None:
        echoes, zr = PACKINGS["dbz"].rounded(scaled.scale_dbz(echoes, zr, factor[has_echo])), unbounded(zr)
    rate = zr.rain_rate(echoes)
    return LeadSummary(
        max_mm_h=float(rate.max(initial=0)),
        mean_mm_h=float(rate.sum(dtype=np.float64)) / known,
        wet_share=np.count_nonzero(zr.reaches(echoes, scoring.thresholds_mm_h[0])) / known,
        unknown_share=1 - known / dbz.size,
    )
