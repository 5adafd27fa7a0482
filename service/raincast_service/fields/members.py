"""A stored forecast's ensemble members. None is stored: any piece is drawn when it is asked for.

They depend on nothing but the stored forecast, so every route and every process gives the same ones.
"""

import asyncio
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from cachetools import LRUCache, cached

from raincast.distribution import Distribution
from raincast.ensemble import Ensemble, Inputs
from raincast.scans import Field
from raincast_service import tiles
from raincast_service.fields.stack import TileStack, read_stack
from raincast_service.fields.zones import Zones
from raincast_service.geo.grid import Floats, Grid
from raincast_service.region.records import ForecastRecord, Variable
from raincast_service.region.state import WHOLE_FORECASTS, NotFound, Region
from raincast_service.store.regions import Store
from raincast_service.tiles import SIDE, Address, Pixels, TileId, Window, derived, layout, scaled
from raincast_service.tiles.unstored import Unstored

ENSEMBLE_LEADS = 120  # a process caches ensembles up to this many leads in all, at 0.8 MB of noise each
VALUES_AT_ONCE = 8_000_000  # members by leads by pixels, which bounds the memory that drawing a tile takes
TILE_BYTES = 64 * 2**20


def has_member_depths(record: ForecastRecord) -> bool:
    """Without a distribution they come from the accumulation, which only the newest forecasts keep."""
    return bool(record.echoes) or record.has_depths


@dataclass(frozen=True)
class Members:
    """The tiles that members are made from, in a part of the grid. It can be sent to another process.

    `where` is a window, for (member, lead, y, x) values, or nearby pixels, for (member, lead, pixel).
    """

    record: ForecastRecord
    grid: Grid
    flow: list[tiles.Layer]  # east and south; none without a distribution
    stack: TileStack  # the layers that `_addresses` lists

    @classmethod
    def of(cls, record: ForecastRecord, grid: Grid, stacks: Unstored) -> Self:
        """From a forecast's packed tiles, with no Redis."""
        flow = list(map(stacks.layer, _flow_addresses(record)))
        addresses, tile_ids = _addresses(record), tiles.covering(tiles.whole(grid.shape))
        held = {tile_id: [stacks.blob(address, tile_id) for address in addresses] for tile_id in tile_ids}
        return cls(record, grid, flow, TileStack(grid.shape, [address.codec for address in addresses], held))

    def rates(self, where: Window | Pixels, members: range) -> Field:
        """mm/h at each lead."""
        if self.record.echoes:
            return self._scaled(
                self._ensemble.rates(self._inputs(tiles.bounds(where)), where, members), where
            )
        dbz = self._stored(where)[: len(self.record.leads)]
        return np.broadcast_to(self.record.zr.rain_rate(dbz), (len(members), *dbz.shape))

    def depths(self, where: Window | Pixels, members: range) -> Field:
        """mm in the step up to each lead. Like the accumulation, they are NaN from an unknown lead on."""
        if not has_member_depths(self.record):
            raise NotFound(f"only the newest {WHOLE_FORECASTS} forecasts of this model keep their depths")
        if self.record.echoes:
            inputs = self._inputs(self._ensemble.around(tiles.bounds(where)))
            return self._scaled(self._ensemble.depths(inputs, where, members), where)
        steps = np.diff(self._stored(where)[len(self.record.leads) :], axis=0, prepend=np.float32(0))
        return np.broadcast_to(steps, (len(members), *steps.shape))

    def chance(self, where: Window | Pixels, mm_h: float) -> Field:
        """The forecast's own chance of `mm_h` or more at each lead, which the members are a sample of."""
        layers, zr = self._stored(where), self.record.scoring.zr
        if self.record.echoes and self.record.scale:
            return tiles.CHANCE.rounded(scaled.probability(self._distribution(layers), mm_h, zr, layers[-1]))
        if self.record.echoes:
            return tiles.CHANCE.rounded(derived.probability(self._distribution(layers), mm_h, zr))
        dbz = layers[: len(self.record.leads)]
        return self.record.zr.reaches(dbz, mm_h) + dbz * 0  # keeps the NaN

    def _scaled(self, drawn: Field, where: Window | Pixels) -> Field:
        if self.record.scale:
            drawn *= self._stored(where)[-1]
        return drawn

    @property
    def _ensemble(self) -> Ensemble:
        return _ensemble(self.record, self.grid, self.flow)[1]

    def _inputs(self, window: Window) -> Inputs:
        layers = self._window(window)
        return Inputs(window, self._distribution(layers), layers[0])

    def _distribution(self, layers: Field) -> Distribution:
        assert self.record.echoes
        terms = layers[1 : 1 + 4 * len(self.record.leads)]
        intercept, linear, quadratic, ceiling = terms.reshape(4, -1, *layers.shape[1:])
        return Distribution(intercept, linear, quadratic, self.record.echoes, ceiling)

    def _stored(self, where: Window | Pixels) -> Field:
        rows, cols = window = tiles.bounds(where)
        if isinstance(where[0], slice) or isinstance(where[1], slice):
            return self._window(window)
        if len(tile_ids := tiles.covering(window)) == 1:  # one tile can be indexed without a copy
            return _tile(self.record, self.stack, tile_ids[0])[:, where[0] % SIDE, where[1] % SIDE]
        return self._window(window)[:, where[0] - rows.start, where[1] - cols.start]

    def _window(self, window: Window) -> Field:
        """(layer, y, x), put together from `_tile`s."""
        rows, cols = window
        layers = None
        for row, col in tiles.covering(window):
            top, left = row * SIDE - rows.start, col * SIDE - cols.start
            tile = _tile(self.record, self.stack, (row, col))[:, max(-top, 0) :, max(-left, 0) :]
            if layers is None:
                layers = np.empty((len(tile), rows.stop - rows.start, cols.stop - cols.start), np.float32)
            target = layers[:, max(top, 0) : top + SIDE, max(left, 0) : left + SIDE]
            target[:] = tile[:, : target.shape[1], : target.shape[2]]
        assert layers is not None
        return layers


async def read_members(
    store: Store, region: Region, record: ForecastRecord, windows: Iterable[Window]
) -> Members:
    """What the members in those windows are made from."""
    flow = []
    if record.echoes:
        with _lock:
            known = _ensembles.get(record.storage)
        flow = known[0] if known else await store.layers(region, _flow_addresses(record))
        windows = map(_ensemble(record, region.grid, flow)[1].around, windows)
    tile_ids = sorted({tile_id for window in windows for tile_id in tiles.covering(window)})
    return Members(record, region.grid, flow, await read_stack(store, region, _addresses(record), tile_ids))


class MeanDepths(NamedTuple):
    depths: Floats  # (catchment, member, lead) mm in each step, over the part that is known; NaN if none is
    covered: Floats  # (catchment, lead): that part's share of the polygon


async def mean_depths(
    store: Store, region: Region, record: ForecastRecord, zones: Zones, count: int
) -> MeanDepths:
    members = await read_members(store, region, record, zones.windows)
    shape = len(zones.catchments), count, len(record.leads)

    def read(_: TileId, pixels: Pixels) -> Field:
        """Laid out pixel by pixel, as `summarise` wants it, which saves a copy."""
        depths = np.empty((len(pixels[0]), *shape[1:]), np.float32)
        at_once = VALUES_AT_ONCE // (len(depths) * len(record.leads))
        for first in range(0, count, at_once):
            some = range(first, min(first + at_once, count))
            depths[:, some.start : some.stop] = np.moveaxis(members.depths(pixels, some), 2, 0)
        return depths.reshape(len(depths), -1).T

    summary = await asyncio.to_thread(zones.summarise, count * len(record.leads), read)
    return MeanDepths(summary.mean.reshape(shape), summary.share.reshape(shape)[:, 0])


def _addresses(record: ForecastRecord) -> list[Address]:
    """The scan, the distributions and any factor, or else the one field and any accumulation."""
    leads = range(len(record.leads))
    if record.echoes:
        # "low" is derived from the distributions, so its address leads to their tiles.
        plain, factor = record.plain, [scaled.factor(record.scale)] if record.scale else []
        laws = (layout.address(plain, "low", lead) for lead in leads)
        return [layout.address(plain, "scan", 0), *laws, *factor]
    variables: list[Variable] = ["dbz", "accumulation"] if record.has_depths else ["dbz"]
    return [layout.address(record, variable, lead) for variable in variables for lead in leads]


def _flow_addresses(record: ForecastRecord) -> list[Address]:
    return [layout.address(record, "flow", axis) for axis in range(2)] if record.echoes else []


_lock = threading.Lock()
_ensembles = LRUCache[str, tuple[list[tiles.Layer], Ensemble, int]](ENSEMBLE_LEADS, lambda held: held[2])


@cached(_ensembles, lambda record, *_: record.storage, _lock)
def _ensemble(
    record: ForecastRecord, grid: Grid, flow: list[tiles.Layer]
) -> tuple[list[tiles.Layer], Ensemble, int]:
    assert record.motion
    ensemble = Ensemble(
        shape=grid.shape,
        flow=np.stack(list(tiles.fields(flow))),
        cell=record.motion.cell,
        texture=record.texture,
        step_minutes=record.step / 60,
        pixel_km=grid.pixel_km,
        leads=len(record.leads),
        zr=record.scoring.zr,
        late=record.motion.late,
        period_minutes=record.period_minutes,
        seed=abs(record.time),  # so that a place does not meet the same sampling error in every forecast
    )
    return flow, ensemble, len(record.leads)


@cached(
    LRUCache(TILE_BYTES, lambda tile: tile.nbytes),
    lambda record, stack, tile_id: (record.storage, record.scale, len(stack.codecs), tile_id),
    _lock,
)
def _tile(record: ForecastRecord, stack: TileStack, tile_id: TileId) -> Field:
    """(layer, y, x). With distributions: the scan, their four arrays at every lead, and any factor."""
    if not record.echoes:
        return stack.tile(tile_id)
    scan, *blobs = stack.blobs[tile_id]
    leads = [derived.distribution(blob, record.echoes) for blob in blobs[: len(record.leads)]]
    layers = np.empty((1 + 4 * len(leads) + bool(record.scale), *leads[0].intercept.shape), np.float32)
    if record.scale:
        layers[-1] = stack.codecs[-1].decode(blobs[-1]).reshape(layers.shape[1:])
    layers[0] = tiles.EXACT.decode(scan).reshape(layers.shape[1:])
    for lead, one in enumerate(leads):
        for term, values in enumerate((one.intercept, one.linear, one.quadratic, one.ceiling_dbz)):
            layers[1 + term * len(leads) + lead] = values
    return layers
