"""Scoring the forecasts that a region holds against its scans, and keeping the score history in bounds."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from raincast import cadence
from raincast.cadence import DAY
from raincast.scans import Field
from raincast.verification import Counts, Truth
from raincast_service import tiles
from raincast_service.forecasting.loaded import Models
from raincast_service.region.records import ForecastRecord, Frame, LiveScore, ScoringSettings
from raincast_service.region.state import Region
from raincast_service.scoring.rules import DAYS_KEPT, Method, Scorecard, Tally, add_up, card_time
from raincast_service.scoring.store import read_cards
from raincast_service.store import migrations
from raincast_service.store.regions import Store, key
from raincast_service.tiles import Address, Layer, layout

if TYPE_CHECKING:
    import torch

Changes = dict[str, Scorecard | None]  # None removes a card

LIVE_LEAD_SECONDS = 1800


async def score(store: Store, region: Region, models: Models) -> tuple[Changes, list[LiveScore]]:
    """Bring each held forecast's card up to date with the scans, be they new, late, corrected or blank."""
    cards = await read_cards(store, region.name, (str(record.time) for record in region.forecasts))
    frames = {frame.time: frame for frame in region.frames if not frame.missing}
    changes: Changes = {}
    due: dict[tuple[int, ScoringSettings], list[tuple[ForecastRecord, int, Scorecard]]] = defaultdict(list)
    # Scores compare the radar's forecast with the radar's scans, so no adjustment counts in them.
    for record in (held.plain for held in region.forecasts):
        name = str(record.time)
        card = cards.get(name) or Scorecard(time=record.time, model=record.model, scoring=record.scoring)
        for lead, valid in enumerate(record.valid_times):
            tally = card.leads.get(valid - record.time)
            if tally and tally.scan_time and tally.scan_time < region.frames[0].time - cadence.SAME_SCAN:
                continue  # its scan has left, so the counts are final
            if (time := cadence.nearest(list(frames), valid, record.step)) is None:
                if tally and any(
                    cadence.same_scan(frame.time, tally.scan_time or 0) for frame in region.frames
                ):
                    del card.leads[valid - record.time]  # its scan has turned out to be missing
                    changes[name] = card
            elif not tally or (tally.scan_time, tally.scan_digest) != (time, frames[time].version):
                due[time, record.scoring].append((record, lead, card))
                changes[name] = card

    for (time, scoring), forecasts in due.items():
        truth = await models.run(
            _truth, await store.layer(region, layout.scan_address(frames[time])), scoring
        )
        for record, lead, card in forecasts:
            wanted = [
                layout.address(record, "dbz", lead),
                *(
                    layout.address(record, "probability", lead, index)
                    for index in range(len(scoring.thresholds_mm_h))
                ),
                *_baseline_addresses(record, lead),
            ]
            card.leads[(lead + 1) * record.step] = await models.run(
                _count,
                truth,
                frames[time],
                record,
                lead,
                await store.layers(region, wanted),
                models.default.device,
            )
    held = [card for card in (cards | changes).values() if card]
    return changes, _live(held, region.forecast) if region.forecast else []


def _live(cards: list[Scorecard], record: ForecastRecord) -> list[LiveScore]:
    """At the lowest threshold, and the lead nearest to half an hour."""
    lead = min(
        (valid - record.time for valid in record.valid_times), key=lambda s: abs(s - LIVE_LEAD_SECONDS)
    )
    alike = [card for card in cards if (card.model, card.scoring) == (record.model, record.scoring)]
    tallies = [card.leads[lead] for card in alike if lead in card.leads]
    return [
        LiveScore(method=method, threshold_mm_h=record.scoring.thresholds_mm_h[0], lead_seconds=lead, csi=csi)
        for method, table in (Tally.total(tallies).counts if tallies else {}).items()
        if (csi := Counts(*table[0]).csi) is not None
    ]


def _truth(scan: Layer, scoring: ScoringSettings) -> Truth:
    return Truth(scan.field(), thresholds_mm_h=scoring.thresholds_mm_h, zr=scoring.zr)


def _baseline_addresses(record: ForecastRecord, lead: int) -> list[Address]:
    if record.motion:
        return [
            layout.address(record, "scan", 0),
            layout.address(record, "flow", 0),
            layout.address(record, "flow", 1),
        ]
    return migrations.stored_baselines(record, lead)


def _baselines(
    record: ForecastRecord, lead: int, layers: list[Layer], device: torch.device
) -> dict[Method, Field]:
    """The extrapolation is worked out only now, so that no forecast waits for it."""
    import torch

    from raincast.forecasting.extrapolation import Extrapolator

    scan, *rest = (layer.field() for layer in layers)
    if (motion := record.motion) is None:
        return {"extrapolation": rest[0], "persistence": scan}
    with torch.inference_mode():
        newest, flow = (torch.as_tensor(field, device=device) for field in (scan, np.stack(rest)))
        step = motion.late + lead + 1
        (moved,) = Extrapolator(newest, flow, motion.cell, motion.late).after(range(step, step + 1))
    return {"extrapolation": moved.numpy(force=True), "persistence": scan}


def _count(
    truth: Truth, frame: Frame, record: ForecastRecord, lead: int, layers: list[Layer], device: torch.device
) -> Tally:
    own = 1 + len(record.scoring.thresholds_mm_h)
    chances = tiles.fields(layers[1:own])
    fields: dict[Method, Field] = {
        "model": layers[0].field(),
        **_baselines(record, lead, layers[own:], device),
    }
    return Tally(
        counts={method: truth.count(field).tolist() for method, field in fields.items()},
        unknown={method: truth.unknown(field) for method, field in fields.items()},
        squared_errors=[truth.squared_error(chance, index) for index, chance in enumerate(chances)],
        scan_time=frame.time,
        scan_digest=frame.version,
    )


async def age(store: Store, region: Region) -> Changes:
    """Add the cards whose last lead is more than a day old into their day's, and drop the oldest days."""
    newest = region.frames[-1].time
    reach = max((record.valid_times[-1] - record.time for record in region.forecasts), default=0)
    names = {name.decode() for name in await store.redis.hkeys(key(region.name, "scores"))}
    names -= {str(record.time) for record in region.forecasts}
    expired = {name for name in names if card_time(name) < newest - DAYS_KEPT * DAY}
    final = [name for name in names - expired if ":" not in name and card_time(name) + reach < newest - DAY]

    cards = await read_cards(store, region.name, final)
    days = dict(card.day_card() for card in cards.values())
    days |= await read_cards(store, region.name, days)
    for card in cards.values():
        day = days[card.day_card()[0]]
        day.leads = add_up([day, card])
    return {**dict.fromkeys([*expired, *final]), **days}
