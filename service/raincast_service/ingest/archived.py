"""The attributes that mark a NetCDF file as one of the service's own archive."""

from collections.abc import Mapping
from typing import Any, get_args

from raincast import cf
from raincast.units import Quantity
from raincast_service.errors import UnsupportedFormat

FORMAT_MARK, ARCHIVE_FORMAT = "raincast_archive_format", "1"
QUANTITY_MARK, PERIOD_MARK = cf.SENT_AS, "raincast_period_seconds"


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
