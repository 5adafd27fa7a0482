"""Assesses places while drawing as few members as it can, since those are most of what warnings cost.

Most rules are settled by the expected depth. For the others, a sample of each place's pixels and members
shows which come near. Only those, and the warnings in force, get all the members at every pixel.
"""

import math
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from raincast_service.fields.zones import Zones
from raincast_service.geo.catchment import Catchment
from raincast_service.geo.grid import Floats
from raincast_service.warnings.rules.assessment import Assessment, Rainfall
from raincast_service.warnings.rules.places import Rule
from raincast_service.warnings.rules.watch import Findings

SAMPLE_PIXELS, MAX_STRIDE = 16, 4
# A sample has at least so many members, and enough that a rule that is just met is expected to show in six.
SAMPLE_MEMBERS, SAMPLE_HITS = 20, 6

Draw = Callable[[Zones, int], Awaitable[Floats]]  # so many members' depths, as (place, member, lead)


async def assess(
    rules: Mapping[str, Sequence[Rule]],
    catchments: Sequence[Catchment],
    rain: Rainfall,
    warned: Mapping[str, Collection[Rule]],
    members: int,
    draw: Draw,
) -> Findings:
    """`rules`, `catchments` and `rain` have the places in one order."""
    names = list(rules)
    findings: dict[str, dict[Rule, Assessment]] = {}
    unsettled: dict[int, list[Rule]] = {}
    for number, name in enumerate(names):
        own, findings[name] = warned.get(name, ()), {}
        for rule in rules[name]:
            found = rain.shortcut(number, rule, members, warned=rule in own)
            findings[name][rule] = found or rain.observed(number, rule, warned=False)
            if not found:
                unsettled.setdefault(number, []).append(rule)

    unwarned = [
        number
        for number, some in unsettled.items()
        if not any(rule in warned.get(names[number], ()) for rule in some)
    ]
    least_chance = min((rule.chance for number in unwarned for rule in unsettled[number]), default=1)
    count = min(members, max(SAMPLE_MEMBERS, math.ceil(SAMPLE_HITS / least_chance)))
    samples = {number: sample_of(catchments[number]) for number in unwarned}
    if count == members:  # then the sample of a small place would cost as much as all of it
        samples = {number: one for number, one in samples.items() if one is not catchments[number]}
    if samples:
        for number, depths in zip(samples, await draw(Zones(list(samples.values())), count), strict=True):
            if not any(rain.comes_near(number, rule, depths) for rule in unsettled[number]):
                del unsettled[number]

    if unsettled:
        drawn = await draw(Zones([catchments[number] for number in unsettled]), members)
        for (number, some), depths in zip(unsettled.items(), drawn, strict=True):
            own = warned.get(name := names[number], ())
            findings[name] |= {rule: rain.assess(number, rule, depths, warned=rule in own) for rule in some}
    return findings


def sample_of(catchment: Catchment) -> Catchment:
    """Evenly spaced pixels of it, or the same one if it is too small or too narrow for that."""
    weights = catchment.weights
    stride = min(math.isqrt(int(np.count_nonzero(weights)) // SAMPLE_PIXELS), MAX_STRIDE)
    if stride < 2:
        return catchment
    kept, sample = np.s_[stride // 2 :: stride, stride // 2 :: stride], np.zeros_like(weights)
    sample[kept] = weights[kept]
    # Pixels that hold far less than their share of the area have missed the place's shape.
    is_fair = sample.sum() * stride**2 > 0.7 * weights.sum()
    return replace(catchment, weights=sample) if is_fair else catchment
