"""`forecast.motion`, and scans whose interval wanders."""

import numpy as np
import pytest
import torch
import xarray as xr

from raincast import Nowcaster
from raincast.forecasting.retiming import retime

ROWS, COLS = np.indices((64, 96))


def shower(steps):
    """It moves 3 pixels east and 1 south in each step."""
    return np.float32(np.maximum(50 - 2.5 * np.hypot(ROWS - 24 - steps, COLS - 30 - 3 * steps), -32))


SCANS = np.array([shower(step) for step in range(5)])


@pytest.mark.parametrize("model", ["shipped", "extrapolation"])
def test_motion_is_in_metres_per_second(model):
    east, north = Nowcaster.load(model).forecast(SCANS, step_minutes=10, pixel_km=2, leads=1).motion
    assert east.shape == north.shape == ROWS.shape
    assert (east[28, 42], north[28, 42]) == pytest.approx((10, -10 / 3), abs=0.5)


def test_north_stays_north_however_the_scans_lie():
    coords = {"y": ("y", -2.0 * ROWS[:, 0], {"units": "km"}), "x": ("x", 2.0 * COLS[0], {"units": "km"})}
    scans = xr.DataArray(SCANS, coords, ("time", "y", "x"), attrs={"units": "dBZ"})
    turned = scans.isel(y=slice(None, None, -1)).transpose("time", "x", "y")
    forecast = Nowcaster.load("extrapolation").forecast(turned, step_minutes=10, leads=1)
    assert forecast.motion.east_m_s.shape == turned.shape[1:]
    for fields in (forecast.to_xarray(), forecast.to_xarray(members=2)):
        place = fields.sel(y=-56, x=84)
        assert (place.motion_east, place.motion_north) == pytest.approx((10, -10 / 3), abs=0.5)
        assert place.motion_east.units == "m s-1"


def test_scans_are_moved_to_even_times():
    ages = [4.3, 2.6, 2.2, 0.8, 0]
    scans = np.array([shower(4 - age) for age in ages])
    retime(scans, ages, 2, torch.device("cpu"))
    # The slope is 2.5 dB a pixel, and the scans were up to 1.3 pixels out.
    assert np.abs(scans - SCANS)[(SCANS > 10) & (SCANS < 45)].max() < 0.5
