"""Sampling spares the places that are far from a rule, and never stands in for a warning's own chance."""

import numpy as np
import pytest

from raincast_service.geo.catchment import Catchment
from raincast_service.warnings import drawing
from raincast_service.warnings.rules.assessment import Outlook, Rainfall
from raincast_service.warnings.rules.place_rain import PlaceRain
from raincast_service.warnings.rules.places import Rule

RULE = Rule(depth_mm=10, minutes=5, chance=0.4)


@pytest.mark.anyio
async def test_only_places_that_are_near_a_rule_or_warned_are_drawn_whole():
    rules = dict.fromkeys(["far", "near", "warned"], (RULE,))
    square = np.s_[0:16, 0:16], np.full((16, 16), 1 / 256, np.float32)
    # Each one's area is the depth that half of its members have.
    catchments, asked = [Catchment(mm, *square) for mm in (6, 11, 1)], []

    async def draw(zones, count):
        asked.append(([(one.km2, np.count_nonzero(one.weights)) for one in zones.catchments], count))
        shortfall = 0.8 if count < 100 else 1  # by the sample, the near place just fails the rule
        return np.array([one.km2 * shortfall * (np.arange(count) % 2)[:, None] for one in zones.catchments])

    whole = np.ones(3)
    outlook = Outlook(300, 5 * whole, whole, whole)
    rain = Rainfall(0, PlaceRain.joined([]).of(list(rules)), whole, outlook, first_end=0, began=0)
    found = await drawing.assess(rules, catchments, rain, {"warned": [RULE]}, 100, draw)
    assert asked == [([(6, 16), (11, 16)], 20), ([(11, 256), (1, 256)], 100)]
    assert [(one[RULE].met, one[RULE].chance) for one in found.values()] == [
        (False, 0),
        (True, 0.5),
        (False, 0),
    ]
