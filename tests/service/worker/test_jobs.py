"""Workers against real Redis, with faults placed exactly."""

import asyncio
import threading
from contextlib import asynccontextmanager

import numpy as np
import pytest
import torch
from harness import shower
from redis.exceptions import OutOfMemoryError
from stray_keys import assert_no_stray_keys

from raincast import Nowcaster
from raincast.rainfall import AS_SENT
from raincast_service.forecasting.loaded import Models
from raincast_service.ingest import Grid, Scan
from raincast_service.region.feed import Feed
from raincast_service.region.records import utc
from raincast_service.region.settings import RegionSettings
from raincast_service.region.state import MAX_FRAMES
from raincast_service.scoring import job as scoring
from raincast_service.scoring.replies import ScoresParams, SeriesParams, summarise, trace
from raincast_service.scoring.store import read_cards
from raincast_service.settings import Settings
from raincast_service.store.intake import Intake
from raincast_service.store.jobs import Queue, WorkerInfo
from raincast_service.store.regions import JOBS, TooManyRegions
from raincast_service.tiles.scans import pack
from raincast_service.worker.job import MAX_ATTEMPTS, Attempt, Obsolete, TakenOver
from raincast_service.worker.loop import Worker

pytestmark = pytest.mark.anyio


class Model:
    """Persistence, with a hook before each forecast."""

    device = "cpu"

    def __init__(self, hook=lambda dbz: None, name="a"):
        self.name, self._hook, self._real = name, hook, Nowcaster.load("persistence", device="cpu")

    def forecast(self, dbz, **options):
        self._hook(dbz)
        return self._real.forecast(dbz, **options)


class Paused(Model):
    def __init__(self):
        self.entered, self.resume = threading.Event(), threading.Event()
        super().__init__(lambda _: (self.entered.set(), self.resume.wait(60)))


def only(model):
    return Models(model, Settings(weights_dir="/no/such/folder"))


async def add(store, steps, name="r", step_seconds=300, shape=(24, 32)):
    for step in steps:
        moment, dbz = utc(1_700_000_000 + step * step_seconds), AS_SENT.dbz(shower(step % 2, shape))
        scan = Scan(moment, dbz, Grid.plain(shape, 1), "rain_rate", None)
        await store.add_scans(name, Intake(Feed.of(scan), [round(moment.timestamp())], [pack(scan)]))


async def take(store, worker="w", lease_seconds=60):
    queue = Queue(store, WorkerInfo(name=worker, model="a", device="cpu"), lease_seconds)
    await queue.join()
    return await queue.take()


@asynccontextmanager
async def working(store, model):
    stop = asyncio.Event()
    task = asyncio.create_task(Worker(store, only(model), lease_seconds=1).run(stop))
    try:
        yield
    finally:
        stop.set()
        await task


async def idle(store):
    async with asyncio.timeout(60):
        while await store.redis.xlen(JOBS):
            await asyncio.sleep(0.002)


async def scored(store, model=None, window=None):
    cards = list((await read_cards(store, "r")).values())
    return {
        row.lead_minutes: row.forecasts
        for row in summarise(await store.region("r"), cards, ScoresParams(model=model, window=window)).scores
    }


async def test_with_no_worker_a_region_has_one_job_and_ten_scans(store):
    await add(store, range(40))
    assert await store.redis.xlen(JOBS) == 1
    assert len((await store.region("r")).frames) == 10
    await assert_no_stray_keys(store)


async def test_the_job_of_a_dead_worker_is_taken_over_and_its_late_result_refused(store):
    await add(store, range(2))
    stuck = Paused()
    first = asyncio.create_task(Attempt(store, only(stuck), await take(store), "w").run())
    await asyncio.to_thread(stuck.entered.wait, 60)
    await add(store, [2])
    async with working(store, Model()):
        await idle(store)
    newest = (await store.region("r")).forecasts

    stuck.resume.set()
    with pytest.raises((Obsolete, TakenOver)):
        await first
    assert (await store.region("r")).forecasts == newest
    assert [record.frames_used for record in newest] == [3]
    await assert_no_stray_keys(store)


async def test_a_burst_during_a_forecast_still_verifies_it(store):
    await add(store, range(2))
    model = Paused()
    async with working(store, model):
        await asyncio.to_thread(model.entered.wait, 60)
        await add(store, range(2, 80))
        assert len((await store.region("r")).frames) <= MAX_FRAMES
        model.resume.set()
        await idle(store)
    assert await scored(store) == dict.fromkeys(range(5, 55, 5), 1)
    assert len((await store.region("r")).frames) == 10


async def test_in_a_backlog_regions_take_turns_from_their_newest_scans(store):
    turns, model = [], Model(lambda dbz: turns.append((dbz.shape[2], len(dbz))))
    await add(store, range(2), name="huge", shape=(24, 300))
    await add(store, range(5))
    running = await take(store)
    paused = Paused()
    first = asyncio.create_task(Attempt(store, only(paused), running, "w").run())
    await asyncio.to_thread(paused.entered.wait, 60)
    await add(store, range(2, 9), name="huge", shape=(24, 300))
    paused.resume.set()
    await first
    for _ in range(2):
        await Attempt(store, only(model), await take(store), "w").run()
    assert turns == [(32, 5), (300, 9)]
    assert (await store.region("huge")).issues_skipped == 6


async def test_a_forecast_that_fills_redis_takes_its_tiles_back(store):
    await add(store, range(2))
    attempt = Attempt(store, only(Model()), await take(store), "w")
    stage = attempt._stage

    async def and_fill(*arguments):
        await stage(*arguments)
        await store.redis.config_set("maxmemory", 1)

    attempt._stage = and_fill
    with pytest.raises(OutOfMemoryError):
        await attempt.run()
    await assert_no_stray_keys(store)


async def test_a_job_that_always_fails_is_set_aside_and_holds_up_no_other(store):
    failures = []

    def fail_once_broken(dbz):
        if dbz.shape[1:] == (24, 32) and len(dbz) == 3:
            failures.append(dbz)
            raise MemoryError

    async with working(store, Model(fail_once_broken)):
        await add(store, range(2))
        await idle(store)
        await add(store, [2])
        await add(store, range(2), name="sound", shape=(20, 20))
        await idle(store)
        assert "MemoryError" in (await store.region("r")).failure
        assert len(failures) == MAX_ATTEMPTS
        assert (await store.region("sound")).forecast
        assert await scored(store) == {5: 1}

        await add(store, [3])
        await idle(store)
    assert (await store.region("r")).failure is None


async def test_a_job_that_kills_its_workers_is_set_aside(store):
    def die(_):
        raise torch.AcceleratorError("device-side assert triggered")

    await add(store, range(2))
    job = await take(store)
    for worker in range(MAX_ATTEMPTS):
        with pytest.raises(SystemExit):
            await Attempt(store, only(Model(die)), job, str(worker)).run()
    await Attempt(store, only(Model(die)), job, "last").run()
    region = await store.region("r")
    assert (region.job, region.failure) == (None, "the job ended the worker that ran it")


async def test_deleting_a_region_in_mid_job_leaves_nothing(store):
    await add(store, range(2))
    model = Paused()
    async with working(store, model):
        await asyncio.to_thread(model.entered.wait, 60)
        await store.delete("r")
        model.resume.set()
    assert await store.redis.keys() == [JOBS.encode()]
    assert await store.redis.xlen(JOBS) == 0


async def test_a_region_that_cannot_be_read_keeps_its_job_and_holds_up_no_other(store):
    await add(store, range(2))
    await store.redis.set("raincast:region:r:state", "damaged")
    await add(store, range(2), name="sound")
    async with working(store, Model()), asyncio.timeout(60):
        while not (await store.region("sound")).forecast:
            await asyncio.sleep(0.01)
    assert [fields[b"region"] for _, fields in await store.redis.xrange(JOBS)] == [b"r"]


async def test_a_lost_stream_is_rebuilt(store):
    await add(store, range(2))
    await store.redis.delete(JOBS)
    assert (await take(store)).region == "r"


async def test_counts_of_two_models_stay_apart(store):
    for name, steps in (("a", range(3)), ("b", range(3, 5))):
        async with working(store, Model(name=name)):
            for step in steps:
                await add(store, [step])
                await idle(store)
    assert await scored(store) == {5: 1}
    assert await scored(store, "a") == {5: 2, 10: 2, 15: 1}


async def test_a_long_feed_is_bounded_loses_no_count_and_is_freed(store, monkeypatch):
    await store.configure("r", RegionSettings(leads=2))
    sizes = []
    async with working(store, Model()):

        async def feed(hours):
            for hour in hours:
                await add(store, [hour], step_seconds=3600)
                await idle(store)
            sizes.append((await store.redis.dbsize(), len(await read_cards(store, "r"))))

        await feed(range(52))
        assert await scored(store) == {60: 50, 120: 49}
        assert await scored(store, window="1h") == {60: 1, 120: 1}
        assert await scored(store, window="1d") == {60: 24, 120: 24}
        assert await scored(store, window="30d") == {60: 50, 120: 49}
        cards = list((await read_cards(store, "r")).values())
        series = trace(await store.region("r"), cards, SeriesParams(interval="1d")).series
        assert sum(row.forecasts for row in series if row.method == "model") == 50
        await assert_no_stray_keys(store)
        monkeypatch.setattr(scoring, "DAYS_KEPT", 2)
        await feed(range(52, 76))
        await feed(range(76, 100))
    assert np.ptp([keys for keys, _ in sizes]) <= 1  # the worker's own key comes and goes
    assert sizes[1][1] == sizes[2][1] <= 29
    await store.delete("r")
    assert await store.redis.keys() == [JOBS.encode()]


async def test_the_number_of_regions_is_limited(store):
    outcomes = await asyncio.gather(*(add(store, [0], name) for name in "abcdef"), return_exceptions=True)
    assert [type(error) for error in outcomes if error] == [TooManyRegions] * 4
    assert len((await store.survey())[0]) == 2


async def test_a_model_that_refuses_the_grid_says_why_and_is_not_tried_again(store):
    tries = []

    def one_size(dbz):
        tries.append(dbz.shape[1:])
        if dbz.shape[1:] != (20, 20):
            raise ValueError("it takes 20x20 pixels")

    await add(store, range(2))
    await add(store, range(2), name="sound", shape=(20, 20))
    async with working(store, Model(one_size)):
        await idle(store)
    assert tries == [(24, 32), (20, 20)]
    assert (await store.region("r")).failure == "model 'a': it takes 20x20 pixels"
    assert (await store.region("sound")).forecast
