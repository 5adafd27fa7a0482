"""A radar's beam: the path that it takes, and which of a volume's sweeps shows the ground best."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from raincast.georef.axes import Floats
from raincast.rainfall import AS_SENT, ZR

# The air bends a beam down a little. It runs straight over an Earth that is 4/3 of the real one's size.
EARTH_KM = 6371 * 4 / 3
CEILING_KM = 4  # above the antenna: a beam that is higher can pass over the rain
# Sweeps at least so many degrees apart are of one volume if they are within so many seconds. Angles that lie
# close are scanned one after the other, and further apart in time they are one sweep, at which the antenna
# has wobbled.
VOLUME_SECONDS = 900
_ONE_VOLUME = ((0.35, VOLUME_SECONDS), (0.15, 100), (0.05, 30))
# The grid does not follow the sweep, because one radar's sweeps differ in range, and a region has one grid.
RANGE_KM, PIXEL_KM = 250.0, 1.0


def uncapped(zr: ZR) -> ZR:
    """For averaging: weak echoes add up and hail stays hail. The floor and the cap apply to the result."""
    return replace(zr, floor_dbz=AS_SENT.floor_dbz, cap_dbz=math.inf)


def ground_km(range_km: ArrayLike, elevation: float) -> Floats:
    """How far from the radar the ground lies below points that are so far along the beam."""
    angle, along = math.radians(elevation), np.asarray(range_km, np.float64)
    return EARTH_KM * np.arctan2(along * math.cos(angle), EARTH_KM + along * math.sin(angle))


def height_km(ground_km: ArrayLike, elevation: float) -> Floats:
    """How far above the antenna the beam passes over ground that is so far away."""
    angle = math.radians(elevation)
    return EARTH_KM * (math.cos(angle) / np.cos(angle + np.asarray(ground_km) / EARTH_KM) - 1)


def reach_km(height_km: float, elevation: float) -> float:
    """How far from the radar the beam has risen to this height above the antenna."""
    angle = math.radians(elevation)
    return EARTH_KM * (math.acos(math.cos(angle) * EARTH_KM / (EARTH_KM + height_km)) - angle)


@dataclass(frozen=True)
class Beam:
    """The lowest sweep of a scan that was made from a radar's own volume."""

    elevation: float  # degrees
    corrected: bool  # the radar has filtered the field for clutter
    site: tuple[float, float] | None  # latitude and longitude
    altitude_km: float  # of the antenna, above the sea
    range_km: float  # over the ground, as far as the scan goes

    def outranks(self, other: Beam, seconds_apart: float) -> bool:
        """Whether both can be of one volume, and this one shows the rain near the ground better."""
        degrees, seconds = abs(self.elevation - other.elevation), abs(seconds_apart)
        if any(degrees >= least and seconds <= most for least, most in _ONE_VOLUME):
            return self.elevation < other.elevation
        return self.corrected and not other.corrected and seconds <= VOLUME_SECONDS


class Timed(Protocol):
    @property
    def time(self) -> int: ...  # Unix seconds

    @property
    def beam(self) -> Beam | None: ...


def is_outranked(beam: Beam | None, time: int, others: Iterable[Timed]) -> bool:
    """Whether one of the same radar's other scans is a better sweep of the same volume."""
    return bool(beam and any(other.beam and other.beam.outranks(beam, other.time - time) for other in others))
