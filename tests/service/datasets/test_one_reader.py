"""A NetCDF file has one pixel size and one north, whether the service reads it or the library does."""

import numpy as np
import pytest
import xarray as xr
from pyproj import CRS, Transformer

from raincast.labels import read_labelled
from raincast_service.ingest import ReadSettings, read_scans

DBZ = np.random.default_rng(0).integers(0, 60, (2, 20, 30)).astype("f4")  # north first
TIMES = np.array(["2024-06-01T12:00", "2024-06-01T12:05"], "M8[ns]")
DOWN, ACROSS = -np.arange(20.0), np.arange(30.0)
TRANSVERSE = {
    "grid_mapping_name": "transverse_mercator",
    "latitude_of_projection_origin": 0.0,
    "longitude_of_central_meridian": 15.0,
    "scale_factor_at_central_meridian": 1.0,
    "false_easting": 4500.0,  # in km, as the axes are
    "false_northing": 0.0,
}
POLAR = {
    "grid_mapping_name": "polar_stereographic",
    "latitude_of_projection_origin": 90.0,
    "longitude_of_projection_origin": 10.0,
    "standard_parallel": 60.0,
}
# The equator of this rotated globe passes through 50 N, 10 E.
ROTATED = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 40.0,
    "grid_north_pole_longitude": -170.0,
}
MERCATOR = {"y": (8_400_000 + 2000 * DOWN, "m"), "x": (2000 * ACROSS, "m")}  # at 60 N, so half as large


def scans(mapping, **axes):
    coords = {name: (name, values, {"units": units}) for name, (values, units) in axes.items()}
    field = ("time", *axes), DBZ, {"units": "dBZ"} | ({"grid_mapping": "crs"} if mapping else {})
    return xr.Dataset(
        {"dbz": field} | ({"crs": ((), 0, mapping)} if mapping else {}), coords | {"time": TIMES}
    )


def with_positions():
    """Mercator axes whose projection is not stated, beside each pixel's latitude and longitude."""
    dataset = scans(None, **MERCATOR)
    lons, lats = Transformer.from_crs(3857, 4326, always_xy=True).transform(
        *np.meshgrid(dataset.x, dataset.y)
    )
    return dataset.assign_coords(lat=(("y", "x"), lats), lon=(("y", "x"), lons))


GRIDS = {
    "false easting in km": (scans(TRANSVERSE, y=(5500 + DOWN, "km"), x=(4500 + ACROSS, "km")), 1),
    "polar": (scans(POLAR, yc=(-3200 + 2 * DOWN, "km"), xc=(2 * ACROSS, "km")), 2),
    "PROJ string": (scans({"proj4": "+proj=merc +R=6378137"}, **MERCATOR), 1),
    "WKT": (scans(CRS(3857).to_cf(), **MERCATOR), 1),
    "positions": (with_positions(), 1),
    "rotated": (scans(ROTATED, rlat=(0.02 * DOWN, "degrees"), rlon=(0.02 * ACROSS, "degrees")), 2.224),
    "degrees": (
        scans(None, lat=(60 + 0.01 * DOWN, "degrees_north"), lon=(0.02 * ACROSS, "degrees_east")),
        1.115,
    ),
    "feet": (scans(None, y=(5000 * DOWN, "0.3048 m"), x=(5000 * ACROSS, "0.3048 m")), 1.524),
    "two units": (scans(None, y=(DOWN, "km"), x=(10 * ACROSS, "100 m")), 1),
    "rounded": (scans(None, y=(np.round(2.5 * DOWN - 0.2), "km"), x=(2.5 * ACROSS, "km")), 2.5),
}


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("name", GRIDS)
def test_both_give_the_size_on_the_ground_with_north_up(tmp_path, name, turned):
    dataset, km = GRIDS[name]
    _, y, x = dataset.dbz.dims
    if turned:
        dataset = dataset.isel(dict.fromkeys((y, x), slice(None, None, -1))).transpose("time", x, y)
    dataset.to_netcdf(path := tmp_path / "scans.nc")
    served = list(read_scans(path.read_bytes(), ReadSettings()))
    dbz, labels = read_labelled(xr.load_dataset(path, decode_coords="all").dbz)
    assert labels.pixel_km == served[0].grid.pixel_km == pytest.approx(km, rel=0.01)
    np.testing.assert_array_equal(dbz, DBZ)
    np.testing.assert_array_equal([scan.dbz for scan in served], DBZ)


def test_a_grid_mapping_that_was_left_behind_is_pointed_out():
    without = GRIDS["WKT"][0].dbz
    with pytest.warns(UserWarning, match="decode_coords"):
        assert read_labelled(without)[1].pixel_km == 2
    assert read_labelled(without, pixel_km=1)[1].pixel_km == 1


def test_degrees_about_an_unstated_pole_still_give_a_size():
    rotated = GRIDS["rotated"][0].dbz.drop_attrs(deep=False).assign_attrs(units="dBZ")
    assert read_labelled(rotated)[1].pixel_km == pytest.approx(2.224, rel=0.01)
