"""How polygons are laid over a grid, against shapely's own clipping."""

import numpy as np
import shapely

from raincast_service.geo import coverage


def test_each_pixels_cover_is_exact():
    random, shape = np.random.default_rng(0), (14, 17)
    shapes = []
    for centre in random.uniform(-6, 22, (60, 2)):
        blob = shapely.MultiPoint(centre + random.normal(0, 4, (5, 2))).convex_hull
        whole = shapely.box(*centre.round(), *(centre.round() + 3))  # its edges lie on the pixels' own
        shapes.append((blob | whole) - shapely.Point(centre).buffer(1.2, 2))
    shapes[::2] = shapely.reverse(shapes[::2])
    polygons, owners = shapely.get_parts(shapes, return_index=True)
    assert len(polygons) > len(shapes) and shapely.get_num_interior_rings(polygons).any()

    windows, found = coverage.windows(polygons, owners, len(shapes), shape), np.zeros((len(shapes), *shape))
    for owner, cover in coverage.fractions(polygons, owners, windows):
        found[owner][windows[owner]] = cover
    rows, cols = np.indices(shape)
    pixels = shapely.box(cols, rows, cols + 1, rows + 1)
    exact = shapely.area(shapely.intersection(np.array(shapes)[:, None, None], pixels))
    np.testing.assert_allclose(found, exact, atol=1e-9)
