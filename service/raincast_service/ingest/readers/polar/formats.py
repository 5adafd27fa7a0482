"""The sweeps of each format other than ODIM, as xradar opens them."""

import bz2
import io
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
from xarray import Dataset
from xradar.io import backends
from xradar.io.backends.iris import IrisRawFile
from xradar.io.backends.nexrad_level2 import open_sweeps_as_dict

from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest.limits import MAX_BYTES, at_most, check_sweep
from raincast_service.ingest.readers.polar.volume import Sweep, scaled, signed

_ENGINES: dict[str, Any] = {
    "cfradial1": backends.CfRadial1BackendEntrypoint,
    "cfradial2": backends.CfRadial2BackendEntrypoint,
    "datamet": backends.DataMetBackendEntrypoint,
    "furuno": backends.FurunoBackendEntrypoint,
    "gamic": backends.GamicBackendEntrypoint,
    "imd": backends.IMDBackendEntrypoint,
    "rainbow": backends.RainbowBackendEntrypoint,
    "uf": backends.UFBackendEntrypoint,
}
_READ_BY_NAME = {"datamet": ".tar", "furuno": ".scn", "rainbow": ".vol"}  # and the ending that is expected
_NEXRAD_HEADER = 24  # bytes
_NEXRAD_CUTS = 3  # each scan pattern rises from its lowest angle, which it takes twice
_IRIS_RAW = b"\x0f\x00"  # the code of its product type
_BELOW_THRESHOLD, _RANGE_FOLDED = 0, 1


def sweeps(kind: str, data: bytes, files: ExitStack) -> Iterator[Sweep]:
    """`files` takes what must be closed once the sweeps have been read."""
    if kind == "iris":
        yield from _iris(data)
        return
    for sweep in _nexrad(data) if kind == "nexrad" else _all(kind, data, files):
        if "range" not in sweep.dims or not sweep["elevation"].size:
            continue
        check_sweep((sweep["elevation"].size, sweep.sizes["range"]))
        # The angle that a file names for a sweep is sometimes wrong, and those of its rays are not.
        lowest, elevation, highest = np.nanpercentile(signed(scaled(sweep["elevation"])), [10, 50, 90])
        if highest - lowest < 2:  # or the antenna moved up and down, and not around
            fields = tuple(str(name) for name, field in sweep.items() if field.ndim == 2)
            reach = float(scaled(sweep["range"])[-1]) / 1000
            yield Sweep(float(elevation), reach, fields, partial(_with_codes, kind, sweep))


def _all(kind: str, data: bytes, files: ExitStack) -> list[Dataset]:
    source: object = io.BytesIO(data) if kind == "gamic" else data
    if kind in _READ_BY_NAME:
        copy = files.enter_context(NamedTemporaryFile(prefix="raincast-", suffix=_READ_BY_NAME[kind]))  # noqa: SIM115
        copy.write(data)
        copy.flush()
        source = copy.name
    # IMD's reader drops the missing code that it was asked to leave in.
    groups = _ENGINES[kind]().open_groups_as_dict(source, mask_and_scale=kind == "imd")
    for group in groups.values():
        files.callback(group.close)
    root = groups.pop("/")
    site = {name: root[name].variable for name in ("latitude", "longitude", "altitude") if name in root}
    return [group.assign(site) for group in groups.values()]


def _with_codes(kind: str, sweep: Dataset, name: str) -> Dataset:
    """The sweep, with the codes that its format has and xradar does not state."""
    if kind == "nexrad":
        for field in sweep.values():
            if field.ndim == 2:
                field.attrs |= {"_Undetect": _BELOW_THRESHOLD, "_FillValue": _RANGE_FOLDED}
    elif kind == "rainbow":
        sweep[name].attrs["_Undetect"] = 0
    return sweep


def _iris(data: bytes) -> Iterator[Sweep]:
    """By their headers, since opening a sweep decodes it."""

    def opened(number: int, _: str) -> Dataset:
        sweep = backends.IrisBackendEntrypoint().open_dataset(data, group=f"sweep_{number - 1}")
        check_sweep((sweep.sizes["azimuth"], sweep.sizes["range"]))
        return sweep

    if data[24:26] not in (_IRIS_RAW, b""):
        raise UnsupportedFormat("the file is an IRIS product other than RAW; send the RAW volume")
    with IrisRawFile(data, loaddata=False) as file:
        if file.first_dimension != "azimuth":
            return
        reach = file.ingest_header["task_configuration"]["task_range_info"]["range_last_bin"] / 1e5
        for number, sweep in file.data.items():
            headers = sweep["ingest_data_hdrs"]
            fields = tuple(backends.iris.iris_mapping.get(name, name) for name in headers)
            elevation = signed(next(iter(headers.values()))["fixed_angle"])
            yield Sweep(float(elevation), reach, fields, partial(opened, number))


def _nexrad(data: bytes) -> list[Dataset]:
    data = _inflated(data)
    for count in range(_NEXRAD_CUTS, 0, -1):
        with suppress(KeyError):  # a volume that was cut short has fewer
            cuts = [f"sweep_{cut}" for cut in range(count)]
            return list(open_sweeps_as_dict(data, sweeps=cuts, mask_and_scale=False).values())
    raise EOFError("it has no rays")


def _inflated(data: bytes) -> bytes:
    """A NEXRAD volume without the bzip2 of its records, which xradar would inflate to any size."""
    at, whole = _NEXRAD_HEADER, bytearray(data[:_NEXRAD_HEADER])
    if data[at + 4 : at + 7] != b"BZh":
        return data
    while at + 4 < len(data):
        size = abs(int.from_bytes(data[at : at + 4], signed=True))  # the last record's is negative
        record = bz2.BZ2Decompressor()
        whole += record.decompress(data[at + 4 : at + 4 + size], MAX_BYTES + 1 - len(whole))
        at_most(MAX_BYTES, len(whole), "or more bytes once decompressed")
        if not record.eof:
            raise EOFError("a record ends early")
        at += 4 + size
    return bytes(whole)
