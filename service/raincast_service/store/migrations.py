"""What earlier releases stored, in the present format. It is never written in theirs."""

from typing import Any

import numpy as np

from raincast.scans import NO_ECHO, Field
from raincast_service.region.records import ForecastRecord
from raincast_service.region.state import FORMAT
from raincast_service.store import tiles


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """A region's state in any earlier format."""
    if state["format"] < 3:
        _name_faults_and_quantity(state)
    if past := state.get("past"):
        past["began"] = min((held["start"] for held in past["accumulations"]), default=None)
    return state | {"format": FORMAT}


def _name_faults_and_quantity(state: dict[str, Any]) -> None:
    """Formats 1 and 2 named neither a scan's fault nor the kind of rain that was sent."""
    if feed := state["feed"]:
        feed["quantity"] = "reflectivity" if feed.pop("reflectivity") else "rain"
    for frame in state["frames"]:
        if frame["missing"]:
            frame["fault"] = "empty" if frame["max_dbz"] is None else "vanished"


def upgrade_watch(state: dict[str, Any]) -> dict[str, Any]:
    """A watch of format 3, which had no number. Its places get their rain from the totals, as new ones do."""

    def renamed(reason: str | None) -> str | None:
        return "rejected" if reason == "vanished" else reason

    for warning in state["warnings"]:
        warning["reason"] = renamed(warning["reason"])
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
