import numpy as np
import pytest

from raincast import quality
from raincast.scans import NO_ECHO
from raincast_service.ingest import Grid
from raincast_service.region import outages
from raincast_service.region.feed import Feed
from raincast_service.region.records import Frame
from raincast_service.region.state import Region

ROWS, COLS = np.indices((96, 320))
WEST, EAST = (48, 80), (48, 240)


def storms(step, *places):
    echoes = [45 - np.hypot(ROWS - row, COLS - col - step % 7) for row, col in places]
    return np.maximum.reduce(
        [np.full(ROWS.shape, NO_ECHO), *(np.where(one > 5, one, NO_ECHO) for one in echoes)]
    )


def specks(step):
    return np.where(np.random.default_rng(step).random(ROWS.shape) < 0.002, 25, NO_ECHO)


def doubted(scans, at_once=1):
    """Whether the centres of the two storms are in an outage, after some scans."""
    region, feed = Region(name="r"), Feed(grid=Grid.plain(ROWS.shape, 1), quantity="reflectivity")
    summaries = {300 * n: quality.summarise(np.float32(scan), 1) for n, scan in enumerate(scans, 1)}
    frames = [Frame(time=time, digest=str(time), max_dbz=45, unobserved_pixels=0) for time in summaries]
    for first in range(0, len(frames), at_once):
        some = frames[first : first + at_once]
        region.admit(feed, some, [frame.time for frame in some], lambda frame: summaries[frame.time])
    hidden = outages.extent(region.outages).hide(ROWS * 1.0) if region.outages else ROWS
    return [bool(np.isnan(hidden[place])) for place in (WEST, EAST)]


BEFORE = [storms(step, WEST, EAST) for step in range(4)]


@pytest.mark.parametrize("at_once", [1, 8])
def test_one_radar_of_a_composite_is_doubted_until_its_rain_is_back(at_once):
    out = [*BEFORE, *(storms(step, EAST) for step in range(4, 30))]
    assert doubted(out, at_once) == [True, False]
    assert doubted([*out, storms(30, WEST, EAST)], at_once) == [False, False]


def test_specks_end_only_an_outage_that_had_none():
    assert doubted([*BEFORE, *map(specks, range(20))]) == [True, True]
    assert doubted([*BEFORE, *[storms(0)] * 20]) == [True, True]
    assert doubted([*BEFORE, *[storms(0)] * 20, specks(0)]) == [False, False]


def test_doubt_ends_after_twelve_hours():
    assert doubted([*BEFORE, *map(specks, range(145))]) == [True, True]
    assert doubted([*BEFORE, *map(specks, range(146))]) == [False, False]


def test_rain_that_dies_down_and_a_radar_that_comes_back_are_no_outage():
    assert doubted([storms(step, WEST, EAST) - 1.5 * step for step in range(35)]) == [False, False]
    assert doubted([*(storms(step, EAST) for step in range(4)), *BEFORE]) == [False, False]
