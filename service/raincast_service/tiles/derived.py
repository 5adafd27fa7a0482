"""Layers that are worked out when they are read, from the distributions and depths that a forecast stores.

Chances, ranges and depths for every pixel would take a worker longer to write than the forecast to make.
"""

from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np

from raincast import ZR, coarse
from raincast.coarse import Coarse
from raincast.distribution import NEVER, Distribution, EchoRange
from raincast.scans import MAX_LEADS, Field
from raincast_service import tiles
from raincast_service.tiles import Derived, Packing
from raincast_service.tiles import coarse as codec

INTERCEPT, TERMS, DEPTH_MM = Packing("<i2", 64), Packing("<i2", 512), Packing("<i4", 4000)
CEILING_DBZ = Packing("<i2", 4)  # ceilings are whole quarters of a dB, so nothing is lost
SLACK = 0.015  # the most that those steps can move a logit, which moves a chance by under 0.004
LOW, HIGH = 0.1, 0.9


def encode_distributions(distributions: Iterable[list[Coarse]]) -> tiles.Tiles:
    """Of `ProbabilisticForecast.distributions`: a layer for each lead."""
    packed: tiles.Tiles = {}
    for lead, parts in enumerate(distributions):
        packed |= codec.encode(list(zip(parts, (INTERCEPT, TERMS, CEILING_DBZ), strict=True)), lead)
    return packed


def encode_depths(parts: list[Coarse]) -> tiles.Tiles:
    """Of `ProbabilisticForecast.depths`: one layer for all leads."""
    return codec.encode([(part, DEPTH_MM) for part in parts], 0)


def chance(echoes: EchoRange, mm_h: float, zr: ZR) -> Derived:
    return Derived(tiles.CHANCE, partial(_chance, echoes, mm_h, zr))


def low(echoes: EchoRange) -> Derived:
    return Derived(tiles.LOW_DBZ, partial(_quantile, echoes, LOW, -SLACK))


def high(echoes: EchoRange) -> Derived:
    return Derived(tiles.HIGH_DBZ, partial(_quantile, echoes, HIGH, SLACK))


def depth(lead: int) -> Derived:
    return Derived(tiles.DEPTH_MM, partial(_depth, lead))


def probability(stored: Distribution, mm_h: float, zr: ZR) -> Field:
    return chance_of(stored.logit(mm_h, zr))


def chance_of(logit: Field) -> Field:
    return np.tanh(logit / 2) / 2 + 0.5  # exp would overflow


def _chance(echoes: EchoRange, mm_h: float, zr: ZR, blob: bytes) -> Field:
    return probability(distribution(blob, echoes), mm_h, zr)


def _quantile(echoes: EchoRange, share: float, slack: float, blob: bytes) -> Field:
    stored = distribution(blob, echoes)
    return stored._replace(intercept=stored.intercept + slack).quantile_dbz(share)


def _depth(lead: int, blob: bytes) -> Field:
    return coarse.depth(_depths(blob), lead)


# Layers that come from one tile are asked for together.
_depths = lru_cache(maxsize=4)(codec.decode)


@lru_cache(maxsize=MAX_LEADS + 8)
def distribution(blob: bytes, echoes: EchoRange) -> Distribution:
    parts = codec.decode(blob)
    if (parts[0].samples > NEVER).any():
        return Distribution.of(parts, echoes)
    intercept = parts[0].smooth(0)  # nothing can fall, whatever the other terms are
    return Distribution(intercept, np.ones_like(intercept), np.ones_like(intercept), echoes)
