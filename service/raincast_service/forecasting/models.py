"""Loading a model, and running it on a region's scans. torch is imported only when that happens."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import raincast
from raincast.catalogue import BASELINES, SHIPPED
from raincast.scans import Field, TooFewScans
from raincast_service.errors import RaincastError
from raincast_service.geo.grid import Grid
from raincast_service.region.records import Frame
from raincast_service.region.settings import WEIGHTS_SUFFIX

if TYPE_CHECKING:
    import torch

    from raincast import Forecast, Nowcaster

BUILT_IN = (SHIPPED, *BASELINES)


class ModelRefused(RaincastError):
    """The model is not there, is damaged or does not take these scans. Trying again would change nothing."""


def load_model(model: str | Path | None, device: torch.device | str | None) -> Nowcaster:
    try:
        return raincast.Nowcaster.load(model, device=device)
    except ValueError as error:
        raise ModelRefused(str(error)) from None


def load_named(name: str, folder: Path, device: torch.device | str | None) -> Nowcaster:
    """A region's model. Its errors are shown to readers of the region, so they name no folder."""
    path = folder.absolute() / f"{name}{WEIGHTS_SUFFIX}"
    if name not in BUILT_IN and not os.path.isfile(path):  # noqa: PTH113, since Path.is_file can raise
        raise ModelRefused(
            f"there is no model {name!r}: put {path.name} in the weights folder (RAINCAST_WEIGHTS_DIR), or "
            f"choose {', '.join(BUILT_IN)} or another file's name"
        )
    try:
        return load_model(name if name in BUILT_IN else path, device)
    except ModelRefused as error:
        raise ModelRefused(f"model {name!r}: {str(error).replace(str(path), path.name)}") from None


def run_model(
    nowcaster: Nowcaster,
    inputs: Sequence[Frame | None],
    read: Callable[[Frame], Field],
    *,
    grid: Grid,
    step: int,
    leads: int,
    label: str,
) -> Forecast:
    """The forecast from `Region.inputs`. `read` gives a frame's pixels, and `label` names the model."""
    history = np.empty((len(inputs), *grid.shape), np.float32)
    for slot, frame in zip(history, inputs, strict=True):
        slot[:] = frame.believed(read(frame)) if frame else np.nan
    if (newest := inputs[-1]) and newest.beam:
        from raincast.forecasting.retiming import retime

        ages = [(newest.time - frame.time) / step if frame else 0 for frame in inputs]
        retime(history, ages, grid.pixel_km, nowcaster.device)
    try:
        return nowcaster.forecast(
            history,
            step_minutes=step / 60,
            pixel_km=grid.pixel_km,
            leads=leads,
            period_minutes=((inputs[-1] and inputs[-1].period_seconds) or 0) / 60,
            quality_control=False,  # the region has judged them
        )
    except TooFewScans:
        raise
    except ValueError as error:  # such as from a network that is made for one size of grid
        raise ModelRefused(f"model {label!r}: {error}") from None
