import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raincast import RELATIONS
from raincast.rainfall import AS_SENT
from raincast_service import tiles


@st.composite
def spans(draw):
    size = draw(st.integers(1, 300))
    start = draw(st.integers(0, size - 1))
    return size, slice(start, draw(st.integers(start + 1, size)))


@pytest.mark.parametrize(
    ("packing", "low", "high", "error"),
    [
        (tiles.EXACT, -32, 90, 0),
        (tiles.FORECAST_DBZ, -32, 90, 0.0101),
        (tiles.DEPTH_MM, 0, 2000, 0.0007),
        (tiles.CHANCE, 0, 1, 0.0051),
    ],
)
@settings(derandomize=True, deadline=None, max_examples=25)
@given(spans(), spans())
def test_any_window_comes_back(packing, low, high, error, down, across):
    shape, window = zip(down, across, strict=True)
    random = np.random.default_rng(0)
    field = np.where(random.random(shape) < 0.1, np.nan, random.uniform(low, high, shape)).astype(np.float32)
    packed = tiles.encode([field * 0, field], packing)
    blobs = [packed[tiles.name(1, *place)] for place in tiles.covering(window)]
    back = tiles.Layer(blobs, packing, shape, window).field()
    np.testing.assert_allclose(back, field[window], rtol=0, atol=error)


@pytest.mark.parametrize("zr", [AS_SENT, *RELATIONS.values()])
def test_a_forecast_on_a_threshold_still_reaches_it_once_stored(zr):
    for mm_h in np.arange(5, 400) / 10:
        stored = tiles.FORECAST_DBZ.rounded(zr.dbz([mm_h, mm_h * 0.997]))
        assert zr.reaches(stored, mm_h).tolist() == [True, False]


def test_whole_steps_are_stored_as_they_are():
    steps = np.arange(-3200, 9000, dtype=np.float32) / 100
    np.testing.assert_array_equal(tiles.FORECAST_DBZ.rounded(steps), steps)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 128), st.integers(1, 128), st.booleans())
def test_a_column_gives_each_pixel_of_every_stack(rows, cols, dry):
    random = np.random.default_rng(0)
    fields = random.uniform(0, 0 if dry else 2, (3, rows, cols)).astype(np.float32)
    fields[1] = np.nan
    packings = tiles.CHANCE, tiles.EXACT, tiles.DEPTH_MM
    blobs = [blob for packing in packings for blob in tiles.encode(fields, packing).values()]
    column = tiles.Column([packing for packing in packings for _ in fields], blobs)
    offsets = [0, rows * cols - 1, *random.integers(0, rows * cols, 5)]
    for values in np.split(column.at(offsets), 3, axis=1):
        np.testing.assert_allclose(values, fields.reshape(3, -1)[:, offsets].T, atol=0.0051)
