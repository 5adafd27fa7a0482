"""`raincast send`."""

import math
from functools import partial
from typing import Annotated

import typer

from raincast_service.cli import options
from raincast_service.cli.connection import LOCAL_URL, KeyOption, UrlOption, connect
from raincast_service.client.watch import once_written, versions, watched
from raincast_service.datasets.files import Timing, expand
from raincast_service.errors import RaincastError, UnreadableFile


def send(
    region: Annotated[str, typer.Argument(help="Created by its first scan.")],
    files: options.Files,
    url: UrlOption = LOCAL_URL,
    key: KeyOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Go on sending new and changed files.")] = False,
    wait: Annotated[
        bool,
        typer.Option("--wait", help="Let each file have its forecast before the next, as in a live feed."),
    ] = False,
    patience: Annotated[
        float | None,
        typer.Option(
            min=0, help="Seconds to retry while the service is away.", show_default="60; endless with --watch"
        ),
    ] = None,
    settings: options.SetOption = None,
    time: options.TimeOption = None,
    step_seconds: options.StepOption = None,
) -> None:
    """Post radar files to a region, or watch a folder for them. A bad file is reported and passed over."""
    from raincast_service.client.api import Away, Client, Denied
    from raincast_service.client.sender import Sender, notes_path
    from raincast_service.region.settings import RegionSettings

    http = connect(url, key)
    timing = Timing(time, step_seconds)
    if watch and timing.first:
        raise typer.BadParameter("with --watch it must be a pattern for the file names", param_hint="--time")
    if watch and (absent := [path for path in files if not path.exists()]):
        raise UnreadableFile(f"{absent[0]} does not exist")
    options.parse_settings(RegionSettings, settings, partial=True)
    given = [] if watch else expand(files)
    notes = notes_path(url, region, files) if watch else None
    backlog = set(versions(files).values()) if watch else set()  # perhaps sent before, and corrected since
    if patience is None:
        patience = math.inf if watch else 60

    failures = 0
    with http:
        client = Client(http, region, patience)
        sender = Sender(client, partial(options.assignments, "--set", settings), time, notes)
        paths = watched(files, sender.take_notes) if watch else map(once_written, given)
        for position, path in enumerate(paths):
            try:
                if receipt := sender.send(path, timing.of(path, position), backlog):
                    typer.echo(f"{path}: {_in_words(receipt)}")
                    if wait:
                        client.wait()
            except Away, Denied:
                raise
            except (RaincastError, OSError) as error:
                failures += 1
                typer.echo(f"{path}: {error}", err=True)
    if failures:
        raise RaincastError(f"{failures} of {position + 1} files failed")


def _in_words(receipt: dict[str, list[str]]) -> str:
    return ", ".join(
        f"{verdict.replace('_', ' ')} {times[0] if len(times) == 1 else f'{len(times)} scans to {times[-1]}'}"
        for verdict, times in receipt.items()
        if times
    )
