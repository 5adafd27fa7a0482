"""Land, borders and towns, for a map that has no base map. `atlas/README.md` names their sources."""

import csv
import json
import lzma
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from raincast_service.geo.footprint import Bounds

ATLAS = Path(__file__).with_name("atlas")
TOWNS = 150
DETAIL = 2500  # distinct positions across the view


@cache
def _countries() -> NDArray[np.object_]:
    """The outer rings of a TopoJSON file, whose arcs are steps on a lattice."""
    topology = json.loads(lzma.decompress((ATLAS / "countries-10m.json.xz").read_bytes()))
    scale, origin = topology["transform"]["scale"], topology["transform"]["translate"]
    arcs = [np.cumsum(arc, axis=0) * scale + origin for arc in topology["arcs"]]
    shapes = []
    for country in topology["objects"]["countries"]["geometries"]:
        for rings in country["arcs"] if country["type"] == "MultiPolygon" else [country["arcs"]]:
            ring = np.concatenate([arcs[n] if n >= 0 else arcs[~n][::-1] for n in rings[0]])
            ring[:, 0] = np.unwrap(ring[:, 0], period=360)
            if len(ring) >= 4:
                shapes.append(shapely.Polygon(ring))
    return np.array(shapes)


@cache
def _towns() -> list[tuple[str, float, float]]:
    """The largest first."""
    with lzma.open(ATLAS / "towns.csv.xz", "rt", encoding="utf-8") as file:
        return [(name, float(lon), float(lat)) for name, lon, lat in csv.reader(file)]


def backdrop(bounds: Bounds) -> dict[str, Any]:
    west, south, east, north = bounds
    land = []
    for turn in (-360, 0, 360):
        box = west + turn, south, east + turn, north
        shapes = _countries()[shapely.intersects(shapely.envelope(_countries()), shapely.box(*box))]
        shapes = shapely.simplify(shapes, (east - west) / DETAIL, preserve_topology=False)
        for part in shapely.get_parts(shapely.make_valid(shapes) & shapely.box(*box)):
            if part.geom_type == "Polygon" and not part.is_empty:
                land.append((np.array(part.exterior.coords) - (turn, 0)).round(4).tolist())
    towns = (
        {"name": name, "lon": west + (lon - west) % 360, "lat": lat}
        for name, lon, lat in _towns()
        if south <= lat <= north and (lon - west) % 360 <= east - west
    )
    return {"land": land, "towns": list(islice(towns, TOWNS))}
