"""Bad files are refused, and cost no more than a refusal."""

import gzip
import io

import h5py
import netCDF4
import numpy as np
import pytest
from pydantic import ValidationError

from raincast_service.errors import RaincastError, TooLarge, UnreadableFile, UnsupportedFormat
from raincast_service.ingest import MAX_BYTES, ReadSettings

from .files import (
    CODES,
    EPOCH,
    NOON,
    SHAPE,
    geotiff,
    netcdf,
    odim,
    png,
    read,
)

IMAGE = {"pixel_km": 1, "png": {"scale": "half-dbz"}}


def edited(data, edit):
    with h5py.File(buffer := io.BytesIO(data), "r+") as file:
        edit(file)
    return buffer.getvalue()


@pytest.mark.parametrize(("make", "name"), [(odim, "dataset1/data1/data"), (netcdf, "field")])
@pytest.mark.parametrize("trick", ["external storage", "virtual dataset", "link", "soft link"])
def test_a_file_cannot_bring_in_a_local_one(tmp_path, make, name, trick):
    canary = tmp_path / "canary.h5"
    with h5py.File(canary, "w") as file:
        file["secret"] = CODES

    def point_outside(file):
        del file[name]
        if trick == "external storage":
            file.create_dataset(name, SHAPE, "u1", external=[(str(canary), 0, CODES.size)])
        elif trick == "virtual dataset":
            layout = h5py.VirtualLayout(SHAPE, "u1")
            layout[:] = h5py.VirtualSource(canary, "secret", SHAPE)
            file.create_virtual_dataset(name, layout)
        else:
            file[name] = h5py.ExternalLink(canary, "secret") if trick == "link" else h5py.SoftLink("/x")

    with pytest.raises(UnsupportedFormat, match=trick.removeprefix("soft ")):
        read(edited(make(), point_outside))


@pytest.mark.parametrize(
    "form",
    [
        "+init={}:1",
        "+proj=longlat +ellps=GRS80 +nadgrids={}",
        "+proj=longlat +ellps=GRS80 +nadgrids=@null,{}",
        "+proj=tinshift +file={}",
        'GEOGCS["a",DATUM["b",SPHEROID["c",6378137,298],EXTENSION["PROJ4_GRIDS","{}"]],UNIT["degree",0.0174]]',
    ],
)
def test_a_projection_cannot_name_a_local_file(tmp_path, form):
    (canary := tmp_path / "canary").write_text("<1> +proj=merc +ellps=GRS80 <>")
    crs = form.format(canary)
    with pytest.raises(ValidationError, match="another file"):
        ReadSettings(crs=crs)
    for data in (
        odim(edit=lambda file: file["where"].attrs.update(projdef=crs)),
        netcdf(crs=((), 0, {"crs_wkt": crs})),
    ):
        with pytest.raises(RaincastError, match="another file"):
            read(data)


@pytest.mark.parametrize(
    ("shape", "chunks", "limit"),
    [
        ((1, 200_000, 200_000), (1, 16, 16), "pixels"),
        ((1, 16, 20_000), (1, 16, 16), "side"),
        ((10**9, 16, 16), (1, 16, 16), "scans"),
        ((1000, 4000, 4000), (1, 16, 16), "values"),
        ((1000, 1000, 1000), (1000, 16, 16), "chunks of one scan"),
        ((0, 1000, 1000), (400, 1000, 1000), "one chunk"),
    ],
)
def test_what_a_small_file_declares_is_checked_before_it_is_read(tmp_path, shape, chunks, limit):
    with netCDF4.Dataset(path := tmp_path / "bomb.nc", "w") as file:
        for name, size in zip(("time", "y", "x"), shape, strict=True):
            file.createDimension(name, size)
        time = file.createVariable("time", "f8", ("time",), chunksizes=(1,))
        time.units = EPOCH
        time[: min(shape[0], 1)] = 0
        file.createVariable("field", "f4", ("time", "y", "x"), chunksizes=chunks).units = "dBZ"
    with pytest.raises(TooLarge, match=limit):
        read(path.read_bytes(), pixel_km=1)


def test_bytes_and_objects_are_limited():
    with pytest.raises(TooLarge, match="bytes"):
        read(bytes(MAX_BYTES + 1))
    with pytest.raises(TooLarge, match="gunzipped"):
        read(gzip.compress(bytes(2**20)) * 4096)
    with pytest.raises(TooLarge, match="groups"):
        read(odim(edit=lambda file: [file.create_group(str(number)) for number in range(2001)]))


@pytest.mark.parametrize(
    "data", [b"", b"<html>", b"GRIB" + bytes(100), b"<VRTDataset/>", gzip.compress(b"text")]
)
def test_other_files_are_told_what_is_read(data):
    with pytest.raises(UnsupportedFormat, match="NetCDF, ODIM HDF5, PNG or GeoTIFF"):
        read(data)


@pytest.mark.parametrize(
    "make",
    [netcdf, lambda: netcdf(form="NETCDF3_CLASSIC"), lambda: gzip.compress(odim()), odim, png, geotiff],
)
def test_a_cut_off_file_is_never_read(make):
    data = make()
    for size in np.linspace(12, len(data) - 14, 12, dtype=int):
        with pytest.raises(UnreadableFile):
            read(data[:size], NOON, **IMAGE)


def test_names_that_are_not_text_are_refused():
    with pytest.raises(UnreadableFile, match="damaged"):
        read(netcdf(form="NETCDF3_CLASSIC").replace(b"field", b"fi\xffld"))


def test_a_flipped_bit_in_a_png_is_noticed():
    data = bytearray(png(compress_level=0))
    data[200] ^= 1
    with pytest.raises(UnreadableFile):
        read(bytes(data), NOON, **IMAGE)
