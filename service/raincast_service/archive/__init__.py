"""Scans and forecasts that are kept on disk, for training and for review after an event."""

FORECAST_SUFFIX = ".forecast.nc"  # commands that look through a folder for scans pass over these
