"""Replays scans through the worker's own jobs, on a store in memory, to see how some rules would do."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from fakeredis import FakeAsyncRedis

from raincast.quality import ClutterMap
from raincast_service.errors import RaincastError
from raincast_service.forecasting.loaded import Models
from raincast_service.ingest import Scan
from raincast_service.region.feed import Conflict, Feed
from raincast_service.region.settings import RegionSettings
from raincast_service.reports.event import Event, Trial, gather
from raincast_service.reports.stretch import Stretch
from raincast_service.reports.tally import Tally
from raincast_service.store.intake import Intake
from raincast_service.store.jobs import Job
from raincast_service.store.regions import Store
from raincast_service.tiles.scans import pack
from raincast_service.warnings.geojson import PlaceBody, check_places
from raincast_service.warnings.replies import history_of
from raincast_service.warnings.rules.place_rain import KEPT_SECONDS
from raincast_service.warnings.rules.places import RANKS, Place, Rule
from raincast_service.warnings.rules.warning import RainWarning
from raincast_service.warnings.store import Watches
from raincast_service.worker.job import Attempt

NAME = "backtest"


def backtest(
    scans: Iterable[Scan],
    settings: RegionSettings,
    bodies: dict[str, PlaceBody],
    chances: Sequence[float],
    models: Models,
) -> Event:
    # The scans are read between the loop's runs, because their reader runs a loop of its own.
    with asyncio.Runner() as runner:
        replay = _Replay(bodies, chances, models)
        runner.run(replay.store.configure(NAME, settings.model_copy(update={"replay": True})))
        for scan in scans:
            if not runner.run(replay.add(scan)):
                break
        return runner.run(replay.event())


def _with_chance(rules: Iterable[Rule], chance: float) -> list[Rule]:
    return [rule.model_copy(update={"chance": chance}) for rule in rules]


class _Replay:
    """Each rule is also watched at each of the other chances, so that all of them see the same forecasts."""

    def __init__(self, bodies: dict[str, PlaceBody], chances: Sequence[float], models: Models) -> None:
        self.store = Store(FakeAsyncRedis(), max_regions=1)
        self._watches = Watches(self.store)
        self._bodies, self._chances, self._models = bodies, chances, models
        self._places: dict[str, Place] = {}
        self._clutter: ClutterMap | None = None
        self._ended: list[bytes] = []
        self._times: list[int] = []
        self._left_out: list[str] = []
        self._notes: list[str] = []

    async def add(self, scan: Scan) -> bool:
        """Whether there is room for more."""
        region, time, feed = await self.store.region(NAME), round(scan.time.timestamp()), Feed.of(scan)
        if self._times and time - self._times[0] > KEPT_SECONDS:
            self._notes.append("A report holds 30 days, so the scans after those were not used.")
            return False
        if region.feed and (misfit := region.feed.misfit(feed)):
            raise RaincastError(f"the scan of {scan.time:%FT%TZ} {misfit}")
        self._clutter, repairs = region.clean(self._clutter, scan.dbz, time, scan.grid, scan.beam)
        with suppress(Conflict):
            region, _ = await self.store.add_scans(NAME, Intake(feed, [time], [pack(scan, repairs)]))
        if not region.holds(time):
            self._left_out.append(f"{scan.time:%FT%TZ}")
            return True
        self._times.append(time)
        if not self._places:
            await self._watch()
        await self._work()
        return True

    async def _watch(self) -> None:
        checked = check_places(await self.store.region(NAME), self._bodies)
        self._places = {name: place for name, (place, _) in checked.items()}
        for name, (place, geometry) in checked.items():
            tried = [rule for chance in self._chances for rule in _with_chance(place.rules, chance)]
            rules = tuple(dict.fromkeys([*place.rules, *tried]))
            checked[name] = place.model_copy(update={"rules": rules}), geometry
        await self._watches.edit(NAME, checked)

    async def _work(self) -> None:
        while ticket := (region := await self.store.region(NAME)).job:
            await Attempt(self.store, self._models, Job(b"", NAME, ticket.id), NAME).run()
        if region.failure:
            raise RaincastError(f"no forecast could be made: {region.failure}")
        if (await self._watches.watch(NAME)).counted_until != region.frames[-1].time:
            raise RaincastError("the places could not be assessed; the lines above have the cause")
        self._ended += await self._watches.take_history(NAME)

    async def event(self) -> Event:
        if len(set(self._times)) < 2:
            raise RaincastError("a backtest needs a run of scans, and these files hold fewer than two")
        region, watch = await self.store.region(NAME), await self._watches.watch(NAME)
        warnings = list(history_of(watch.warnings, self._ended))

        def under(chance: float | None) -> list[RainWarning]:
            rules = {
                name: set(place.rules if chance is None else _with_chance(place.rules, chance))
                for name, place in self._places.items()
            }
            return [one for one in warnings if one.rule in rules[one.place]]

        found = {chance: under(chance) for chance in (None, *self._chances)}
        stretch = Stretch(min(self._times), max(self._times))
        event = await gather(self.store, region, self._places, found[None], stretch)
        levels = {rule.level for place in self._places.values() for rule in place.rules}
        event.trials = [
            Trial(level, chance, Tally.of(one for one in some if one.rule.level == level))
            for level in RANKS
            if level in levels
            for chance, some in found.items()
        ]
        model = self._models.get(region.settings.model).name
        event.notes += [
            f"This replays {len(self._times):,} scans with the model {model}, as if each had come on time.",
            *self._notes,
        ]
        if self._left_out:
            event.notes.append(
                f"Scans that were out of order or out of step were left out: {len(self._left_out):,}, "
                f"starting with that of {self._left_out[0]}."
            )
        return event
