"""The evaluation as JSON. Its rows have the names of the service's scores."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import product
from typing import Any

from raincast.scores import DepthSums, Sums
from raincast.verification import mean_csi, ratio
from raincast_service.evaluation.accumulator import Accumulator
from raincast_service.evaluation.cases import Replay
from raincast_service.evaluation.measures import BY_THRESHOLD, CATCHMENTS_KM, OF_DEPTHS, OF_FIELDS
from raincast_service.evaluation.outcome import Outcome
from raincast_service.evaluation.report import gauges

Row = dict[str, Any]


def as_json(outcome: Outcome) -> str:
    accumulator, verdict = outcome.accumulator, outcome.verdict
    leads = [
        (
            {"method": label, "step_minutes": step / 60, "lead_minutes": lead, "forecasts": sums.forecasts},
            sums,
        )
        for label in accumulator.labels
        for step in accumulator.steps
        for lead, sums in accumulator.by_lead(label, step).items()
    ]
    document = {
        "raincast": version("raincast"),
        "files": outcome.files,
        "settings": outcome.settings.model_dump(mode="json", exclude_none=True, exclude={"model", "replay"}),
        "verdict": {
            "text": " ".join(outcome.findings),
            **{name: getattr(verdict, name) for name in ("best", "clear", "forecasts", "days", "rainy_days")},
            "margins": [{"over": rival, **margin._asdict()} for rival, margin in verdict.margins.items()],
        },
        "notes": list(outcome.notes()),
        "methods": [
            {
                "method": label,
                "model": nowcaster.name,
                "sources": sources,
                "mean_csi": verdict.mean_csi[label],
            }
            | _of_fields(accumulator.total(label))
            for label, sources, nowcaster in outcome.methods
        ],
        "feeds": [_feed(replay, accumulator) for replay in accumulator.forecasts_by_feed],
        "scores": [
            heading | {"threshold_mm_h": mm_h} | _at_threshold(sums, index)
            for heading, sums in leads
            for index, mm_h in enumerate(accumulator.thresholds_mm_h)
        ],
        "fields": [heading | _of_fields(sums) for heading, sums in leads],
        "accumulations": list(_accumulations(accumulator)),
    }
    if outcome.gauges:
        document["gauges"] = list(map(gauges.as_data, outcome.gauges))
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _feed(replay: Replay, accumulator: Accumulator) -> Row:
    by_method = map(mean_csi, accumulator.counts_by_feed[replay])
    first, last = (f"{datetime.fromtimestamp(end(replay.scans), UTC):%FT%TZ}" for end in (min, max))
    return {
        "first_file": replay.name,
        "grid": replay.grid.describe(),
        "quantity": "reflectivity" if replay.scoring.relation else "rain",
        "first": first,
        "last": last,
        "scans": len(replay.scans),
        "forecasts": accumulator.forecasts_by_feed[replay],
        "mean_csi": dict(zip(accumulator.labels, by_method, strict=True)),
    }


def _of_fields(sums: Sums) -> Row:
    return {measure.key: measure.of(sums, 0) for measure in OF_FIELDS}


def _at_threshold(sums: Sums, index: int) -> Row:
    return {
        **sums.table(index)._asdict(),
        **{measure.key: measure.of(sums, index) for measure in BY_THRESHOLD},
        "reliability": [point._asdict() for point in sums.reliability(index)],
    }


def _accumulations(accumulator: Accumulator) -> Iterator[Row]:
    for label, step in product(accumulator.labels, accumulator.steps):
        for minutes, lead in accumulator.depth_leads(step).items():
            for size, km in enumerate((None, *CATCHMENTS_KM)):
                yield {
                    "method": label,
                    "step_minutes": step / 60,
                    "lead_minutes": minutes,
                    "catchment_km": km,
                    "forecasts": accumulator.depth_forecasts[step, lead],
                } | _of_depths(accumulator.depths(label, step, size)[minutes])


def _of_depths(sums: DepthSums) -> Row:
    return {
        "places": sums.places,
        "members": sums.members,
        "observed_mm": ratio(sums.observed_mm, sums.places),
        **{measure.key: measure.of(sums, 0) for measure in OF_DEPTHS},
        "wet_places": round(sums.ranks.sum()),
        "outside": sums.outside,
        "rank_histogram": sums.rank_histogram,
    }
