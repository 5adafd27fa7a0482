"""What gauges alone say of the rain on a place. Times are Unix seconds."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from raincast.gauges import Readings, running_depth
from raincast_service.geo.catchment import Catchment
from raincast_service.geo.grid import Floats, Grid

REACH_KM = 10  # a gauge says nothing of the ground beyond this
MAX_PIXELS = 4000  # of a larger place, a sample is shared out among the gauges


class Nearby(NamedTuple):
    """The gauges of one place."""

    shares: Floats  # of the place, that is nearest to each
    records: list[tuple[Floats, Floats]]  # each one's `running_depth`

    @property
    def share(self) -> float:
        return float(self.shares.sum())

    @property
    def ends(self) -> Floats:
        """Of their readings, oldest first."""
        return np.unique(np.concatenate([times[1:] for times, _ in self.records]))

    def depths_mm(self, starts: Floats, ends: Floats) -> Floats:
        """The mean over the whole place in each window. It is the least that fell: unreported rain is 0."""
        return self.shares @ [np.interp(ends, *one) - np.interp(starts, *one) for one in self.records]


class NearbyGauges:
    """Those that are not rejected, with their readings that end between two times."""

    def __init__(
        self, readings: Readings, rejected: Collection[str], grid: Grid, since: float, until: float
    ) -> None:
        from scipy.spatial import KDTree

        positions = np.column_stack(grid.rows_cols(readings.lat, readings.lon)) * grid.pixel_km
        believed = np.array([name not in rejected for name in readings.ids], bool) & np.isfinite(
            positions
        ).all(1)
        readings = readings.only((readings.end > since) & (readings.end <= until) & believed[readings.gauge])
        self._gauges, self._pixel_km = np.unique(readings.gauge), grid.pixel_km
        self._tree = KDTree(positions[self._gauges])
        self._record = cache(lambda gauge: running_depth(readings, gauge))

    def of(self, place: Catchment) -> Nearby | None:
        """Each pixel goes by the nearest gauge. None if no pixel has one in reach."""
        pixels = np.argwhere(place.weights)
        pixels = pixels[:: len(pixels) // MAX_PIXELS + 1]
        weights = place.weights[*pixels.T]
        positions = (pixels + [span.start for span in place.window]) * self._pixel_km
        km, nearest = self._tree.query(positions, distance_upper_bound=REACH_KM)
        if not (reached := np.isfinite(km)).any():
            return None
        gauges, of_pixel = np.unique(self._gauges[nearest[reached]], return_inverse=True)
        shares = np.bincount(of_pixel, weights[reached]) * (place.weights.sum() / weights.sum())
        return Nearby(shares, list(map(self._record, gauges.tolist())))
