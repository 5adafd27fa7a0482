"""The lasting factor on the radar's rain: the ratio of recent gauge and radar sums, regional and local."""

from typing import NamedTuple

import numpy as np

from raincast.gauges.checks import QUORUM, TIP_MM, WET_MM, median
from raincast.gauges.hours import HOUR, Hours
from raincast.gauges.network import Weights
from raincast.gauges.readings import Flags, Floats

HALF_LIFE_HOURS = 4
PRIOR_MM = 4  # of imagined rain on which gauges and radar agree, so that a little real rain changes little
FULL_MM = 20  # The weight of a gauge levels off once it and the radar have summed this much.
OUTLIER = 2  # In the regional factor, a gauge counts as at most this far from the median.
DOUBT = 2  # standard errors at which the regional factor has half its strength
FADE_HOURS = (2, 6)  # after its last reading, a gauge starts to lose its weight, and has lost it
LIMIT = 5  # on the factor, either way


class Sums(NamedTuple):
    """Each gauge's recent rain, and the radar's there, at the end of an hour."""

    gauge_mm: Floats
    radar_mm: Floats
    fresh: Floats  # 1 for a gauge that is used and reporting, falling to 0 once it stops


def recent_sums(hours: Hours, radar_mm: Floats, trusted: Flags) -> list[Sums]:
    """One for each hour. A gauge that is rejected loses its past too, because that was already suspect."""
    sums, idle = np.zeros((2, trusted.shape[1])), np.full(trusted.shape[1], np.inf)
    found = []
    for hour, length in enumerate(np.diff(hours.edges) / HOUR):
        sums = sums * 0.5 ** (length / HALF_LIFE_HOURS) + [hours.gauge_mm[hour], radar_mm[hour]]
        sums *= trusted[hour]
        idle = np.where(hours.covered[hour] > 0, 0, idle + length)
        fresh = np.interp(idle, FADE_HOURS, (1, 0)) * trusted[hour]
        weight = fresh / (1 + sums.sum(0) / FULL_MM)
        found.append(Sums(sums[0] * weight, sums[1] * weight, fresh))
    return found


def log_factors(sums: Sums, weights: Weights, *, leave_out: bool = False) -> tuple[Floats, Floats]:
    """The logarithms of the regional factor, and of what the gauges near each place add to it.

    With `leave_out` the places are the gauges, and each is left out of its own regional factor.
    """
    regional = _regional(sums, leave_out)
    gauge, radar = weights.wide @ sums.gauge_mm, weights.wide @ sums.radar_mm
    local = np.log((gauge + PRIOR_MM) / (np.exp(regional) * radar + PRIOR_MM))
    limit, strength = np.log(LIMIT), sums.fresh.max(initial=0)
    return strength * regional, strength * ((regional + local).clip(-limit, limit) - regional)


def _regional(sums: Sums, leave_out: bool) -> Floats:
    """It acts far from any gauge, so it needs a quorum, and is only as strong as the gauges agree."""
    # Echo from which no gauge catches anything says nothing about the rain that may follow it.
    wet = (sums.gauge_mm > TIP_MM) & (np.maximum(sums.gauge_mm, sums.radar_mm) > WET_MM)
    typical = np.nan_to_num(median(sums.gauge_mm / sums.radar_mm.clip(1e-3), sums.radar_mm > WET_MM), nan=1)
    expected = typical * sums.radar_mm
    gauge, radar = sums.gauge_mm.clip((expected - 1) / OUTLIER, (expected + 1) * OUTLIER), sums.radar_mm

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum() - values if leave_out else values.sum())

    count, caught, seen = total(wet * 1.0), total(gauge), total(radar)
    ratio = caught / np.maximum(seen, 1e-3)
    scatter = total(gauge**2) - 2 * ratio * total(gauge * radar) + ratio**2 * total(radar**2)
    variance = scatter / np.maximum(caught, 1e-3) ** 2 * count / np.maximum(count - 1, 1)
    log = np.log((caught + PRIOR_MM) / (seen + PRIOR_MM)).clip(-np.log(LIMIT), np.log(LIMIT))
    return (count >= QUORUM) * log * log**2 / (log**2 + DOUBT**2 * np.abs(variance) + 1e-12)
