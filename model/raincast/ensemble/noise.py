"""Gaussian noise of unit variance that is correlated in space and time, and can be read anywhere.

It is the sum of three bands of wavelengths. Each band is a small periodic field per lead, which every draw
reads at an offset of its own. The short waves are read at every pixel. The two longer bands are read at the
corners of blocks of 4x4 pixels and interpolated, which is several times quicker.

So that nothing repeats with the fields' period, draws are rotated into each other in pairs, by an angle that
wanders over the grid. A rotation leaves independent normal values independent and normal.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raincast.ensemble.backend import Array, Backend, as_floats, as_indices, library, take, take_from
from raincast.ensemble.spectrum import Spectrum
from raincast.scans import Field

Indices = NDArray[np.intp]

BLOCK = 4  # pixels along a block
SIDE = 128  # samples along a band's field
SPACINGS = (1, 4, 32)  # pixels between each band's samples
CROSSOVERS = (20, 160)  # wavelengths in pixels between the bands: 5 samples of the longer band
GROUP = 10  # draws that are balanced against each other
ANGLE_SPREAD = 2.5  # radians between angles a period apart: enough to leave no correlation
DRIFT_KM = 60.0  # Gaussian sigma of the motion that carries the noise; the flow itself would draw streaks

_FRACTIONS = (np.arange(BLOCK, dtype=np.float32) + 0.5) / BLOCK  # from a block's edge to its pixels' centres
_STRIDE = 2 * SIDE  # fields are stored twice over each way, so that adding an offset needs no wrapping


def logit(noise: Array) -> Array:
    """The logit of the standard normal distribution function, which this cubic gives to 0.00015 in chance."""
    cubic = noise * noise
    cubic *= 0.070566
    cubic += 1.5976
    cubic *= noise
    return cubic


def pixels_of(rows: Array, cols: Array) -> tuple[Array, Array]:
    """The (4, 1, block) rows and (4, block) columns of the pixels in some blocks."""
    within = library(rows).arange(BLOCK, device=rows.device)
    return rows * BLOCK + within[:, None, None], cols * BLOCK + within[:, None]


class Noise:
    def __init__(
        self, spectrum: Spectrum, flow: Field, flow_spacing: int, steps: range, seed: int, backend: Backend
    ) -> None:
        """`flow` is (2, y, x) pixels per step. `steps` counts from the newest scan to each lead."""
        self._seed, self._flow_spacing, self._backend, put = seed, flow_spacing, backend, backend.put
        sigma = DRIFT_KM / spectrum.pixel_km / flow_spacing
        down, across = (_gaussian(size, sigma) for size in flow.shape[1:])
        self._drift = put((down @ flow @ across.T).astype(np.float32))
        # Uneven motion distorts the noise more with every step. Counting from the middle lead halves that.
        self._travel = put(np.arange(len(steps), dtype=np.float32) - len(steps) // 2)

        random = np.random.default_rng([seed, 0])
        bands = [_band(spectrum, band, steps, random) for band in range(len(SPACINGS))]
        short, medium, long = (np.square(band).mean((1, 2)) for band in bands)
        total, corners = short + medium + long, medium + long
        # Interpolation loses variance towards a block's middle, as far as its corners differ.
        down, across = np.array([np.square(np.diff(bands[1], axis=axis)).mean((1, 2)) for axis in (1, 2)])
        between = (_FRACTIONS * (1 - _FRACTIONS))[:, None]
        kept = 1 - ((between * down)[:, None] + between * across) / corners
        self._corner_weights = put(np.sqrt(corners / (total * kept)))  # (4, 4, lead)
        self._bands = [put(np.tile(band / np.sqrt(total)[:, None, None], (2, 2)).ravel()) for band in bands]
        angles = ANGLE_SPREAD * random.standard_normal((SIDE, SIDE), np.float32)
        self._angles = put(np.tile(angles, (2, 2)).ravel())
        self._fractions, self._normal_scores = put(_FRACTIONS), put(_NORMAL_SCORES)

    def blocks(self, draws: range, leads: Array, rows: Array, cols: Array) -> Iterator[tuple[slice, Array]]:
        """The (draw, 4, 4, block) noise of some blocks, a slice of them at a time."""
        groups = range(draws.start // GROUP, (draws.stop - 1) // GROUP + 1)
        skipped = draws.start % 2  # whole pairs are made
        first = draws.start % GROUP - skipped
        paired = slice(first, first + (skipped + len(draws) + 1) // 2 * 2)
        offsets = np.concatenate([self._offsets(group) for group in groups], 1)

        # Neighbouring blocks share corners, and each corner is worked out once.
        xp, top, left = self._backend.xp, int(rows.min()), int(cols.min())
        height, width = int(rows.max()) - top + 2, int(cols.max()) - left + 2
        north_west = (leads * height + rows - top) * width + cols - left
        corners = xp.stack([north_west + apart for apart in (0, 1, width, width + 1)])
        used = xp.bincount(corners.ravel()) > 0  # quicker than sorting them
        (unique,), of_block = xp.where(used), used.cumsum(0).take(corners) - 1
        places = unique // (height * width), unique // width % height + top, unique % width + left
        guides, long_waves = self._corners(self._backend.put(offsets[1:]), *places)
        at_corners = xp.concatenate([guides, long_waves[paired]])

        at_once = max(self._backend.values_at_once // (BLOCK**2 * len(at_corners)), 16)
        for start in range(0, len(leads), at_once):
            part = slice(start, start + at_once)
            values = _interpolate(take(at_corners, of_block[:, part], 1), self._fractions)
            (east, south), angle, noise = as_indices(values[:2].round()), values[2], values[3:]
            y, x = pixels_of(rows[part], cols[part])
            index = _wrap(y - south, x - east) + leads[part] * _STRIDE**2
            short_waves = take_from(self._bands[0], offsets[0, paired].tolist(), index)
            noise *= take(self._corner_weights, leads[part], 2)
            noise += _rotate(short_waves, angle)
            yield part, noise[skipped : skipped + len(draws)]

    def _offsets(self, group: int) -> Indices:
        """(band, draw): where each draw of a group starts in each band's field."""
        y, x = np.random.default_rng([self._seed, 1, group]).integers(0, SIDE, (2, len(SPACINGS), GROUP))
        return y * _STRIDE + x

    def _corners(self, offsets: Array, leads: Array, rows: Array, cols: Array) -> tuple[Array, Array]:
        """(3, corner) shifts east and south and angles for the short waves; (draw, corner) longer waves."""
        y, x = as_floats(BLOCK * rows), as_floats(BLOCK * cols)
        shift = _read(self._drift, self._flow_spacing, y, x)
        shift *= self._travel[leads]
        y, x = y - shift[1], x - shift[0]
        short_angle, medium_angle = (
            _sample(self._angles, SIDE * spacing, 0, y, x) for spacing in SPACINGS[:2]
        )
        medium, long = (
            _sample(field, spacing, starts[:, None] + leads * _STRIDE**2, y, x)
            for field, spacing, starts in zip(self._bands[1:], SPACINGS[1:], offsets, strict=True)
        )
        waves = _balance(_rotate(medium, medium_angle) + long, self._normal_scores)
        return self._backend.xp.concatenate([shift, short_angle[None]]), waves


def _band(spectrum: Spectrum, band: int, steps: range, random: np.random.Generator) -> Field:
    """(lead, y, x): a periodic field of one band's wavelengths.

    Each wave has exactly its share of the power, and a phase that makes a random walk from lead to lead.
    """
    spacing = SPACINGS[band]
    down, across = np.fft.fftfreq(SIDE, spacing)[:, None], np.fft.rfftfreq(SIDE, spacing)
    low_pass: list[Any] = [1, *(1 / (1 + (np.hypot(down, across) * length) ** 6) for length in CROSSOVERS), 0]
    wavenumber = spectrum.texture.wavenumber(down, across)
    power = spectrum.density(wavenumber, np.array(steps)[:, None, None])
    power *= (low_pass[band] - low_pass[band + 1]) * (wavenumber > 0) / spacing**2
    turns = random.standard_normal(power.shape, np.float32)
    turns *= np.sqrt(2 * spectrum.decay(wavenumber))
    turns[0] = random.uniform(0, 2 * np.pi, wavenumber.shape)
    phases = turns.cumsum(0)
    # In the first and last columns of a real field's spectrum, the second half mirrors the first.
    phases[:, : SIDE // 2 : -1, [0, -1]] = -phases[:, 1 : SIDE // 2, [0, -1]]
    waves, amplitudes = np.empty(power.shape, np.complex64), np.sqrt(power, dtype=np.float32)
    waves.real, waves.imag = amplitudes * np.cos(phases), amplitudes * np.sin(phases)
    return np.asarray(np.fft.irfft2(waves), np.float32)


def _normal_scores(size: int = 4096) -> Field:
    """What makes one of `GROUP` normal values normal again, once it is divided by their vector's length.

    The quotient lies between -1 and 1, which the table divides evenly, and has a beta distribution.
    """
    quotients = (np.arange(size) + 0.5) / (size / 2) - 1
    density = (1 - quotients**2) ** ((GROUP - 3) / 2)
    chances = (density.cumsum() - density / 2) / density.sum()
    return np.array([NormalDist().inv_cdf(chance) for chance in chances], np.float32)


_NORMAL_SCORES = _normal_scores()


def _balance(values: Array, normal_scores: Array) -> Array:
    """(draw, place) standard normal values, of which every group has about the same spread everywhere.

    Ten independent draws would be timid in some places and wild in others. That is sampling error, and it
    would show in the ensemble's chances and its mean.
    """
    groups = values.reshape(-1, GROUP, values.shape[1])
    # Python's sum adds in one order, whatever the number of places. Numpy's does not.
    length = library(values).sqrt(sum((groups * groups).swapaxes(0, 1), 1e-20))
    index = (groups / length[:, None] + 1) * (len(normal_scores) / 2)
    return normal_scores.take(as_indices(index.clip(0, len(normal_scores) - 1))).reshape(values.shape)


def _interpolate(corners: Array, fractions: Array) -> Array:
    """(layer, 4, 4, block) pixels from (layer, corner, block): north-west, north-east, then the south."""
    west, east = corners[:, ::2, None], corners[:, 1::2, None]
    edges = west + (east - west) * fractions[:, None]
    north, south = edges[:, :1], edges[:, 1:]
    pixels = (south - north) * fractions[:, None, None]
    pixels += north
    return pixels


def _rotate(draws: Array, angle: Array) -> Array:
    """Turns each pair of (draw, ...) values by an angle, in place."""
    xp = library(angle)
    cos, sin, one, other = xp.cos(angle), xp.sin(angle), draws[::2], draws[1::2]
    from_one, from_other = one * sin, other * sin
    draws *= cos
    one += from_other
    other -= from_one
    return draws


def _wrap(y: Array, x: Array) -> Array:
    """The index of a place in a periodic field. SIDE is a power of 2, so a mask takes the remainder."""
    return (y & (SIDE - 1)) * _STRIDE + (x & (SIDE - 1))


def _sample(fields: Array, spacing: int, starts: Array | int, y: Array, x: Array) -> Array:
    """Periodic fields, which begin at `starts`, at some places: bilinear."""
    top, left, weights = _bilinear(y / spacing, x / spacing)
    index, neighbours = starts + _wrap(top, left), (0, 1, _STRIDE, _STRIDE + 1)
    return sum(fields[apart:].take(index) * weight for apart, weight in zip(neighbours, weights, strict=True))


def _bilinear(y: Array, x: Array) -> tuple[Array, Array, list[Array]]:
    """The sample to the north-west of each place, and the weights of the four around it."""
    top, left = map(library(y).floor, (y, x))
    weights = [down * across for down in (top + 1 - y, y - top) for across in (left + 1 - x, x - left)]
    return as_indices(top), as_indices(left), weights


def _read(fields: Array, spacing: int, y: Array, x: Array) -> Array:
    """(layer, y, x) fields, sampled every `spacing` pixels, at some places. They level off at an edge."""
    layers, height, width = fields.shape
    top, left, weights = _bilinear(y / spacing - 0.5, x / spacing - 0.5)
    rows = [(top + down).clip(0, height - 1) for down in (0, 1)]
    cols = [(left + across).clip(0, width - 1) for across in (0, 1)]
    values = (take(fields.reshape(layers, -1), row * width + col, 1) for row in rows for col in cols)
    return sum(value * weight for value, weight in zip(values, weights, strict=True))


def _gaussian(size: int, sigma: float) -> NDArray[np.float64]:
    """The (size, size) matrix that blurs along one axis."""
    apart = np.arange(size)[:, None] - np.arange(size)
    weights = np.exp(-0.5 * (apart / sigma).clip(-8, 8) ** 2)
    return weights / weights.sum(1, keepdims=True)
