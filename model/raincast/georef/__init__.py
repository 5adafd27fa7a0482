"""Where a field's pixels are, by CF's conventions. NetCDF files and xarray's arrays are both read here.

It needs pyproj, so the rest of the library imports it only on use.
"""

from raincast.georef.axes import Axes
from raincast.georef.errors import GridError, GridNotStated
from raincast.georef.reader import horizontal_dims, read_grid, stored_order
from raincast.georef.samples import Samples
from raincast.georef.variables import CfVariable

__all__ = [
    "Axes",
    "CfVariable",
    "GridError",
    "GridNotStated",
    "Samples",
    "horizontal_dims",
    "read_grid",
    "stored_order",
]
