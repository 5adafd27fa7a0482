"""Map tiles, their TileJSON and legend, and the loop."""

import asyncio
import io
from typing import Self

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from raincast.quality import CODES, Fault
from raincast_service import tiles
from raincast_service.errors import BadRequest
from raincast_service.fields.snapshot import Snapshot
from raincast_service.fields.timeline import Timeline
from raincast_service.fields.values import iso
from raincast_service.geo import footprint
from raincast_service.ingest import Grid
from raincast_service.products.maps import layers, mercator, picture
from raincast_service.products.maps.layers import TILES_PER_READ, MapLayer
from raincast_service.region.staleness import is_stale
from raincast_service.region.state import NotFound, Region
from raincast_service.tiles import layout

BLANK = picture.png(picture.RATE.image(np.zeros((mercator.SIZE, mercator.SIZE), np.uint8)))


class LegendStep(BaseModel):
    at_least: float
    colour: str


class ScaleInfo(BaseModel):
    units: str
    steps: list[LegendStep] = Field(description="Below the first is transparent.")

    @classmethod
    def of(cls, variable: str) -> Self:
        scale = picture.SCALES[variable]
        steps = [LegendStep(at_least=edge, colour=colour) for edge, colour in scale.colours.items()]
        return cls(units=scale.units, steps=steps)


class DoubtColour(BaseModel):
    fault: Fault
    value: int = Field(description="In the layer `doubts`, where 0 is believed.")
    colour: str


class DataScale(BaseModel):
    """A value is gain * stored + offset."""

    gain: float = picture.DATA_GAIN
    offset: float = 0
    nodata: int = picture.DATA_NODATA


class Legend(BaseModel):
    rain_rate: ScaleInfo = ScaleInfo.of("rain_rate")
    accumulation: ScaleInfo = ScaleInfo.of("accumulation")
    probability: ScaleInfo = ScaleInfo.of("probability")
    past: ScaleInfo = Field(ScaleInfo.of("past"), description="The depth of the last 1, 3, 6 or 24 hours.")
    covered: ScaleInfo = Field(ScaleInfo.of("covered"), description="The share of those that was observed.")
    doubts: list[DoubtColour] = [
        DoubtColour(fault=fault, value=code, colour=picture.SCALES["doubts"].colours[code])
        for fault, code in CODES.items()
    ]
    unobserved: str = Field(picture.UNOBSERVED, description="Drawn hatched and translucent.")
    data_png: DataScale = DataScale()


class TileJSON(BaseModel):
    tilejson: str = "3.0.0"
    name: str
    tiles: list[str]
    bounds: footprint.Bounds
    minzoom: int = 0
    maxzoom: int
    stale: bool = Field(description="Its scan or forecast is more than three steps old.")
    attribution: str = Field(description="Says so if it is stale, because maps show this.")


def mapped(region: Region) -> Grid:
    if not region.grid.georeferenced:
        raise BadRequest("the region's scans have no place on the map, so it has images but no tiles")
    return region.grid


async def draw_tile(snapshot: Snapshot, layer: MapLayer, stale: bool, z: int, x: int, y: int) -> bytes:
    region, canvases = snapshot.region, snapshot.decoded.canvases
    if (place := mercator.placement(mapped(region), z, x, y)) is None:
        return BLANK
    which = f"{region.name}/{layer.source}/{layer.name}"
    if (canvas := canvases.get(which)) is None:
        canvas = mercator.Canvas(region.grid.shape, layer.picture_codec or layer.codec, layer.classes)
        canvases[which] = canvas
    while places := canvas.lacks(place.window)[:TILES_PER_READ]:
        canvas.fill(places, await layer.read(snapshot, places))
    return picture.png(layer.scale.image(canvas.tile(place), stale=stale))


def tile_json(
    snapshot: Snapshot, source: str, variable: str, lead: int, base_url: str, query: str
) -> TileJSON:
    layer, grid = layers.find(snapshot, source, variable, lead), mapped(snapshot.region)
    template = layers.links(snapshot.region, layer.source, variable, lead).tiles
    west, south, east, north = footprint.bounds(grid)
    if west < -180 or east > 180:  # TileJSON's bounds may not cross the antimeridian
        west, east = -180, 180
    south, north = (min(max(lat, -mercator.MAX_LATITUDE), mercator.MAX_LATITUDE) for lat in (south, north))
    stale = is_stale(snapshot.region, layer.origin)
    return TileJSON(
        name=f"{snapshot.region.name} {variable}, lead {lead}",
        tiles=[f"{base_url}{template}{query}"],
        bounds=(west, south, east, north),
        maxzoom=min(mercator.native_zoom(grid) + 4, mercator.MAX_ZOOM),
        stale=stale,
        attribution=f"{picture.STALE}: radar of {iso(layer.origin.time)}" if stale else "",
    )


async def draw_loop(snapshot: Snapshot, line: Timeline) -> bytes:
    """The scans and then the forecast, as a GIF."""
    frames = list(
        zip((picture.caption(frame.time) for frame in line.scans), line.scan_addresses, strict=True)
    )
    if record := line.record:
        frames += [
            (picture.caption(record.valid_times[lead], record.time), layout.address(record, "dbz", lead))
            for lead in line.leads
        ]
    if not frames:
        raise NotFound(f"region {snapshot.region.name!r} has no usable scan yet")

    def draw(layer: tiles.Layer, caption: str) -> Image.Image:
        return picture.captioned(line.zr.rain_rate(layer.field()), caption, stale=line.stale)

    pictures, file = [], io.BytesIO()
    for caption, address in frames:
        pictures.append(await asyncio.to_thread(draw, await snapshot.layer(address), caption))
    await asyncio.to_thread(picture.write_loop, file, pictures)
    return file.getvalue()
