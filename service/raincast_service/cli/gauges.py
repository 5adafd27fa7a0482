"""`raincast gauges`, and the option `--gauges` of other commands."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raincast_service.cli.connection import LOCAL_URL, KeyOption, UrlOption, connect
from raincast_service.client.watch import once_written, watched
from raincast_service.datasets.files import listed
from raincast_service.errors import RaincastError, UnreadableFile

if TYPE_CHECKING:
    from raincast.gauges import Readings

GaugesOption = Annotated[
    list[Path] | None,
    typer.Option("--gauges", metavar="FILE", help="Rain gauges' readings, as CSV or JSON. Repeatable."),
]


def gauges(
    region: Annotated[str, typer.Argument(help="A region that has settings or a scan.")],
    files: Annotated[list[Path], typer.Argument(help="Readings as CSV or JSON, or folders of them.")],
    url: UrlOption = LOCAL_URL,
    key: KeyOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Go on sending new and changed files.")] = False,
) -> None:
    """Post rain gauges' readings to a region, or watch a folder for them. A bad file is passed over."""
    from raincast_service.client.api import Away, Client, Denied

    if watch and (absent := [path for path in files if not path.exists()]):
        raise UnreadableFile(f"{absent[0]} does not exist")
    paths, failures = watched(files, find=_tables) if watch else map(once_written, _all_tables(files)), []
    with connect(url, key) as http:
        client = Client(http, region, patience_seconds=math.inf if watch else 60)
        client.get("/status")  # with no such region, every file would be passed over
        for path in paths:
            try:
                typer.echo(f"{path}: {_in_words(client.add_readings(path.read_bytes()))}")
            except Away, Denied:
                raise
            except (RaincastError, OSError) as error:
                failures.append(path)
                typer.echo(f"{path}: {error}", err=True)
    if failures:
        raise RaincastError(f"{len(failures)} of the files failed")


def read_gauges(files: list[Path] | None) -> Readings | None:
    """Those of `--gauges`. A later file corrects an earlier one."""
    from raincast.gauges import Readings
    from raincast_service.gauges.rules.intake import parse_file

    if not files:
        return None
    readings = Readings.empty()
    for path in _all_tables(files):
        try:
            readings = readings.merge(parse_file(path))
        except (RaincastError, ValueError) as error:
            raise UnreadableFile(f"{path}: {error}") from None
    if not len(readings):
        raise typer.BadParameter("the files hold no readings", param_hint="--gauges")
    return readings


def _tables(path: Path) -> list[Path]:
    return listed(path, skipped=(".md", ".part", ".tmp"), kind="files of readings")


def _all_tables(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in _tables(path)]


def _in_words(receipt: dict[str, Any]) -> str:
    from raincast_service.gauges.rules.report import NAMED_GAUGES

    parts = [f"accepted {receipt['accepted']} readings of {receipt['gauges']} gauges"]
    parts += [f"{receipt[why]} {why.replace('_', ' ')}" for why in ("too_old", "in_future") if receipt[why]]
    if outside := receipt["outside"]:
        more = f" and {len(outside) - NAMED_GAUGES} more" if len(outside) > NAMED_GAUGES else ""
        parts.append(f"outside the grid: {', '.join(map(repr, outside[:NAMED_GAUGES]))}{more}")
    return "; ".join(parts)
