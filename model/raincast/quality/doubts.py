"""The blocks in which the radar is not believed. A doubt lasts until the radar disproves it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from raincast.quality.blocks import near, spread, window_sum
from raincast.quality.checks import MAX_SPEED_KM_H, RADAR_KM, STORM_KM
from raincast.quality.summary import Mask

Fault = Literal["empty", "vanished", "nonsense", "frozen", "blind", "clutter", "masked"]
FAULTS: dict[Fault, str] = {
    "empty": "nothing was observed",
    "vanished": "rain vanished faster than weather can",
    "nonsense": "the echoes bear no likeness to those before",
    "frozen": "the picture has stopped changing",
    "blind": "rain keeps ending at the same sharp edge",
    "clutter": "echoes have stayed in place for hours",
    "masked": "the region's mask covers it",
}
CODES = {fault: code for code, fault in enumerate(FAULTS, 1)}  # they are stored; 0 is believed
Codes = NDArray[np.uint8]

# One stray shower beside a dead radar must not end the doubt, so this share of its source has to recover.
RECOVERED_SHARE = 1 / 3


@dataclass
class Doubts:
    """Each field is (block row, block column).

    A doubt's source is where the fault was seen, such as the rain that vanished. The fault may reach much
    further, over ground that merely looks dry, so the doubt covers that ground too.
    """

    codes: Codes
    since: NDArray[np.float64]  # minutes
    source: Mask
    recovered: Mask  # the blocks of a source in which the radar has been seen to work again

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape, np.uint8), np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool))

    def of(self, fault: Fault) -> Mask:
        return self.codes == CODES[fault]

    def begin(self, fault: Fault, area: Mask, source: Mask, since: float) -> None:
        """Blocks that are in doubt already keep their fault."""
        new = area & (self.codes == 0)
        self.codes[new], self.since[new], self.source[new] = CODES[fault], since, source[new]
        self.recovered[new] = False

    def end(self, area: Mask) -> None:
        self.codes[area], self.source[area], self.recovered[area] = 0, False, False

    def widen(
        self, fault: Fault, alive_at: NDArray[np.float64], now: float, steps: int, block_km: float
    ) -> None:
        """Spread a doubt as rain might have, over the blocks that have shown no life since it began."""
        young = self.of(fault) & (now - self.since <= 60 * RADAR_KM / MAX_SPEED_KM_H)
        if young.any():
            since = float(self.since[young].min())
            lifeless = (alive_at < since) & near(young & self.source, round(RADAR_KM / block_km))
            self.begin(fault, spread(young, lifeless, steps), np.zeros_like(young), since)

    def disprove(self, fault: Fault, alive: Mask, block_km: float) -> None:
        """Believe the blocks that are `alive`, and all around a source once enough of it has been."""
        doubted = self.of(fault)
        if not (alive := alive & doubted).any():
            return
        self.recovered |= alive & self.source
        source, storm = doubted & self.source & ~alive, round(STORM_KM / block_km)
        waiting, recovered = window_sum(source, storm), window_sum(self.recovered, storm)
        source &= recovered < RECOVERED_SHARE * (recovered + waiting)
        self.codes[doubted & ~spread(source, doubted & ~alive, round(RADAR_KM / block_km))] = 0
        self.source[doubted] = source[doubted]
        self.recovered &= near(self.source, storm)
