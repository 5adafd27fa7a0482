"""A forecast's fields as an xarray Dataset."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from raincast import cf
from raincast.labels.scans import Labels
from raincast.scans import Field

if TYPE_CHECKING:
    from xarray import Dataset


def forecast_dataset(
    fields: Mapping[str, Field],
    labels: Labels,
    attributes: Mapping[str, str],
    **first_axis: Sequence[float],
) -> "Dataset":
    """`fields` are (y, x), (lead, y, x) or (`first_axis`, lead, y, x), and lie as the scans did."""
    from xarray import Dataset

    plane, leads = labels.plane, next(iter(fields.values())).shape[-3]
    step = np.timedelta64(round(labels.step_minutes * 60e9), "ns")
    ahead = np.arange(1, leads + 1) * step
    ours: dict[str, Any] = {}  # a plot's title lists them in this order
    if labels.issued_at is not None:
        ours["time"] = "time", labels.issued_at + ahead
        ours["forecast_reference_time"] = (), labels.issued_at.astype("datetime64[ns]")
    ours["forecast_period"] = "time", np.rint(ahead / np.timedelta64(1, "s")).astype(np.int32)
    ours |= {name: (name, np.asarray(values)) for name, values in first_axis.items()}
    coords: dict[Hashable, Any] = {name: (*one, cf.ATTRIBUTES[name]) for name, one in ours.items()}
    mapped = {"grid_mapping": plane.grid_mapping} if plane.grid_mapping else {}
    variables = {
        name: (
            (*first_axis, "time", *plane.dims)[-field.ndim :],
            field.swapaxes(-2, -1) if plane.transposed else field,
            cf.ATTRIBUTES[name] | mapped,
        )
        for name, field in fields.items()
    }
    dataset = Dataset(variables, coords | dict(plane.coords), attributes)
    if labels.issued_at is not None:
        ends = dataset["time"].to_numpy()
        dataset[cf.TIME_BOUNDS] = ("time", cf.BOUNDS_DIM), np.stack([ends - step, ends], 1)
        dataset["time"].attrs["bounds"] = cf.TIME_BOUNDS
        dataset["time"].encoding["units"] = cf.TIME_UNITS  # so that it is saved in the units of its bounds
    return dataset
