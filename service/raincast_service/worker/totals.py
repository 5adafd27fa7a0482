"""Counting the rain that has fallen, into the accumulations that a region's past calls for."""

from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from redis.asyncio.client import Pipeline

from raincast.scans import Field
from raincast_service.region.counting import Plan, Step
from raincast_service.region.past import Accumulation, Window
from raincast_service.region.records import Frame
from raincast_service.region.state import Region
from raincast_service.store import layout, past, tiles
from raincast_service.store.regions import Store, key
from raincast_service.worker.models import Models

if TYPE_CHECKING:
    import torch

Update = Callable[[Callable[[Region, Pipeline], None]], Awaitable[Region]]
Made = dict[Accumulation, tiles.Tiles]
Scans = dict[int, tiles.Layer]  # by their times


async def count(store: Store, seen: Region, models: Models, update: Update) -> None:
    """Bring the past of `seen` up to its newest scan, there and in the store."""
    while plan := seen.plan_past():
        made: Made = {}
        for step in plan.steps:
            frames = [*step.scans, *filter(None, step.neighbours)]
            layers = await store.layers(seen, [layout.scan_address(frame) for frame in frames])
            scans = {frame.time: layer for frame, layer in zip(frames, layers, strict=True)}
            made |= await models.run(_step, seen, step, scans, models.default.device)
        for hour, pieces in plan.hours:
            window = Window(hour.start, hour.end, pieces)
            found = await past.read_blobs(store, seen, [window], _places(seen))
            made |= await models.run(_hour, seen, hour, window, found)
        await update(partial(_record, plan, made))
        plan.apply(seen.past, list(made))


def _record(plan: Plan, made: Made, region: Region, writes: Pipeline) -> None:
    for accumulation, packed in made.items():
        writes.hset(key(region.name, accumulation.stack), mapping=packed)
    plan.apply(region.past, list(made))


def _step(region: Region, step: Step, scans: Scans, device: torch.device) -> Made:
    accumulation, last = step.accumulation, step.scans[-1]
    if accumulation.kind == "total" and last.period_seconds:
        mm_h = region.scoring.zr.rain_rate(scans[last.time].field())
        depth_mm = mm_h * np.float32(last.period_seconds / 3600)
    else:
        depth_mm, accumulation = _between_scans(region, step, scans, device)
    rain = past.Rain(np.fmax(depth_mm, 0), (~np.isnan(depth_mm)).astype(np.float32))
    windows = (tiles.window_of(place, region.grid.shape) for place in _places(region))
    rains = (past.Rain(rain.depth_mm[part], rain.covered[part]) for part in windows)
    return _packed(region, accumulation, rains)


def _between_scans(
    region: Region, step: Step, scans: Scans, device: torch.device
) -> tuple[Field, Accumulation]:
    """A step's depth and record. Where just one of its scans has a hole, the scan beyond stands in."""
    from raincast.forecasting.depth import depth_between

    accumulation, (first, last), (before, after) = step
    dbz = cache(lambda time: scans[time].field())

    def depth(earlier: Frame, later: Frame) -> Field:
        seconds = later.time - earlier.time
        part = (accumulation.start - earlier.time) / seconds, (accumulation.end - earlier.time) / seconds
        # Where the feed has restarted, the scans before say nothing about the later one.
        start = later.restart.hide(dbz(earlier.time)) if later.restart else dbz(earlier.time)
        km, zr = region.grid.pixel_km, region.scoring.zr
        return depth_between(
            start, dbz(later.time), minutes=seconds / 60, pixel_km=km, part=part, zr=zr, device=device
        )

    def bridged(holes: NDArray[np.bool_], earlier: Frame, later: Frame) -> Field:
        if not (holes.any() and np.isfinite(dbz(earlier.time)[holes] + dbz(later.time)[holes]).any()):
            return depth_mm
        return np.where(holes, depth(earlier, later), depth_mm)

    depth_mm = depth(first, last)
    first_unseen, last_unseen = np.isnan(dbz(first.time)), np.isnan(dbz(last.time))
    first_holes, last_holes = first_unseen & ~last_unseen, last_unseen & ~first_unseen
    if before:
        depth_mm = bridged(first_holes, before, last)
    if after:
        depth_mm = bridged(last_holes, first, after)
    name_before, name_after = step.neighbour_names
    used = name_before if first_holes.any() else None, name_after if last_holes.any() else None
    return depth_mm, accumulation.model_copy(update={"neighbours": used})


def _hour(region: Region, hour: Accumulation, window: Window, found: list[past.Blobs]) -> Made:
    rains = (
        past.add_up([window], blobs, tiles.window_of(place, region.grid.shape))[0]
        for place, blobs in zip(_places(region), found, strict=True)
    )
    return _packed(region, hour, rains)


def _packed(region: Region, accumulation: Accumulation, rains: Iterable[past.Rain]) -> Made:
    """From the rain of each tile."""
    packed: tiles.Tiles = {}
    fine = bool(region.frames[-1].period_seconds)
    for place, rain in zip(_places(region), rains, strict=True):
        packed |= past.encode(rain, place, accumulation.seconds, fine=fine)
    return {accumulation: packed}


def _places(region: Region) -> list[tiles.Place]:
    return tiles.places(tiles.whole(region.grid.shape))
