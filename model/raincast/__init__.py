"""Precipitation nowcasting on arrays: (time, y, x) dBZ in, forecasts, rainfall and scores out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raincast.rainfall import MARSHALL_PALMER, RELATIONS, ZR

if TYPE_CHECKING:
    from raincast.forecasting import Forecast, Nowcaster

__all__ = ["MARSHALL_PALMER", "RELATIONS", "ZR", "Forecast", "Nowcaster"]


def __getattr__(name: str) -> Any:
    """Import torch only once a model is asked for."""
    if name in ("Forecast", "Nowcaster"):
        return getattr(import_module("raincast.forecasting"), name)
    raise AttributeError(f"module 'raincast' has no attribute {name!r}")
