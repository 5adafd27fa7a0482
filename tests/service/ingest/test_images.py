import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError
from rasterio import MemoryFile

from raincast.rainfall import AS_SENT
from raincast_service.errors import SettingNeeded, TooLarge, UnreadableFile, UnsupportedFormat
from raincast_service.ingest import ReadSettings

from .files import (
    CODES,
    CRS,
    NOON,
    SHAPE,
    assert_same,
    geotiff,
    gif,
    pgm,
    png,
    read,
)

HALF_DBZ = {"pixel_km": 1, "png": {"scale": "half-dbz"}}
RED = np.full((*SHAPE, 4), (255, 0, 0, 255), np.uint8)


def raw_png(rows, cols, depth, colour_type, pixels, interlaced=0):
    header = struct.pack(">IIBBBBB", cols, rows, depth, colour_type, 0, 0, interlaced)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels), b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("time", "settings", "question"),
    [
        (NOON, {"pixel_km": 1, "units": "dBZ"}, "`gain`"),
        (NOON, {"pixel_km": 1, "png": {"gain": 1}}, "`quantity`"),
        (NOON, {"png": {"scale": "half-dbz"}}, "`pixel_km`"),
        (NOON, {"pixel_km": 1, "png": {"scale": "nowcastnet"}}, "bit depth"),
        (NOON, HALF_DBZ | {"quantity": "rain_rate"}, "own units"),
        (None, HALF_DBZ, "`time`"),
    ],
)
def test_nothing_about_a_png_is_guessed(time, settings, question):
    with pytest.raises(SettingNeeded, match=question):
        read(png(), time, **settings)


def test_the_hko_scale():
    [scan] = read(png(np.tile(np.uint8([0, 51, 255]), (18, 8))), NOON, pixel_km=1, png={"scale": "hko-7"})
    assert_same(scan.dbz[0, :3], [-32, 4, 60])


@pytest.mark.parametrize(("depth", "colour_type"), [(16, 2), (16, 4), (4, 0), (1, 0)])
def test_depths_that_pillow_would_change_are_refused(depth, colour_type):
    with pytest.raises(UnsupportedFormat, match=f"{depth}-bit"):
        read(raw_png(16, 16, depth, colour_type, bytes(2000)), NOON, **HALF_DBZ)


# An interlaced 16x16 image has 30 rows in its seven passes, and each row starts with a filter byte.
@pytest.mark.parametrize(("interlaced", "size"), [(0, 256 + 16), (1, 256 + 30)])
def test_missing_rows_are_not_read_as_dry(interlaced, size):
    assert (read(raw_png(16, 16, 8, 0, bytes(size), interlaced), NOON, **HALF_DBZ)[0].dbz == -32).all()
    with pytest.raises(UnreadableFile):
        read(raw_png(16, 16, 8, 0, bytes(size - 17), interlaced), NOON, **HALF_DBZ)


def test_size_is_judged_by_the_header():
    with pytest.raises(TooLarge, match="70,000,000"):
        read(raw_png(9000, 9000, 8, 0, b""), NOON, **HALF_DBZ)
    with pytest.raises(UnsupportedFormat, match="16x16"):
        read(png(CODES[:15]), NOON, **HALF_DBZ)


def test_colour_is_never_taken_for_brightness():
    with pytest.raises(SettingNeeded, match=r"`png\.legend`"):
        read(png(RED), NOON, **HALF_DBZ)
    with pytest.raises(SettingNeeded, match=r"`png\.palette`"):
        read(png(CODES, [[255, 0, 0]] * 256), NOON, **HALF_DBZ)


def test_a_transparent_grey_level_is_unobserved():
    codes = np.where(CODES == 255, 1, CODES)
    assert_same(read(png(codes, transparency=1), NOON, **HALF_DBZ)[0].dbz)


@pytest.mark.parametrize(
    ("legend", "transparent", "expected"),
    [
        ({}, None, -32),
        ({"#ffffff": 0}, None, np.nan),
        ({}, "unobserved", np.nan),
        ({"#ffffff": 0}, "dry", -32),
    ],
)
def test_transparency_and_stray_colours_under_a_legend(legend, transparent, expected):
    image = RED.copy()
    image[0, :2] = [(0, 0, 0, 0), (1, 2, 3, 255)]
    settings = {"legend": {"#FF0000": 1} | legend, "transparent": transparent}
    [scan] = read(png(image), NOON, pixel_km=1, units="mm/h", png=settings)
    assert_same(scan.dbz[0, :3], [expected, np.nan, 23.0103])


def test_the_wrong_legend_is_refused_with_the_colours_found():
    with pytest.raises(SettingNeeded, match="#ff0000"):
        read(png(RED), NOON, pixel_km=1, units="dBZ", png={"legend": {"#00ff00": 20}})


def test_a_mercator_pixel_is_measured_on_the_ground():
    at_60_north = (0, 8_381_738, 48_000, 8_417_738)
    [scan] = read(png(), NOON, crs="EPSG:3857", bounds=at_60_north, png={"scale": "half-dbz"})
    assert scan.grid.pixel_km == pytest.approx(1, rel=0.01)


def test_bounds_in_the_wrong_units_are_refused():
    with pytest.raises(SettingNeeded, match="units of the projection"):
        read(png(), NOON, crs="EPSG:3857", bounds=(5, 50, 6, 51), png={"scale": "half-dbz"})


def test_the_meteoswiss_scale_reads_indices_as_depths():
    reds = [[255, 255 - n, 255 - n] for n in range(256)]
    codes = np.tile(np.uint8([0, 1, 150, 252, 255, 96]), (18, 4))
    settings = {"pixel_km": 1, "scale": "meteoswiss", "period_seconds": 300}
    [scan] = read(gif(codes, reds, comment="PRDT=AQC151351545"), NOON, **settings)
    np.testing.assert_allclose(AS_SENT.rain_rate(scan.dbz[0, :6]), [0, 0, 107.0, 0, np.nan, 1.696], rtol=1e-3)
    with pytest.raises(SettingNeeded, match="RZC"):
        read(gif(codes, reds, comment="PRDT=RZC151351545"), NOON, **settings)


def combiprecip(comment):
    """Index 150 is 8.917 everywhere."""
    return gif(np.full((18, 24), 150, np.uint8), [[n, 255 - n, 0] for n in range(256)], comment=comment)


@pytest.mark.parametrize(
    ("comment", "settings", "period"),
    [
        ('units="millimeter/hour" ACCUm=00005', {}, 300),
        ('units="millimeter/hour" ACCUm=00005', {"period_seconds": 300, "quantity": "accumulation"}, 300),
        ('units="millimeter/hour" ACCUm=00005', {"units": "mm/h"}, 300),
        ('units="millimeter/hour"', {}, None),
        ("PRDT=CPC ACCUm=00060", {}, 3600),
        ("PRDT=CPC", {"units": "mm/h", "period_seconds": 300}, 300),
    ],
)
def test_combiprecip_is_a_mean_rate(comment, settings, period):
    [scan] = read(combiprecip(comment), NOON, pixel_km=1, scale="meteoswiss", **settings)
    assert (scan.quantity, scan.period_seconds) == ("accumulation" if period else "rain_rate", period)
    np.testing.assert_allclose(AS_SENT.rain_rate(scan.dbz), 8.917, rtol=1e-3)


@pytest.mark.parametrize(
    ("comment", "settings", "cause"),
    [
        ("PRDT=CPC ACCUm=00005", {}, "mm/h or mm; set `units`"),
        ('units="millimeter/hour" ACCUm=00005', {"units": "mm"}, "contradicts `units`"),
        ("PRDT=AQC ACCUm=000005", {"period_seconds": 3600}, "contradicts `period_seconds`"),
        ("PRDT=AQC ACCUm=000005", {"units": "dBZ"}, "gives rain"),
    ],
)
def test_the_units_and_period_of_meteoswiss_are_never_guessed(comment, settings, cause):
    with pytest.raises(SettingNeeded, match=cause):
        read(combiprecip(comment), NOON, pixel_km=1, scale="meteoswiss", **settings)


def test_an_fmi_header_gives_the_time_and_the_place():
    comments = (
        "# obstime 201609281445\n# projection radar {\n# type stereographic\n# centrallongitude 25\n"
        "# centrallatitude 90\n# truelatitude 60\n# bottomleft 18.6 57.93\n# topright 34.903 69.005\n# }\n"
    )
    [scan] = read(pgm(np.zeros((1226, 760)), comments=comments), scale="fmi")
    assert scan.time.isoformat() == "2016-09-28T14:45:00+00:00"
    assert scan.grid.lat_lon(1225.5, -0.5) == pytest.approx((57.93, 18.6))
    # The header of FMI's composite states these sizes.
    assert (scan.grid.dx, scan.grid.dy) == pytest.approx((999.674053, 999.62859), rel=1e-5)


def test_a_gif_or_pgm_that_is_not_one_whole_scan_is_refused():
    with pytest.raises(UnsupportedFormat, match="animation"):
        read(gif(save_all=True, append_images=[Image.fromarray(CODES // 2)]), NOON, **HALF_DBZ)
    taller = struct.pack("<HH", 24, 20)
    for data in (
        gif().replace(struct.pack("<HH", 24, 18), taller, 1),  # the canvas
        gif().replace(struct.pack("<HH", 24, 18), taller),  # and the picture
        pgm() * 2,
        pgm(maximum=100),
    ):
        with pytest.raises(UnreadableFile):
            read(data, NOON, **HALF_DBZ)


def test_a_geotiffs_own_mask_is_not_observed():
    with MemoryFile(geotiff(np.where(CODES == 255, 1, CODES), nodata=None)) as source, MemoryFile() as memory:
        with source.open() as plain, memory.open(**plain.profile) as file:
            file.write(plain.read())
            file.write_mask(CODES != 255)
        assert_same(read(memory.read(), NOON, scale="half-dbz")[0].dbz)


@pytest.mark.parametrize("options", [{}, {"BIGTIFF": "YES", "ENDIANNESS": "BIG"}])
def test_a_geotiff_that_has_lost_any_of_its_end_is_refused(options):
    data = geotiff(**options)
    assert_same(read(data, NOON)[0].dbz)
    for lost in range(2, 700, 23):
        with pytest.raises(UnreadableFile):
            read(data[:-lost], NOON, scale="half-dbz", pixel_km=1)


def test_a_geotiff_asks_for_what_it_lacks():
    with pytest.raises(SettingNeeded, match="`gain`"):
        read(geotiff(scale=(1, 0)), NOON)
    two_bands = geotiff(np.stack([CODES * 0, CODES]))
    with pytest.raises(SettingNeeded, match="`variable`"):
        read(two_bands, NOON)
    assert_same(read(two_bands, NOON, variable=2)[0].dbz)


@pytest.mark.parametrize(
    "settings",
    [
        {"units": "furlongs"},
        {"units": "dBZ", "quantity": "rain_rate"},
        {"bounds": (0, 0, 1, 1)},
        {"crs": CRS, "bounds": (1, 0, 0, 1)},
        {"crs": "nonsense"},
        {"crs": "EPSG:4978"},
        {"pixel_km": float("nan")},
        {"coverage_km": 100},
        {"png": {"gain": 0}},
        {"png": {"legend": {"red": 1}}},
        {"pixel_size": 1},
        {"gain": 0},
        {"gain": 1, "png": {"gain": 2}},
        {"nodata": [0, 1], "undetect": 1},
        {"overrule": "units"},
        {"overrule": "everything"},
        {"coarsen": 1.5},
        {"coarsen": 0},
        {"crop": (4e6, 3e6, 5e6, 4e6)},
        {"crop": (10, 50, 5, 55)},
        {"crop": (5, 55, 10, 50)},
    ],
)
def test_settings_that_could_never_work_are_refused_when_set(settings):
    with pytest.raises(ValidationError):
        ReadSettings(**settings)
