"""The rain at a region's places as it lies in Redis. This is part of the stored format.

`raincast:region:NAME:watch:rain` is a hash with a chunk for every six hours, under the chunk's number. A
period belongs to the chunk in which it ends. The field `outlines` names the places that are being added to.

A chunk is a `PlaceRain` under zstd: the numbers of places and of periods, the outlines, the periods, and then
the rates and the covered shares as byte planes.
"""

import asyncio
import struct
from collections.abc import Sequence
from itertools import accumulate, compress, pairwise
from typing import NamedTuple

import numpy as np
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from raincast_service import tiles
from raincast_service.store.regions import key
from raincast_service.warnings.rules.place_rain import KEPT_SECONDS, PERIOD, PlaceRain

CHUNK_SECONDS = 6 * 3600
RATE_STEPS, SHARE_STEPS = 1000, 10_000  # whole numbers for each mm/h, and for full coverage
OUTLINES = "outlines"
_OUTLINE_BYTES = 8
_HEADER = struct.Struct("<II")


class Update(NamedTuple):
    rain: PlaceRain  # with all that the chunks from `since` to `until` hold
    since: int
    until: int
    followed: Sequence[str]
    expired: list[bytes]


def _key(region: str) -> str:
    return key(region, "watch:rain")


def _chunks(since: int, until: int) -> range:
    return range(since // CHUNK_SECONDS, until // CHUNK_SECONDS + 1)


async def read(
    redis: Redis, region: str, since: int, until: int, outlines: Sequence[str] | None = None
) -> PlaceRain:
    """The whole chunks that hold the periods which end between two times, of all places or of some."""
    blobs = await redis.hmget(_key(region), list(map(str, _chunks(since, until))))
    chunks = (_decode(blob) for blob in blobs if blob)
    if outlines is None:
        return PlaceRain.joined(list(chunks))
    return await asyncio.to_thread(
        lambda: PlaceRain.joined([one.of(outlines) for one in chunks]).of(outlines)
    )


async def followed(redis: Redis, region: str) -> set[str]:
    """The outlines that the last update added to."""
    return set(_outlines(await redis.hget(_key(region), OUTLINES) or b""))


async def expired(redis: Redis, region: str, now: int) -> list[bytes]:
    oldest = (now - KEPT_SECONDS) // CHUNK_SECONDS
    return [field for field in await redis.hkeys(_key(region)) if field.isdigit() and int(field) < oldest]


def write(writes: Pipeline, region: str, update: Update) -> None:
    fields = {OUTLINES: bytes.fromhex("".join(update.followed))}
    for number in _chunks(update.since, update.until):
        chunk = update.rain.during(update.rain.periods["end"] // CHUNK_SECONDS == number)
        fields[str(number)] = _encode(chunk.of(list(compress(chunk.outlines, chunk.covered.any(axis=1)))))
    writes.hset(_key(region), mapping=fields).expire(_key(region), KEPT_SECONDS)
    if update.expired:
        writes.hdel(_key(region), *update.expired)


def _encode(rain: PlaceRain) -> bytes:
    rates = np.rint(rain.mm_h * RATE_STEPS).clip(0, 2**31).astype("<u4")
    shares = np.rint(rain.covered * SHARE_STEPS).astype("<u2")
    parts = [_HEADER.pack(*rates.shape), bytes.fromhex("".join(rain.outlines)), rain.periods.tobytes()]
    return tiles.compress(b"".join(parts + [tiles.byte_planes(one).tobytes() for one in (rates, shares)]))


def _decode(blob: bytes) -> PlaceRain:
    data = tiles.decompress(blob)
    places, count = shape = _HEADER.unpack_from(data)
    sizes = (
        _HEADER.size,
        places * _OUTLINE_BYTES,
        count * PERIOD.itemsize,
        places * count * 4,
        places * count * 2,
    )
    outlines, periods, rates, shares = (data[start:end] for start, end in pairwise(accumulate(sizes)))
    return PlaceRain(
        _outlines(outlines),
        np.frombuffer(periods, PERIOD),
        tiles.from_byte_planes(np.frombuffer(rates, np.uint8), "<u4").reshape(shape) / RATE_STEPS,
        tiles.from_byte_planes(np.frombuffer(shares, np.uint8), "<u2").reshape(shape) / SHARE_STEPS,
    )


def _outlines(data: bytes) -> list[str]:
    return data.hex(" ", _OUTLINE_BYTES).split()
