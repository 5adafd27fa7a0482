"""A network's forecast: one law per pixel gives the sharp field, the chances and the expected rain."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raincast.forecasting import outlook, sharpen
from raincast.forecasting.forecast import Forecast
from raincast.forecasting.history import History
from raincast.motion.fields import dilate, places
from raincast.networks.guided import Guided
from raincast.networks.law import CellLaws, Law
from raincast.networks.scene import DBZ_UNIT, FLOOR_DBZ, TOP_DBZ, fine_fields
from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import NO_ECHO, Field

# Where any echo at all is less likely than these, no rain is drawn, and every chance is given as 0.
DRAWN, POSSIBLE = 0.15, 0.01
PIXELS_AT_ONCE = 32_768
BIN_DB = 2.5


class Piece(NamedTuple):
    """The law of each pixel, (cells, pixels), in some cells of one step."""

    step: int
    rows: Tensor
    cols: Tensor
    law: Law


class ProbabilisticForecast(Forecast):
    def __init__(self, network: Guided, history: History, steps: int) -> None:
        self._history = history
        self._laws, now = outlook.predict(network, history, steps)
        self._unknown = outlook.unknown(history, self._laws)
        self._fine = fine_fields(history.newest, now)
        cuts = sharpen.Cuts(self._laws.of_cells(), ~self._unknown, history.cell_km)
        fields = self._paint(self._pieces(DRAWN), lambda piece: cuts.field(*piece), NO_ECHO, torch.nan)
        super().__init__(history, fields)

    @torch.inference_mode()
    def probability(self, mm_h: float, zr: ZR = MARSHALL_PALMER) -> Field:
        level = max(zr.threshold_dbz(mm_h), FLOOR_DBZ) / DBZ_UNIT
        chance = self._paint(self._possible, lambda piece: piece.law.logit(level).sigmoid(), 0, torch.nan)
        return self._array(chance)

    def _expected_rates(self, zr: ZR) -> Tensor:
        # Each step up in rate, times the chance of getting that far.
        least = max(zr.floor_dbz, FLOOR_DBZ)
        most = max(least, min(zr.cap_dbz, TOP_DBZ))
        edges = np.linspace(least, most, round((most - least) / BIN_DB) + 2)
        rises = np.diff(zr.rain_rate(edges), prepend=0).tolist()
        levels = (np.append(least, (edges[:-1] + edges[1:]) / 2) / DBZ_UNIT).tolist()

        def expected(piece: Piece) -> Tensor:
            total = torch.zeros_like(piece.law.height)
            for level, rise in zip(levels, rises, strict=True):
                total.add_(piece.law.logit(level).sigmoid_(), alpha=rise)
            return total

        return self._paint(self._possible, expected, 0, 0)

    @cached_property
    def _possible(self) -> list[Piece]:
        return list(self._pieces(POSSIBLE))

    def _pieces(self, chance: float) -> Iterator[Piece]:
        """Full resolution is worked out only in and beside cells with that chance of an echo."""
        laws, cell = self._laws, self._history.cell
        wet = laws.of_cells().logit(FLOOR_DBZ / DBZ_UNIT).sigmoid() > chance
        speck = laws.gains[0].abs().sum(1) * laws.carried[0, :, 0] > 0.05  # a shower smaller than its cell
        wanted = (dilate((wet | speck).float(), 1) > 0) & ~self._unknown
        pixels = _by_cell(places(torch.zeros_like(self._fine[0])), cell).flatten(3)
        for step, cells in enumerate(wanted):
            one = CellLaws(*(field[:, step : step + 1] for field in laws))
            for part in cells.nonzero().split(PIXELS_AT_ONCE // cell**2):
                if len(part):
                    rows, cols = part.unbind(1)
                    law = one.at(pixels[:, rows, cols], self._fine)
                    yield Piece(step, rows, cols, Law(*(field[0, 0] for field in law)))

    def _paint(
        self, pieces: Iterable[Piece], read: Callable[[Piece], Tensor], dry: float, unknown: float
    ) -> Tensor:
        """(step, y, x) fields with what `read` makes of each piece."""
        cell = self._history.cell
        fields = self._fine.new_empty(len(self._unknown), *self._fine.shape[2:])
        background = torch.where(self._unknown, unknown, dry).repeat_interleave(cell, 2)
        fields.unflatten(1, (-1, cell)).copy_(background[:, :, None])
        cells = _by_cell(fields, cell)
        for piece in pieces:
            cells[piece.step, piece.rows, piece.cols] = read(piece).unflatten(1, (cell, cell))
        return self._history.crop(fields).contiguous()


def _by_cell(field: Tensor, cell: int) -> Tensor:
    """A view of (n, y, x) as (n, y / cell, x / cell, cell, cell)."""
    return field.unflatten(2, (-1, cell)).unflatten(1, (-1, cell)).transpose(2, 3)
