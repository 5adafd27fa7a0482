"""Where a grid lies on the globe. Across the antimeridian, its longitudes run on past 180 degrees."""

from functools import lru_cache

import numpy as np

from raincast_service.geo.grid import Floats, Grid

Bounds = tuple[float, float, float, float]  # west, south, east, north


def _mesh(grid: Grid, count: int) -> tuple[Floats, Floats]:
    """Longitudes and latitudes of points spread from edge to edge."""
    rows, cols = np.meshgrid(*(np.linspace(-0.5, size - 0.5, count) for size in grid.shape), indexing="ij")
    lats, lons = grid.lats_lons(rows, cols)
    centre = lons[count // 2, count // 2]
    return (lons - centre + 180) % 360 - 180 + centre, lats


@lru_cache(maxsize=1024)
def bounds(grid: Grid) -> Bounds:
    lons, lats = _mesh(grid, 65)
    real = np.isfinite(lats)
    west, south, east, north = map(
        float, (lons[real].min(), lats[real].min(), lons[real].max(), lats[real].max())
    )
    north, south = 90 if grid.locate(90, 0) else north, -90 if grid.locate(-90, 0) else south
    if north >= 90 or south <= -90 or east - west > 350:
        west, east = -180, 180
    return west, max(south, -90.0), east, min(north, 90.0)


@lru_cache(maxsize=1024)
def outline(grid: Grid) -> list[tuple[float, float]]:
    """A closed ring of (longitude, latitude)."""
    mesh = np.stack(_mesh(grid, 25), axis=-1)
    ring = np.concatenate([mesh[:-1, 0], mesh[-1, :-1], mesh[:0:-1, -1], mesh[0, ::-1]])
    return [(lon, lat) for lon, lat in ring[np.isfinite(ring).all(axis=1)].round(5).tolist()]


def padded(grid: Grid) -> Bounds:
    """Bounds that are sure to hold the edge where it bulges between the points that were tried."""
    west, south, east, north = bounds(grid)
    margin = min((east - west) / 50, (360 - (east - west)) / 2), (north - south) / 50
    return west - margin[0], south - margin[1], east + margin[0], north + margin[1]
