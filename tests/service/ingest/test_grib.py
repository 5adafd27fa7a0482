import numpy as np
import pytest

from raincast.rainfall import AS_SENT
from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat

from .files import CODES, DBZ, LATS, LONS, NOON, assert_same, geotiff, grib, png, read, translated

RATE, HAIL, TOTAL = (209, 6, 1), (209, 3, 28), (0, 1, 8)
RAIN = np.tile([0, 2.5, -1, -3], (18, 6))


@pytest.mark.parametrize("south_first", [False, True])
@pytest.mark.parametrize("values", [np.select([CODES == 0, CODES == 255], [-99, -999], DBZ), DBZ])
def test_mrms_reflectivity_by_its_codes_or_a_bitmap(values, south_first):
    [scan] = read(grib(values, south_first=south_first))
    assert_same(scan.dbz)
    assert (scan.time, scan.quantity) == (NOON, "reflectivity")
    assert scan.grid.lat_lon(2, 19) == pytest.approx((49.98, -99.81))


@pytest.mark.parametrize(
    ("parameter", "more", "mm_h", "minute"),
    [
        (RATE, {}, 2.5, 0),
        ((209, 6, 3), {}, 2.5 / 3, 0),  # RadarOnly_QPE_03H
        ((209, 6, 45), {}, 10, 0),  # RadarOnly_QPE_15M
        (TOTAL, {"period": 5}, 30, 5),
        (TOTAL, {"period": 30}, 5, 30),
        ((0, 1, 52), {"period": 30}, 5, 30),  # a rate, accumulated
    ],
)
def test_rates_and_depths(parameter, more, mm_h, minute):
    [scan] = read(grib(RAIN, parameter, **more))
    np.testing.assert_allclose(AS_SENT.rain_rate(scan.dbz[0, :4]), [0, mm_h, np.nan, np.nan], rtol=1e-5)
    assert scan.time == NOON.replace(minute=minute)


def test_a_grid_that_starts_in_the_east():
    data = bytearray(grib(DBZ[:, ::-1]))
    data[87:91], data[96:100], data[108] = data[96:100], data[87:91], 0x80  # the longitudes, and the mode
    [scan] = read(bytes(data))
    assert_same(scan.dbz)
    assert scan.grid.lat_lon(2, 19) == pytest.approx((49.98, -99.81))


def test_a_projected_grid_that_starts_in_the_north():
    data = bytearray(translated(geotiff(DBZ, scale=(1, 0), nodata=None), "GRIB"))
    mode = data.index(b"\x03\x00" + (18 * 24).to_bytes(4)) + 59
    data[mode] = 0  # its first point, in the south-west until now, becomes the north-west one
    [scan] = read(bytes(data), variable=1, units="dBZ", overrule="units")
    assert scan.grid.locate(LATS[-1, 0], LONS[-1, 0]) == (0, 0)


def png_packed(values):
    """As MRMS writes it: template 5.41, from the north-west."""
    image = png(np.round((values - values.min()) * 10).astype("u2"))
    simple = grib(values, RATE)
    head = bytearray(simple[: -4 - 2 * values.size - 5])
    head[-17] = 41  # the packing's template
    data = head + (len(image) + 5).to_bytes(4) + b"\x07" + image + b"7777"
    data[8:16] = len(data).to_bytes(8)
    return bytes(data)


def test_png_packing_gives_what_gdal_gives():
    data = png_packed(np.random.default_rng(0).integers(-30, 900, (18, 24)) / 10)
    assert_same(read(data)[0].dbz, read(translated(data, "GTiff"), NOON)[0].dbz)


@pytest.mark.parametrize("south_first", [False, True])
def test_a_flipped_bit_in_png_packing_is_noticed(south_first):
    data = bytearray(
        translated(grib(RAIN, RATE), "GRIB", DATA_ENCODING="PNG") if south_first else png_packed(RAIN)
    )
    assert read(bytes(data))
    data[data.index(b"IDAT") + 10] ^= 1
    with pytest.raises(UnreadableFile):
        read(bytes(data))


def test_a_flux_and_wmo_reflectivity():
    assert AS_SENT.rain_rate(read(grib(RAIN / 25, (0, 1, 7)))[0].dbz[0, 1]) == pytest.approx(360, rel=1e-5)
    assert_same(read(grib(DBZ, (0, 15, 1)))[0].dbz)


def test_many_messages_come_oldest_first_without_the_other_fields():
    data = b"YAUP01 KWNR 011200\r\r\n" + grib(RAIN, RATE, minute=2) + grib(RAIN, HAIL) + grib(RAIN, RATE)
    assert [(scan.time.minute, scan.variable) for scan in read(data)] == [
        (0, "PrecipRate"),
        (2, "PrecipRate"),
    ]


def test_a_field_is_never_guessed():
    both = grib(RAIN, RATE) + grib(DBZ)
    for data in (both, grib(RAIN, HAIL), grib(DBZ) * 2):
        with pytest.raises(SettingNeeded, match="`variable`"):
            read(data)
    for settings in (
        {"variable": 2},
        {"variable": "MergedReflectivityQCComposite"},
        {"quantity": "reflectivity"},
    ):
        assert_same(read(both, **settings)[0].dbz)
    unknown = grib(DBZ, (209, 99, 99))
    with pytest.raises(SettingNeeded, match="`units`"):
        read(unknown)
    assert_same(read(unknown, units="dBZ")[0].dbz)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (grib(DBZ, lead=10), "forecast"),
        (grib(RAIN, TOTAL, lead=10, period=5), "forecast"),
        (grib(RAIN, TOTAL, period=5, process=2), "forecast"),
        (grib(DBZ) + grib(DBZ[:16], minute=2), "several grids"),
    ],
    ids=["lead", "sum with a lead", "a model's first sum", "grids"],
)
def test_refusals(data, cause):
    with pytest.raises(UnsupportedFormat, match=cause):
        read(data)


@pytest.mark.parametrize(
    ("more", "minutes"),
    [
        ({"lead": 30, "length": 2**32 - 30}, 30),  # as Canada writes it
        ({"lead": 1, "length": 2**32 - 1}, 1),
        ({"lead": 30, "length": 2**31 + 30}, 30),
        ({"lead": 2**31 + 30, "length": 30}, 30),
        ({"lead": 2**32 - 30, "length": 30}, 30),
        ({"lead": 2**31 + 30, "length": 2**32 - 1}, 30),  # the length is missing
        ({"lead": 0, "length": 30}, 30),
    ],
    ids=str,
)
def test_a_period_that_ends_at_the_reference_time(more, minutes):
    [scan] = read(grib(RAIN, TOTAL, period=30, end=(12, 0), process=0, **more))
    assert (scan.time, scan.period_seconds) == (NOON, minutes * 60)
    assert AS_SENT.rain_rate(scan.dbz[0, 1]) == pytest.approx(2.5 * 60 / minutes, rel=1e-5)


@pytest.mark.parametrize(
    "more", [{"length": 5}, {"length": 10**8, "end": (12, 0)}, {"length": 2**32 - 1, "end": (12, 0)}], ids=str
)
def test_a_period_that_cannot_be_believed_is_asked_for(more):
    data = grib(RAIN, TOTAL, period=30, **more)
    with pytest.raises(SettingNeeded, match=r"period.*`period_seconds`"):
        read(data)
    assert AS_SENT.rain_rate(read(data, period_seconds=1800)[0].dbz[0, 1]) == pytest.approx(5, rel=1e-5)


def test_a_mean_rate_is_a_total():
    data = grib(RAIN / 25, (0, 1, 7), period=30, statistic=0)
    [total], [rate] = read(data), read(data, quantity="rain_rate")
    assert (total.quantity, total.period_seconds, total.time.minute) == ("accumulation", 1800, 30)
    assert (rate.quantity, rate.period_seconds) == ("rain_rate", None)
    assert AS_SENT.rain_rate([total.dbz[0, 1], rate.dbz[0, 1]]) == pytest.approx(360, rel=1e-5)


@pytest.mark.parametrize("field", [{"parameter": RATE}, {"parameter": TOTAL, "period": 5}], ids=str)
@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        ({"process": 2}, "a forecast"),
        ({"process": 4}, "an ensemble"),
        ({"process": 7}, "the error"),
        ({"process": 9}, "a climatology"),
        ({"process": 13}, "a post-processed forecast"),
        ({"process": 14}, "a nowcast"),
        ({"process": 255, "data_type": 1}, "a forecast"),
    ],
    ids=str,
)
def test_what_is_marked_as_no_observation_is_refused_at_lead_0_unless_overruled(field, mark, cause):
    data = grib(RAIN, **field, **mark)
    with pytest.raises(UnsupportedFormat, match=f"marked as {cause}.*`overrule`"):
        read(data)
    assert_same(read(data, overrule="product")[0].dbz, read(grib(RAIN, **field))[0].dbz)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (grib(RAIN, RATE, member=True), "ensemble"),
        (grib(RAIN, TOTAL, period=5, member=True), "ensemble"),
        (grib(RAIN, RATE) + grib(RAIN, RATE, minute=2, member=True), "ensemble"),
        (grib(RAIN, RATE, lead=5), "forecast"),
    ],
    ids=["instant", "sum", "second message", "lead"],
)
def test_members_and_leads_cannot_be_overruled(data, cause):
    with pytest.raises(UnsupportedFormat, match=cause):
        read(data, overrule="product")


@pytest.mark.parametrize("parameter", [TOTAL, RATE, (0, 15, 1)])
@pytest.mark.parametrize(
    ("statistic", "cause"), [(2, "maximum"), (3, "minimum"), (6, "standard deviation"), (9, "statistic 9")]
)
def test_other_statistics_are_refused(parameter, statistic, cause):
    with pytest.raises(UnsupportedFormat, match=cause):
        read(grib(RAIN, parameter, period=5, statistic=statistic))


@pytest.mark.parametrize(
    "mark", [{"process": 0}, {"process": 12}, {"process": 2, "process_id": 182}, {"statistic": 11}], ids=str
)
def test_analyses_and_stage_iv_are_observations(mark):
    [scan] = read(grib(RAIN, TOTAL, period=30, **mark))
    assert AS_SENT.rain_rate(scan.dbz[0, 1]) == pytest.approx(5, rel=1e-5)
