"""The sweeps of an ODIM volume.

xradar takes each attribute from one fixed group, where ODIM allows several, and passes over a field's own
quality marks. So it is handed a tidy copy of one sweep, which also spares it the fields that are not needed.
"""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np
from xarray import Dataset
from xradar.io.backends.odim import OdimBackendEntrypoint

from raincast.georef.axes import Floats
from raincast_service.errors import NoObservation, UnreadableFile
from raincast_service.ingest.limits import check_sweep
from raincast_service.ingest.readers.groups import attribute, numbered
from raincast_service.ingest.readers.odim import Layer
from raincast_service.ingest.readers.polar.volume import CORRELATION, MAX_SWEEPS, QUALITY, Sweep, signed

# The marks that say whether a gate can be believed: those of anomalies and blocked beams, and their total.
_MARKS = re.compile(r"ropo\.detector\.classification$|beamblockage$|qi_total$|QIND")
_NAME = "field"  # in the copy, since xradar renames some quantities


def sweeps(file: h5py.File) -> Iterator[Sweep]:
    """From the lowest up, until there are enough with rain: looking at all of them takes too long."""
    angles = {name: _elevation(Layer(file, f"/{name}")) for name in numbered(file, "dataset")}
    with_rain = 0
    for elevation, dataset in sorted((angle, name) for name, angle in angles.items() if angle is not None):
        if not (layers := [Layer(file, f"/{dataset}/{data}") for data in numbered(file[dataset], "data")]):
            continue
        first, by_name = layers[0], {layer.quantity(): layer for layer in reversed(layers)}
        if _is_true(first.get("how", "simulated")):
            raise NoObservation("the volume is a simulation (how/simulated); send observations")
        range_km = first.data.shape[-1] * float(first.get("where", "rscale") or 0) / 1000
        fault = "the radar reports a malfunction" * _is_true(first.get("how", "malfunc"))
        yield Sweep(elevation, range_km, tuple(by_name)[::-1], partial(_open, by_name), fault)
        if (with_rain := with_rain + ("DBZH" in by_name)) == MAX_SWEEPS:
            return


def _elevation(dataset: Layer) -> float | None:
    """That of the rays, where the file has them. None for what is not a turn of the antenna."""
    if (nominal := dataset.get("where", "elangle")) is None:
        return None
    rays = getattr(dataset.file[dataset.path].get("how"), "attrs", {}).get("elangles", ())
    return float(signed(np.median(rays) if np.size(rays) > 1 else float(nominal)))


def _open(layers: dict[str, Layer], name: str) -> Dataset:
    field = layers[name]
    check_sweep(field.data.shape)
    wanted = {_NAME: field} | {
        other: layer
        for other, layer in layers.items()
        if other in ("CLASS", QUALITY) or CORRELATION.fullmatch(other)
    }
    wanted |= {f"{QUALITY}{number}": mark for number, mark in enumerate(_marks(field))}
    with h5py.File(tidy := io.BytesIO(), "w") as copy:
        for path, attrs in _geometry(field).items():
            copy.create_group(path).attrs.update(attrs)
        for number, (quantity, layer) in enumerate(wanted.items(), 1):
            if layer.data.shape == field.data.shape:
                _copy(layer, copy.create_group(f"dataset1/data{number}"), quantity)
    sweep = OdimBackendEntrypoint().open_dataset(tidy, group="sweep_0", mask_and_scale=False)
    sweep[name] = sweep[_NAME]
    return sweep


def _marks(field: Layer) -> Iterator[Layer]:
    for parent in (field.path, field.path.rpartition("/")[0]):
        for name in numbered(field.file[parent], "quality"):
            group = field.file[parent][name]
            names = attribute(group.get("how"), "task"), attribute(group.get("what"), "quantity")
            if any(_MARKS.search(str(name)) for name in names):
                yield Layer(field.file, group.name, inherits=False)


def _copy(layer: Layer, group: h5py.Group, quantity: str) -> None:
    for name in {"data", "legend"} & set(source := layer.file[layer.path]):
        group[name] = source[name][...]  # HDF5's own copying fails on files with 4-byte addresses
    stated = {name: layer.get("what", name) for name in ("gain", "offset", "nodata", "undetect", "legend")}
    # xradar would take 0 for a dry code that is not stated.
    attrs = {"quantity": quantity, "undetect": np.inf} | {k: v for k, v in stated.items() if v is not None}
    group.create_group("what").attrs.update(attrs)


def _geometry(field: Layer) -> dict[str, dict[str, Any]]:
    """The attributes that place the gates, by group."""
    file, (rays, gates) = field.file, field.data.shape
    if not (length := float(field.get("where", "rscale") or 0)) > 0:
        raise UnreadableFile("the sweep does not give the length of its gates (where/rscale)")
    start = float(field.get("where", "rstart") or 0)
    # It is in km, but in metres from ODIM 2.4 on, and in some older files.
    in_metres = start > 20 or str(attribute(file, "Conventions")).endswith("V2_4")
    time = field.time("start") or field.time()
    azimuths, times = _azimuths(field), np.full(rays, time.timestamp() if time else np.nan)
    site = {name: field.get("where", name) for name in ("lat", "lon", "height")}
    return {
        "where": {name: np.nan if value is None else float(value) for name, value in site.items()},
        "dataset1/how": {"startazA": azimuths, "stopazA": azimuths, "startazT": times, "stopazT": times},
        "dataset1/where": {
            "elangle": float(field.get("where", "elangle")),
            "nrays": rays,
            "nbins": gates,
            "rscale": length,
            "rstart": start / 1000 if in_metres else start,
        },
    }


def _azimuths(field: Layer) -> Floats:
    """The middle of each ray, whichever way the antenna turns."""
    rays, how = len(field.data), getattr(field.file[field.path].parent.get("how"), "attrs", {})
    start, stop = (np.asarray(how.get(name, ())) for name in ("startazA", "stopazA"))
    if start.shape != (rays,):
        return (np.arange(rays) + 0.5) * 360 / rays + float(field.get("how", "astart") or 0)
    turns = ((stop - start if stop.shape == start.shape else np.diff(start)) + 180) % 360 - 180
    return start + np.median(turns) / 2


def _is_true(value: object) -> bool:
    return str(value).lower() == "true"
