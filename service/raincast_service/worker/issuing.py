"""Making one forecast from a region's scans, and packing it for the store."""

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from raincast.scans import Field
from raincast_service.store import tiles
from raincast_service.store.records import PACKINGS, Basis, Issue, LeadSummary, Variable
from raincast_service.store.region import Region
from raincast_service.worker import meters

if TYPE_CHECKING:
    from raincast import Forecast, Nowcaster

Scans = dict[int, tiles.Layer]  # a region's inputs, by time


def run_model(nowcaster: "Nowcaster", region: Region, step: int, scans: Scans) -> "Forecast":
    slots = region.inputs(step)
    history = np.full((len(slots), *region.grid.shape), np.nan, np.float32)
    for slot, frame in zip(history, slots, strict=True):
        if frame:
            slot[:] = scans[frame.time].field()
    with meters.INFERENCE.time():
        return nowcaster.forecast(
            history, step_minutes=step / 60, pixel_km=region.grid.pixel_km, leads=region.settings.leads
        )


def make_forecast(
    nowcaster: "Nowcaster", region: Region, step: int, scans: Scans
) -> tuple[Issue, dict[Variable, tiles.Tiles]]:
    forecast, basis = run_model(nowcaster, region, step, scans), region.basis
    zr = basis.zr
    # Functions, so that only one variable is unpacked at a time.
    makers: dict[Variable, Callable[[], Iterable[Field]]] = {
        "dbz": lambda: forecast.dbz,
        "probability": lambda: (
            layer for mm_h in basis.thresholds_mm_h for layer in forecast.probability(mm_h, zr)
        ),
        "extrapolation": lambda: map(basis.levels, forecast.extrapolation()),
        "persistence": lambda: [basis.levels(forecast.persistence())],
        "accumulation": lambda: forecast.accumulation(zr),
        "low": lambda: map(zr.dbz, forecast.quantile(0.1, zr)),
        "high": lambda: map(zr.dbz, forecast.quantile(0.9, zr)),
    }
    stacks = {variable: tiles.encode(make(), PACKINGS[variable]) for variable, make in makers.items()}
    issue = Issue(
        id=region.forecast_id(step, nowcaster.name),
        time=max(scans),
        step=step,
        model=nowcaster.name,
        basis=basis,
        frames_used=len(scans),
        made_at=time.time(),
        leads=[_summarise(dbz, basis) for dbz in forecast.dbz],
    )
    return issue, stacks


def _summarise(dbz: Field, basis: Basis) -> LeadSummary:
    """Figures of the values as they are stored, so that they agree with the download."""
    known = PACKINGS["dbz"].rounded(dbz[~np.isnan(dbz)])
    if not known.size:
        return LeadSummary(max_mm_h=None, mean_mm_h=None, wet_share=None, unknown_share=1)
    rate = basis.zr.rain_rate(known)
    return LeadSummary(
        max_mm_h=float(rate.max()),
        mean_mm_h=float(rate.mean(dtype=np.float64)),
        wet_share=np.count_nonzero(basis.zr.reaches(known, basis.thresholds_mm_h[0])) / known.size,
        unknown_share=1 - known.size / dbz.size,
    )
