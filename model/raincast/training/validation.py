"""Skill on held-out days, of forecasts made as they are in service."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from raincast.cadence import DAY
from raincast.forecasting import Nowcaster
from raincast.scans import HISTORY, Field, TooFewScans
from raincast.training.crops import LEADS
from raincast.training.dataset import DBZ_OF_BYTE, Run
from raincast.training.process_group import ProcessGroup
from raincast.verification import Truth, margin, mean_csi

SIDE = 384  # pixels, at most


class Validation:
    """A fixed sample of rainy issue times, each cut to a square around its rain, or to `grid`."""

    def __init__(
        self, runs: Sequence[Run], size: int, grid: tuple[int, int] | None, group: ProcessGroup
    ) -> None:
        self._grid, self._group = grid, group
        times = [(run, now) for run in runs for now in np.flatnonzero(run.issue_rain).tolist()]
        weights = np.sqrt([run.rain[now] for run, now in times])
        rng = np.random.default_rng(0)
        chosen = rng.choice(len(times), min(size, len(times)), replace=False, p=weights / weights.sum())
        self._cases = [(run, now, run.rainy_place(now, rng)) for run, now in map(times.__getitem__, chosen)]

    def __len__(self) -> int:
        return len(self._cases)

    def windows(self) -> Iterator[tuple[Run, int, Field]]:
        """This process's share of the cases: the run, the issue time in it, and dBZ before and after."""
        for run, now, place in self._cases[self._group.rank :: self._group.size]:
            rows, cols = self._grid or np.minimum(run.shape, SIDE).tolist()
            times = now + np.arange(1 - HISTORY, LEADS + 1)
            yield run, now, DBZ_OF_BYTE[run.window(times, place - (rows / 2, cols / 2), (rows, cols))]

    def counts(self, nowcaster: Nowcaster) -> NDArray[np.int64]:
        """(day, lead, threshold, 4), of all processes."""
        ours = []
        for run, now, dbz in self.windows():
            with suppress(TooFewScans):
                made = nowcaster.forecast(
                    dbz[:HISTORY], step_minutes=run.step_minutes, pixel_km=run.pixel_km, quality_control=False
                )
                counts = [
                    Truth(scan).count(field) for scan, field in zip(dbz[HISTORY:], made.dbz, strict=True)
                ]
                ours.append((int(run.times[now] // DAY), counts))
        days: dict[int, NDArray[np.int64]] = {}
        for day, counts in chain.from_iterable(self._group.gather(ours)):
            days[day] = np.add(days.get(day, 0), counts)
        return np.array(list(days.values()))

    def csi(self, nowcaster: Nowcaster) -> float:
        return pooled_csi(self.counts(nowcaster))


def pooled_csi(days: NDArray[np.int64]) -> float:
    return (mean_csi(days.sum(0)) if len(days) else None) or 0


def verdict(new: NDArray[np.int64], old: NDArray[np.int64]) -> str:
    """Whether the new or the starting weights are better, by the rule of `raincast evaluate`."""
    improved = pooled_csi(new) >= pooled_csi(old)
    name, lead = ("new", margin(new, old)) if improved else ("starting", margin(old, new))
    finding = f"are ahead, but {lead.doubt}" if lead.doubt else "are better"
    return (
        f"The {name} weights {finding if lead.gain else 'are no better'}: mean CSI {pooled_csi(new):.3f} "
        f"for the new weights and {pooled_csi(old):.3f} for the starting ones. "
        f"The {name} ones are ahead on {lead.days_ahead} of {len(new)} held-out days."
    )
