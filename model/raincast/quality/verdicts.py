"""The verdict on each of a feed's scans."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from raincast.quality.blocks import near
from raincast.quality.checks import TRACE, Change
from raincast.quality.doubts import CODES, FAULTS, Codes, Fault
from raincast.quality.memory import Memory, Revision
from raincast.quality.summary import Mask, Summary
from raincast.scans import HISTORY


class Verdict(NamedTuple):
    """Arrays are (block row, block column), and None where they would be all 0."""

    codes: Codes | None = None  # each block's fault
    restart: Mask | None = None  # the blocks in which earlier scans say nothing about what comes next

    @property
    def faults(self) -> dict[Fault, Mask]:
        """The blocks that each fault has."""
        found = {} if self.codes is None else {fault: self.codes == CODES[fault] for fault in FAULTS}
        return {fault: blocks for fault, blocks in found.items() if blocks.any()}

    @property
    def fault(self) -> Fault | None:
        """The one that has most blocks."""
        faults = self.faults
        return max(faults, key=lambda fault: int(faults[fault].sum()), default=None)

    @property
    def rejected(self) -> Mask | None:
        """The blocks that cannot be believed."""
        return None if self.codes is None else self.codes > 0

    @property
    def missing(self) -> bool:
        """Whether nothing of the scan is left."""
        return self.codes is not None and bool(self.codes.all())


class Judge:
    """Judges a feed's scans, oldest first. A later scan can change the verdicts on those before it."""

    def __init__(self, block_km: float, memory: Memory | None = None) -> None:
        """`memory` is that of the scans before these, if there were any."""
        self.memory, self._block_km = deepcopy(memory), block_km
        self.verdicts: list[Verdict] = []
        self._minutes: list[float] = []

    def add(
        self, scan: Summary, minute: float, *, trusted: Collection[Fault] = (), cleaned: Mask | None = None
    ) -> None:
        """`minute` is on any clock. `trusted` are the faults that a person has found to be wrong.

        `cleaned` is `Repairs.learned`: echoes that were just taken out as clutter have not vanished.
        """
        seen, verdict = ~np.isnan(scan.rain), Verdict()
        if not seen.any():
            verdict = Verdict(np.full(seen.shape, CODES["empty"], np.uint8))
        elif self.memory is None:
            self.memory = Memory.of(scan, minute, self._block_km)
        else:
            if cleaned is not None:
                self.memory.believed_at[cleaned] = -np.inf
            revisions, restart = self.memory.follow(scan, minute)
            for revision in revisions:
                self._revise(revision, seen)
            if trusted:
                restart |= self.memory.forget(trusted)
            verdict = Verdict(_observed_part(self.memory.doubts.codes, seen), _or_none(restart))
        self.verdicts.append(verdict)
        self._minutes.append(minute)

    def resume(self, faults: Mapping[Fault, Mask]) -> None:
        """Give the first scan the outages that it is known to have, if no memory tells of them."""
        if self.memory and self.memory.time == self.memory.first_time:
            seen, echoes = ~np.isnan(self.memory.last.rain), self.memory.last.roughness > 0
            for fault in ("vanished", "frozen"):
                if (blocks := faults.get(fault)) is not None:
                    source = echoes if fault == "frozen" else blocks
                    self.memory.doubts.begin(fault, blocks, source, self.memory.time)
            self.verdicts[-1] = Verdict(_observed_part(self.memory.doubts.codes, seen))

    def keep_last(self, count: int) -> None:
        """Let go of the earlier verdicts."""
        del self.verdicts[:-count], self._minutes[:-count]

    def _revise(self, revision: Revision, seen: Mask) -> None:
        since, blocks, fault = revision
        recent = range(len(self.verdicts))[1 - HISTORY :]  # earlier verdicts are final
        for index in (index for index in recent if self._minutes[index] >= since):
            codes, restart = self.verdicts[index]
            codes = np.zeros(seen.shape, np.uint8) if codes is None else codes.copy()
            if fault:
                codes[blocks & (codes == 0)] = CODES[fault]
            else:
                codes[codes == CODES["nonsense"]] = 0
                restart = blocks if self._minutes[index] == since else restart
            self.verdicts[index] = Verdict(_observed_part(codes, seen), restart)


def _observed_part(codes: Codes, seen: Mask) -> Codes | None:
    """Ground beyond coverage has no fault of its own, unless the fault has taken all the rest."""
    if not codes.any() or not codes[seen].any():
        return None
    if codes[seen].all():
        return np.where(codes > 0, codes, codes[seen][0])
    return codes * near(seen, 1)


def _or_none(blocks: Mask) -> Mask | None:
    return blocks if blocks.any() else None


def judge(
    scans: Sequence[Summary], minutes: Sequence[float], block_km: float, memory: Memory | None = None
) -> list[Verdict]:
    """A verdict for each of a feed's scans, oldest first, whose times are `minutes` on any clock."""
    feed = Judge(block_km, memory)
    for scan, minute in zip(scans, minutes, strict=True):
        feed.add(scan, minute)
    return feed.verdicts


def superseded(restarts: Sequence[Mask | None]) -> list[Mask | None]:
    """For each scan, the blocks that a later one's restart makes useless to a forecast."""
    masks: list[Mask | None] = [None]
    for restart in reversed(restarts[1:]):
        masks.insert(0, either(restart, masks[0]))
    return masks


def either(one: Mask | None, other: Mask | None) -> Mask | None:
    return other if one is None else one if other is None else one | other


def may_replace(
    scans: Sequence[Summary],
    minutes: Sequence[float],
    block_km: float,
    index: int,
    new: Summary,
    memory: Memory | None = None,
) -> bool:
    """Whether `new` may take the place of the scan at `index`: a correction may, and a fault may not."""
    verdicts, old = judge(scans, minutes, block_km, memory), scans[index]
    verdict = judge([*scans[:index], new, *scans[index + 1 :]], minutes, block_km, memory)[index]
    old_doubt, new_doubt = (
        0 if one.codes is None else int(np.count_nonzero(one.codes)) for one in (verdicts[index], verdict)
    )
    if verdicts[index].faults.keys() - {"blind"}:
        return new_doubt <= old_doubt
    # The first scan of a feed is taken on trust, so the two are also compared with each other.
    change = Change(old, new, 0, block_km)
    if verdict.faults.keys() - {"blind"} or change.noisy().any() or change.filled():
        return False
    if change.reversed().noisy().any() or change.reversed().filled():
        return True
    if np.isfinite(new.rain).sum() < TRACE * np.isfinite(old.rain).sum():
        return False
    # Rain may be taken out only if it was in no scan around, which is how a false echo looks.
    if np.nansum(new.rain) >= TRACE * np.nansum(old.rain) and not change.vanished().any():
        return True
    around = [other for other in (index - 1, index + 1) if 0 <= other < len(scans)]
    gone = np.nan_to_num(new.rain) < TRACE * old.rain
    left = [np.nansum(scans[other].rain[gone]) for other in around if not verdicts[other].fault]
    return bool(left and max(left) < TRACE * np.nansum(old.rain[gone]))
