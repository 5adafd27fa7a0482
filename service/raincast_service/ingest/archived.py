"""The attributes that mark a NetCDF file as one of the service's own archive."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_args

from pydantic import TypeAdapter

from raincast import cf
from raincast.units import Quantity
from raincast_service.errors import UnsupportedFormat
from raincast_service.ingest.beam import Beam

FORMAT_MARK, ARCHIVE_FORMAT = "raincast_archive_format", "1"
QUANTITY_MARK, PERIOD_MARK = cf.SENT_AS, "raincast_period_seconds"
BEAM_MARK = "raincast_beam"  # JSON, on a scan that was made from a polar volume


def is_archived(file_attrs: Mapping[str, Any]) -> bool:
    if FORMAT_MARK not in file_attrs:
        return False
    if (found := str(file_attrs[FORMAT_MARK])) != ARCHIVE_FORMAT:
        raise UnsupportedFormat(
            f"the file is in archive format {found[:20]}, and this release reads format {ARCHIVE_FORMAT}: "
            "upgrade raincast"
        )
    return sent_as(file_attrs) is not None


def sent_as(attrs: Mapping[str, Any]) -> Quantity | None:
    """What a scan was before raincast wrote it as dBZ. None for any other field."""
    return next((name for name in get_args(Quantity) if name == str(attrs.get(QUANTITY_MARK))), None)


def beam_marks(beam: Beam | None) -> dict[str, str]:
    return {BEAM_MARK: json.dumps(asdict(beam))} if beam else {}


def marked_beam(attrs: Mapping[str, Any]) -> Beam | None:
    """So that a replay of the archive keeps to the lowest sweeps, and follows intervals that wander."""
    return TypeAdapter(Beam).validate_json(str(attrs[BEAM_MARK])) if BEAM_MARK in attrs else None
