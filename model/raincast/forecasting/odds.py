"""A network's forecast: one law per pixel gives the sharp field, the chances and the expected rain."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.forecasting import outlook, pixels, sharpen
from raincast.forecasting.forecast import Forecast, rate_of
from raincast.forecasting.history import History
from raincast.forecasting.pixels import Piece
from raincast.motion.fields import dilate
from raincast.networks.guided import Guided
from raincast.networks.scene import CELL, DBZ_UNIT, TOP_DBZ, detection_floor, fine_fields
from raincast.rainfall import MARSHALL_PALMER, ZR
from raincast.scans import NO_ECHO, Field

# Where any echo at all is less likely than these, no rain is drawn, and every chance is given as 0.
DRAWN, POSSIBLE = 0.15, 0.01
BIN_DB = 3.0


class ProbabilisticForecast(Forecast):
    def __init__(self, network: Guided, history: History, steps: int) -> None:
        self._history = history
        self._laws, now = outlook.predict(network, history, steps)
        self._unknown = outlook.unknown(history, self._laws.shift)
        self._fine = fine_fields(history.newest, now)
        self._floor_dbz = detection_floor(history.newest).item()
        pieces = self._drawn = self._pieces(self._cells(DRAWN))
        ceiling = sharpen.ceiling(self._fine[:, :1], self._laws.shift)
        fields = sharpen.draw(pieces, sharpen.floor(history.newest), ceiling, history.cell_km)
        super().__init__(history, self._paint(pieces, fields, NO_ECHO))

    @torch.inference_mode()
    def probability(self, mm_h: float, zr: ZR = MARSHALL_PALMER) -> Field:
        level = max(zr.threshold_dbz(mm_h), self._floor_dbz) / DBZ_UNIT
        chances = (piece.law.logit(level).sigmoid_() for piece in self._possible)
        return self._array(self._paint(self._possible, chances, 0))

    @torch.inference_mode()
    def quantile(self, share: float, zr: ZR = MARSHALL_PALMER) -> Field:
        if not 0 < share < 1:
            raise ValueError(f"a quantile lies between 0 and 1, not at {share}")
        levels = (piece.law.level(math.log(1 / share - 1)) * DBZ_UNIT for piece in self._possible)
        rates = (
            rate_of(F.threshold(dbz.clamp_(max=TOP_DBZ), self._floor_dbz, NO_ECHO), zr) for dbz in levels
        )
        return self._array(self._paint(self._possible, rates, 0))

    def _expected_rates(self, zr: ZR) -> Tensor:
        # Each rise in rate, times the chance of getting that far.
        least = max(zr.floor_dbz, self._floor_dbz)
        most = max(least, min(zr.cap_dbz, TOP_DBZ))
        edges = np.linspace(least, most, round((most - least) / BIN_DB) + 2)
        rises = self._fine.new_tensor(np.diff(zr.rain_rate(edges), prepend=0))
        levels = self._fine.new_tensor(np.append(least, (edges[:-1] + edges[1:]) / 2) / DBZ_UNIT)
        chances = (
            piece.law.logit(levels[:, None, None]).clamp_(min=-30).sigmoid_() for piece in self._possible
        )
        rates = (torch.tensordot(rises, chance, 1) for chance in chances)
        return self._paint(self._possible, rates, 0).nan_to_num_(0)

    def _finest_pixels(self, step: int) -> float:
        return min(2 + step, 6) * self._history.cell / CELL  # doubt about their place blurs them

    @cached_property
    def _possible(self) -> list[Piece]:
        return self._drawn + self._pieces(self._cells(POSSIBLE) & ~self._cells(DRAWN))

    def _cells(self, chance: float) -> Tensor:
        """The cells with that chance of an echo, and those beside them."""
        laws = self._laws
        wet = laws.of_cells().logit(self._floor_dbz / DBZ_UNIT).sigmoid() > chance
        speck = laws.gains[0].abs().sum(1) * laws.carried[0, :, 0] > 0.2  # a shower smaller than its cell
        return (dilate((wet | speck).float(), 1) > 0) & ~self._unknown

    def _pieces(self, cells: Tensor) -> list[Piece]:
        return list(pixels.refine(self._laws, self._fine, cells))

    def _paint(self, pieces: list[Piece], values: Iterable[Tensor], dry: float) -> Tensor:
        background = torch.where(self._unknown, torch.nan, dry)
        return self._history.crop(pixels.paint(background, self._history.cell, pieces, values)).contiguous()
