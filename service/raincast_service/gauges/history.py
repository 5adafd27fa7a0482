"""Gauges beside scans that are not in Redis, for the commands that need no server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from raincast import gauges
from raincast.scans import Field
from raincast_service.errors import BadRequest
from raincast_service.gauges.rules.hours import edges_of, fit_to
from raincast_service.gauges.rules.intake import UNPLACED, network_on
from raincast_service.region.records import Frame
from raincast_service.region.state import Region
from raincast_service.totals.depths import Read, step_depth
from raincast_service.totals.rules.accumulations import KEPT_SECONDS, Accumulation, Totals, cover
from raincast_service.totals.rules.counting import called_for

if TYPE_CHECKING:
    import torch

NOT_COMPARED = (
    "no reading can be compared with the scans: a gauge must be on their grid, and they must cover the whole "
    "period of one of its readings"
)


class History:
    """The radar's rain at the gauges, counted as a region counts it."""

    def __init__(
        self,
        readings: gauges.Readings,
        region: Region,
        frames: Sequence[Frame],
        read: Read,
        device: torch.device,
    ) -> None:
        """`region` has been sent those frames, and gives their grid and settings."""
        grid, zr = region.grid, region.scoring.zr
        if not (region.feed and grid.georeferenced):
            raise BadRequest(UNPLACED)
        self.readings, self.network = readings, network_on(grid, readings)
        self._rain_factor = region.settings.rain_factor
        self._steps: list[Accumulation] = []
        self._samples: dict[str, Field] = {}
        for step in called_for(Totals(), list(frames), region.feed.quantity, region.step or 0, ""):
            depth_mm, made = step_depth(step, read, zr, grid.pixel_km, device)
            self._steps.append(made)
            self._samples[made.storage] = self.network.sample(depth_mm)

    def fit(self, until: int, seconds: float = KEPT_SECONDS) -> gauges.Adjustment:
        """From the rain of so long before a scan's time, and the readings that had ended by then."""
        held = [step for step in self._steps if until - seconds < step.end <= until]
        edges = edges_of(held, until)
        pieces = cover(held, edges[0], until)
        radar = [self._samples[piece.accumulation.storage] for piece in pieces]
        readings = self.readings.only(self.readings.end <= until)
        return fit_to(self.network, readings, edges, pieces, radar, self._rain_factor)
