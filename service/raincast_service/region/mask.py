"""The ground on which a region's owner has said never to believe the radar."""

import numpy as np
from cachetools import LRUCache, cached

from raincast_service.geo.catchment import FeatureCollection, GeoJSON, lay_all_over, shape_of
from raincast_service.geo.grid import Grid
from raincast_service.region.blocks import Blocks


def shapes_of(mask: GeoJSON) -> list:
    """Raises if a polygon is broken."""
    if isinstance(mask, FeatureCollection):
        return mask.shapes(range(len(mask.features)))
    return [shape_of(mask)]


@cached(LRUCache(64), key=lambda mask, grid: (mask.model_dump_json(), grid))
def masked_pixels(mask: GeoJSON, grid: Grid) -> Blocks | None:
    """Every pixel that the polygons reach into, or None if they miss the grid."""
    pixels = np.zeros(grid.shape, bool)
    for laid in filter(None, lay_all_over(grid, shapes_of(mask))):
        pixels[laid.window] |= laid.weights > 0
    return Blocks.of(pixels, 1, grid.shape) if pixels.any() else None
