import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raincast_service.store.cadence import learn_step, slots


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
    ],
)
def test_learn_step(times, step):
    assert learn_step(tuple(times)) == step


def test_slots_keep_gaps_and_stop_at_an_outage():
    assert slots([0, 298, 903], 300) == [0, 298, None, 903]
    assert slots([0, 1200], 300) == [0, None, None, None, 1200]
    assert slots([0, 300, 1800, 2100], 300) == [1800, 2100]
