"""The rules by which scans enter a region's buffer. Quality control's verdict is kept on each frame."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from raincast import cadence, quality
from raincast_service.region.blocks import Blocks
from raincast_service.region.feed import Conflict, Feed, same_period
from raincast_service.region.records import Frame, utc

MAX_REPLACED = 8  # earlier versions of a scan that are remembered

Summaries = Callable[[Frame], quality.Summary]


class Buffer:
    """A feed's frames, oldest first, while scans are added to them."""

    def __init__(self, feed: Feed, frames: Sequence[Frame], summaries: Summaries) -> None:
        self._grid, self._summaries = feed.grid, summaries
        self._side = quality.block_pixels(feed.grid.shape, feed.grid.pixel_km)
        self.frames = list(frames)
        # The scans that these were judged by have left, so their verdicts stand.
        self._settled = {frame.stack for frame in takewhile(lambda frame: frame.fault, frames)}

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
        offsets = [cadence.off_beat(times, arrival.time) for arrival in arrivals]
        if offsets and all(offsets):
            raise Conflict(
                f"the scan of {utc(arrivals[0].time):%FT%TZ} is {abs(offsets[0] or 0)} s from one that is "
                f"already there, in a feed with a step of {cadence.learn_step(tuple(times))} s. Is a second "
                "sender posting here? Give each a region of its own"
            )

    def add(self, arrival: Frame, *, if_new: bool) -> bool:
        """False if the scan that is there for that time stays. With `if_new`, no correction is undone."""
        rivals = [frame for frame in self.frames if cadence.same_scan(frame.time, arrival.time)]
        for old in rivals:
            if old.stack == arrival.stack:
                return True
            if (if_new and arrival.digest in old.replaced) or not self._may_replace(old, arrival):
                return False
            arrival = arrival.model_copy(update={"replaced": (*old.replaced, old.digest)[-MAX_REPLACED:]})
        others = (frame for frame in self.frames if frame not in rivals)
        self.frames = sorted([*others, arrival], key=lambda frame: frame.time)
        return True

    def judged(self) -> list[Frame]:
        settled = list(takewhile(lambda frame: frame.stack in self._settled, self.frames))
        others = self.frames[len(settled) :]
        judged = list(map(self._with_verdict, others, quality.judge(*self._evidence(others)), strict=True))
        if judged:  # no scan is left to compare the first with, so its restart stands
            judged[0].restart = others[0].restart
        return settled + judged

    def _with_verdict(self, frame: Frame, verdict: quality.Verdict) -> Frame:
        rejected, restart = (
            None if mask is None else Blocks.of(mask, self._side, self._grid.shape)
            for mask in (None if verdict.missing else verdict.rejected, verdict.restart)
        )
        return frame.model_copy(
            update={
                "fault": verdict.fault,
                "missing": verdict.missing,
                "rejected": rejected,
                "restart": restart,
            }
        )

    def _may_replace(self, old: Frame, new: Frame) -> bool:
        if old.stack in self._settled:
            return True
        others = [frame for frame in self.frames if frame.stack not in self._settled]
        return quality.may_replace(*self._evidence(others), others.index(old), self._summaries(new))

    def _evidence(self, frames: list[Frame]) -> tuple[list[quality.Summary], list[float], float]:
        minutes = [frame.time / 60 for frame in frames]
        return list(map(self._summaries, frames)), minutes, self._side * self._grid.pixel_km


def usable(frames: Sequence[Frame]) -> list[Frame]:
    """The frames that a forecast can be made from, with all that it must not rely on as `rejected`."""
    frames = [frame for frame in frames if not frame.missing]
    if not (restart := next((frame.restart for frame in frames if frame.restart), None)):
        return frames
    verdicts = [
        quality.Verdict(
            frame.fault, *(part.mask if part else None for part in (frame.rejected, frame.restart))
        )
        for frame in frames
    ]
    return [
        frame
        if mask is None
        else frame.model_copy(update={"rejected": Blocks.of(mask, restart.side, restart.grid)})
        for frame, mask in zip(frames, quality.unusable(verdicts), strict=True)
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
