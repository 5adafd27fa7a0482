import numpy as np
import pytest

from raincast_service.ingest import Grid

from .files import (
    BOUNDS,
    CRS,
    LATS,
    LONS,
    SHAPE,
    TO_DEGREES,
    X,
    Y,
)

GRID = Grid(shape=SHAPE, pixel_km=1, x0=X[0], y0=Y[0], dx=1000, dy=1000, units="m", crs=CRS)


def test_places_and_pixels_agree_with_proj():
    np.testing.assert_allclose(GRID.lats_lons(*np.indices(SHAPE)), (LATS, LONS), atol=1e-7)
    assert GRID.locate(*TO_DEGREES.transform(BOUNDS[0] + 1, BOUNDS[1] + 1)[::-1]) == (17, 0)
    assert GRID.locate(*TO_DEGREES.transform(BOUNDS[0] - 1, BOUNDS[1] + 1)[::-1]) is None


@pytest.mark.parametrize("place", [(-52, -170), (91, 0), (np.nan, 0), (0, np.inf)])
def test_impossible_places_are_outside(place):
    assert GRID.locate(*place) is None


def test_it_survives_json():
    assert Grid.model_validate_json(GRID.model_dump_json()) == GRID


@pytest.mark.parametrize("crs", [CRS, None])
def test_matching_allows_rounding_but_not_a_shift(crs):
    grid = GRID.model_copy(update={"crs": crs})
    assert grid.matches(grid.model_copy(update={"x0": X[0] + 10}))
    for change in ({"x0": X[0] + 500}, {"dy": 1100}, {"shape": (18, 25)}, {"crs": "EPSG:3857"}):
        assert not grid.matches(grid.model_copy(update=change))


@pytest.mark.parametrize("seed", range(10))
def test_a_window_holds_every_pixel_in_the_box_and_little_else(seed):
    rng = np.random.default_rng(seed)
    lat, lon = LATS.flat[seed * 43], LONS.flat[seed * 43]
    west, south, east, north = [lon, lat, lon, lat] + rng.uniform(0.01, 0.1, 4) * [-1, -1, 1, 1]
    inside = np.nonzero((west <= LONS) & (east >= LONS) & (south <= LATS) & (north >= LATS))
    window = GRID.window((west, south, east, north))
    for part, indices in zip(window, inside, strict=True):
        assert 0 <= indices.min() - part.start <= 2 and 1 <= part.stop - indices.max() <= 3
    np.testing.assert_allclose(GRID.cut(*window).lat_lon(0, 0), (LATS[window][0, 0], LONS[window][0, 0]))


def test_windows_of_everything_and_nothing():
    assert GRID.window((-180, -90, 180, 90)) == (slice(0, 18), slice(0, 24))
    assert GRID.cut(*GRID.window((100, 0, 101, 1))).shape == (0, 0)
