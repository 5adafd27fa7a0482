"""xarray in and out. What the labels of a DataArray leave open is asked for, and never guessed.

xarray and pyproj are imported only on use, since inference does not need them.
"""

from raincast.labels.dataset import forecast_dataset
from raincast.labels.scans import Labels, check_bare, is_labelled, read_labelled

__all__ = ["Labels", "check_bare", "forecast_dataset", "is_labelled", "read_labelled"]
