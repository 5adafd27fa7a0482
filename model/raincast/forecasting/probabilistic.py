"""A network's forecast: a distribution per pixel gives the sharp field, the chances and the depths."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from raincast import coarse
from raincast.coarse import Coarse
from raincast.devices import chunk_size
from raincast.distribution import NEVER, Distribution
from raincast.ensemble import Backend, Ensemble, Inputs, Texture, Window, estimate_texture, pieces
from raincast.forecasting import inference, pixels, sharp
from raincast.forecasting.accumulation import expected_depths
from raincast.forecasting.bounds import Bounds
from raincast.forecasting.expectation import HAIL_DBZ
from raincast.forecasting.forecast import Forecast, rate_of
from raincast.forecasting.history import History
from raincast.forecasting.pixels import Piece
from raincast.motion.fields import dilate
from raincast.networks.guided.distribution import CARRIED, COEFFICIENTS, ECHOES, GAINS, SHIFT, STANDING_GAIN
from raincast.networks.guided.features import DBZ_UNIT, TOP_DBZ, fine_fields
from raincast.networks.guided.network import Guided
from raincast.networks.guided.standing import PEAK
from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import NO_ECHO, Field

POSSIBLE = 0.01  # where any echo at all is less likely than this, every chance is given as 0
# Pixels' distributions take 20 bytes each. More than so many are not kept, but worked out for each product.
MAX_KEPT_PIXELS = 10_000_000


class ProbabilisticForecast(Forecast):
    def __init__(self, network: Guided, history: History, steps: int) -> None:
        self._history, self._standing = history, network.config.standing
        self.echoes = ECHOES._replace(min_dbz=history.extremes.min_dbz)
        # Drawing echoes as weak as the scan's fringe would give a halo of drizzle.
        floor_dbz = max(history.extremes.fringe_dbz, self.echoes.min_dbz)
        self._kept: dict[str, list[Piece]] = {}
        self._prepare(*inference.predict(network, history, steps), floor_dbz)
        drawn = self._pieces("drawn")
        fields = self._paint(
            drawn, lambda piece: sharp.draw(piece.distribution, piece.cut, floor_dbz), NO_ECHO
        )
        super().__init__(history, fields)

    def _prepare(self, output: Tensor, now: Tensor, floor_dbz: float) -> None:
        """All that is worked out per cell. Its temporaries are freed before the pixels take their memory."""
        history, shift = self._history, output[None, :, SHIFT]
        # No ceiling passes this, so sums over intensities can end there.
        self._max_dbz = min(max(history.extremes.max_dbz, HAIL_DBZ), TOP_DBZ)
        self._unknown, self._fine = inference.unknown(history, shift), fine_fields(history.newest, now)
        bounds = Bounds(self._fine[:, :1] * DBZ_UNIT, shift)
        intercept, linear, quadratic = output[:, COEFFICIENTS].unbind(1)  # each (steps, y, x)
        echoes = ECHOES._replace(max_dbz=self._max_dbz)
        cells = Distribution(intercept, linear, quadratic, echoes, bounds.ceiling_dbz)
        bounds.constrain(cells)
        cuts = sharp.cuts(cells, history.step_minutes, history.cell_km)

        # Pixels are worked out only in and beside cells that may be wet. Detail can raise a pixel's logit
        # above its cell's by about `lift`, as in a shower that is smaller than its cell.
        lift = output[:, GAINS].abs().sum(1).mul_(output[:, CARRIED])
        lift.addcmul_(output[:, STANDING_GAIN].abs(), history.standing.cells[0, PEAK])
        speck = lift > 0.2
        possible = _beside(
            (cells.logit_at(self.echoes.min_dbz) > math.log(POSSIBLE / (1 - POSSIBLE))) | speck
        )
        possible &= ~self._unknown
        drawn = _beside(cells.logit_at(floor_dbz).add_(lift, alpha=1.5) > cuts) & possible
        self._wanted = {"drawn": drawn, "undrawn": possible & ~drawn}
        self._cells = pixels.table(output, bounds.max_intercept(cells), bounds.ceiling_dbz, cuts)
        self._terms, self._ceiling = torch.stack([linear, quadratic], 1), bounds.ceiling_dbz

    @torch.inference_mode()
    def probability(self, mm_h: float, zr: ZR = MARSHALL_PALMER) -> Field:
        chances = self._paint(
            self._possible(), lambda piece: piece.distribution.logit(mm_h, zr).sigmoid_(), 0
        )
        return self._array(chances)

    @torch.inference_mode()
    def quantile(self, share: float, zr: ZR = MARSHALL_PALMER) -> Field:
        if not 0 < share < 1:
            raise ValueError(f"a quantile lies between 0 and 1, not at {share}")
        rates = self._paint(
            self._possible(), lambda piece: rate_of(piece.distribution.quantile_dbz(share), zr), 0
        )
        return self._array(rates)

    def accumulation(self, zr: ZR = MARSHALL_PALMER) -> Field:
        parts, depths = self.depths(zr), np.empty_like(self.dbz)
        for lead in range(len(depths)):
            depths[lead] = coarse.depth(parts, lead)
        return depths

    @torch.inference_mode()
    def distributions(self) -> Iterator[list[Coarse]]:
        """Per lead, for `Distribution.of`: the intercept per pixel; the other terms and ceiling per cell."""
        shape, cell = self._history.shape, self._history.cell
        parts = map(self._array, (self._intercepts[:, None], self._terms, self._ceiling[:, None]))
        for intercept, *per_cell in zip(*parts, strict=True):
            yield [Coarse.of(intercept, 1, shape), *(Coarse.of(part, cell, shape) for part in per_cell)]

    @torch.inference_mode()
    def depths(self, zr: ZR = MARSHALL_PALMER) -> list[Coarse]:
        """`accumulation` in a fifth of the space, for `coarse.depth` to read."""
        (linear, quadratic), echoes = self._terms.unbind(1), self.echoes._replace(max_dbz=self._max_dbz)
        distribution = Distribution(self._intercepts, linear, quadratic, echoes, self._ceiling)
        return expected_depths(distribution, self._unknown, self._history, zr, standing=self._standing)

    @cached_property
    def texture(self) -> Texture:
        """That of the newest scan, which the members are given."""
        history = self._history
        return estimate_texture(
            list(self.distributions()),
            self.echoes,
            self.persistence(),
            step_minutes=history.step_minutes,
            pixel_km=history.cell_km / history.cell,
            late=history.late,
        )

    def member_pieces(
        self, members: range, seed: int, zr: ZR, *, depths: bool
    ) -> Iterator[tuple[Window, Field]]:
        """The members square by square, each (member, lead, y, x), so that they are never all in memory."""
        history, distributions, scan = self._history, list(self.distributions()), self.persistence()
        backend = _backend(history.newest.device, len(members) * len(self.dbz))
        ensemble = Ensemble(
            shape=history.shape,
            flow=self.extrapolator().flow.numpy(force=True),
            cell=history.cell,
            texture=self.texture,
            step_minutes=history.step_minutes,
            pixel_km=history.cell_km / history.cell,
            leads=len(self.dbz),
            zr=zr,
            late=history.late,
            period_minutes=history.period * history.step_minutes,
            seed=seed,
            backend=backend,
        )
        make = ensemble.depths if depths else ensemble.rates
        for window in pieces(history.shape, backend.piece):
            inputs = Inputs.cut(
                distributions, self.echoes, scan, ensemble.around(window) if depths else window
            )
            yield window, make(inputs, window, members)

    def _members(self, members: range, seed: int, zr: ZR, *, depths: bool) -> Field:
        result = np.empty((len(members), *self.dbz.shape), np.float32)
        for window, piece in self.member_pieces(members, seed, zr, depths=depths):
            result[..., *window] = piece
        return result

    @cached_property
    def _intercepts(self) -> Tensor:
        """(steps, y, x) pixels, with the padding."""
        background, cell = self._background(NEVER), self._history.cell
        return pixels.paint(background, cell, self._possible(), lambda piece: piece.distribution.intercept)

    def _possible(self) -> Iterable[Piece]:
        """Every cell in which rain is possible."""
        return chain.from_iterable(map(self._pieces, self._wanted))

    def _pieces(self, kind: str) -> Iterable[Piece]:
        if kind in self._kept:
            return self._kept[kind]
        cells, history = self._wanted[kind].nonzero(), self._history
        pieces = pixels.refine(self._cells, self._fine, history.standing.detail, cells, self.echoes)
        if len(cells) * history.cell**2 > MAX_KEPT_PIXELS:
            return pieces
        return self._kept.setdefault(kind, list(pieces))

    def _background(self, dry: float) -> Tensor:
        return torch.where(self._unknown, torch.nan, dry)

    def _paint(self, pieces: Iterable[Piece], value: Callable[[Piece], Tensor], dry: float) -> Tensor:
        painted = pixels.paint(self._background(dry), self._history.cell, pieces, value)
        return pixels.cropped(painted, self._history.shape)


def _beside(cells: Tensor) -> Tensor:
    """The True cells and those that touch them."""
    return dilate(cells.view(torch.uint8), 1).view(torch.bool)


def _backend(device: torch.device, fields: int) -> Backend:
    """For so many members times leads. On a CPU numpy is the quicker, and gives the service's very values."""
    usual = Backend()
    if device.type == "cpu":
        return usual
    values = chunk_size(device, on_cpu=usual.values_at_once, bytes_each=48)
    return Backend(torch, device, max(math.isqrt(values // fields) // usual.piece, 1) * usual.piece, values)
