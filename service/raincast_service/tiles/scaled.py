"""Layers whose rain is multiplied by a region's `Scale` as they are read. Nothing is stored scaled.

The store puts the factor's tile in front of each tile of such a layer, and the codecs here take the two
apart. Scaled rates are still dBZ. The floor and the cap apply before the factor, so `ScoringSettings.zr_for`
gives the relation that reads them.
"""

import math
import struct
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from raincast import ZR
from raincast.distribution import NEVER, Distribution, EchoRange
from raincast.scans import NO_ECHO, Field
from raincast_service import tiles
from raincast_service.region.records import Scale, unbounded
from raincast_service.tiles import Address, Codec, Derived, Packing, coarse, derived

SMOOTH = Packing("<i2", 512)  # of a factor's or a correction's samples, which are whole 512ths already
_LENGTH = struct.Struct("<I")

# The values of a tile, row after row, from its bytes and the factor at each of its pixels.
Make = Callable[[bytes, Field], Field]


def joined(factor_tile: bytes, tile: bytes) -> bytes:
    return _LENGTH.pack(len(factor_tile)) + factor_tile + tile


def factor(scale: Scale) -> Address:
    """The layer of the factor itself."""
    return Address(scale.stack, 0, Derived(tiles.EXACT, partial(_factor, scale.rain_factor)))


def rates(plain: Address, scale: Scale, zr: ZR, packing: Packing) -> Address:
    return _scaled(plain, scale, packing, partial(_dbz, plain.codec, zr))


def depths(plain: Address, scale: Scale) -> Address:
    return _scaled(plain, scale, tiles.DEPTH_MM, partial(_depth, plain.codec))


def chances(laws: Address, scale: Scale, zr: ZR, echoes: EchoRange, mm_h: float) -> Address:
    return _scaled(laws, scale, tiles.CHANCE, partial(_chance, zr, echoes, mm_h))


def certainties(dbz: Address, scale: Scale, zr: ZR, mm_h: float) -> Address:
    """The chances of a model that has no distribution: 1 where its scaled rate reaches `mm_h`."""
    return _scaled(dbz, scale, tiles.CHANCE, partial(_certainty, dbz.codec, zr, mm_h))


def scale_dbz(dbz: Field, zr: ZR, by: Field) -> Field:
    """The dBZ of `by` times the rain."""
    scaled = np.maximum(np.minimum(dbz, zr.cap_dbz) + _decibels(zr, by), NO_ECHO)
    return np.where(dbz < zr.floor_dbz, np.float32(NO_ECHO), scaled)


def probability(stored: Distribution, mm_h: float, zr: ZR, by: Field) -> Field:
    """The chance that `by` times the radar's rate is `mm_h` or more."""
    needed = unbounded(zr).threshold_dbz(mm_h) - _decibels(zr, by)
    dbz = np.maximum(needed, max(zr.floor_dbz, stored.echoes.min_dbz))
    logit = stored.logit_at(dbz)
    logit[((needed > zr.cap_dbz) | (dbz > stored.ceiling_dbz)) & (logit > NEVER)] = NEVER
    return derived.chance_of(logit)


def _scaled(plain: Address, scale: Scale, packing: Packing, make: Make) -> Address:
    return plain._replace(codec=Derived(packing, partial(_read, scale.rain_factor, make)), factor=scale.stack)


def _read(rain_factor: float, make: Make, both: bytes) -> Field:
    end = _LENGTH.size + _LENGTH.unpack_from(both)[0]
    return make(both[end:], _factor(rain_factor, both[_LENGTH.size : end]))


@lru_cache(maxsize=64)
def _factor(rain_factor: float, blob: bytes) -> Field:
    (logarithm,) = coarse.decode(blob)
    return np.exp(logarithm.smooth(0).ravel()) * np.float32(rain_factor)


def _decibels(zr: ZR, by: Field) -> Field:
    return np.log(by) * (10 * zr.b / math.log(10))


def _dbz(codec: Codec, zr: ZR, blob: bytes, by: Field) -> Field:
    return scale_dbz(codec.at(blob, slice(None)), zr, by)


def _depth(codec: Codec, blob: bytes, by: Field) -> Field:
    return codec.at(blob, slice(None)) * by


def _chance(zr: ZR, echoes: EchoRange, mm_h: float, blob: bytes, by: Field) -> Field:
    stored = derived.distribution(blob, echoes)
    return probability(stored, mm_h, zr, by.reshape(stored.intercept.shape))


def _certainty(codec: Codec, zr: ZR, mm_h: float, blob: bytes, by: Field) -> Field:
    dbz = tiles.FORECAST_DBZ.rounded(_dbz(codec, zr, blob, by))
    return unbounded(zr).reaches(dbz, mm_h) + dbz * 0  # keeps the NaN
