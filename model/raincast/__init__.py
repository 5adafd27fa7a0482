"""Precipitation nowcasting on arrays: (time, y, x) dBZ in, forecasts, rainfall and scores out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raincast.forecasting import Forecast, Nowcaster
    from raincast.rainfall import MARSHALL_PALMER, RELATIONS, ZR

__all__ = ["MARSHALL_PALMER", "RELATIONS", "ZR", "Forecast", "Nowcaster"]


def __getattr__(name: str) -> Any:
    """Import numpy only once a relation is asked for, and torch once a model is."""
    if name == "rainfall":
        return import_module("raincast.rainfall")
    if name in __all__:
        home = "forecasting" if name in ("Forecast", "Nowcaster") else "rainfall"
        return getattr(import_module(f"raincast.{home}"), name)
    raise AttributeError(f"module 'raincast' has no attribute {name!r}")
