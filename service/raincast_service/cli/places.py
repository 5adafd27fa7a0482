"""`raincast places`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from raincast_service.cli.connection import LOCAL_URL, KeyOption, UrlOption, connect
from raincast_service.errors import UnreadableFile

RuleOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MM,MINUTES,CHANCE[,LEVEL]",
        help="As in 20,60,0.4,red, for the features that have no property `rules`. Repeatable.",
    ),
]
NameOption = Annotated[
    str | None, typer.Option(help="The property that names each place.", show_default="name")
]


def places(
    region: Annotated[str, typer.Argument(help="A region that has settings or a scan.")],
    file: Annotated[Path, typer.Argument(help="A GeoJSON FeatureCollection of points and polygons.")],
    rule: RuleOption = None,
    name_property: NameOption = None,
    url: UrlOption = LOCAL_URL,
    key: KeyOption = None,
) -> None:
    """Have a region watch the places in a file. They replace those of the same names, and others stay."""
    from raincast_service.client.api import Client

    collection = read_collection(file, rule)
    with connect(url, key) as http:
        names = Client(http, region, patience_seconds=60).add_places(collection, name_property)
    typer.echo(f"{file}: stored {len(names)} {'place' if len(names) == 1 else 'places'} in region {region}")


def read_collection(file: Path, rules: list[str] | None) -> dict[str, Any]:
    try:
        collection = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UnreadableFile(f"{file} is not GeoJSON: {error}") from None
    if not isinstance(collection, dict) or collection.get("type") != "FeatureCollection":
        raise UnreadableFile(f"{file} is not a GeoJSON FeatureCollection")
    if rules:
        collection["rules"] = list(map(_parse_rule, rules))
    return collection


def _parse_rule(text: str) -> dict[str, object]:
    parts = text.split(",")
    level = {"level": parts.pop().strip()} if len(parts) == 4 else {}
    try:
        return {**dict(zip(("depth_mm", "minutes", "chance"), map(float, parts), strict=True)), **level}
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not three numbers and perhaps a level, as in 20,60,0.4,red", param_hint="--rule"
        ) from None
