"""The rain that has fallen, counted by workers from feeds with every kind of trouble."""

import random

import numpy as np
import pytest
from harness import netcdf
from stray_keys import assert_no_stray_keys

from raincast import MARSHALL_PALMER, Nowcaster
from raincast.rainfall import AS_SENT
from raincast_service.forecasting.loaded import Models
from raincast_service.ingest import Grid, Scan
from raincast_service.region.feed import Feed
from raincast_service.region.records import utc
from raincast_service.region.settings import RegionSettings
from raincast_service.region.state import Region
from raincast_service.settings import Settings
from raincast_service.store.intake import Intake, take_in
from raincast_service.store.jobs import Job
from raincast_service.tiles.scans import pack
from raincast_service.totals import job as totals
from raincast_service.totals.rules.accumulations import HOUR, MAX_WAITING, WINDOWS
from raincast_service.totals.sums import Sums
from raincast_service.worker.job import Attempt

pytestmark = pytest.mark.anyio

START = 1_700_002_800  # on the hour
SHAPE = (24, 32)
ROWS, COLS = np.indices(SHAPE)
MODELS = Models(Nowcaster.load("persistence", device="cpu"), Settings(weights_dir="/no/such/folder"))


def rain(minute):
    """mm/h of widespread rain that drifts east, in whole tenths. It is 6 at the pixel (0, 0)."""
    return (6 + 3 * np.sin(ROWS / 4) * np.sin((COLS - minute / 5) / 4)).round(1)


class Radar:
    def __init__(self, store, name="r", quantity="rain_rate", period=None):
        self.store, self.name, self.quantity, self.period = store, name, quantity, period

    async def send(self, minute, mm_h=None, seconds=0):
        zr = MARSHALL_PALMER if self.quantity == "reflectivity" else AS_SENT
        time, dbz = START + minute * 60 + seconds, zr.dbz(rain(minute) if mm_h is None else mm_h)
        scan = Scan(utc(time), dbz, Grid.plain(SHAPE, 1), self.quantity, None, self.period)
        await self.store.add_scans(self.name, Intake(Feed.of(scan), [time], [pack(scan)]))

    async def feed(self, minutes):
        for minute in minutes:
            await self.send(minute)
            await self.count()

    async def count(self):
        """A job's counting alone, which is quicker than all of it."""
        region = await self.store.region(self.name)
        await totals.count(self.store, region, MODELS, lambda change: self.store.update(self.name, change))

    async def total(self, name):
        """The window's minutes, and its depth and covered share at each pixel."""
        region = await self.store.region(self.name)
        window = region.totals.window(region.scoring.relation, WINDOWS[name], region.frames[-1].time)
        sums = Sums(region.totals, region.scoring.relation, [window], SHAPE)
        (stored,) = await sums.read(self.store, self.name, [(0, 0)])
        ((depth_mm, covered, _),) = sums.add_up((0, 0), stored)
        return (window.until - window.since) / 60, depth_mm, covered

    async def corner(self, name):
        """The depth and the observed minutes where it always rains at 6 mm/h."""
        minutes, depth, covered = await self.total(name)
        return pytest.approx((depth[0, 0], covered[0, 0] * minutes), rel=0.005)


@pytest.mark.parametrize("seed", range(4))
async def test_a_messy_feed_gives_the_totals_of_a_clean_one(store, seed):
    draw, kind = random.Random(seed), ("accumulation", 300) if seed % 2 else ("rain_rate", None)
    clean, messy = Radar(store, "clean", *kind), Radar(store, "r", *kind)
    minutes = range(0, 160, 5)
    await clean.feed(minutes)

    posts = []  # (when it is sent, its time, its field)
    for minute in minutes:
        sent = minute + draw.choice([0, 0, 0, 12, 27])
        if draw.random() < 0.3:  # first empty, stored as dry, or a little off
            posts.append((sent, minute, rain(minute) * draw.choice([np.nan, 0, 1.2])))
            sent = minute + draw.choice([28, 47])  # the later is the last moment that it is in the buffer
        posts += [(sent + again, minute, None) for again in (0, draw.choice([1, 80]))]
    for _, minute, field in sorted(posts, key=lambda post: post[0]):
        await messy.send(minute, field)
        for _ in range(draw.choice([0, 0, 1, 2])):
            await messy.count()
    await messy.count()

    for name in WINDOWS:
        for found, expected in zip(await messy.total(name), await clean.total(name), strict=True):
            np.testing.assert_array_equal(found, expected)
    assert await messy.corner("1h") == (6, 60)
    await assert_no_stray_keys(store)


async def test_totals_add_up_exactly_for_a_day_in_bounded_memory(store):
    radar, draw, held = Radar(store, "r", "accumulation", 1800), random.Random(0), []
    minutes = range(30, 28 * 60 + 31, 30)
    for minute in minutes:
        await radar.send(minute, seconds=draw.randint(-10, 10) * (minute < minutes[-2]))
        await radar.count()
        accumulations = (await store.region("r")).totals.accumulations
        held.append(len(accumulations))
        assert sum(len(hour.parts) for hour in accumulations) <= 14  # the steps of at most seven hours
    for name, seconds in WINDOWS.items():
        length, depth, covered = await radar.total(name)
        assert abs(length - seconds / 60) <= 31
        exact = sum(rain(minute) / 2 for minute in minutes[-round(length / 30) :])
        np.testing.assert_allclose(depth, exact, atol=0.005)
        np.testing.assert_allclose(covered, 1, atol=1e-6)
    assert held[-1] == held[-3] == held[-5]
    await assert_no_stray_keys(store)


async def test_running_totals_are_not_counted_twice(store):
    radar = Radar(store, "r", "accumulation", HOUR)
    await radar.feed(range(0, 241, 10))
    np.testing.assert_allclose((await radar.total("1h"))[1], rain(240), atol=0.001)
    np.testing.assert_allclose((await radar.total("3h"))[1], rain(240) + rain(180) + rain(120), atol=0.002)
    await radar.feed([250])
    np.testing.assert_allclose((await radar.total("3h"))[1], rain(250) + rain(190) + rain(130), atol=0.002)


async def test_one_lost_scan_is_bridged_at_each_pixel_and_two_are_a_gap(store):
    radar = Radar(store)
    await radar.feed([0, 5, 15, 20])
    await radar.send(25, rain(25) * 0)  # an outage, stored as dry
    await radar.feed([30, 35])
    for minute, holes in [(40, (9, 20)), (45, (20,))]:
        await radar.send(minute, np.where(np.isin(COLS, holes), np.nan, rain(minute)))
        await radar.count()
    await radar.feed([50, 65, 70])
    _, depth, covered = await radar.total("3h")
    assert depth[0, [0, 9, 20]] == pytest.approx([5.5, 5.5, 4], rel=0.02)
    assert covered[0, [0, 9, 20]] * 180 == pytest.approx([55, 55, 40])
    await radar.feed(range(75, 181, 5))  # what was bridged stays so when its scans have gone
    assert (await radar.total("3h"))[2][0, [0, 9, 20]] * 180 == pytest.approx([165, 165, 150], abs=0.05)
    await assert_no_stray_keys(store)


async def test_a_lost_scan_of_a_slow_feed_is_a_gap(store):
    radar = Radar(store)
    await radar.feed([0, 30, 60, 90, 150, 180])
    assert (await radar.total("3h"))[2] == pytest.approx(120 / 180)


async def test_windows_of_up_to_six_hours_are_exact_to_the_step(store):
    radar, draw, sent = Radar(store, "r", "accumulation", 600), random.Random(0), []
    for minute in range(10, 9 * 60, 10):
        sent.append(rain(minute) * draw.uniform(0.7, 1.4))
        await radar.send(minute, sent[-1])
        await radar.count()
        for hours in (1, 3, 6):
            length, depth, _ = await radar.total(f"{hours}h")
            assert length == 60 * hours
            np.testing.assert_allclose(depth, np.sum(sent[-6 * hours :], axis=0) / 6, atol=0.005)
    await assert_no_stray_keys(store)


async def test_a_verdict_that_changes_takes_its_rain_back(store):
    radar = Radar(store)
    for minute in (0, 5, 10):
        await radar.send(minute, rain(0))  # believed while the feed has never been different
        await radar.count()
    assert await radar.corner("1h") == (1, 10)
    await radar.feed([15, 20])
    assert await radar.corner("1h") == (0.5, 5)


@pytest.mark.parametrize(("before", "after"), [(10, 5), (5, 10)])
async def test_a_change_of_step_loses_nothing(store, before, after):
    radar = Radar(store)
    await radar.feed([*range(0, 60, before), *range(60, 181, after)])
    assert await radar.corner("3h") == (18, 180)


async def test_a_change_of_relation_converts_the_rain_so_far(store):
    radar, tropical_mm_h = Radar(store, quantity="reflectivity"), (200 * 6**1.6 / 250) ** (1 / 1.2)
    await radar.feed(range(0, 151, 5))
    await store.configure("r", RegionSettings(zr="tropical"))
    assert await radar.corner("3h") == (2.5 * tropical_mm_h, 150)
    await radar.feed(range(155, 201, 5))  # which adds up an hour of steps under both relations
    assert await radar.corner("6h") == (tropical_mm_h * 200 / 60, 200)
    await store.configure("r", RegionSettings())
    await radar.count()
    assert await radar.corner("6h") == (20, 200)


@pytest.mark.parametrize("one_file", [False, True])
async def test_what_a_burst_leaves_uncounted_is_not_covered(store, tmp_path, one_file):
    radar, minutes = Radar(store), range(0, 301, 5)
    if one_file:
        times = [utc(START + minute * 60) for minute in minutes]
        (tmp_path / "scans.nc").write_bytes(netcdf(list(map(rain, minutes)), times))
        await store.add_scans("r", take_in(tmp_path / "scans.nc", Region(name="r"), None))
    else:
        for minute in minutes:
            await radar.send(minute)
    await radar.count()
    counted = 5 * (MAX_WAITING + 9)
    assert await radar.corner("6h") == (counted / 10, counted)
    assert len((await store.region("r")).totals.scans) == 1
    await assert_no_stray_keys(store)


async def test_a_worker_that_dies_between_batches_loses_nothing(store, monkeypatch):
    radar, record, batches = Radar(store), totals._record, iter([True, False])
    for minute in range(0, 121, 5):
        await radar.send(minute)
    job = Job(b"0-0", "r", (await store.region("r")).job.id)

    def dying(*arguments):
        if not next(batches, True):
            raise SystemExit
        record(*arguments)

    monkeypatch.setattr(totals, "_record", dying)
    with pytest.raises(SystemExit):
        await Attempt(store, MODELS, job, "first").run()
    assert await radar.corner("3h") == (4, 40)
    await Attempt(store, MODELS, job, "second").run()
    assert await radar.corner("3h") == (12, 120)

    await store.delete("r", keep_settings=True)
    await assert_no_stray_keys(store)
    await radar.feed([125, 130])
    assert await radar.corner("3h") == (0.5, 5)
