from raincast_service.gauges.rules.hours import edges_of
from raincast_service.totals.rules.accumulations import Accumulation


def test_hours_end_with_their_rain_and_go_on_by_the_clock_through_an_outage():
    ends = [*range(55, 140, 5), 305]
    held = [
        Accumulation(start=60 * (end - 5), end=60 * end, kind="step", source="", relation="") for end in ends
    ]
    assert [edge / 60 for edge in edges_of(held, 310 * 60)] == [50, 120, 135, 240, 300, 310]
