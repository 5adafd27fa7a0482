"""The addresses of fields that can be drawn: /v1/regions/REGION/layers/SOURCE/VARIABLE/LEAD.

SOURCE is the id of a forecast, of a scan or of the totals so far, and what lies under it never changes.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from raincast import ZR, scans
from raincast_service import tiles
from raincast_service.errors import BadRequest
from raincast_service.fields.snapshot import Snapshot
from raincast_service.products.maps import doubts, member_tiles
from raincast_service.products.maps.picture import SCALES, Classes, Scale
from raincast_service.region import records
from raincast_service.region.records import ForecastRecord, Frame, Variable, fingerprint, utc
from raincast_service.region.state import WHOLE_FORECASTS, NotFound, Region
from raincast_service.tiles import Address, Codec, TileId, layout
from raincast_service.totals import windows as totals_windows
from raincast_service.totals.rules.accumulations import WINDOWS, TimeSpan
from raincast_service.totals.windows import TotalsView

LATEST = "latest"
TOTALS = [f"{kind}-{window}" for kind in ("past", "covered") for window in WINDOWS]
TILES_PER_READ = 24  # other requests get a turn between reads

Read = Callable[[Snapshot, list[TileId]], Awaitable[list[bytes]]]


class Links(BaseModel):
    layer: str | None = Field(description="Add /image.png, /data.png or /tile.json. Null for a missing scan.")
    tiles: str | None = Field(description="Web Mercator XYZ. Null for a grid with no place on the map.")


class PastLinks(Links):
    since: datetime = Field(description="A window of over an hour may start at the nearest whole hour.")
    until: datetime
    covered: Links = Field(description="The layer of the share of that time that was observed.")


@dataclass(frozen=True)
class MapLayer:
    source: str
    name: str  # of its variable and lead
    read: Read  # some of its tiles
    codec: Codec
    scale: Scale
    origin: Frame | ForecastRecord
    zr: ZR | None = None  # where dBZ is stored and rain rate is shown
    picture_codec: Codec | None = None  # where a picture hatches more than the data leaves out

    async def whole(self, snapshot: Snapshot, codec: Codec) -> tiles.Layer:
        shape = snapshot.region.grid.shape
        tile_ids, blobs = tiles.covering(tiles.whole(shape)), []
        for start in range(0, len(tile_ids), TILES_PER_READ):
            blobs += await self.read(snapshot, tile_ids[start : start + TILES_PER_READ])
        return tiles.Layer(blobs, codec, shape, tiles.whole(shape))

    def values(self, stored: scans.Field) -> scans.Field:
        return self.zr.rain_rate(stored) if self.zr else stored

    def classes(self, stored: scans.Field) -> Classes:
        return self.scale.classes(self.values(stored))


def _stored(address: Address) -> tuple[Read, Codec]:
    async def read(snapshot: Snapshot, tile_ids: list[TileId]) -> list[bytes]:
        return (await snapshot.store.blobs(snapshot.region.name, [(address, tile_ids)]))[0]

    return read, address.codec


async def _read_total(
    totals: TotalsView, window: TimeSpan, snapshot: Snapshot, tile_ids: list[TileId]
) -> list[bytes]:
    return [blob for (blob,) in await totals_windows.read_tiles(snapshot, totals.sums([window]), tile_ids)]


def scan_id(region: Region, frame: Frame, scale: records.Scale | None = None) -> str:
    plain = fingerprint(frame.time, frame.version, list(frame.doubts), region.scoring.relation, region.grid)
    return fingerprint(plain, scale) if scale else plain


def chances(record: ForecastRecord) -> list[str]:
    return [f"probability-{repr(mm_h).removesuffix('.0')}" for mm_h in record.scoring.thresholds_mm_h]


def links(region: Region, source: str, variable: str, lead: int) -> Links:
    layer = f"/v1/regions/{region.name}/layers/{source}/{variable}/{lead}"
    return Links(layer=layer, tiles=f"{layer}/{{z}}/{{x}}/{{y}}.png" if region.grid.georeferenced else None)


def scan_links(region: Region, frame: Frame) -> Links:
    if frame.missing:
        return Links(layer=None, tiles=None)
    return links(region, scan_id(region, frame, region.shown_scale), "rain_rate", 0)


def lead_links(region: Region, record: ForecastRecord, lead: int) -> dict[str, Any]:
    return {
        **links(region, record.id, "rain_rate", lead).model_dump(),
        "accumulation": links(region, record.id, "accumulation", lead) if record.has_depths else None,
        "probability": [links(region, record.id, variable, lead) for variable in chances(record)],
    }


def past_links(region: Region) -> dict[str, PastLinks] | None:
    if (totals := totals_windows.present(region)) is None:
        return None
    return {
        name: PastLinks(
            **links(region, totals.id, f"past-{name}", 0).model_dump(),
            since=utc(window.since),
            until=utc(window.until),
            covered=links(region, totals.id, f"covered-{name}", 0),
        )
        for name, window in totals.windows.items()
    }


def sources(region: Region) -> dict[str, tuple[Frame | ForecastRecord, records.Scale | None]]:
    """A scan is also there with no scale, and with the recent ones that maps may still be showing."""
    recent = region.superseded + region.forecasts[-WHOLE_FORECASTS:]
    scales = {None, region.scale, *(record.scale for record in recent)}
    return {
        **{scan_id(region, frame, scale): (frame, scale) for frame in region.frames for scale in scales},
        **{record.id: (record, record.scale) for record in region.superseded + region.forecasts},
    }


def find(snapshot: Snapshot, source: str, variable: str, lead: int) -> MapLayer:
    """Lead 0 is a scan or a total. The source `latest` is the newest usable scan, totals or forecast."""
    region = snapshot.region
    if variable.startswith(("past", "covered")):
        return _of_totals(snapshot, source, variable, lead)
    found: Frame | ForecastRecord | None
    scale = region.shown_scale
    if source != LATEST:
        found, scale = snapshot.once(sources).get(source, (None, None))
    elif lead:
        found = region.forecast
    else:
        shown = (frame for frame in reversed(region.frames) if variable == "doubts" or not frame.missing)
        found = next(shown, None)
    if found is None:
        raise NotFound(
            f"region {region.name!r} holds no forecast or scan {source!r}; its `forecast` and `frames` "
            "routes have the present addresses"
        )
    if isinstance(found, Frame):
        if (variable, lead) == ("doubts", 0):
            read = partial(doubts.read_tiles, found)
            return MapLayer(scan_id(region, found), variable, read, tiles.EXACT, SCALES[variable], found)
        if (variable, lead) != ("rain_rate", 0):
            raise BadRequest(
                f"got variable {variable!r} at lead {lead}; lead 0 has rain_rate, doubts, and the totals "
                + ", ".join(TOTALS)
            )
        return MapLayer(
            scan_id(region, found, scale),
            variable,
            *_stored(layout.shown_scan(found, scale, region.scoring.zr)),
            SCALES[variable],
            found,
            region.scoring.zr_for(scale),
        )
    return _of_forecast(found, variable, lead, region.settings.members)


def _of_totals(snapshot: Snapshot, source: str, variable: str, lead: int) -> MapLayer:
    region = snapshot.region
    if variable not in TOTALS or lead:
        raise BadRequest(
            f"got variable {variable!r} at lead {lead}; the rain so far has {', '.join(TOTALS)} at lead 0"
        )
    held = map(snapshot.once, (totals_windows.present, totals_windows.previous))
    if (totals := next((one for one in held if one and source in (LATEST, one.id)), None)) is None:
        raise NotFound(
            f"region {region.name!r} holds no totals {source!r}; once it has a scan, its `frames` route has "
            "the present addresses"
        )
    kind, _, name = variable.partition("-")
    window, scale = totals.windows[name], SCALES[kind]
    origin = min(region.frames, key=lambda frame: abs(frame.time - window.until))
    codec, drawn = (
        (totals_windows.DEPTH, totals_windows.drawn_depth(min(scale.colours)))
        if kind == "past"
        else (totals_windows.COVERED, None)
    )
    return MapLayer(
        totals.id, variable, partial(_read_total, totals, window), codec, scale, origin, None, drawn
    )


def _of_forecast(record: ForecastRecord, variable: str, lead: int, members: int) -> MapLayer:
    if not 1 <= lead <= len(record.leads):
        raise BadRequest(f"lead: got {lead}; this forecast has leads 1 to {len(record.leads)}")
    if variable in (names := [f"member-{member}" for member in range(members)]):
        read = partial(member_tiles.read_tiles, record, names.index(variable), lead - 1)
        return MapLayer(record.id, f"{variable}/{lead}", read, member_tiles.RATE, SCALES["rain_rate"], record)
    stored: dict[str, tuple[Variable, int]] = {"rain_rate": ("dbz", 0), "accumulation": ("accumulation", 0)}
    stored |= {name: ("probability", threshold) for threshold, name in enumerate(chances(record))}
    if variable not in stored:
        raise BadRequest(
            f"variable: got {variable!r}; choose from {', '.join(stored)}, member-0 to {names[-1]}"
        )
    if variable == "accumulation" and not record.has_depths:
        raise NotFound(f"forecast {record.id} is too old to have kept its accumulation")
    (kind, threshold), scale = stored[variable], SCALES[variable.partition("-")[0]]
    address, zr = layout.address(record, kind, lead - 1, threshold), record.zr
    return MapLayer(
        record.id, f"{variable}/{lead}", *_stored(address), scale, record, zr if kind == "dbz" else None
    )
