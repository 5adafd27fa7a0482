"""What quality control remembers of a feed, and how each new scan is judged by it. Times are minutes."""

import io
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raincast.quality import edges
from raincast.quality.blocks import Floats, near, or_zero, window_sum
from raincast.quality.checks import MAX_SPEED_KM_H, RADAR_KM, STORM_KM, TRACE, Change
from raincast.quality.doubts import CODES, Doubts, Fault
from raincast.quality.summary import Mask, Summary

Times = NDArray[np.float64]  # one for each block

MAX_GAP_MINUTES = 60  # after longer, the weather can be anything
STUCK_MINUTES = 10  # a composite may repeat one radar's picture for less, while it waits for the next
MIN_STUCK_RAIN = 5000  # dB km2 that such a radar must show: 500 km2 of 20 dBZ
MIN_FROZEN_BLOCKS = 8  # with an echo; fewer can stay the same by chance
MIN_SHOWER_KM2 = 25  # less is a speck, and does not show that the radar works
DRY_MINUTES = 60  # ground that has had rain since is not blind
SURGE_MINUTES = 15  # for which heavy rain from nothing must behave like weather


class Revision(NamedTuple):
    """What a scan shows about those before it: in these blocks, the scans from then on had this fault."""

    since: float
    blocks: Mask
    fault: Fault | None


class Findings(NamedTuple):
    revisions: list[Revision]
    restart: Mask  # the blocks in which earlier scans say nothing about what comes next


@dataclass
class Memory:
    """Arrays are (block row, block column). Start one with `Memory.of`, and give later scans to `follow`."""

    block_km: float
    first_time: float
    time: float  # of the last scan
    picture_since: float  # when the last scan's picture first came
    changing: bool  # the feed has shown that its echoes change
    last: Summary  # the newest that each block was sent
    believed: Summary  # the newest that was believed
    believed_at: Times
    changed_at: Times
    rained_at: Times
    residue: Floats  # the rain that was left where the rest vanished, which is clutter
    edge_minutes: Floats
    doubts: Doubts

    @classmethod
    def of(cls, scan: Summary, now: float, block_km: float) -> Self:
        """A feed's first scan is taken on trust."""
        shape, never = scan.rain.shape, -math.inf
        return cls(
            block_km,
            first_time=now,
            time=now,
            picture_since=now,
            changing=False,
            last=scan,
            believed=scan,
            believed_at=np.where(np.isnan(scan.rain), never, now),
            changed_at=np.full(shape, never),
            rained_at=np.where(scan.rain > 0, now, never),
            residue=np.zeros(shape, np.float32),
            edge_minutes=np.zeros(shape, np.float32),
            doubts=Doubts.none(shape),
        )

    def follow(self, scan: Summary, now: float) -> Findings:
        """Bring `doubts` up to date with the next scan."""
        seen, last = ~np.isnan(scan.rain), self.last
        changed = seen & ((scan.checksum != last.checksum) | (scan.rain != last.rain))
        raining = self._real_rain(scan, changed)
        self.changed_at[changed], self.rained_at[raining] = now, now
        found = Findings([], np.zeros_like(seen))

        if self.doubts.codes.any():
            self._review_doubts(scan, now, changed, raining, found)
        if changed.any():
            self._check_changes(scan, now, changed, found)
            self.changing |= bool((scan.roughness > 0).any() and (last.roughness > 0).any())
            self.picture_since = now
        if self.changing:
            self._find_frozen(scan, now, found)
        self._find_blind(scan, now, changed, found)

        believed = seen & (self.doubts.codes == 0)
        self.last, self.believed = _where(seen, scan, last), _where(believed, scan, self.believed)
        self.believed_at[believed], self.time = now, now
        return found

    def forget(self, faults: Collection[Fault]) -> Mask:
        """Take the last scan on trust where it has these faults. Returns those blocks."""
        ended = np.isin(self.doubts.codes, [CODES[fault] for fault in faults])
        self.doubts.end(ended)
        self.believed = _where(ended, self.last, self.believed)
        self.believed_at[ended], self.changed_at[ended], self.edge_minutes[ended] = self.time, -math.inf, 0
        self.residue[ended] = 0
        return ended

    def _real_rain(self, scan: Summary, changed: Mask) -> Mask:
        """Rain that shows that the radar works: it changes, and is more than specks."""
        raining = changed & (scan.rain > 2 * self.residue)
        blocks = min(max(MIN_SHOWER_KM2 / self.block_km**2, 0.3), 4)
        return raining & (window_sum(or_zero(scan.wet) * raining, 1) >= blocks)

    def _review_doubts(
        self, scan: Summary, now: float, changed: Mask, raining: Mask, found: Findings
    ) -> None:
        doubts, km = self.doubts, self.block_km
        before, step = doubts.codes > 0, Change(self.last, scan, now - self.time, km)
        dead = doubts.of("vanished") | doubts.of("blind")
        if (raining & dead).any():
            alive = (raining | self._radar_is_back(scan, step, dead)) & ~self._noise(scan)
            doubts.disprove("vanished", alive, km)
            doubts.disprove("blind", alive, km)
        doubts.disprove("frozen", changed, km)
        if (nonsense := doubts.of("nonsense")).any():
            self._review_nonsense(scan, now, nonsense, found)
        steps = math.ceil(MAX_SPEED_KM_H * (now - self.time) / 60 / km)
        doubts.widen("vanished", self.rained_at, now, steps, km)
        doubts.widen("frozen", self.changed_at, now, steps, km)
        ended = before & (doubts.codes == 0)
        self.residue[ended], self.edge_minutes[ended] = 0, 0
        found.restart[ended & (now - self.believed_at > MAX_GAP_MINUTES)] = True

    def _radar_is_back(self, scan: Summary, step: Change, dead: Mask) -> Mask:
        """Around rain that came as suddenly as rain vanishes. A small shower proves less."""
        backwards, lost = step.reversed(), np.nansum(self.believed.rain[dead & self.doubts.source])
        appeared = (backwards.lost if backwards.emptied() else backwards.vanished()) & dead
        enough = np.nansum(scan.rain[dead]) >= lost / 4
        return near(appeared & enough, round(RADAR_KM / self.block_km))

    def _review_nonsense(self, scan: Summary, now: float, blocks: Mask, found: Findings) -> None:
        """Nonsense lasts for as long as each scan follows on from the one before."""
        last, believed, scan = (_only(blocks, one) for one in (self.last, self.believed, scan))
        step, since = Change(last, scan, now - self.time, self.block_km), self.doubts.since[blocks].min()
        # Heavy rain from nothing, and rain that differs from a feed's first scan, may be weather after all.
        unopposed = np.nansum(believed.rain) < np.nansum(scan.rain) / 4 and not np.any(
            (believed.wet > 0.7) & (scan.wet > 0.7)
        )
        unopposed |= self.believed_at[blocks].max() <= self.first_time
        flat = (scan.rain > 0) & (scan.roughness == 0)
        if np.count_nonzero((flat | self._noise(scan)) & blocks) > np.count_nonzero(scan.rain >= 0) / 2:
            return
        if unopposed and now - since >= SURGE_MINUTES:
            found.revisions.append(Revision(since, blocks, None))
            self.forget(["nonsense"])
        elif (
            _distance(believed, scan) < _distance(last, scan)
            or np.nansum(scan.rain) == 0
            or (step.garbled() and not step.filled())
            or step.reversed().noisy().any()
            or step.reversed().filled()
        ):
            self.doubts.end(blocks)

    def _noise(self, scan: Summary) -> Mask:
        return Change(Summary(*np.zeros_like(scan)), scan, 0, self.block_km).noisy()

    def _check_changes(self, scan: Summary, now: float, changed: Mask, found: Findings) -> None:
        """Compare each block that is not in doubt with what was last believed of it."""
        if self._thaws(scan, changed):  # it makes up for the lost time in one jump
            first_copy = np.nextafter(self.picture_since, now)
            found.revisions.append(Revision(first_copy, np.ones_like(changed), "frozen"))
            self.believed_at = self.believed_at.clip(max=self.picture_since)
        for blocks, before, minutes in self._comparisons(now):
            after = _only(blocks, scan)
            change = Change(before, after, minutes, self.block_km)
            if self.believed_at.max() == self.first_time and change.reversed().noisy().mean() > 0.25:
                found.restart[:] = True  # it is the first scan that is noise
            else:
                self._check(change, after, blocks, now, found)

    def _thaws(self, scan: Summary, changed: Mask) -> bool:
        """Whether a feed that began with copies of one picture has now started to move."""
        if self.changing or self.picture_since == self.time:
            return False
        echoes = self.last.roughness > 0
        still_raining = np.nansum(scan.rain) > 0.8 * np.nansum(self.last.rain) > 0
        return bool(still_raining and changed[echoes].sum() > echoes.sum() / 2)

    def _comparisons(self, now: float) -> Iterator[tuple[Mask, Summary, float]]:
        """The blocks that the last scan showed, and then those that are back after a doubt or a hole."""
        open_blocks, age = self.doubts.codes == 0, now - self.believed_at
        recent, newest = age <= MAX_GAP_MINUTES, self.believed_at == self.time
        back = open_blocks & recent & ~newest
        if now - self.time <= MAX_GAP_MINUTES and (usual := open_blocks & ~back).any():
            yield usual, _only(usual & newest, self.believed), now - self.time
        if back.any():
            yield back, _only(back, self.believed), float(age[back].max())

    def _check(self, change: Change, scan: Summary, blocks: Mask, now: float, found: Findings) -> None:
        if change.emptied():
            self._begin_outage(scan, blocks, change.lost, now)
        elif change.garbled():
            self.doubts.begin("nonsense", blocks, blocks, now)
        elif (nonsense := (change.noisy() | change.surged()) & blocks).any():
            # The little rain that is left beside such a fault is more likely a part of it than weather.
            whole = np.nansum(scan.rain[~nonsense]) < TRACE * np.nansum(scan.rain[nonsense])
            self.doubts.begin("nonsense", blocks if whole else nonsense, nonsense, now)
        if (vanished := change.vanished()).any():
            area = change.outage_around(vanished)
            self._begin_outage(scan, area, area & change.lost_storms, now)
        # Rain from nowhere is a radar that has come back. It is believed, but it did not grow there.
        backwards = change.reversed()
        found.restart[backwards.outage_around(backwards.vanished()) & (self.doubts.codes == 0)] = True

    def _begin_outage(self, scan: Summary, area: Mask, source: Mask, now: float) -> None:
        self.residue = np.where(area & (self.doubts.codes == 0), or_zero(scan.rain), self.residue)
        self.doubts.begin("vanished", area, source, now)

    def _find_frozen(self, scan: Summary, now: float, found: Findings) -> None:
        """Echoes that stopped changing all at once. Clutter that never changed is not among them."""
        textured, km = scan.roughness > 0, self.block_km
        if self.picture_since < now:
            source = textured & (self.changed_at == self.picture_since)
            lasting = now - self.picture_since >= STUCK_MINUTES and source.sum() >= MIN_FROZEN_BLOCKS
            rainy = Change(scan, scan, now - self.time, km).outweighs_clutter()
            if source.sum() > textured.sum() / 2 and (lasting or rainy):
                self._freeze(np.ones_like(source), source, self.picture_since, found)
            return
        # One radar of a composite: a storm's worth of blocks have just been the same for long enough.
        stuck = (self.changed_at <= now - STUCK_MINUTES) & (self.changed_at > self.time - STUCK_MINUTES)
        textured &= scan.rain > 0
        limit = MIN_STUCK_RAIN / km**2
        if scan.rain[stuck := stuck & textured].sum() > limit:
            stuck &= window_sum(stuck, 3) > 0.9 * window_sum(textured, 3)
            stuck &= window_sum(or_zero(scan.rain) * stuck, round(STORM_KM / km)) > limit
            if stuck.any():
                since = self.changed_at[stuck].max()
                self._freeze(near(stuck, 4) & (self.changed_at <= since), stuck, since, found)

    def _freeze(self, area: Mask, source: Mask, changed_at: float, found: Findings) -> None:
        since = np.nextafter(changed_at, math.inf)  # the scan that first showed the picture was good
        area = area & (self.doubts.codes == 0)
        self.doubts.begin("frozen", area, source, since)
        self.believed_at[area] = self.believed_at[area].clip(max=changed_at)
        found.revisions.append(Revision(since, area, "frozen"))

    def _find_blind(self, scan: Summary, now: float, changed: Mask, found: Findings) -> None:
        self.edge_minutes = edges.add_evidence(self.edge_minutes, self.last, scan, changed, now - self.time)
        edge = edges.find(self.edge_minutes)
        if (edge & ~self.doubts.source).any():
            dry = (self.rained_at < now - DRY_MINUTES) & ~(scan.wet > 0.5)
            area = edges.behind(edge, dry | edge, self.block_km) & (self.doubts.codes == 0)
            self.doubts.begin("blind", area, edge, now)
            self.doubts.source |= edge & (self.doubts.codes > 0)
            found.revisions.append(Revision(now - DRY_MINUTES, area, "blind"))

    def to_bytes(self) -> bytes:
        file, own = io.BytesIO(), {name: value for name, value in vars(self).items() if name != "doubts"}
        np.savez(file, **own, **vars(self.doubts))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        held: dict[str, Any] = {
            name: value if value.ndim else value.item() for name, value in np.load(io.BytesIO(data)).items()
        }
        doubts = Doubts(*(held.pop(field.name) for field in fields(Doubts)))
        held |= {name: Summary(*held[name]) for name in ("last", "believed")}
        return cls(**held, doubts=doubts)


def _where(blocks: Mask, one: Summary, other: Summary) -> Summary:
    return one if blocks.all() else Summary(*np.where(blocks, one, other))


def _only(blocks: Mask, scan: Summary) -> Summary:
    """With all other blocks unobserved."""
    return scan if blocks.all() else Summary(*np.where(blocks, scan, np.float32("nan")))


def _distance(one: Summary, other: Summary) -> float:
    return float(np.nansum(np.abs(one.rain - other.rain)))
