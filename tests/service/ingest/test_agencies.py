"""Forms that single agencies use: JMA's run-length GRIB2, the GRIB 1 of US river centres, DWD's tars."""

import bz2
import io
import struct
import tarfile
from datetime import timedelta
from itertools import groupby

import numpy as np
import pytest

from raincast_service.errors import NoObservation, TooLarge, UnreadableFile, UnsupportedFormat

from .files import NOON, grib, mm_h_of, radolan, read

LEVELS = np.ones((32, 40), int)
LEVELS[:4], LEVELS[20, 7], LEVELS[25, 30:] = 0, 2, 3
VALUES = np.array([np.nan, 0, 12, 0.4])[LEVELS]


def jma(parameter, *, minutes=10, lead=-10, template=50008, statistic=1, levels=LEVELS):
    """Its sections 1, 4, 5 and 7 are JMA's, and the grid is that of `grib`."""
    runs = bytearray()
    for level, run in groupby(levels.ravel().tolist()):
        runs.append(level)
        rest = len(list(run)) - 1
        while rest:
            rest, digit = divmod(rest, 252)
            runs.append(4 + digit)
    start = abs(lead) | (lead < 0) << 31
    product = struct.pack(">HH5BHBBIB11x", 0, template, 1, parameter, 0, 0, 0, 0, 0, 0, start, 1)
    product += struct.pack(
        ">H6BI3BIBI24x", 2024, 6, 1, 12, lead + minutes, 0, 1, 0, statistic, 2, 0, minutes, 0, 0
    )
    sections = {
        1: struct.pack(">HH3BH7B", 34, 0, 2, 1, 0, 2024, 6, 1, 12, 0, 0, 0, 0),
        3: grib(np.zeros(LEVELS.shape))[42:109],
        4: product,
        5: struct.pack(">IHBHHB3H", LEVELS.size, 200, 8, 3, 3, 1, 0, 120, 4),
        6: b"\xff",
        7: bytes(runs),
    }
    body = b"".join(struct.pack(">IB", len(part) + 5, number) + part for number, part in sections.items())
    return b"GRIB" + struct.pack(">3xBQ", 2, len(body) + 20) + body + b"7777"


@pytest.mark.parametrize(
    ("data", "period", "factor"),
    [
        (jma(200, minutes=60, lead=-60), 3600, 1),
        (jma(201), None, 1),
        (jma(202), 600, 6),
        (jma(203, minutes=5, lead=-5, template=50011, statistic=196), None, 1),
    ],
    ids=["hour's depth", "10-minute rate", "10-minute depth", "5-minute rate"],
)
def test_jma_runs_of_levels(data, period, factor):
    (scan,) = read(data)
    assert (scan.time, scan.period_seconds) == (NOON, period)
    np.testing.assert_allclose(mm_h_of(scan.dbz), VALUES * factor, rtol=1e-4)
    assert scan.grid.lat_lon(20, 7) == pytest.approx((49.8, -99.93))


def grib1(*, centre=9, process=160, start=0, from_south=True, side=32):
    """An hour's rain from 11:00, on a polar stereographic grid whose first point is at 30 N, 95 W."""

    def three(number):
        return (abs(number) | (number < 0) << 23).to_bytes(3)

    depth = np.zeros((32, 32), "u1")
    depth[0, 0], depth[11, 5] = 3, 12
    product = bytes([2, centre, process, 255, 128, 61, 1, 0, 0, 24, 6, 1, 11, 0, 1, start, start + 1, 4])
    product += bytes([0, 0, 0, 21, 0, 0, 0])
    grid = struct.pack(">3BHH", 0, 255, 5, side, side) + three(30_000) + three(-95_000) + b"\x08"
    grid += three(-105_000) + three(4762) * 2 + bytes([0, 64 * from_south, 0, 0, 0, 0])
    parts = product, grid, b"\x08" + bytes(6) + b"\x08" + depth.tobytes() + b"\0"
    body = b"".join(three(len(part) + 3) + part for part in parts)
    return b"GRIB" + three(len(body) + 12) + b"\x01" + body + b"7777"


@pytest.mark.parametrize("from_south", [True, False])
def test_grib_1_of_a_river_forecast_centre(from_south):
    (scan,) = read(grib1(from_south=from_south))
    assert (scan.time, scan.period_seconds) == (NOON, 3600)
    rain = mm_h_of(scan.dbz)
    assert rain[scan.grid.locate(30, -95)] == pytest.approx(3, rel=1e-4)
    assert rain[20 if from_south else 11, 5] == pytest.approx(12, rel=1e-4)


def rv(lead):
    return radolan(np.full((900, 900), 50 + lead, "<u2"), "RV", more=f"VV {lead:03}")


def tar(*files, sparse=0):
    with tarfile.open(fileobj=(written := io.BytesIO()), mode="w") as archive:
        for number, data in enumerate(files):
            (member := tarfile.TarInfo(f"../{number}")).size = len(data)
            if sparse:
                member.pax_headers = {"GNU.sparse.map": "0,1", "GNU.sparse.size": str(sparse)}
            archive.addfile(member, io.BytesIO(data))
    return written.getvalue()


def test_a_tar_gives_its_observation():
    (scan,) = read(bz2.compress(tar(rv(10), b"notes", rv(0), rv(5))))
    assert (scan.time, timedelta(seconds=scan.period_seconds)) == (NOON, timedelta(minutes=5))
    np.testing.assert_allclose(mm_h_of(scan.dbz), 6, rtol=1e-4)


@pytest.mark.parametrize(
    ("write", "error", "cause"),
    [
        (lambda: jma(200, lead=10, template=50009), NoObservation, "forecast"),
        (lambda: jma(201, levels=LEVELS[1:]), UnreadableFile, "do not fill its grid"),
        (lambda: grib1(start=6), NoObservation, "forecast"),
        (lambda: grib1(centre=7, process=96), UnsupportedFormat, "as a forecast's does"),
        (lambda: grib1(side=60_000), TooLarge, "pixels"),
        (lambda: grib1()[:-50], UnreadableFile, "cut off"),
        (lambda: tar(rv(5)), NoObservation, "none of the tar archive's 1 files"),
        (lambda: tar(rv(0), rv(0)), UnsupportedFormat, "several observations"),
        (lambda: tar(*[b""] * 2001), TooLarge, "members"),
        (lambda: tar(b"1", sparse=2**40), TooLarge, "once unpacked"),
        (lambda: tar(*[bz2.compress(bytes(2**24))] * 17), TooLarge, "or more bytes once"),
    ],
)
def test_refusals_name_their_cause(write, error, cause):
    with pytest.raises(error, match=cause):
        read(write())
