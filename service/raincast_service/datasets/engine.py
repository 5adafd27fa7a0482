"""`xarray.open_dataset(path, engine="raincast")`.

xarray imports every engine when it first opens any file, so the readers are imported only on use.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from xarray import Dataset, decode_cf
from xarray.backends import BackendEntrypoint
from xarray.coders import CFDatetimeCoder

from raincast import cf

DECODERS = (
    "mask_and_scale",
    "decode_times",
    "decode_timedelta",
    "use_cftime",
    "concat_characters",
    "decode_coords",
)


class RaincastEngine(BackendEntrypoint):
    """Opens any radar file that raincast reads, as `reflectivity` and `rain_rate` over (time, y, x).

    Keywords are the reader settings; `zr`, the relation for reflectivity; and `time`, for a file with none.
    Those of xarray itself, such as `decode_times`, mean what they do for NetCDF.
    """

    description = "Weather radar maps and polar volumes, in every format that raincast reads"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", *DECODERS)

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        time: Any = None,
        **keywords: Any,
    ) -> Dataset:
        from raincast_service.datasets.labelled import open_scans

        decoders = {name: keywords.pop(name) for name in DECODERS if name in keywords}
        scans = open_scans(filename_or_obj, time, keywords)
        return (_decoded(scans, decoders) if decoders else scans).drop_vars(
            drop_variables or (), errors="ignore"
        )


def _decoded(scans: Dataset, decoders: dict[str, Any]) -> Dataset:
    """What xarray's own keywords would make of these scans in a NetCDF file, with no values packed."""
    stored = scans.assign_coords(time=CFDatetimeCoder().encode(scans["time"].variable))
    if cf.PERIOD in scans.coords:
        seconds = scans[cf.PERIOD].variable / np.timedelta64(1, "s")
        stored[cf.PERIOD] = "time", seconds.data, scans[cf.PERIOD].attrs | {"units": "seconds"}
    decoders = {"decode_timedelta": bool(decoders.get("decode_times", True))} | decoders
    decoded = decode_cf(stored, **decoders)
    return decoded.reset_coords() if decoders.get("decode_coords") is False else decoded
