"""A worker's proof that its GPU works, before it takes any job."""

import logging
from typing import TYPE_CHECKING

import numpy as np

import raincast
from raincast.scans import Field
from raincast_service.datasets import storm
from raincast_service.errors import RaincastError

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

MAX_DIFFERENCE = 0.05  # of the summed rain: a GPU's convolutions round more coarsely than a CPU's


def proven_device(wanted: str | None) -> torch.device:
    """The `wanted` device, once it has passed a test forecast.

    If it fails, "auto" or None falls back to the CPU, and any other choice raises an error.
    """
    from raincast.devices import choose_device, cuda_needs

    try:
        device = choose_device(wanted)
    except ValueError as error:
        raise RaincastError(str(error)) from None
    if device.type == "cpu" or not (fault := _fault(device)):
        return device
    message = f"device {device} failed its test forecast ({fault}); {cuda_needs()}"
    if wanted not in (None, "auto"):
        raise RaincastError(message)
    log.warning("Using the CPU, because %s", message)
    return choose_device("cpu")


def _fault(device: torch.device) -> str | None:
    try:
        found = _rain(device)
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    expected = _rain("cpu")
    difference = np.abs(found - expected).sum() / expected.sum()
    return None if difference <= MAX_DIFFERENCE else f"its rain differs from the CPU's by {difference:.0%}"


def _rain(device: torch.device | str) -> Field:
    """Rates and depths that the shipped model forecasts for the synthetic storm, with 0 for unknown."""
    nowcaster = raincast.Nowcaster.load(device=device, bfloat16=False)
    scans = np.stack(list(storm.fields(4)))
    forecast = nowcaster.forecast(scans, step_minutes=storm.STEP_SECONDS / 60, pixel_km=1)
    return np.nan_to_num(np.stack([forecast.rain_rate(), forecast.accumulation()]))
