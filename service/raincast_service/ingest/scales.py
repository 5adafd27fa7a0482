"""The scale of an image, from the sender's settings."""

import math
from dataclasses import replace

from raincast_service.errors import SettingNeeded
from raincast_service.ingest.encoding import Encoding
from raincast_service.ingest.settings import PngSettings, ReadSettings, ScaleName
from raincast_service.ingest.units import Unit

SCALES: dict[ScaleName, Encoding] = {
    "half-dbz": Encoding(Unit("reflectivity"), 0.5, -32, unobserved=(255,)),
    "hko-7": Encoding(Unit("reflectivity"), 70 / 255, -10, dry=(0,)),
    "nowcastnet": Encoding(Unit("rain_rate"), 0.1, -3, valid=(30, math.inf)),
}


def scale_encoding(settings: ReadSettings, gap: str) -> Encoding:
    """`gap` says why the file itself gave no scale."""
    png = settings.png or PngSettings()
    if not (png.scale or png.gain):
        raise SettingNeeded(
            f"{gap}; set `png.gain` and `png.offset` (value = stored * gain + offset) with `quantity`, "
            f"or `png.scale` to one of {', '.join(SCALES)}"
        )
    named = SCALES[png.scale] if png.scale else None
    unit = settings.unit(gap, named.unit.quantity if named else None)
    base = named or Encoding(unit)
    if unit != base.unit:
        raise SettingNeeded(f"the scale {png.scale!r} has its own units; leave `quantity` and `units` unset")
    return replace(
        base,
        gain=png.gain or base.gain,
        offset=base.offset if png.offset is None else png.offset,
        unobserved=base.unobserved if png.nodata is None else (png.nodata,),
        valid=base.valid if png.valid_min is None else (png.valid_min, math.inf),
    )
