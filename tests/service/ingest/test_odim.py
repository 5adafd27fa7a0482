import numpy as np
import pytest

from raincast_service.errors import SettingNeeded, UnreadableFile, UnsupportedFormat

from .files import (
    LATS,
    LONS,
    MM_H,
    NOON,
    SHAPE,
    assert_same,
    odim,
    read,
    setting,
)


def test_each_attribute_comes_from_the_nearest_group_that_has_it():
    above = setting("dataset1/what", quantity="DBZH", gain=9.0, offset=-32.0, nodata=255.0)
    assert_same(read(odim(what={"gain": np.float32(0.5)}, edit=above))[0].dbz)


def test_the_field_is_chosen_by_quantity_not_position():
    def add(file):
        file.move("dataset1", "dataset10")
        for name, quantity in (("dataset1", "QIND"), ("dataset2", "TH")):
            file[f"{name}/data1/data"] = np.ones(SHAPE)
            setting(f"{name}/what", quantity=quantity)(file)

    assert read(odim(edit=add))[0].variable == "/dataset10/data1/data"
    assert read(odim(edit=add), variable="TH")[0].variable == "/dataset2/data1/data"
    with pytest.raises(UnsupportedFormat, match="VRADH"):
        read(odim(what={"quantity": "VRADH"}))


def test_two_fields_of_one_quantity_are_a_question_unless_their_times_differ():
    def twice(file):
        file.copy("dataset1", "dataset2")

    def series(file):
        twice(file)
        setting("dataset2/what", starttime="115000", endtime="115500")(file)

    with pytest.raises(SettingNeeded, match=r"/dataset2/data1/data.*`variable`"):
        read(odim(edit=twice))
    assert_same(read(odim(edit=twice), variable="/dataset2/data1/data")[0].dbz)
    assert [f"{scan.time:%H%M}" for scan in read(odim(edit=series))] == ["1155", "1200"]


def test_an_accumulation_is_stamped_with_its_end():
    [scan] = read(odim(MM_H / 12, {"quantity": "ACRR"}, setting("what", time="115500")))
    assert scan.time == NOON
    assert_same(scan.dbz)


@pytest.mark.parametrize("scales", [{"yscale": 1333.0}, {"xscale": 1.0, "yscale": 1.0}])
def test_good_corners_outweigh_a_wrong_scale(scales):
    assert read(odim(edit=setting("where", **scales)))[0].grid.locate(LATS[2, 19], LONS[2, 19]) == (2, 19)


@pytest.mark.parametrize(("scale", "km"), [(250, 0.25), (0.25, 0.25), (2, 2), (0.01, None), (1e6, None)])
def test_a_scale_without_corners_may_be_in_km(scale, km):
    def bare(file):
        del file["where"]
        setting("where", xscale=scale, yscale=scale)(file)

    if km:
        assert read(odim(edit=bare))[0].grid.pixel_km == km
    else:
        with pytest.raises(SettingNeeded, match="`pixel_km`"):
            read(odim(edit=bare))


@pytest.mark.parametrize("place", [("what", "product"), ("dataset1/data1", "quantity")])
def test_a_quantity_in_another_place(place):
    packing = {"gain": 0.5, "offset": -32.0, "nodata": 255.0}
    assert_same(read(odim(what=packing, edit=setting(place[0], **{place[1]: "DBZH"})))[0].dbz)


@pytest.mark.parametrize("labelled", [True, False])
def test_side_panels_are_passed_over(labelled):
    def panels(file):
        file.move("dataset1", "dataset3")
        for name, product, shape in (("dataset1", "HSP", (5, 24)), ("dataset2", "VSP", (18, 5))):
            file[f"{name}/data1/data"] = np.ones(shape, "u1")
            setting(f"{name}/what", quantity="DBZH", product=product if labelled else "MAX")(file)
            if labelled:
                setting(f"{name}/where", ysize=shape[0], xsize=shape[1])(file)

    [scan] = read(odim(edit=panels))
    assert_same(scan.dbz)


def test_corners_that_are_pixel_centres():
    centres = setting("where", LL_lon=LONS[-1, 0], LL_lat=LATS[-1, 0], UR_lon=LONS[0, -1], UR_lat=LATS[0, -1])
    assert read(odim(edit=centres))[0].grid.lat_lon(0, 0) == pytest.approx((LATS[0, 0], LONS[0, 0]), abs=1e-5)


@pytest.mark.parametrize(
    ("edit", "error", "cause"),
    [
        (setting("what", object="XSEC"), UnsupportedFormat, "object is XSEC"),
        (setting("how", simulated="True"), UnsupportedFormat, "forecast"),
        (setting("dataset1/what", starttime="124000", endtime="124500"), UnsupportedFormat, "forecast"),
        (setting("where", xsize=18, ysize=24), UnreadableFile, "18x24, but /where says 24x18"),
        (setting("where", UR_lat=55.0), SettingNeeded, "corners.*`bounds`"),
    ],
)
def test_refusals(edit, error, cause):
    with pytest.raises(error, match=cause):
        read(odim(edit=edit))
