"""A factor or a correction as tiles. This is part of the stored format."""

import hashlib

import numpy as np

from raincast.coarse import Coarse
from raincast.gauges import Correction, Factor
from raincast_service.region.records import Scale
from raincast_service.tiles import Shape, Tiles, coarse, scaled


def pack(field: Factor | Correction) -> tuple[str, Tiles]:
    """Its tiles, and a digest that names them."""
    samples = Coarse.of(field.samples.astype(np.float32), field.spacing, field.shape)
    packed = coarse.encode([(samples, scaled.SMOOTH)], 0)
    return hashlib.sha256(b"".join(packed.values())).hexdigest()[:16], packed


def scale_of(rain_factor: float, factor: Factor | None, shape: Shape) -> tuple[Scale | None, Tiles]:
    """None if it would change nothing."""
    if factor is None or factor.changes_nothing:
        if rain_factor == 1:
            return None, {}
        factor = Factor(np.zeros((1, 1, 1), np.float16), max(shape), shape)
    digest, packed = pack(factor)
    return Scale(rain_factor=rain_factor, digest=digest), packed
