"""What a day of rain gauges costs on 900x900 pixels of 1 km, in ms of processor time.

python benchmarks/gauges.py
"""

import time
import timeit
from collections.abc import Callable

import events
import numpy as np

from raincast.gauges import Adjustment, Network, Readings, clock_hours, pair

SHAPE = 900, 900
NOW = 1717243200
HOURS = 25


def milliseconds(work: Callable[[], object]) -> str:
    return f"{1000 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=5)):.0f}"


def measure(count: int, minutes: int) -> dict[str, str]:
    random = np.random.default_rng(0)
    rows, cols = random.uniform(0, SHAPE[0] - 1, (2, count))
    ends = NOW - 60 * minutes * np.arange(HOURS * 60 // minutes)[::-1]
    radar = random.gamma(0.5, minutes / 20, (len(ends), 1, count)).repeat(2, 1)
    depths = np.round(radar[:, 0] * random.lognormal(0.3, 0.3, (len(ends), count)), 1)
    step, gauge = np.indices(depths.shape).reshape(2, -1)
    places = {f"{number:05}": (0.0, 0.0) for number in range(count)}
    columns = np.array([gauge, ends[step], np.full(len(step), minutes), depths.ravel()])
    readings, newest = Readings.of(places, columns), Readings.of(places, columns[:, -count:])
    network, edges = Network(rows, cols, SHAPE, 1), clock_hours(NOW - HOURS * 3600, NOW)

    def update() -> Adjustment:
        adjustment = Adjustment(network, pair(readings, ends - 60 * minutes, ends, radar, edges))
        adjustment.factor()
        adjustment.correction()
        return adjustment

    adjustment, field = update(), np.ones(SHAPE, np.float32)
    correction = adjustment.correction()
    return {
        "Gauges": f"{count:,}",
        "Minutes": str(minutes),
        "Update": milliseconds(update),
        "One more hour": milliseconds(adjustment.correction),
        "Reports and errors": milliseconds(lambda: (adjustment.reports(readings), adjustment.errors())),
        "Merge": milliseconds(lambda: readings.merge(newest)),
        "New network": milliseconds(lambda: Network(rows, cols, SHAPE, 1).at_cells),
        "Apply": milliseconds(lambda: correction.apply(field)),
        "Readings, kB": f"{len(readings.to_bytes()) / 1000:.0f}",
        "An hour, kB": f"{len(correction.to_bytes()) / 1000:.0f}",
    }


if __name__ == "__main__":
    results = [measure(count, minutes) for minutes in (60, 10) for count in (1142, 11420)]
    events.print_table(list(results[0]), [list(result.values()) for result in results])
