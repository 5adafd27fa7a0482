"""`raincast backtest`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

import typer

from raincast_service.cli import options
from raincast_service.cli.places import NameOption, RuleOption, read_collection
from raincast_service.datasets import outputs
from raincast_service.datasets.files import Timing, expand

CHANCES = (0.1, 0.2, 0.3, 0.4, 0.6, 0.8)
MAX_CHANCES = 10


def backtest(
    context: typer.Context,
    files: options.Files,
    places: Annotated[Path, typer.Option(help="A GeoJSON FeatureCollection, as for `raincast places`.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The report.")] = Path("backtest.html"),
    rule: RuleOption = None,
    name_property: NameOption = None,
    chance: Annotated[
        list[float] | None,
        typer.Option(help="Another chance to try. Repeatable.", show_default=", ".join(map(str, CHANCES))),
    ] = None,
    time_zone: Annotated[str, typer.Option(help="Of the report's times, as in Europe/London.")] = "UTC",
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
    settings: options.SetOption = None,
    time: options.TimeOption = None,
    step_seconds: options.StepOption = None,
) -> None:
    """Write the report that some rules would have given on recorded scans, and try other chances for them."""
    from rich.console import Console
    from rich.progress import track

    from raincast_service.datasets.reading import read_files
    from raincast_service.forecasting.loaded import Models
    from raincast_service.forecasting.models import load_model
    from raincast_service.region.settings import RegionSettings
    from raincast_service.reports import page
    from raincast_service.runtime.backtest import backtest as replay
    from raincast_service.settings import Settings
    from raincast_service.warnings.geojson import PlaceCollection

    chances = sorted(set(chance or CHANCES))
    if len(chances) > MAX_CHANCES or not all(0 < one <= 1 for one in chances):
        raise typer.BadParameter(f"give up to {MAX_CHANCES}, each above 0 and up to 1", param_hint="--chance")
    if time_zone not in available_timezones():
        raise typer.BadParameter("give a time zone such as Europe/London", param_hint="--time-zone")
    outputs.check(output, outputs.REPORT, [*expand(files), places])
    bodies = PlaceCollection.model_validate(read_collection(places, rule)).bodies(name_property)
    if not bodies:
        raise typer.BadParameter(f"{places} has no features", param_hint="--places")
    region_settings = options.parse_settings(RegionSettings, settings)
    # As in the service, a region's model goes before RAINCAST_MODEL.
    if (source := context.get_parameter_source("model")) and source.name == "COMMANDLINE":
        region_settings = region_settings.model_copy(update={"model": None})
    models = Models(load_model(model, device), Settings())
    with closing(read_files(files, region_settings, Timing(time, step_seconds))) as scans:
        console = Console(stderr=True)
        shown = track(scans, "Replaying", console=console, transient=True, disable=not console.is_terminal)
        event = replay(shown, region_settings, bodies, chances, models)
    with outputs.writing(output) as part:
        part.write_text(page.render(event, ZoneInfo(time_zone)), "utf-8")

    typer.echo("\n".join(event.notes))
    row = "{:<8}{:>8}{:>7}{:>8}{:>14}{:>20}".format
    typer.echo(row("Level", "Chance", "Hits", "Misses", "False alarms", "Median notice, min"))
    for level, tried, tally in event.trials:
        counts, notice = tally.counts, f"{tally.median_notice:g}" if tally.notices else "-"
        typer.echo(
            row(level, tried or "as set", counts["hit"], counts["miss"], counts["false_alarm"], notice)
        )
    typer.echo(f"The report is in {output}")
