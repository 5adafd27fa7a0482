"""`raincast composite`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from raincast_service.cli import options
from raincast_service.cli.connection import LOCAL_URL, KeyOption, UrlOption, connect
from raincast_service.client.watch import once_written, watched
from raincast_service.datasets import outputs
from raincast_service.datasets.files import expand
from raincast_service.errors import RaincastError, SettingNeeded, UnreadableFile

WAIT_SECONDS = 60
SETTINGS = {
    "pixel_km",
    "range_km",
    "crop",
    "variable",
    "quantity",
    "zr",
    "overrule",
    "missing_means_dry",
}


def composite(
    files: options.Files,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Write a NetCDF file for each time."),
    ] = None,
    region: Annotated[str | None, typer.Option(help="Send each composite to this region.")] = None,
    every: Annotated[int, typer.Option(min=1, max=60, metavar="MINUTES", help="Between composites.")] = 5,
    watch: Annotated[bool, typer.Option("--watch", help="Go on with new files as they come.")] = False,
    wait_seconds: Annotated[
        float | None,
        typer.Option(min=0, help="With --watch: how long a late radar is waited for.", show_default="60"),
    ] = None,
    url: UrlOption = LOCAL_URL,
    key: KeyOption = None,
    settings: options.SetOption = None,
) -> None:
    """Join several radars' polar volumes on one grid. A bad file is reported and passed over."""
    from raincast_service.client.api import Client, Refused
    from raincast_service.composite.run import Compositor
    from raincast_service.composite.schedule import Schedule
    from raincast_service.datasets.reading import streaming
    from raincast_service.region.settings import RegionSettings

    if not (output or region):
        raise SettingNeeded("say where the composites go: --output FOLDER, --region NAME, or both")
    if wait_seconds is not None and not watch:
        raise SettingNeeded("--wait-seconds cannot take effect without --watch")
    if others := sorted(options.assignments("--set", settings).keys() - SETTINGS):
        raise SettingNeeded(
            f"--set: a composite has no use for {others[0]}; it takes {', '.join(sorted(SETTINGS))}"
        )
    if absent := [path for path in files if not path.exists()]:
        raise UnreadableFile(f"{absent[0]} does not exist")
    how, failures, made = options.parse_settings(RegionSettings, settings), 0, 0
    if output:
        output.mkdir(parents=True, exist_ok=True)

    with connect(url, key) as http, streaming() as stream:
        client = Client(http, region, math.inf if watch else 60) if region else None
        schedule = Schedule(every * 60, WAIT_SECONDS if wait_seconds is None else wait_seconds)
        # A region keeps one grid. So that is used, even if a radar is missing when this command restarts.
        grid = client.grid() if client and not (how.crop or how.pixel_km) else None
        compositor = Compositor(how, schedule, grid)

        def deliver(*, finish: bool = False) -> None:
            nonlocal failures, made
            for one in compositor.due(finish=finish):
                made, path = made + 1, one.save(output) if output else None
                try:
                    if client:
                        client.post(path.read_bytes() if path else one.as_netcdf(), None)
                    typer.echo(one.describe())
                except Refused as error:
                    failures += 1
                    typer.echo(f"{one.describe()}: {error}", err=True)

        for path in watched(files, looked=deliver) if watch else map(once_written, expand(files)):
            try:
                if not outputs.is_composite(path):
                    compositor.add(path, stream)
            except RaincastError as error:
                failures += 1
                typer.echo(error, err=True)
        deliver(finish=True)
    if failures or not made:
        raise RaincastError(f"made {made} composites, and {failures} files failed")
