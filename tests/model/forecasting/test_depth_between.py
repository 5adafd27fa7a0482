"""The depth between two scans, against the integral of a moving Gaussian cell."""

import math

import numpy as np
import pytest

from raincast.forecasting.depth import depth_between
from raincast.rainfall import AS_SENT

ROWS, COLS = np.indices((96, 160))
erf = np.vectorize(math.erf)


def depth(earlier, later):
    return depth_between(AS_SENT.dbz(earlier), AS_SENT.dbz(later), minutes=5, pixel_km=1, zr=AS_SENT)


@pytest.mark.parametrize(("size", "east", "south"), [(2, 8, 0), (3, -9, 12), (4, 20, 0)])
def test_a_fast_cell_leaves_its_swath(size, east, south):
    speed = math.hypot(east, south)
    along = ((COLS - 70) * east + (ROWS - 40) * south) / speed
    across = 50 * np.exp(-((((COLS - 70) * south - (ROWS - 40) * east) / speed) ** 2) / (2 * size**2))
    earlier, later = (across * np.exp(-((along - at) ** 2) / (2 * size**2)) for at in (0, speed))
    passed = erf(along / size / 2**0.5) - erf((along - speed) / size / 2**0.5)
    truth = across / 12 * size * math.sqrt(math.pi / 2) / speed * passed

    assert abs(depth(earlier, later) - truth).sum() < 0.03 * truth.sum()
    assert abs((earlier + later) / 24 - truth).sum() > 0.5 * truth.sum()  # beads, without the path


def test_rain_beside_the_edge_of_coverage_is_not_thinned():
    earlier, later = (12 + 0.1 * np.sin((COLS - shift) / 6) * np.sin(ROWS / 7) for shift in (0, 6))
    earlier[:, :30] = later[:, :20] = later[50:60, 90:100] = np.nan
    found = depth(earlier, later)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(earlier + later))
    np.testing.assert_allclose(found[~np.isnan(found)], 1, atol=0.01)


def test_dry_is_zero_and_unobserved_is_not():
    dry = np.where(COLS < 10, np.nan, 0)
    np.testing.assert_array_equal(depth(dry, dry), dry)
    assert np.isnan(depth(dry + 5, dry * np.nan)).all()


@pytest.mark.parametrize("part", [(0, 0.5), (0.5, 1)])
def test_a_part_of_the_time_has_the_rain_of_that_part_of_the_path(part):
    rows, cols = np.indices((64, 96))

    def cell(share):
        return 60 * np.exp(-((rows - 30) ** 2 + (cols - 40 - 10 * share) ** 2) / 32)

    found = depth_between(
        *(AS_SENT.dbz(cell(share)) for share in (0, 1)), minutes=10, pixel_km=1, part=part, zr=AS_SENT
    )
    expected = np.mean([cell(share) for share in np.linspace(*part, 51)], axis=0) * 5 / 60
    np.testing.assert_allclose(found, expected, atol=0.25)
