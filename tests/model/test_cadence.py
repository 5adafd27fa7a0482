import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raincast.cadence import learn_step, off_beat, runs, slots


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([120, 150, 300, 360, 600, 900]),
    st.lists(st.integers(-5, 5), min_size=10, max_size=10),
    st.sets(st.integers(0, 9), max_size=3),
)
def test_jitter_and_gaps_leave_the_step_alone(step, jitter, lost):
    times = tuple(1000 + slot * step + jitter[slot] for slot in range(10) if slot not in lost)
    assert learn_step(times) == step


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ([0], None),
        ([0, 7200], None),
        ([0, 300, 360, 600, 900, 1200], 300),  # a stray scan
        ([0, 300, 600, 3900], 300),  # an outage
        ([0, 288, 576, 864, 1152, 1440, 1728, 2016, 2304, 2592], 288),  # a radar on its own clock
        ([0, 600, 1200, 1500, 1800, 2100, 2400], 300),  # a feed that speeds up
        ([0, 120, 240, 360, 480, 1380], 120),  # one long gap is an outage
        ([0, 120, 240, 360, 480, 1380, 2280], 900),  # two are a new step
        ([0, 300, 600, 900, 1200, 1620, 2040], 420),
        ([0, 300, 600, 900, 1500, 2100], 300),  # two lost scans are not
        ([0, 60, 300, 360, 600, 660, 900], 300),  # a second sender
    ],
)
def test_learn_step(times, step):
    assert learn_step(tuple(times)) == step


def test_slots_keep_gaps_and_stop_at_an_outage():
    assert slots([0, 298, 903], 300) == [0, 298, None, 903]
    assert slots([0, 1200], 300) == [0, None, None, None, 1200]
    assert slots([0, 300, 1800, 2100], 300) == [1800, 2100]


@pytest.mark.parametrize(
    ("times", "time", "offset"),
    [
        ([0, 300, 600, 900], 960, 60),
        ([0, 300, 600, 900], 1020, 120),
        ([0, 60, 300, 360, 600, 660, 900], 960, 60),
        ([0, 300, 600, 900, 1200], 240, -60),
        ([0, 300, 600, 900], 904, None),  # a correction
        ([0, 300, 600, 900], 1050, None),  # twice the rate
        ([0, 300, 600, 900], 1260, None),  # a late clock
        ([0, 1500, 3000, 4500], 4800, None),  # a new feed that lost four scans, three times
        ([0, 600, 1200, 1800], 1923, None),
        (range(0, 15000, 1500), 13800, 300),  # a full buffer shows the feed's real step
        ([0, 300, 600], 660, None),  # too early to tell
    ],
)
def test_off_beat(times, time, offset):
    assert off_beat(times, time) == offset


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.permutations(range(0, 3000, 300)))
def test_no_order_of_a_clean_feed_looks_like_a_second_sender(times):
    assert not any(off_beat(sorted(times[:count]), times[count]) for count in range(10))


def test_runs_pass_over_a_stray_and_end_at_a_gap():
    times = [0, 300, 360, 600, 900, 1200, 1500, 2100, 2400]
    assert list(runs(times)) == [[0, 1, 3, 4, 5, 6], [7, 8]]
