"""The rain at a region's watched places, period by period. Times are Unix seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from raincast_service.geo.grid import Floats

KEPT_SECONDS = 30 * 24 * 3600

# A period is one of the feed's steps. It is coarse if it is a whole hour of several steps, which is all that
# a new place can get of the older totals.
PERIOD = np.dtype([("start", "<i8"), ("end", "<i8"), ("coarse", "?")])


@dataclass(frozen=True)
class PlaceRain:
    """A table of places by periods. A place has nothing for a period whose covered share is 0.

    The periods that one place has never overlap. Those of different places may.
    """

    outlines: Sequence[str]  # rain belongs to a geometry, so it outlasts a change of name or of rules
    periods: NDArray[np.void]
    mm_h: Floats  # (place, period): the mean over the part of the place that was observed
    covered: Floats  # (place, period)

    @classmethod
    def joined(cls, tables: Sequence[PlaceRain]) -> PlaceRain:
        """All their places and periods. Where two have a value, the later one's counts."""
        outlines = list(dict.fromkeys(outline for table in tables for outline in table.outlines))
        row_of = {outline: row for row, outline in enumerate(outlines)}
        periods = np.unique(np.concatenate([np.empty(0, PERIOD), *(table.periods for table in tables)]))
        mm_h, covered = np.zeros((2, len(outlines), len(periods)))
        for table in tables:
            rows = np.array([row_of[outline] for outline in table.outlines], int)
            cells, has = np.ix_(rows, np.searchsorted(periods, table.periods)), table.covered > 0
            mm_h[cells] = np.where(has, table.mm_h, mm_h[cells])
            covered[cells] = np.where(has, table.covered, covered[cells])
        return cls(outlines, periods, mm_h, covered)

    def of(self, outlines: Sequence[str]) -> PlaceRain:
        """These places, in this order. One that is not in the table has nothing."""
        row_of = {outline: row for row, outline in enumerate(self.outlines)}
        rows = [row_of.get(outline, -1) for outline in outlines]
        mm_h, covered = (np.pad(values, ((0, 1), (0, 0)))[rows] for values in (self.mm_h, self.covered))
        return PlaceRain(outlines, self.periods, mm_h, covered).during(covered.any(axis=0))

    def during(self, wanted: NDArray[np.bool_]) -> PlaceRain:
        """Only the periods that are flagged."""
        return PlaceRain(self.outlines, self.periods[wanted], self.mm_h[:, wanted], self.covered[:, wanted])

    def with_detail_of(self, old: PlaceRain) -> PlaceRain:
        """Where `old`, of the same places, has the steps of a coarse period, they share its rain.

        So a late reading corrects an old hour of the record, and the record keeps its steps.
        """
        covered, detailed = self.covered.copy(), []
        for number in np.flatnonzero(self.periods["coarse"]):
            start, end, _ = self.periods[number].tolist()
            steps = old.during(
                (old.periods["start"] >= start) & (old.periods["end"] <= end) & ~old.periods["coarse"]
            )
            time_shares = (steps.periods["end"] - steps.periods["start"]) / (end - start)
            seen = steps.covered @ time_shares
            has_steps = (seen > 0) & np.isclose(seen, covered[:, number], atol=0.01)
            # Each place's rain keeps its timing. Where there was none, it is spread over the observed steps.
            timing = np.where((steps.mm_h @ time_shares > 0)[:, None], steps.mm_h, steps.covered > 0)
            mm_h = timing * (self.mm_h[:, number] / (timing @ time_shares).clip(1e-9))[:, None]
            detailed.append(replace(steps, mm_h=mm_h, covered=steps.covered * has_steps[:, None]))
            covered[has_steps, number] = 0
        return (
            PlaceRain.joined([replace(self, covered=covered), *detailed]).of(self.outlines)
            if detailed
            else self
        )

    def rewritten(self, new: PlaceRain, since: int, until: int) -> PlaceRain:
        """With the places of `new` having its rain, and no other, between two times."""
        own = self.of(new.outlines)
        new = new.with_detail_of(own)
        own = own.during((own.periods["start"] < since) | (own.periods["start"] >= until))
        periods = own.periods.copy()
        periods["end"][(periods["start"] < since) & (periods["end"] > since)] = since
        others = self.of(sorted(set(self.outlines) - set(new.outlines)))
        return PlaceRain.joined([replace(own, periods=periods), new, others])
