"""The rules by which scans enter a region's buffer. Quality control's verdict is kept on each frame."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import lru_cache

import numpy as np

from raincast import cadence, quality
from raincast.scans import HISTORY
from raincast_service.geo.grid import Grid
from raincast_service.ingest.beam import is_outranked
from raincast_service.region.blocks import Blocks
from raincast_service.region.feed import Conflict, same_period
from raincast_service.region.records import Doubt, Frame, utc

MAX_REPLACED = 8  # earlier versions of a scan that are remembered

Summaries = Callable[[Frame], quality.Summary]


class Buffer:
    """A feed's frames, oldest first, while scans are added to them.

    `memory` is quality control's, of the scans that have left the buffer. Those in it are judged afresh
    from there at every change, because a scan may be late or corrected.
    """

    def __init__(
        self,
        grid: Grid,
        frames: Sequence[Frame],
        summaries: Summaries,
        memory: quality.Memory | None,
        masked: Blocks | None,
    ) -> None:
        self._grid, self._summaries, self._masked = grid, summaries, masked
        self._side = quality.block_pixels(grid.shape, grid.pixel_km)
        self._km = quality.block_km(grid.shape, grid.pixel_km)
        self.frames, self.memory = list(frames), memory
        self._known = {frame.stack for frame in frames}

    def refuse_strangers(self, arrivals: Sequence[Frame]) -> None:
        """Scans of another product or another sender would be blended with this one's."""
        times = [frame.time for frame in self.frames]
        for arrival in arrivals:
            if other := next((frame for frame in self.frames if _overlaps(frame, arrival)), None):
                raise Conflict(
                    f"the scan of {utc(arrival.time):%FT%TZ} is a total over {arrival.period_seconds:g} s, "
                    f"and that time is covered by totals over {other.period_seconds:g} s. Give each product "
                    "a region of its own"
                )
        # A volume's grid tells which radar it is from, and its time may wander.
        offsets = [cadence.off_beat(times, arrival.time) for arrival in arrivals if not arrival.beam]
        if offsets and all(offsets):
            raise Conflict(
                f"the scan of {utc(arrivals[0].time):%FT%TZ} is {abs(offsets[0] or 0)} s from one that is "
                f"already there, in a feed with a step of {cadence.learn_step(tuple(times))} s. Is a second "
                "sender posting here? Give each a region of its own"
            )

    def add(self, arrival: Frame, *, if_new: bool) -> bool:
        """False if the scan that is there for that time stays. With `if_new`, no correction is undone."""
        if beam := arrival.beam:  # of a volume that comes in several files, only the lowest sweep stays
            if is_outranked(beam, arrival.time, self.frames):
                return False
            self.frames = [
                old
                for old in self.frames
                if not (old.beam and beam.outranks(old.beam, old.time - arrival.time))
            ]
        rivals = [frame for frame in self.frames if cadence.same_scan(frame.time, arrival.time)]
        for old in rivals:
            if old.stack == arrival.stack:
                return True
            if (if_new and arrival.digest in old.replaced) or not self._may_replace(old, arrival):
                return False
            arrival = arrival.model_copy(
                update={"replaced": (*old.replaced, old.digest)[-MAX_REPLACED:], "trusted": old.trusted}
            )
        others = (frame for frame in self.frames if frame not in rivals)
        self.frames = sorted([*others, arrival], key=lambda frame: frame.time)
        return True

    def judged(self) -> list[Frame]:
        """The frames with their verdicts. `memory` moves on over those that no longer fit in the buffer."""
        old, recent = self._split()
        if any(frame.stack not in self._known for frame in old):  # too late for the memory to judge
            alone = self._judge(old, None)
            old = [
                frame if frame.stack in self._known else new for frame, new in zip(old, alone, strict=True)
            ]
        return old + self._judge(recent, self.memory, leaving=len(recent) - HISTORY)

    def _split(self) -> tuple[list[Frame], list[Frame]]:
        """The frames that the memory has taken in, and those after them."""
        count = sum(frame.time / 60 <= self.memory.time for frame in self.frames) if self.memory else 0
        return self.frames[:count], self.frames[count:]

    def _judge(self, frames: list[Frame], memory: quality.Memory | None, leaving: int = 0) -> list[Frame]:
        judge = quality.Judge(self._km, memory)
        for count, frame in enumerate(frames, 1):
            cleaned = frame.repaired.learned.mask if frame.repaired and frame.repaired.learned else None
            judge.add(self._summary(frame), frame.time / 60, trusted=frame.trusted, cleaned=cleaned)
            if count == 1 and not frame.trusted:
                judge.resume({fault: doubt.blocks.mask for fault, doubt in frame.doubts.items()})
            if count == leaving:
                self.memory = deepcopy(judge.memory)
        judged: list[Frame] = []
        for frame, verdict in zip(frames, judge.verdicts, strict=True):
            judged.append(self._with_verdict(frame, verdict, judged[-1] if judged else frame))
        return judged

    def _with_verdict(self, frame: Frame, verdict: quality.Verdict, before: Frame) -> Frame:
        def doubt(fault: quality.Fault, blocks: Blocks) -> Doubt:
            since = before.doubts[fault].since if fault in before.doubts else frame.time
            return Doubt(blocks=blocks, share=float(blocks.mask.mean()), since=since)

        found = {fault: self._blocks(mask) for fault, mask in verdict.faults.items()}
        if self._masked:
            found["masked"] = self._masked
        update = {
            "fault": verdict.fault,
            "missing": verdict.missing,
            "doubts": {fault: doubt(fault, blocks) for fault, blocks in found.items()},
            "restart": None if verdict.restart is None else self._blocks(verdict.restart),
        }
        return frame.model_copy(update=update)

    def _blocks(self, mask: quality.Mask) -> Blocks:
        return Blocks.of(mask, self._side, self._grid.shape)

    def _summary(self, frame: Frame) -> quality.Summary:
        """Whatever the mask covers cannot put the rest of the scan in doubt."""
        summary = self._summaries(frame)
        if not self._masked:
            return summary
        return quality.Summary(
            *np.where(_blocks_within(self._masked, self._side), np.float32("nan"), summary)
        )

    def _may_replace(self, old: Frame, new: Frame) -> bool:
        earlier, recent = self._split()
        frames, memory = (recent, self.memory) if old in recent else (earlier, None)
        summaries, minutes = list(map(self._summary, frames)), [frame.time / 60 for frame in frames]
        return quality.may_replace(
            summaries, minutes, self._km, frames.index(old), self._summary(new), memory
        )


@lru_cache(maxsize=64)
def _blocks_within(pixels: Blocks, side: int) -> quality.Mask:
    """The blocks of `side` pixels that lie wholly within a mask of pixels."""
    mask = pixels.mask
    for axis in (0, 1):
        mask = np.logical_and.reduceat(mask, range(0, mask.shape[axis], side), axis)
    return mask


def usable(frames: Sequence[Frame]) -> list[Frame]:
    """The frames that a forecast can be made from, each with the part that a later restart has superseded."""
    frames = [frame for frame in frames if not frame.missing]
    if not (restart := next((frame.restart for frame in frames if frame.restart), None)):
        return frames
    masks = quality.superseded([frame.restart.mask if frame.restart else None for frame in frames])
    return [
        frame
        if mask is None
        else frame.model_copy(update={"superseded": Blocks.of(mask, restart.side, restart.grid)})
        for frame, mask in zip(frames, masks, strict=True)
        if mask is None or not mask.all()
    ]


def _overlaps(one: Frame, other: Frame) -> bool:
    """Whether they are totals over periods of different length that share some of their time."""
    if not (one.period_seconds and other.period_seconds) or same_period(
        one.period_seconds, other.period_seconds
    ):
        return False
    start = max(one.time - one.period_seconds, other.time - other.period_seconds)
    return min(one.time, other.time) - start > min(one.period_seconds, other.period_seconds) / 4
