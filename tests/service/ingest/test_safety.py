"""Bad files are refused, and cost no more than a refusal."""

import bz2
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
    DBZ,
    EPOCH,
    NOON,
    SHAPE,
    geotiff,
    gif,
    grib,
    knmi,
    netcdf,
    odim,
    pgm,
    png,
    radolan,
    read,
    translated,
)

IMAGE = {"pixel_km": 1, "png": {"scale": "half-dbz"}}


def edited(data, edit):
    with h5py.File(buffer := io.BytesIO(data), "r+") as file:
        edit(file)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "name"), [(odim, "dataset1/data1/data"), (knmi, "image1/image_data"), (netcdf, "field")]
)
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
        'BOUNDCRS[ABRIDGEDTRANSFORMATION["a",METHOD["NTv2"],PARAMETER["Latitude difference file","{}"]]]',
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
        netcdf(crs=None, file_attrs={"gdal_projection": crs}),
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
    with pytest.raises(TooLarge, match="decompressed"):
        read(gzip.compress(bytes(2**20)) * 4096)
    with pytest.raises(TooLarge, match="groups"):
        read(odim(edit=lambda file: [file.create_group(str(number)) for number in range(2001)]))


@pytest.mark.parametrize(
    "data", [b"", b"<html>", b"GRIB" + bytes(100), b"<VRTDataset/>", gzip.compress(b"text")]
)
def test_other_files_are_told_what_is_read(data):
    with pytest.raises(UnsupportedFormat, match="NetCDF, ODIM or KNMI HDF5, GRIB"):
        read(data)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"BUFR\0\0\x40\x04", "BUFR.*ecCodes"),
        (b"\x01\r\r\n001\r\r\nPAAH21 EUOC 011200\r\r\nBUFR\0\0\x40\x03", "BUFR"),
        (b"\0\0\x02\0" + bytes(512) + b"\0\0\x02\0", "Nimrod.*Iris"),
        (b"SDUS54 KOUN 011200", "NEXRAD Level III.*polar"),
        (png(format="JPEG"), "JPEG"),
        (b"PK\x03\x04", "unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_refused_by_name_with_a_way_to_convert_it(data, words):
    with pytest.raises(UnsupportedFormat, match=words):
        read(data)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        *[(make, {}) for make in (netcdf, odim, knmi, geotiff)],
        *[(make, IMAGE) for make in (png, gif, pgm)],
        (lambda: netcdf(form="NETCDF3_CLASSIC"), {}),
        (lambda: gzip.compress(odim()), {}),
        (lambda: bz2.compress(odim()), {}),
        (lambda: radolan(CODES, "RX"), {"pixel_km": 1}),
        (lambda: grib(DBZ) + grib(DBZ, minute=2) + grib(DBZ, minute=4), {}),
    ],
)
def test_a_cut_off_file_is_never_read(make, settings):
    data = make()
    assert read(data, NOON, **settings)
    for size in np.linspace(20, len(data) - 14, 12, dtype=int):
        with pytest.raises(UnreadableFile):
            read(data[:size], NOON, **settings)


@pytest.mark.parametrize(
    "data",
    [
        b"P5 60000 60000 255 ",
        b"GIF89a" + b"\xff" * 20,
        radolan(CODES, "RX").replace(b"GP  18x  24", b"GP9999x9999"),
        grib(DBZ).replace((18 * 24).to_bytes(4), b"\xff" * 4, 1),
    ],
    ids=["pgm", "gif", "radolan", "grib"],
)
def test_a_size_is_judged_before_room_is_made_for_it(data):
    with pytest.raises(TooLarge, match="70,000,000"):
        read(data)


def test_a_projection_may_have_the_word_file_in_its_name():
    [scan] = read(translated(grib(DBZ), "GTiff"), NOON)
    assert "GRIB file" in scan.grid.crs


def test_names_that_are_not_text_are_refused():
    with pytest.raises(UnreadableFile, match="damaged"):
        read(netcdf(form="NETCDF3_CLASSIC").replace(b"field", b"fi\xffld"))


def test_a_flipped_bit_in_a_png_is_noticed():
    data = bytearray(png(compress_level=0))
    data[200] ^= 1
    with pytest.raises(UnreadableFile):
        read(bytes(data), NOON, **IMAGE)
