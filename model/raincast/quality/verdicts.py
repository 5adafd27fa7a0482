"""Judging a feed's scans in order, each against the last that was believed."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from raincast.quality.checks import TRACE, Change
from raincast.quality.summary import Mask, Summary

Fault = Literal["empty", "vanished", "nonsense", "frozen"]
FAULTS: dict[Fault, str] = {
    "empty": "nothing was observed",
    "vanished": "rain vanished faster than weather can",
    "nonsense": "the echoes bear no likeness to the scan before",
    "frozen": "the picture has stopped changing",
}

MAX_FAULTY_SCANS = 3  # in a row; a change that lasts longer is believed
MAX_GAP_MINUTES = 60  # after longer, the weather can be anything
STUCK_MINUTES = 10  # a composite may repeat one radar's picture for less, while it waits for the next


class Verdict(NamedTuple):
    """Masks are (block row, block column), and None where they would be all False."""

    fault: Fault | None = None
    rejected: Mask | None = None  # the blocks that cannot be believed
    restart: Mask | None = None  # the blocks in which earlier scans say nothing about what comes next

    @property
    def missing(self) -> bool:
        """Whether nothing of the scan is left."""
        return self.rejected is not None and bool(self.rejected.all())


def judge(scans: Sequence[Summary], minutes: Sequence[float], block_km: float) -> list[Verdict]:
    """A verdict for each of a feed's scans, oldest first, whose times are `minutes` on any clock.

    A later scan can change the verdicts on those before it.
    """
    verdicts: list[Verdict] = []
    changed = None
    while (first := len(verdicts)) < len(scans):
        (opening, *rest), ended = _Spell(scans, minutes, block_km).verdicts(first)
        verdicts += [opening._replace(restart=changed), *rest]
        changed = ended
    return verdicts


class _Spell:
    """The scans from one that is taken on trust, up to a change that lasts."""

    def __init__(self, scans: Sequence[Summary], minutes: Sequence[float], block_km: float) -> None:
        self._scans, self._minutes, self._km = scans, minutes, block_km
        self._everywhere = np.ones(scans[0].rain.shape, bool)

    def verdicts(self, first: int) -> tuple[list[Verdict], Mask | None]:
        """Those of the spell that starts at scan `first`, and the blocks whose change ends it."""
        verdicts: dict[int, Verdict] = {}
        observed: list[int] = []  # the scans that are not empty
        faulty: list[int] = []  # those since the last that was believed whole
        copies: list[int] | None = []  # of the first picture: believed, unless the feed goes on to change
        believed, since = self._scans[first], self._minutes[first]
        frozen = Verdict("frozen", self._everywhere)
        for index in range(first, len(self._scans)):
            scan, now, verdict = self._scans[index], self._minutes[index], Verdict()
            if np.isnan(scan.rain).all():
                verdicts[index] = Verdict("empty", self._everywhere)
                continue
            change = Change(believed, scan, now - since, self._km)
            if not observed or now - self._minutes[observed[-1]] > MAX_GAP_MINUTES:
                pass  # there is nothing to compare it with
            elif (last := verdicts[observed[-1]]).fault and self._since(observed[-1], index).repeated():
                verdict = last if last.missing else frozen
            elif change.repeated():
                verdict, copies = (frozen, None) if copies is None else (verdict, [*copies, index])
            elif not faulty and change.reversed().noisy().mean() > 0.25:
                return list(verdicts.values()), self._everywhere  # it is the scan before that is noise
            else:
                # A feed that thaws makes up for lost time in one jump, in which rain moves but is not lost.
                thawed = copies and np.nansum(scan.rain) > 0.8 * np.nansum(believed.rain)
                verdict = self._check(self._since(observed[0], index) if thawed else change, last, scan)
                if not verdict.fault:
                    verdicts |= dict.fromkeys(copies or (), frozen)
                    if len(copies or ()) > MAX_FAULTY_SCANS:
                        return list(verdicts.values()), self._everywhere
                    verdicts |= (stuck := self._stuck(observed, index, verdicts))
                    verdict, copies = stuck.get(index, verdict), None
            verdicts[index] = verdict
            observed.append(index)
            if verdict.rejected is None:
                believed, since, faulty = scan, now, []
            elif len(faulty) < MAX_FAULTY_SCANS:
                faulty.append(index)
                believed = Summary(*np.where(verdict.rejected, believed, scan))
            else:
                return list(verdicts.values())[: faulty[0] - first], verdicts[faulty[0]].rejected
        return list(verdicts.values()), None

    def _since(self, earlier: int, later: int) -> Change:
        minutes = self._minutes[later] - self._minutes[earlier]
        return Change(self._scans[earlier], self._scans[later], minutes, self._km)

    def _check(self, change: Change, last: Verdict, scan: Summary) -> Verdict:
        if change.emptied():
            return Verdict("vanished", self._everywhere)
        if change.garbled():
            return Verdict("nonsense", self._everywhere)
        nonsense = change.noisy() | change.surged()
        vanished = change.vanished(last.rejected if last.fault == "vanished" else None)
        if (rejected := nonsense | vanished).any():
            # The little rain that is left beside such a fault is more likely a part of it than weather.
            whole = np.nansum(scan.rain[~rejected]) < TRACE * np.nansum(scan.rain[rejected])
            return Verdict("nonsense" if nonsense.any() else "vanished", rejected | whole)
        # Rain from nowhere is a radar that has come back. It is believed, but it did not grow there.
        appeared = change.reversed().vanished()
        return Verdict(restart=appeared if appeared.any() else None)

    def _stuck(self, observed: list[int], index: int, verdicts: dict[int, Verdict]) -> dict[int, Verdict]:
        """New verdicts if one radar of a composite has frozen, where the picture used to change."""
        recent = observed[-2 * STUCK_MINUTES :]
        old = [other for other in recent if self._minutes[index] - self._minutes[other] >= STUCK_MINUTES]
        if len(old) < 2 or not (stuck := self._since(old[-1], index).stuck()).any():
            return {}
        if not (stuck := stuck & ~self._since(old[0], index).stuck()).any():
            return {}
        since = [other for other in recent[len(old) :] if not verdicts[other].fault]
        return dict.fromkeys([*since, index], Verdict("frozen", stuck))


def unusable(verdicts: Sequence[Verdict]) -> list[Mask | None]:
    """For each scan, the blocks that a forecast from the last of them must take as unobserved."""
    masks, superseded = list[Mask | None](), None
    for verdict in reversed(verdicts):
        masks.insert(0, _either(verdict.rejected, superseded))
        superseded = _either(verdict.restart, superseded)
    return masks


def _either(one: Mask | None, other: Mask | None) -> Mask | None:
    return other if one is None else one if other is None else one | other


def may_replace(
    scans: Sequence[Summary], minutes: Sequence[float], block_km: float, index: int, new: Summary
) -> bool:
    """Whether `new` may take the place of the scan at `index`: a correction may, and a fault may not."""
    verdicts, old = judge(scans, minutes, block_km), scans[index]
    verdict = judge([*scans[:index], new, *scans[index + 1 :]], minutes, block_km)[index]
    if (rejected := verdicts[index].rejected) is not None:
        return verdict.rejected is None or bool(verdict.rejected.sum() <= rejected.sum())
    # The first scan of a feed is taken on trust, so the two are also compared with each other.
    change = Change(old, new, 0, block_km)
    if verdict.fault or change.noisy().any() or change.filled():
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
