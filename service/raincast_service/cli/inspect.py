"""`raincast inspect`: what a file is understood to say."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raincast_service.cli.options import SetOption, TimeOption, parse_settings
from raincast_service.datasets import outputs
from raincast_service.datasets.files import Timing
from raincast_service.errors import TooLarge

if TYPE_CHECKING:
    from raincast.scans import Field
    from raincast_service.ingest import Scan

_UNDATED = datetime.fromtimestamp(0, UTC)  # a file can be looked at before its time is known


def inspect(
    file: Annotated[Path, typer.Argument(help="A radar file.", exists=True, dir_okay=False)],
    draw: Annotated[Path | None, typer.Option(metavar="OUT.png", help="Also draw the newest scan.")] = None,
    settings: SetOption = None,
    time: TimeOption = None,
) -> None:
    """Show how a radar file is read: its variable, times, grid, coverage and heaviest rain."""
    from raincast_service.datasets.reading import read_file, streaming
    from raincast_service.ingest import ReadSettings
    from raincast_service.products.maps.picture import captioned

    if draw:
        outputs.check(draw, outputs.DRAWING, [file])
    how, times = parse_settings(ReadSettings, settings), []
    with streaming() as stream:
        for scan in read_file(file, how, Timing(time).of(file) or _UNDATED, stream, any_size=True):
            times.append(scan.time)
    when = _stamp(scan.time)
    if len(times) > 1:
        step = (times[-1] - times[0]).total_seconds() / (len(times) - 1)
        when = f"{len(times)} scans, {_stamp(times[0])} to {when}, {step:.0f} s apart on average"
    facts = {
        "variable": scan.variable or "the image",
        "quantity": scan.quantity + (f" over {scan.period_seconds:g} s" if scan.period_seconds else ""),
        "time": when,
        "grid": scan.grid.describe(),
        **_size(scan),
        **_corners(scan),
        **_weather(scan, " in the newest scan" * (len(times) > 1)),
    }
    for name, fact in facts.items():
        typer.echo(f"{name:<12}{fact}")
    if draw:
        with outputs.writing(draw) as part:
            captioned(_rain_rate(scan), _stamp(scan.time)).save(part, "PNG")
        typer.echo(f"{'drawn':<12}{draw}")


def _stamp(time: datetime) -> str:
    return "not in the file; it must be sent with one" if time == _UNDATED else f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _size(scan: Scan) -> dict[str, str]:
    """A composite that is too large is shown all the same, since its corners help to choose a crop."""
    from raincast_service.ingest.limits import check_forecastable

    try:
        check_forecastable(*scan.grid.shape)
    except TooLarge as error:
        return {"too large": f"to forecast: {error}"}
    return {}


def _corners(scan: Scan) -> dict[str, str]:
    if not scan.grid.georeferenced:
        needed = "`site` (the radar's latitude, longitude)" if scan.beam else "`crs` and `bounds`"
        return {"corners": f"unknown; set {needed} to put it on the map"}
    south, east = (size - 0.5 for size in scan.grid.shape)
    corners = {"NW": (-0.5, -0.5), "NE": (-0.5, east), "SW": (south, -0.5), "SE": (south, east)}
    places = {name: scan.grid.lat_lon(*corner) for name, corner in corners.items()}
    return {
        f"corner {name}": f"latitude {lat:.4f}, longitude {lon:.4f}" if abs(lat) <= 90 else "off the Earth"
        for name, (lat, lon) in places.items()
    }


def _rain_rate(scan: Scan) -> Field:
    from raincast.rainfall import AS_SENT, MARSHALL_PALMER

    return (MARSHALL_PALMER if scan.quantity == "reflectivity" else AS_SENT).rain_rate(scan.dbz)


def _weather(scan: Scan, which: str) -> dict[str, str]:
    import numpy as np

    rate = _rain_rate(scan)
    unobserved, wet = np.count_nonzero(np.isnan(rate)), np.count_nonzero(rate > 0)
    observed = rate.size - unobserved
    facts = {"coverage": f"{observed / rate.size:.1%} observed{which}, {unobserved:,} pixels not"}
    if not observed:
        return facts
    facts["wet"] = f"{wet / observed:.1%} of what is observed"
    facts["maximum"] = f"{np.nanmax(rate):.4g} mm/h"
    if scan.quantity == "reflectivity":
        facts["maximum"] = (
            f"{np.nanmax(scan.dbz):.1f} dBZ, {facts['maximum']} by Marshall-Palmer with its hail cap"
        )
    if unobserved and wet > 0.9 * observed:
        facts["note"] = "hardly a pixel is dry: if the file marks dry as missing, set `missing_means_dry`"
    return facts
