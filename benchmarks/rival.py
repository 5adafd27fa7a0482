"""pysteps as its users run it: rain rate in dBR, and Lucas-Kanade motion on the last three scans."""

import io
from contextlib import redirect_stdout

import numpy as np
import xarray as xr

from raincast import MARSHALL_PALMER
from raincast.scans import Field

with redirect_stdout(io.StringIO()):  # pysteps prints as it goes
    import pysteps

WET_DBR, DRY_DBR = -10.0, -15.0


def _with_motion(dbz: Field) -> xr.Dataset:
    """The last three scans and their motion. Leads are counted in steps, so any times will do."""
    rate = np.nan_to_num(MARSHALL_PALMER.rain_rate(dbz[-3:])).astype(float)
    dbr = np.where(rate >= 0.1, 10 * np.log10(rate.clip(0.1)), DRY_DBR)
    times = "time", np.arange(len(dbr)).astype("datetime64[s]"), {"stepsize": 1}
    scans = xr.Dataset({"rain": (("time", "y", "x"), dbr)}, {"time": times}, {"precip_var": "rain"})
    return pysteps.motion.get_method("lucaskanade")(scans)


def forecast(method: str, dbz: Field, leads: int = 10) -> Field:
    """dBZ from "extrapolation" or "sprog"."""
    settings = {"precip_thr": WET_DBR} if method == "sprog" else {}
    with redirect_stdout(io.StringIO()):
        ahead = pysteps.nowcasts.get_method(method)(_with_motion(dbz), leads, **settings)["rain"].values
    return (MARSHALL_PALMER.dbz(1) + MARSHALL_PALMER.b * ahead).astype(np.float32)


def steps(dbz: Field, step_minutes: float, pixel_km: float, members: int, leads: int = 10) -> Field:
    """(member, lead, y, x) mm/h from the STEPS ensemble."""
    settings = {"precip_thr": WET_DBR, "kmperpixel": pixel_km, "timestep": step_minutes, "seed": 1}
    with redirect_stdout(io.StringIO()):
        made = pysteps.nowcasts.get_method("steps")(_with_motion(dbz), leads, members, **settings)
    ahead = made["rain"].values.astype(np.float32)
    return 10 ** (ahead / 10) * (ahead >= WET_DBR)
