"""What MeteoSwiss writes in the comment of a GIF. One scale serves AQC, in mm, and CombiPrecip, in mm/h."""

import re

from raincast_service.errors import SettingNeeded
from raincast_service.ingest.settings import ReadSettings


def units_and_period(comment: bytes | str, settings: ReadSettings) -> tuple[str, float | None]:
    """The units, which may be empty, and the seconds that the values are a total or a mean over."""
    text = comment.decode("latin-1") if isinstance(comment, bytes) else comment
    product = _find(r"PRDT=(\w{3})", text)
    if product not in ("", "AQC", "CPC"):
        raise SettingNeeded(f"the scale 'meteoswiss' is for AQC and CPC; for {product}, set `png.legend`")
    units = _find(r'\bunits="([^"]*)"', text)
    period = 60 * int(_find(r"\bACCUm=(\d{1,9})", text) or 0) or None
    over_an_hour = (period or settings.period_seconds) == 3600  # so mm and mm/h are the same
    if product == "CPC" and not (units or over_an_hour or settings.quantity == "rain_rate"):
        settings.require("units", "the image is CombiPrecip, and does not say whether it holds mm/h or mm")
    return units, period


def _find(pattern: str, text: str) -> str:
    return match[1] if (match := re.search(pattern, text)) else ""
