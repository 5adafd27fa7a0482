"""Where each layer of a scan or a forecast lies, and how its tiles are read."""

from raincast import ZR
from raincast_service import tiles
from raincast_service.region.records import ForecastRecord, Frame, Scale, Variable
from raincast_service.tiles import Address, derived, scaled

PACKINGS: dict[Variable, tiles.Packing] = {
    "dbz": tiles.FORECAST_DBZ,
    "probability": tiles.CHANCE,
    "accumulation": tiles.DEPTH_MM,
    "low": tiles.LOW_DBZ,
    "high": tiles.HIGH_DBZ,
    "scan": tiles.EXACT,
    "flow": tiles.EXACT,
}


def scan_address(frame: Frame) -> Address:
    return Address(
        frame.stack,
        0,
        tiles.EXACT,
        hidden=frame.hidden,
        repaired=frame.repaired.grid if frame.repaired else None,
    )


def shown_scan(frame: Frame, scale: Scale | None, zr: ZR) -> Address:
    """A scan as products show it."""
    return scaled.rates(scan_address(frame), scale, zr, tiles.EXACT) if scale else scan_address(frame)


def address(record: ForecastRecord, variable: Variable, lead: int, threshold: int = 0) -> Address:
    """Of a forecast's layer, be it stored or derived. Leads and thresholds count from 0."""
    plain, scale, zr = _plain(record, variable, lead, threshold), record.scale, record.scoring.zr
    if scale and variable in ("dbz", "low", "high"):
        return scaled.rates(plain, scale, zr, tiles.FORECAST_DBZ)
    if scale and variable == "accumulation":
        return scaled.depths(plain, scale)
    if scale and variable == "probability":
        mm_h = record.scoring.thresholds_mm_h[threshold]
        if record.echoes:
            return scaled.chances(plain, scale, zr, record.echoes, mm_h)
        return scaled.certainties(_plain(record, "dbz", lead, 0), scale, zr, mm_h)
    return plain


def _plain(record: ForecastRecord, variable: Variable, lead: int, threshold: int) -> Address:
    if variable == "accumulation" and "depths" in record.variables:
        return Address(record.stack("depths"), 0, derived.depth(lead))
    if record.echoes and variable == "probability":
        codec = derived.chance(record.echoes, record.scoring.thresholds_mm_h[threshold], record.scoring.zr)
        return Address(record.stack("laws"), lead, codec)
    if record.echoes and variable in ("low", "high"):
        codec = derived.low(record.echoes) if variable == "low" else derived.high(record.echoes)
        return Address(record.stack("laws"), lead, codec)
    shape = record.motion.shape if record.motion and variable == "flow" else None
    return Address(record.stack(variable), threshold * len(record.leads) + lead, PACKINGS[variable], shape)
