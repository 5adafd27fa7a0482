"""A synthetic storm: a band of showers that drifts east while its cells come and go."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from raincast.scans import NO_ECHO, Field

SHAPE = (160, 224)
STEP_SECONDS = 300
PIXELS_PER_STEP = (-1.2, 3.2)  # down the rows, along the columns
CRS = "EPSG:32631"
BOUNDS = [540_000, 5_700_000, 540_000 + SHAPE[1] * 1000, 5_700_000 + SHAPE[0] * 1000]
SETTINGS = {
    "quantity": "reflectivity",
    "png": {"gain": 0.5, "offset": -32, "nodata": 255},
    "crs": CRS,
    "bounds": BOUNDS,
}

# Invented catchments along the storm's track and beside it: longitude, latitude and radius in km.
CATCHMENTS = {
    "Heath Beck": (4.55, 52.05, 9),
    "Mill Brook": (5.35, 52.2, 10),
    "Long Dyke": (5.9, 52.3, 11),
    "South Fen": (6.3, 51.65, 12),
}
RULE = {"depth_mm": 5, "minutes": 60, "chance": 0.4}


def places() -> dict[str, Any]:
    """`CATCHMENTS` as a GeoJSON FeatureCollection."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    features = []
    for number, (name, (lon, lat, km)) in enumerate(CATCHMENTS.items()):
        degrees = km / 111 * (1 + 0.2 * np.sin(2 * angles + number) + 0.12 * np.cos(5 * angles))
        lons, lats = lon + degrees * np.cos(angles) / np.cos(np.radians(lat)), lat + degrees * np.sin(angles)
        ring = np.column_stack([lons, lats]).round(4).tolist()
        geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        features.append({"type": "Feature", "properties": {"name": name}, "geometry": geometry})
    return {"type": "FeatureCollection", "features": features, "rules": [RULE]}


def scans(count: int) -> Iterator[bytes]:
    """PNG files that `SETTINGS` describes."""
    for dbz in fields(count):
        file = io.BytesIO()
        Image.fromarray(np.clip((dbz + 32) * 2, 0, 254).astype(np.uint8)).save(file, "PNG")
        yield file.getvalue()


def fields(count: int) -> Iterator[Field]:
    """dBZ, on pixels of 1 km."""
    random = np.random.default_rng(7)
    ky, kx = np.fft.fftfreq(SHAPE[0])[:, None], np.fft.rfftfreq(SHAPE[1])
    waves = np.hypot(ky, kx)
    strength = (waves + 0.015) ** -1.8
    memory = np.exp(-waves * 1.2)  # as in real rain, small features are the first to go
    drift = np.exp(-2j * np.pi * (ky * PIXELS_PER_STEP[0] + kx * PIXELS_PER_STEP[1]))
    rows, cols = np.indices(SHAPE)

    spectrum = np.fft.rfft2(random.normal(size=SHAPE))
    for step in range(count):
        spectrum = spectrum * drift * memory + np.fft.rfft2(random.normal(size=SHAPE)) * np.sqrt(
            1 - memory**2
        )
        texture = np.fft.irfft2(spectrum * strength, SHAPE)
        down, across = rows - 95 - step * PIXELS_PER_STEP[0], cols - 70 - step * PIXELS_PER_STEP[1]
        band = np.exp(-(((across + 0.4 * down) / 38) ** 2) - (down / 70) ** 2)
        dbz = 46 * band - 10 + 8 * (texture - texture.mean()) / texture.std()
        yield np.where(dbz >= 5, dbz, NO_ECHO).astype(np.float32)
