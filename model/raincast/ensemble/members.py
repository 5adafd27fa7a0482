"""The rain rates and depths of members, at any pixels."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from raincast.coarse import Coarse
from raincast.distribution import NEVER, Distribution, EchoRange
from raincast.ensemble.backend import NUMPY, Array, Backend, as_indices, library, take
from raincast.ensemble.noise import BLOCK, Indices, Noise, logit, pixels_of
from raincast.ensemble.spectrum import Spectrum, Texture
from raincast.rainfall import ZR
from raincast.scans import Field
from raincast.swath import FINEST_PIXELS, substeps

Window = tuple[slice, slice]  # rows and columns of the grid, each with a start and a stop
Pixels = tuple[Indices, Indices]  # the row and the column of each


class Inputs(NamedTuple):
    """What members are drawn from, in one window of the grid."""

    window: Window
    distribution: Distribution  # of (lead, y, x) arrays
    scan: Field  # the newest, (y, x) dBZ

    @classmethod
    def cut(
        cls, distributions: Sequence[Sequence[Coarse]], echoes: EchoRange, scan: Field, window: Window
    ) -> "Inputs":
        """From a whole grid's scan, and its distribution at each lead."""
        leads = [Distribution.of([part.cut(*window) for part in parts], echoes) for parts in distributions]
        return cls(window, Distribution.stack(leads), scan[window])

    def on(self, backend: Backend) -> "Inputs":
        *coefficients, echoes, ceiling = self.distribution
        intercept, linear, quadratic, scan = map(backend.put, (*coefficients, self.scan))
        ceiling = backend.put(np.minimum(ceiling, np.float32(echoes.max_dbz)))
        return Inputs(self.window, Distribution(intercept, linear, quadratic, echoes, ceiling), scan)

    def local(self, rows: Array, cols: Array) -> Pixels:
        """Pixels of the grid as pixels of the window. Those beyond it become the nearest within it."""
        (down, across), (height, width) = self.window, self.scan.shape
        return (rows - down.start).clip(0, height - 1), (cols - across.start).clip(0, width - 1)

    def mark_unknown(self, values: Array, rows: Array, cols: Array) -> Array:
        """Puts NaN into (member, lead, pixel) values where the forecast is unknown."""
        intercept = self.distribution.intercept[:, *self.local(rows, cols)]
        if library(intercept).isnan(intercept).any():
            values += intercept * 0
        return values


class _Table(NamedTuple):
    """The rates in some blocks, and where to find those of some places. Unknown places are dry here."""

    rates: Array  # (member, entry) mm/h
    slots: Array  # (lead, block): the entry of the block's first pixel
    blocks: Array  # (reading, pixel): each place's block
    within: Array  # (reading, pixel): its entry, counted from its block's

    def entries(self, reading: int, pixels: slice = slice(None)) -> Array:
        """(lead, pixel)."""
        return take(self.slots, self.blocks[reading, pixels], 1) + self.within[reading, pixels]


class Ensemble:
    """The members of one forecast. They come in antithetic pairs: 2n + 1 has the noise of 2n, negated."""

    def __init__(
        self,
        *,
        shape: tuple[int, int],
        flow: Field,
        cell: int,
        texture: Texture,
        step_minutes: float,
        pixel_km: float,
        leads: int,
        zr: ZR,
        late: int = 0,
        period_minutes: float = 0,
        seed: int = 0,
        backend: Backend = NUMPY,
    ) -> None:
        """`flow` is (2, y, x) cells per step east and south, at every second cell of `cell` pixels.

        `late` counts the steps from the newest scan to the issue time. Fields are means over
        `period_minutes`, or instants if that is 0.
        """
        self._shape, self._flow, self._flow_spacing, self._backend = shape, flow * cell, 2 * cell, backend
        self._leads, self._late, self._zr, self._step_hours = leads, late, zr, step_minutes / 60
        self._spectrum, self._seed = Spectrum(texture, step_minutes, pixel_km), seed
        speed = float(np.abs(self._flow).max())
        self._readings = _readings(speed, period_minutes / step_minutes)
        self._reach = math.ceil(speed * max(abs(reading.travel) for reading in self._readings))

    @cached_property
    def _noise(self) -> Noise:
        """Made once some rain needs it."""
        steps = range(self._late + 1, self._late + self._leads + 1)
        return Noise(self._spectrum, self._flow, self._flow_spacing, steps, self._seed, self._backend)

    def around(self, window: Window) -> Window:
        """The window whose inputs the depths in this one are made from: rain passes through in a step."""
        rows, cols = (
            slice(max(span.start - self._reach, 0), min(span.stop + self._reach, size))
            for span, size in zip(window, self._shape, strict=True)
        )
        return rows, cols

    def rates(self, inputs: Inputs, where: Window | Pixels, members: range) -> Field:
        """mm/h as (member, lead, y, x) in a window, or as (member, lead, pixel). `inputs` must cover them."""
        _require(inputs, _bounds(where))
        return self._collect(self._rates, inputs, where, members)

    def depths(self, inputs: Inputs, where: Window | Pixels, members: range) -> Field:
        """mm in the step up to each lead, shaped like `rates`. `inputs` must cover what is `around`.

        Like the accumulation, they are NaN from a pixel's first unknown lead on.
        """
        _require(inputs, self.around(_bounds(where)))
        depths = self._collect(self._depths, inputs, where, members)
        depths[:, np.logical_or.accumulate(np.isnan(depths[0]))] = np.nan
        return depths

    def _collect(
        self, make: Callable[..., Array], inputs: Inputs, where: Window | Pixels, members: range
    ) -> Field:
        if not members or members.start < 0 or members.step != 1:
            raise ValueError(f"members must be a run of numbers from 0 up, not {members}")
        (rows, cols), backend = where, self._backend
        inputs = inputs.on(backend)

        def at(y: Indices, x: Indices) -> Field:
            values: Field = backend.fetch(make(inputs, members, backend.put(y), backend.put(x)))
            return values

        if not (isinstance(rows, slice) and isinstance(cols, slice)):
            return at(np.asarray(rows), np.asarray(cols))

        def square(piece: Window) -> Field:
            y, x = np.mgrid[piece]
            return at(y.ravel() + rows.start, x.ravel() + cols.start).reshape(len(members), -1, *y.shape)

        shape = rows.stop - rows.start, cols.stop - cols.start
        if max(shape) <= backend.piece:  # which saves a copy
            return square(next(pieces(shape, backend.piece)))
        result = np.empty((len(members), self._leads, *shape), np.float32)
        for piece in pieces(shape, backend.piece):
            result[..., *piece] = square(piece)
        return result

    def _rates(self, inputs: Inputs, members: range, rows: Array, cols: Array) -> Array:
        table = self._draw(inputs, members, rows[None], cols[None])
        return inputs.mark_unknown(take(table.rates, table.entries(0), 1), rows, cols)

    def _depths(self, inputs: Inputs, members: range, rows: Array, cols: Array) -> Array:
        backend, xp = self._backend, self._backend.xp
        east, south = backend.put(self._flow)[:, rows // self._flow_spacing, cols // self._flow_spacing]
        travel = backend.put(np.array([[reading.travel] for reading in self._readings], np.float32))
        path_rows, path_cols = (
            (place + as_indices((travel * speed).round())).clip(0, size - 1)
            for place, speed, size in zip((rows, cols), (south, east), self._shape, strict=True)
        )
        table = self._draw(inputs, members, path_rows, path_cols)
        rates = table.rates.T.ravel().reshape(-1, len(members))  # so that one look-up fetches every member
        dbz = inputs.scan[inputs.local(path_rows, path_cols)][..., None]
        scans = xp.exp(self._zr.log_rate(dbz)) * (dbz >= self._zr.floor_dbz)
        observed = ~xp.isnan(scans) & (self._late == 0)
        depths = backend.zeros(self._leads, len(rows), len(members))
        at_once = max(backend.values_at_once // (self._leads * len(members)), 1)
        for first, (index, reading) in product(range(0, len(rows), at_once), enumerate(self._readings)):
            part = slice(first, first + at_once)
            entries = table.entries(index, part)
            if reading.at_start:
                # A step starts with the lead before it, and the first with the scan. Where there is no scan
                # at the issue time, the same rain at the step's end stands in: that is the next reading.
                terms = take(rates, xp.concatenate([table.entries(index + 1, part)[:1], entries[:-1]]), 0)
                terms[0] = xp.where(observed[index, part], scans[index, part], terms[0])
            else:
                terms = take(rates, entries, 0)
            terms *= reading.weight * self._step_hours
            depths[:, part] += terms
        return inputs.mark_unknown(xp.moveaxis(depths, 2, 0), rows, cols)

    def _draw(self, inputs: Inputs, members: range, rows: Array, cols: Array) -> _Table:
        """The rates at (reading, pixel) places. Only the blocks in which rain is possible are drawn."""
        # Number the blocks that hold the places.
        backend, xp = self._backend, self._backend.xp
        top, left = rows.min() // BLOCK, cols.min() // BLOCK
        across = cols.max() // BLOCK - left + 1
        blocks = (rows // BLOCK - top) * across + cols // BLOCK - left
        (needed,) = xp.where(xp.bincount(blocks.ravel()))
        block_rows, block_cols = needed // across + top, needed % across + left

        # Find the leads at which each may be wet.
        (y, x), (height, width) = inputs.local(*pixels_of(block_rows, block_cols)), inputs.scan.shape
        pixels = y * width + x
        possible = take(inputs.distribution.intercept.reshape(self._leads, -1), pixels, 1) > NEVER / 2
        leads, wet = xp.where(possible.any((1, 2)))
        # The last slot is the dry one.
        slots = xp.full((self._leads, int(needed[-1]) + 1), len(wet), device=backend.device)
        slots[leads, needed[wet]] = backend.arange(len(wet))

        draws = range(members.start // 2, (members.stop + 1) // 2)
        wanted = slice(members.start % 2, members.start % 2 + len(members))
        table = backend.zeros(len(members), BLOCK, BLOCK, len(wet) + 1)
        parts = self._noise.blocks(draws, leads, block_rows[wet], block_cols[wet]) if len(wet) else ()
        for part, noise in parts:
            distribution = inputs.distribution.take(pixels[..., wet[part]] + leads[part] * height * width)
            table[..., :-1][..., part] = _rain_rates(distribution, logit(noise), self._zr)[wanted]

        within = (rows % BLOCK * BLOCK + cols % BLOCK) * (len(wet) + 1)
        return _Table(table.reshape(len(members), -1), slots, blocks, within)


def pieces(shape: Sequence[int], side: int = NUMPY.piece) -> Iterator[Window]:
    """Squares that cover a grid."""
    rows, cols = ([slice(at, min(at + side, size)) for at in range(0, size, side)] for size in shape)
    return product(rows, cols)


def _rain_rates(distribution: Distribution, logits: Array, zr: ZR) -> Array:
    """The mm/h of two members for each draw of (draw, ...) logistic noise; 0 where nothing is known.

    This is `zr.rain_rate(distribution.dbz_at(logits))`, in place. Most of a member's cost is here.
    """
    xp, (intercept, linear, quadratic, (unit, min_dbz, _), ceiling) = library(logits), distribution
    intercept = xp.where(xp.isnan(intercept), NEVER, intercept)
    # The quantile is solved for in units that make it the logarithm of the rate, but for a constant.
    per_db, constant = math.log(10) / (10 * zr.b), math.log(zr.a) / zr.b
    linear, quadratic = linear / (2 * unit * per_db), quadratic / (unit * per_db) ** 2
    logs = xp.empty((len(logits), 2, *intercept.shape), dtype=xp.float32, device=logits.device)
    xp.add(intercept, logits, out=logs[:, 0])
    xp.subtract(intercept, logits, out=logs[:, 1])
    root = logs * quadratic
    root += linear * linear
    xp.sqrt(xp.abs(root, out=root), out=root)  # a negative one belongs to a negative dBZ, which is dry
    root += linear
    logs /= root
    xp.minimum(logs, ceiling.clip(max=zr.cap_dbz) * per_db, out=logs)
    wet = logs > max(min_dbz, zr.floor_dbz) * per_db
    logs -= constant
    rates = xp.exp(logs, out=logs)
    rates *= wet
    return rates.reshape(-1, *intercept.shape)


class _Reading(NamedTuple):
    """One term of the mean rate over a step."""

    at_start: bool  # whether it reads the field at the step's start, or that at its end
    travel: float  # steps downwind from the pixel
    weight: float


def _readings(speed: float, period: float) -> list[_Reading]:
    """The terms of `forecasting.forecast.swath`, for rain that moves up to `speed` pixels in a step."""
    shares, readings = substeps(speed / FINEST_PIXELS, period), []
    for share in shares:
        if share < 1:
            readings.append(_Reading(True, -share, (1 - share) / len(shares)))
        readings.append(_Reading(False, 1 - share, min(share, 1) / len(shares)))
    return readings


def _bounds(where: Window | Pixels) -> Window:
    rows, cols = (span if isinstance(span, slice) else slice(span.min(), span.max() + 1) for span in where)
    return rows, cols


def _require(inputs: Inputs, window: Window) -> None:
    for held, needed in zip(inputs.window, window, strict=True):
        if needed.start < held.start or needed.stop > held.stop:
            raise ValueError(f"the inputs cover {inputs.window}, and {window} is needed")
