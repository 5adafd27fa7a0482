"""A region's state and the rules by which it changes. Nothing here touches Redis."""

import time as clock
from collections.abc import Collection, Sequence
from datetime import datetime

from pydantic import BaseModel, Field, InstanceOf

from raincast import cadence, quality
from raincast.scans import HISTORY, MAX_LEADS
from raincast.scans import Field as Values
from raincast_service.errors import BadRequest, RaincastError
from raincast_service.ingest import Beam, Grid
from raincast_service.ingest.beam import is_outranked
from raincast_service.region.buffer import Buffer, Summaries, usable
from raincast_service.region.feed import Feed
from raincast_service.region.mask import masked_pixels, shapes_of
from raincast_service.region.records import (
    NOT_SCORED,
    ClutterRecord,
    Event,
    ForecastRecord,
    Frame,
    Gauges,
    LiveScore,
    Scale,
    ScoringSettings,
    Ticket,
    fingerprint,
    token,
)
from raincast_service.region.settings import RegionSettings
from raincast_service.totals.rules.accumulations import Totals
from raincast_service.totals.rules.counting import Plan, plan

FORMAT = 4
WHOLE_FORECASTS = 3  # older ones keep only what scoring needs
MAX_FORECASTS = HISTORY + MAX_LEADS + 1
MAX_FRAMES = 2 * HISTORY + MAX_LEADS
MAX_SUPERSEDED = 2
MAX_EVENTS = 48


class NotFound(RaincastError):
    """There is no such region, or it does not have this yet."""


class Region(BaseModel):
    format: int = FORMAT
    name: str
    settings: RegionSettings = Field(default_factory=RegionSettings)
    feed: Feed | None = None

    # The buffer, and before it the scans that a burst pushed out before they had verified their forecasts.
    frames: list[Frame] = []
    clutter: ClutterRecord | None = None
    # What quality control remembers of the scans before the buffer. It is stored apart, under this name.
    memory: InstanceOf[quality.Memory] | None = Field(None, exclude=True, repr=False)
    memory_stack: str | None = None
    forecasts: list[ForecastRecord] = []
    # Made again after a late scan or new settings. Maps may still be showing their tiles.
    superseded: list[ForecastRecord] = []
    totals: Totals = Field(default_factory=Totals)
    gauges: Gauges | None = None
    scale: Scale | None = None  # for the next forecast, from `rain_factor` and the gauges
    events: list[Event] = []
    # Scans from `settled` to `horizon` can still change scores. The forecasts that they verify are all held.
    settled: int = 0
    horizon: int = 0

    revision: int = 0  # counts the changes that a worker has to look at
    revised_at: float = 0
    job: Ticket | None = None
    failure: str | None = None
    scores_version: str = Field(default_factory=token)
    live_scores: list[LiveScore] = []
    scans_received: int = 0
    forecasts_issued: int = 0
    issues_skipped: int = 0

    @property
    def buffer(self) -> list[Frame]:
        return self.frames[-HISTORY:]

    @property
    def grid(self) -> Grid:
        if self.feed is None:
            raise NotFound(
                f"region {self.name!r} has no scan yet: POST one to /v1/regions/{self.name}/frames"
            )
        return self.feed.grid

    @property
    def step(self) -> int | None:
        learn = cadence.wandering_step if self._wanders else cadence.learn_step
        return self.settings.step_seconds or learn(tuple(frame.time for frame in self.buffer))

    @property
    def _wanders(self) -> bool:
        """Maps are made by the clock, but a radar's own volumes come when they are done."""
        return bool(self.frames and self.frames[-1].beam)

    @property
    def scoring(self) -> ScoringSettings:
        relation = None if self.feed and not self.feed.reflectivity else self.settings.zr
        return ScoringSettings(relation=relation, thresholds_mm_h=self.settings.thresholds_mm_h)

    @property
    def forecast(self) -> ForecastRecord | None:
        """The newest forecast, unless the settings have changed the meaning of its values."""
        return self.forecasts[-1] if self.forecasts and self.forecasts[-1].scoring == self.scoring else None

    @property
    def stacks(self) -> set[str]:
        records = self.forecasts + self.superseded
        scans = {frame.stack for frame in self.frames}
        learned = filter(None, [self.memory_stack, self.clutter.stack if self.clutter else None])
        factors = {one.stack for one in (self.scale, *(record.scale for record in records)) if one}
        gauges = [Gauges.READINGS, Gauges.REPORT] if self.gauges else []
        return scans.union(learned, factors, gauges, self.totals.stacks, *(one.stacks for one in records))

    @property
    def shown_scale(self) -> Scale | None:
        """Scans are shown with the scale of the forecast that follows them, so that the two join up."""
        return self.forecast.scale if self.forecast else self.scale

    @property
    def needs_adjusting(self) -> bool:
        """Whether its rain is to be adjusted, or has been and no longer is."""
        return bool(self.gauges or self.settings.rain_factor != 1 or self.totals.adjustment)

    def holds(self, time: int) -> bool:
        return any(cadence.same_scan(time, frame.time) for frame in self.buffer)

    def find_forecast(self, issued_at: datetime | None = None) -> ForecastRecord:
        """One that is still held, or by default the newest. If there is none, the error says why."""
        if issued_at:
            if found := [record for record in self.forecasts if record.time == issued_at.timestamp()]:
                return found[0]
            raise NotFound(
                f"region {self.name!r} holds no forecast issued at {issued_at.isoformat()}; "
                f"/v1/regions/{self.name}/forecasts lists those that it does"
            )
        if self.forecast:
            return self.forecast
        failed = self.failure and f"its job was set aside: {self.failure}"
        cause = self.lacks() or failed or "a worker has yet to make it; /readyz shows whether one is running"
        raise NotFound(f"region {self.name!r} has no forecast yet: {cause}")

    def inputs(self, step: int) -> list[Frame | None]:
        """The slots of the next forecast. They end at the newest usable scan."""
        frames = {frame.time: frame for frame in usable(self.buffer)}
        if len(frames) == 1 and (first := next(iter(frames.values()))).restart:
            return [first, first]  # no motion can be seen yet, so the rain stands still
        times = cadence.slots(list(frames), step, wandering=self._wanders) if frames else []
        return [None if time is None else frames[time] for time in times]

    def forecast_id(self, step: int, model: str) -> str:
        scans = [frame and (frame.time, frame.version, frame.period_seconds) for frame in self.inputs(step)]
        return fingerprint(scans, step, self.grid, self.scoring, self.settings.leads, model)

    def lacks(self) -> str | None:
        """What the sender has yet to supply before a forecast can be made."""
        if (count := sum(not frame.missing for frame in self.buffer)) < 2:
            return f"a forecast needs two usable scans, and the region has {count}"
        if (step := self.step) is None:
            return f"no two scans are {cadence.MIN_STEP} to {cadence.MAX_STEP} seconds apart"
        if len(self.inputs(step)) < 2:
            return f"no usable scan lies 1 to {cadence.OUTAGE} steps of {step} s before the newest"
        return None

    def reach(self) -> int:
        """The latest time that a forecast made so far, or from the present scans, can be valid for."""
        if not self.frames or (step := self.step) is None:
            return self.horizon
        return max(self.horizon, self.frames[-1].time + (self.settings.leads + 1) * step)

    def plan_totals(self) -> Plan | None:
        """The next batch of work on the rain that has fallen, if there is any."""
        if self.feed is None:
            return None
        return plan(self.totals, self.buffer, self.feed.quantity, self.step, self.scoring.relation)

    def call_worker(self) -> None:
        if self.frames:
            self.revision += 1
            self.revised_at = clock.time()
            self.job = self.job or Ticket()

    def configure(self, settings: RegionSettings, summaries: Summaries) -> None:
        if settings == self.settings:
            return
        if remasked := settings.mask != self.settings.mask:
            self._check_mask(settings)
        if settings.zr != self.settings.zr and self.scoring.relation:
            self.totals.change_relation(self.settings.zr, settings.zr)
        self.settings = settings
        if remasked and self.frames:
            self.frames = self._judged(self._open(self.grid, summaries))
        self.call_worker()

    def end_doubts(self, faults: Collection[quality.Fault], summaries: Summaries) -> None:
        """Take the newest scan on trust where it has these faults. Forgotten clutter is learned afresh."""
        buffer, newest = self._open(self.grid, summaries), self.frames[-1]
        update: dict[str, object] = {"trusted": tuple(sorted({*newest.trusted, *faults}))}
        if "clutter" in faults:
            self.clutter = update["repaired"] = None
        buffer.frames[-1] = newest.model_copy(update=update)
        self.frames = self._judged(buffer)
        self.call_worker()

    def clean(
        self, clutter: quality.ClutterMap | None, dbz: Values, time: int, grid: Grid, beam: Beam | None = None
    ) -> tuple[quality.ClutterMap, quality.Repairs | None]:
        """The clutter map once it has seen a scan that is about to be admitted, and that scan's repairs."""
        clutter = clutter or quality.ClutterMap.blank(grid.shape, grid.pixel_km)
        if is_outranked(beam, time, self.frames):  # it will be ignored, and must teach the map nothing
            return clutter, None
        return clutter.clean(dbz, time / 60, self.frames[-1].rejected if self.frames else None)

    def admit(
        self,
        feed: Feed,
        arrivals: Sequence[Frame],
        times: Sequence[int],
        summaries: Summaries,
        *,
        if_new: bool = False,
    ) -> list[int]:
        """Take in a file's scans. `times` also has those that were too old to be worth unpacking.

        Returns the times of the scans that were ignored, because the one that is there is better.
        """
        if self.feed:
            self.feed.check(feed, self.name)
        before = self.frames
        buffer = self._open((self.feed or feed).grid, summaries)
        buffer.refuse_strangers(arrivals)
        self.feed = Feed(grid=(self.feed or feed).grid, quantity=feed.quantity)
        ignored = [arrival.time for arrival in arrivals if not buffer.add(arrival, if_new=if_new)]
        frames = before if buffer.frames == before else self._judged(buffer)
        unscored = [frame for frame in frames[:-HISTORY] if self.settled <= frame.time <= self.horizon]
        self.frames = unscored[HISTORY - MAX_FRAMES :] + frames[-HISTORY:]
        if self.frames != before:
            self.totals.hold(frames[:-HISTORY])
            held = {frame.stack for frame in before}
            for frame in self.buffer:
                if frame.stack not in held:
                    self.announce(frame.time)
            self.call_worker()
            self.scans_received += sum(
                not any(cadence.same_scan(time, old.time) for old in before)
                for time in times
                if not before or time >= min(before[-1].time, self.buffer[0].time)
            )
        return ignored

    def _open(self, grid: Grid, summaries: Summaries) -> Buffer:
        masked = masked_pixels(self.settings.mask, grid) if self.settings.mask else None
        return Buffer(grid, self.frames, summaries, self.memory, masked)

    def _judged(self, buffer: Buffer) -> list[Frame]:
        frames = buffer.judged()
        if buffer.memory is not self.memory:
            self.memory, self.memory_stack = buffer.memory, f"memory:{token()}"
        return frames

    def _check_mask(self, settings: RegionSettings) -> None:
        if settings.mask:
            shapes_of(settings.mask)
            if self.feed and not masked_pixels(settings.mask, self.grid):
                raise BadRequest(f"the mask lies outside the region, which is {self.grid.describe()}")

    def publish(self, record: ForecastRecord, scans_received: int) -> list[ForecastRecord]:
        """Make `record` the newest forecast. Returns the forecasts that it takes the place of."""
        earlier = [old for old in self.forecasts if old.time < record.time - cadence.SAME_SCAN]
        replaced = self.forecasts[len(earlier) :]
        self.forecasts = [*earlier, record][-MAX_FORECASTS:]
        for old in self.forecasts[:-WHOLE_FORECASTS]:
            old.variables = tuple(variable for variable in old.variables if variable not in NOT_SCORED)
        recent = self.forecasts[-WHOLE_FORECASTS:][0].time - cadence.SAME_SCAN
        self.superseded = [old for old in self.superseded + replaced if old.time >= recent][-MAX_SUPERSEDED:]
        self.announce(record.time, record.id)
        self.forecasts_issued += 1 - len(replaced)
        self.issues_skipped = max(0, scans_received - 1 - self.forecasts_issued)  # the first shows no motion
        return replaced

    def settle(self, seen: Region) -> None:
        """Let go of what scoring no longer needs, now that the scans of `seen` have been scored."""
        scored = seen.stacks
        if self.revision == seen.revision:  # or the places may not have been assessed
            self.totals.revised_since = None
        self.settled = min(
            [seen.buffer[0].time, *(new.time for new in self.frames if new.stack not in scored)]
        )
        self.frames = [frame for frame in self.frames[:-HISTORY] if frame.time >= self.settled] + self.buffer
        self.forecasts = [
            record
            for record in self.forecasts
            if record is self.forecasts[-1] or record.valid_times[-1] + record.step > self.settled
        ]

    def announce(self, time: int, forecast_id: str | None = None, warnings: int = 0) -> None:
        number = max(clock.time_ns() // 1000, self.events[-1].number + max(warnings, 1) if self.events else 0)
        event = Event(number=number, time=time, forecast_id=forecast_id, warnings=warnings)
        self.events = [*self.events, event][-MAX_EVENTS:]
