"""The places' rain through any sequence of rewrites, against a plain dict."""

import asyncio
import random

import numpy as np
import pytest

from raincast_service.settings import Settings
from raincast_service.store.regions import connect
from raincast_service.warnings import rain_store
from raincast_service.warnings.rules.place_rain import KEPT_SECONDS, PERIOD, PlaceRain

STEP = 4 * 3600
OUTLINES = [f"{number:016x}" for number in range(4)]


def cells(rain):
    return {
        (rain.outlines[place], int(rain.periods["end"][period])): (
            rain.mm_h[place, period],
            rain.covered[place, period],
        )
        for place, period in zip(*rain.covered.nonzero(), strict=True)
    }


@pytest.mark.parametrize("seed", range(3))
def test_each_step_is_kept_as_last_written_for_thirty_days(redis_server, seed):
    draw, expected = random.Random(seed), {}

    async def write_for_five_weeks():
        async with connect(Settings(redis_url=redis_server.url)) as redis:
            for now in range(10 * STEP, 35 * 86_400, STEP):
                since, outlines = now - STEP * draw.randint(1, 4), draw.sample(OUTLINES, draw.randint(1, 4))
                periods = np.array(
                    [(start, start + STEP, False) for start in range(since, now, STEP)], PERIOD
                )
                mm_h, covered = (
                    np.array([draw.choices(values, k=len(periods)) for _ in outlines])
                    for values in ([0, 0.001, 12.345, 900], [0, 0.25, 1])
                )
                new = PlaceRain(outlines, periods, mm_h, covered)
                for cell in [cell for cell in expected if cell[0] in outlines and cell[1] > since]:
                    del expected[cell]
                expected.update(cells(new))
                rain = (await rain_store.read(redis, "r", since, now)).rewritten(new, since, now)
                update = rain_store.Update(
                    rain, since, now, outlines, await rain_store.expired(redis, "r", now)
                )
                rain_store.write(writes := redis.pipeline(), "r", update)
                await writes.execute()
            return now, cells(await rain_store.read(redis, "r", 0, now))

    now, found = asyncio.run(write_for_five_weeks())
    oldest = min(end for _, end in found)
    assert now - KEPT_SECONDS - rain_store.CHUNK_SECONDS < oldest <= now - KEPT_SECONDS + STEP
    assert found == {cell: values for cell, values in expected.items() if cell[1] >= oldest}


def test_a_corrected_hour_keeps_the_steps_that_a_place_has_of_it():
    halves = np.array([(0, 1800, False), (1800, 3600, False)], PERIOD)
    old = PlaceRain(["wet", "dry"], halves, np.array([[2.0, 6], [0, 0]]), np.ones((2, 2)))
    hour = PlaceRain(
        ["wet", "dry", "new"], np.array([(0, 3600, True)], PERIOD), np.full((3, 1), 8.0), np.ones((3, 1))
    )
    rain = old.rewritten(hour, 0, 3600)
    assert rain.of(["wet", "dry"]).mm_h.tolist() == [[4, 12], [8, 8]]
    assert rain.of(["new"]).periods.tolist() == [(0, 3600, True)]
