"""Fits the noise's short waves, so that members are as rough as the radar's own scans.

Roughness is the mean squared difference in dBZ between pixels some way apart, per wet pixel. A member has
some from its distribution, which varies from pixel to pixel. The noise has to supply the rest.
"""

import cmath
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from raincast.coarse import Coarse
from raincast.distribution import Distribution, EchoRange
from raincast.ensemble.noise import logit
from raincast.ensemble.spectrum import Array, Spectrum, Texture
from raincast.scans import Field

LEAD = 6  # from 0: at this one the noise supplies most of the roughness, so it shows what is needed
LAGS = (1, 4)  # pixels apart, for `Texture.fine` and `Texture.medium`
WET_DBZ, MAX_DBZ = 14.5, 55.0  # about 0.3 and 100 mm/h: radars differ in what they report beyond these
ROWS = 2  # one in so many of the scan's rows is measured
MIN_PIXELS = 50  # fewer wet pixels say too little, and the texture is the default
SAMPLES = 5000  # pixels of the distribution from which the members' roughness is estimated
TRIALS = np.array([0, 0.01, 0.05, 0.2, 0.6], np.float32)[:, None]  # semivariances: 1 less the correlation
MIN_SEMIVARIANCE = 0.002  # per pixel of lag
MIN_GAIN, MAX_GAIN = -4.0, 3.0  # so that an odd scan cannot make members glassy, or all speckle
MAX_ELONGATION = 3.0
SHARE = 0.88  # of the scan's roughness to aim at: on validation storms, members come out rougher than the fit


def estimate_texture(
    distributions: Sequence[Sequence[Coarse]],
    echoes: EchoRange,
    scan: Field,
    *,
    step_minutes: float,
    pixel_km: float,
    late: int = 0,
) -> Texture:
    """From the distribution at each lead, and the newest (y, x) dBZ scan, which is `late` steps old."""
    lead = min(LEAD, len(distributions) - 1)
    distribution, steps = Distribution.of(distributions[lead], echoes), late + lead + 1
    wet = int(np.count_nonzero(scan[::ROWS] > WET_DBZ))
    possible = np.flatnonzero(distribution.logit_at(WET_DBZ) > -4)  # a chance of 2%
    if min(wet, len(possible)) < MIN_PIXELS:
        return Texture()
    random, scan = np.random.default_rng(0), scan.clip(WET_DBZ, MAX_DBZ)
    pixels = np.unravel_index(random.choice(possible, SAMPLES), scan.shape)
    noise = random.standard_normal((2, SAMPLES), np.float32)
    semivariances = []
    for lag in LAGS:
        observed = SHARE * _squares(scan, [(0, lag), (lag, 0)]).mean() / wet
        needed = np.interp(observed, _roughness(distribution, pixels, noise, lag), TRIALS[:, 0])
        semivariances.append(max(needed, MIN_SEMIVARIANCE * lag))
    return _fit(np.array(semivariances), Spectrum(_anisotropy(scan), step_minutes, pixel_km), steps)


def _squares(scan: Field, lags: list[tuple[int, int]]) -> Array:
    """The sum of squared differences between pixels that lie so far apart, south and east."""
    pairs = ((scan[south:, east:], scan[: len(scan) - south, : scan.shape[1] - east]) for south, east in lags)
    return np.array([np.nansum(np.square(one[::ROWS] - other[::ROWS])) for one, other in pairs], float)


def _anisotropy(scan: Field) -> Texture:
    """The elongation and direction of the rain's features, from how the roughness turns with the compass."""
    straight = _squares(scan, [(0, 7), (7, 0)])  # 7 pixels are as far as 5 along a diagonal
    diagonal = np.concatenate([_squares(field, [(5, 5)]) for field in (scan, scan[::-1])])
    east, south, south_east, north_east = np.log1p([*straight, *diagonal]).tolist()
    # Opposite directions are the same, so the contrast's phase is twice the smoothest direction.
    contrast = complex(south - east, north_east - south_east)
    elongation = min(math.exp(abs(contrast)), MAX_ELONGATION)  # the roughest direction over the smoothest
    return Texture(elongation=elongation, direction=cmath.phase(contrast) / 2)


def _roughness(
    distribution: Distribution, pixels: tuple[NDArray[np.intp], ...], noise: Field, lag: int
) -> Field:
    """That of members whose noise has each of the `TRIALS` at this lag. `noise` is (2, pixel)."""

    def draw(rows: NDArray[np.intp], cols: NDArray[np.intp], values: Field) -> Field:
        return distribution.take(rows * width + cols).dbz_at(logit(values)).clip(WET_DBZ, MAX_DBZ)

    (rows, cols), (height, width) = pixels, distribution.intercept.shape
    south = lag * (np.arange(len(rows)) % 2)  # every other pixel looks south, and the rest east
    correlated = (1 - TRIALS) * noise[0] + np.sqrt(1 - (1 - TRIALS) ** 2) * noise[1]
    here = draw(rows, cols, noise[0])
    there = draw((rows + south).clip(max=height - 1), (cols + lag - south).clip(max=width - 1), correlated)
    return np.nansum(np.square(there - here), 1) / max(int(np.count_nonzero(here > WET_DBZ)), 1)


def _fit(semivariances: Array, spectrum: Spectrum, steps: int) -> Texture:
    """The texture whose noise has these semivariances at the `LAGS`, by iterative scaling."""
    wavenumbers = np.geomspace(1 / 2000, 0.6, 60)  # rings, the last of which reaches the grid's corners
    directions = np.cos(np.linspace(0, np.pi, 32, endpoint=False))
    phases = 2 * np.pi * np.multiply.outer(np.outer(LAGS, wavenumbers), directions)
    of_each_ring = 1 - np.cos(phases).mean(2)  # (lag, ring)
    plain, gains = spectrum.density(wavenumbers, steps) * wavenumbers**2, np.zeros(len(LAGS))
    for _ in range(12):
        variance = plain * Texture(*gains).gain(wavenumbers)
        gains += np.log(semivariances * variance.sum() / (of_each_ring @ variance))
        gains = gains.clip(MIN_GAIN, MAX_GAIN)
    return Texture(*(round(float(value), 2) for value in (*gains, *spectrum.texture[2:])))
