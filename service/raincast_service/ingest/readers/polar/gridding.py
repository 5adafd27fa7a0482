"""From gates to the pixels of a square grid with the radar in its middle.

A pixel takes the mean rain over its footprint, which is as long and as wide as the pixel, but turned to face
the radar. So small gates are averaged, and a large one fills every pixel under it. Each ray is first summed
over rings of a pixel's width. A footprint's sum is then the difference of two running sums around its ring.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from raincast.georef.axes import Floats
from raincast.rainfall import ZR
from raincast.scans import NO_ECHO, Field
from raincast_service.ingest.beam import ground_km
from raincast_service.ingest.readers.polar.gates import Gates

RINGS = 4  # to a pixel: a footprint's distance is rounded to the nearest ring
TICKS = 36_000  # to a turn: its sides are rounded to the nearest tick
BLIND_KM = 3  # a radar cannot hear echoes from so near, and its first gate stands in for them
GAP_RAYS = 1.75  # rays that lie further apart than so many of their usual steps have a gap between them

Indices = NDArray[np.int32]


class Footprints(NamedTuple):
    """Those of a grid's pixels, from the radar outwards."""

    pixels: NDArray[np.intp]  # in the flattened grid
    rings: Indices
    sides: Indices  # (pixel, 2) ticks: clockwise from the first to the second, which may be across north
    degrees: Floats  # from side to side


def rain_on_grid(
    gates: Gates, elevation: float, side: int, pixel_km: float, reach_km: float, zr: ZR
) -> Field:
    """(y, x) mm/h out to `reach_km`. NaN where under half of a pixel was observed. `side` is even."""
    edges = ground_km(_edges(gates.ranges_km), elevation)
    edges[0] *= edges[0] > BLIND_KM
    edges /= pixel_km
    rings = int(min(reach_km / pixel_km, edges[-1], side / 2) * RINGS) + 1
    along = _along(edges[: np.searchsorted(edges, rings / RINGS + 0.5) + 1], rings)
    widths, around = _around(side, rings, gates.azimuths.tobytes())

    # The rays next to north may lie across it, so they come at both ends.
    dbz = gates.dbz[np.arange(-1, len(gates.dbz) + 1) % len(gates.dbz), : along.shape[1]].T.copy()
    rain, wet = np.zeros(dbz.shape, np.float32), dbz > NO_ECHO
    rain[wet] = zr.rain_rate(dbz[wet])
    running = np.zeros((rings, len(widths) + 1))

    def over_footprints(values: Field) -> Floats:
        """Sums of (gate, ray) values, weighted by pixels along the ray and by degrees across it."""
        np.multiply(along @ values, widths, out=running[:, 1:])
        return around @ np.cumsum(running, axis=1, out=running).ravel()

    footprints, seen = _footprints(side), over_footprints((~np.isnan(dbz)).astype(np.float32))
    seen[seen < 0.499 * footprints.degrees[: len(seen)]] = np.nan
    grid = np.full(side * side, np.nan, np.float32)
    grid[footprints.pixels[: len(seen)]] = over_footprints(rain) / seen
    return grid.reshape(side, side)


@lru_cache(maxsize=2)
def _footprints(side: int) -> Footprints:
    east = np.arange(side) - (side - 1) / 2
    x, y = (axis.ravel() for axis in np.meshgrid(east, -east))
    distance = np.hypot(x, y)
    pixels = np.argsort(distance, kind="stable")[: np.count_nonzero(distance <= side / 2)]
    distance, azimuth = distance[pixels, None], np.arctan2(x[pixels], y[pixels])[:, None]
    sides = np.rint((azimuth + np.array([-0.5, 0.5]) / distance) / (2 * np.pi) * TICKS).astype(np.int32)
    rings = np.rint(distance[:, 0] * RINGS).astype(np.int32)
    return Footprints(pixels, rings, sides % TICKS, np.diff(sides)[:, 0] * (360 / TICKS))


def _edges(middles: Floats) -> Floats:
    """Of the gates along a ray."""
    between = (middles[1:] + middles[:-1]) / 2
    return np.concatenate([[2 * middles[0] - between[0]], between, [2 * middles[-1] - between[-1]]])


def _along(edges: Floats, rings: int) -> csr_array:
    """(ring, gate): the length of each gate that lies in each ring. The gates' edges are in pixels."""
    middles, last = np.arange(rings)[:, None] / RINGS, max(len(edges) - 2, 0)
    first, end = np.searchsorted(edges, middles - 0.5) - 1, np.searchsorted(edges, middles + 0.5)
    gates = first + np.arange((end - first).max())
    held = gates.clip(0, last)
    ends = np.append(edges[1:], edges[-1])
    lengths = np.minimum(ends[held], middles + 0.5) - np.maximum(edges[held], middles - 0.5)
    return _rows((lengths.clip(0) * (gates == held)).astype(np.float32), held, last + 1)


@lru_cache(maxsize=2)  # most radars point their rays the same ways every time
def _around(side: int, rings: int, azimuths: bytes) -> tuple[Floats, csr_array]:
    """The degrees between 0 and 360 that each ray covers, and what takes running sums to pixels' sums."""
    own = np.frombuffer(azimuths)
    middles = np.concatenate([[own[-1] - 360], own, [own[0] + 360]])
    steps, usual = np.diff(middles), np.median(np.diff(own))
    halves = np.where(steps > GAP_RAYS * usual, usual, steps) / 2
    starts = np.clip(middles - np.append(halves[-2], halves), 0, 360)
    widths = np.clip(middles + np.append(halves, halves[1]), 0, 360) - starts

    # For each tick: its ray, and the share of that ray that comes before it.
    ticks = np.arange(TICKS) * (360 / TICKS)
    rays = np.maximum(np.searchsorted(starts, ticks, "right") - 1, 0).astype(np.int32)
    shares = np.clip((ticks - starts[rays]) / np.maximum(widths, 1e-9)[rays], 0, 1)

    footprints, stride = _footprints(side), len(middles) + 1
    count = np.searchsorted(footprints.rings, rings)
    (left, right), ring = footprints.sides[:count].T, footprints.rings[:count] * stride
    start, end, before, after = ring + rays[left], ring + rays[right], shares[left], shares[right]
    # A footprint across north starts later than it ends, and adding the whole ring makes up for that.
    columns = np.stack([start, start + 1, end, end + 1, ring + (stride - 1)], 1)
    weights = np.stack([before - 1, -before, 1 - after, after, left > right], 1)
    return widths, _rows(weights, columns, rings * stride)


def _rows(weights: NDArray[np.floating], columns: NDArray[np.integer], width: int) -> csr_array:
    """A matrix with equally many entries in each row."""
    starts = np.arange(0, weights.size + 1, weights.shape[1], dtype=columns.dtype)
    return csr_array((weights.ravel(), columns.ravel(), starts), (len(weights), width))
