"""What earlier releases stored, in the present format. It is never written in theirs."""

import math
from typing import Any

import numpy as np

from raincast.quality import Mask, block_pixels
from raincast.scans import NO_ECHO, Field
from raincast_service import tiles
from raincast_service.geo.grid import Grid
from raincast_service.region.blocks import Blocks
from raincast_service.region.records import Doubt, ForecastRecord
from raincast_service.region.state import FORMAT


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """A region's state in any earlier format."""
    if state["format"] < 3:
        _name_faults_and_quantity(state)
    frames = state["frames"]
    if totals := state.pop("past", None):
        totals["began"] = min((held["start"] for held in totals["accumulations"]), default=None)
        state["totals"], frames = totals, frames + totals["scans"]
    if frames:
        grid = Grid.model_validate(state["feed"]["grid"])
        for frame in frames:
            _add_doubts(frame, state.get("outages", []), grid)
    return state | {"format": FORMAT}


def _name_faults_and_quantity(state: dict[str, Any]) -> None:
    """Formats 1 and 2 named neither a scan's fault nor the kind of rain that was sent."""
    if feed := state["feed"]:
        feed["quantity"] = "reflectivity" if feed.pop("reflectivity") else "rain"
    for frame in state["frames"]:
        if frame["missing"]:
            frame["fault"] = "empty" if frame["max_dbz"] is None else "vanished"


def _add_doubts(frame: dict[str, Any], outages: list[dict[str, Any]], grid: Grid) -> None:
    """Up to format 3 a scan had one fault, and outages of over three scans were listed apart from it."""
    side = block_pixels(grid.shape, grid.pixel_km)
    found: list[tuple[str, Mask, int]] = [
        ("vanished", Blocks(**outage["blocks"]).mask, outage["since"])
        for outage in outages
        if outage["since"] <= frame["time"]
    ]
    if frame["missing"]:
        everywhere = np.ones([math.ceil(size / side) for size in grid.shape], bool)
        found.append((frame["fault"], everywhere, frame["time"]))
    elif frame.get("rejected"):
        found.append((frame["fault"], Blocks(**frame["rejected"]).mask, frame["time"]))
    frame["doubts"] = {}
    for fault in dict.fromkeys(fault for fault, _, _ in found):
        masks, times = zip(
            *((mask, since) for its_fault, mask, since in found if its_fault == fault), strict=True
        )
        mask = np.logical_or.reduce(masks)
        frame["doubts"][fault] = Doubt(
            blocks=Blocks.of(mask, side, grid.shape), share=mask.mean(), since=min(times)
        )
        frame["fault"], frame["missing"] = frame.get("fault") or fault, frame["missing"] or bool(mask.all())


def upgrade_watch(state: dict[str, Any]) -> dict[str, Any]:
    """A watch of format 3, which had no number. Its places get their rain from the totals, as new ones do."""

    def renamed(reason: str | None) -> str | None:
        return "rejected" if reason == "vanished" else reason

    for warning in state["warnings"]:
        warning["reason"] = renamed(warning["reason"])
        raised = {"change": "raised", "sent": warning["since"], "level": "amber", "chance": warning["chance"]}
        text = "{place}: amber warning of {rule[depth_mm]:g} mm in any {rule[minutes]} minutes"
        was_unforeseen = bool(warning["reached_at"]) and warning["reached_at"] <= warning["since"]
        warning["alerts"] = [raised | {"fallen": was_unforeseen, "text": text.format(**warning)}]
    return state | {
        "format": FORMAT,
        "blind": renamed(state["blind"]),
        "unknown": {place: [{"reason": reason}] for place, reason in state["unknown"].items()},
        "renewed_at": state["issued_at"] or 0,
        "began": state["issued_at"] or 0,
    }


def stored_baselines(record: ForecastRecord, lead: int) -> list[tiles.Address]:
    """Persistence and extrapolation in dBZ. Format 1 kept no motion, but how many thresholds each reached."""
    scoring = record.scoring
    dbz = np.array([NO_ECHO, *map(scoring.zr.threshold_dbz, scoring.thresholds_mm_h), np.nan], np.float32)

    def decode(blob: bytes) -> Field:
        return dbz.take(np.frombuffer(tiles.decompress(blob), np.uint8), mode="clip")  # 255 is unknown

    codec = tiles.Derived(tiles.EXACT, decode)
    return [
        tiles.Address(record.stack("persistence"), 0, codec),
        tiles.Address(record.stack("extrapolation"), lead, codec),
    ]
