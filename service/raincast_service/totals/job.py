"""Counting the rain that has fallen, into the accumulations that a region's past calls for."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from redis.asyncio.client import Pipeline

from raincast_service import tiles
from raincast_service.forecasting.loaded import Models
from raincast_service.region.state import Region
from raincast_service.store.regions import Store, key
from raincast_service.tiles import layout
from raincast_service.totals import store as totals_store
from raincast_service.totals.depths import step_depth
from raincast_service.totals.rules.accumulations import Accumulation, TimeSpan
from raincast_service.totals.rules.counting import DueStep, Plan

if TYPE_CHECKING:
    import torch

Update = Callable[[Callable[[Region, Pipeline], None]], Awaitable[Region]]
Made = dict[Accumulation, tiles.Tiles]
Scans = dict[int, tiles.Layer]  # by their times


async def count(store: Store, seen: Region, models: Models, update: Update) -> None:
    """Bring the past of `seen` up to its newest scan, there and in the store."""
    while plan := seen.plan_totals():
        made: Made = {}
        for step in plan.steps:
            frames = [*step.scans, *filter(None, step.neighbours)]
            layers = await store.layers(seen, [layout.scan_address(frame) for frame in frames])
            scans = {frame.time: layer for frame, layer in zip(frames, layers, strict=True)}
            made |= await models.run(_step, seen, step, scans, models.default.device)
        for hour, pieces in plan.hours:
            window = TimeSpan(hour.start, hour.end, pieces)
            conversions = seen.totals.conversions(seen.scoring.relation)
            found = await totals_store.read_blobs(store, seen.name, [window], _tile_ids(seen), conversions)
            made |= await models.run(_hour, seen, hour, window, found)
        await update(partial(_record, plan, made))
        plan.apply(seen.totals, list(made))


def _record(plan: Plan, made: Made, region: Region, writes: Pipeline) -> None:
    for accumulation, packed in made.items():
        writes.hset(key(region.name, accumulation.stack), mapping=packed)
    plan.apply(region.totals, list(made))


def _step(region: Region, step: DueStep, scans: Scans, device: torch.device) -> Made:
    zr, pixel_km = region.scoring.zr, region.grid.pixel_km
    depth_mm, accumulation = step_depth(step, lambda time: scans[time].field(), zr, pixel_km, device)
    rain = totals_store.Rain(np.fmax(depth_mm, 0), (~np.isnan(depth_mm)).astype(np.float32))
    windows = (tiles.window_of(tile_id, region.grid.shape) for tile_id in _tile_ids(region))
    rains = (totals_store.Rain(rain.depth_mm[part], rain.covered[part]) for part in windows)
    return _packed(region, accumulation, rains)


def _hour(region: Region, hour: Accumulation, window: TimeSpan, found: list[totals_store.Blobs]) -> Made:
    rains = (
        totals_store.add_up([window], blobs, tiles.window_of(tile_id, region.grid.shape))[0]
        for tile_id, blobs in zip(_tile_ids(region), found, strict=True)
    )
    return _packed(region, hour, rains)


def _packed(region: Region, accumulation: Accumulation, rains: Iterable[totals_store.Rain]) -> Made:
    """From the rain of each tile."""
    packed: tiles.Tiles = {}
    fine = bool(region.frames[-1].period_seconds)
    for tile_id, rain in zip(_tile_ids(region), rains, strict=True):
        packed |= totals_store.encode(rain, tile_id, accumulation.seconds, fine=fine)
    return {accumulation: packed}


def _tile_ids(region: Region) -> list[tiles.TileId]:
    return tiles.covering(tiles.whole(region.grid.shape))
