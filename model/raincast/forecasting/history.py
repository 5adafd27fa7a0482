"""The usable scans of one forecast, on the model's device, with their motion."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raincast.devices import chunk_size
from raincast.motion import flow as optical
from raincast.networks.guided.features import (
    DBZ_UNIT,
    FLOOR_DBZ,
    MAX_FLOOR_DBZ,
    PATCH,
    TOP_DBZ,
    Cells,
    cell_pixels,
    detection_floor,
    summarise,
)
from raincast.networks.guided.standing import Halves, Standing
from raincast.scans import Field, TooFewScans

FRINGE = 0.08  # the weakest share of a scan's echoes


class Extremes(NamedTuple):
    """Of the newest scan, and of the motion."""

    min_dbz: float  # the weakest echo that the radar reports
    fringe_dbz: float  # the strongest echo of the `FRINGE`
    max_dbz: float
    speed: float  # cells per step, along a row or a column


def observed_scans(dbz: Field) -> list[int]:
    """The indices of the (time, y, x) scans that are not all NaN."""
    return np.flatnonzero(~np.isnan(np.fmax.reduce(dbz, axis=(1, 2)))).tolist()


class History:
    """Tensors are padded with unobserved pixels, to the south and east, to whole patches."""

    def __init__(
        self, dbz: Field, step_minutes: float, pixel_km: float, period_minutes: float, device: torch.device
    ) -> None:
        usable = observed_scans(dbz)
        if len(usable) < 2:
            raise TooFewScans(
                f"a forecast takes 2 usable scans, and there are {len(usable)} among {len(dbz)}"
            )
        self.shape: tuple[int, int] = dbz.shape[1:]
        self.step_minutes = step_minutes
        self.period = period_minutes / step_minutes  # steps that a scan is the mean over
        self.cell = cell_pixels(pixel_km, self.shape)
        self.cell_km = self.cell * pixel_km
        self.ages = [usable[-1] - index for index in usable]
        self.late = len(dbz) - 1 - usable[-1]  # steps from the newest usable scan to the issue time

        rows, cols = (-side % (self.cell * PATCH) for side in self.shape)
        scans = torch.as_tensor(dbz if len(usable) == len(dbz) else dbz[usable], device=device)[None]
        at_once = max(chunk_size(device, on_cpu=200_000, bytes_each=16) // scans[0, 0].numel(), 1)
        summaries, self._halves = [], Halves(len(usable))
        for part in scans.split(at_once, 1):
            padded = F.pad(part, (0, cols, 0, rows), value=torch.nan)
            summaries.append(summarise(padded, self.cell, self._halves))
        self.newest = padded[:, -1:].clone()
        self.cells = Cells(*(torch.cat(parts, 1) for parts in zip(*summaries, strict=True)))

    @cached_property
    def flow(self) -> Tensor:
        """(1, 2, y, x) cells per step."""
        return optical.estimate(self.cells.mean, self.cells.seen, self.ages)

    @cached_property
    def standing(self) -> Standing:
        return self._halves.standing(self.cell)

    @cached_property
    def extremes(self) -> Extremes:
        """Read from the device together, since each read makes a GPU wait."""
        dbz = self.newest.nan_to_num(0)
        counts = torch.histc(dbz, 2 * int(TOP_DBZ - FLOOR_DBZ), FLOOR_DBZ, TOP_DBZ).cumsum(0)  # per half dB
        fringe = (FLOOR_DBZ + (counts < FRINGE * counts[-1]).sum() / 2).clamp(max=MAX_FLOOR_DBZ)
        strongest = dbz.max().maximum(self.cells.mean.max() * DBZ_UNIT)  # older scans may fill holes
        values = detection_floor(self.newest).squeeze(), fringe, strongest, self.flow.abs().max()
        return Extremes(*torch.stack(values).tolist())

    def crop(self, field: Tensor) -> Tensor:
        """Without the padding."""
        return field[..., : self.shape[0], : self.shape[1]]
