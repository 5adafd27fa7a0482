"""Writes the forecasts beside it with the installed pysteps' own exporter, in a folder named by its version.

They are of a square of 6 mm/h that moves 2 km east in each step, issued at its third scan.
"""

from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pysteps import io

ISSUED = datetime(2024, 6, 1, 12, 10)  # noqa: DTZ001
GRID = {
    "projection": "+proj=stere +lat_0=90 +lon_0=10 +lat_ts=60 +x_0=0 +y_0=0 +R=6370040",
    **{"x1": 0, "x2": 32_000, "y1": -4_224_000, "y2": -4_200_000, "cartesian_unit": "m"},
}


def square(step):
    rain = np.zeros((24, 32))
    rain[2:10, 2 + 2 * step : 10 + 2 * step] = 6
    return rain


def write(name, values, metadata, **options):
    folder = Path(__file__).parent / version("pysteps") / name
    folder.mkdir(parents=True, exist_ok=True)
    members = len(values) if values.ndim == 4 else 1
    exporter = io.initialize_forecast_exporter_netcdf(
        folder, "nowcast", ISSUED, 5, 2, (24, 32), GRID | metadata, n_ens_members=members, **options
    )
    io.export_forecast_dataset(values, exporter)
    io.close_forecast_files(exporter)


truth = np.array([square(3), square(4)])
# Of four members, three are right and one is dry.
write("ensemble", np.array([truth, truth, truth, 0 * truth]), {"unit": "mm/h", "yorigin": "upper"})
write("depths", truth[:, ::-1] / 12, {"unit": "mm", "yorigin": "lower"}, datatype=np.int16, scale_factor=0.01)
