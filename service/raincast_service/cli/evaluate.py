"""`raincast evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from raincast_service.cli import options
from raincast_service.cli.gauges import GaugesOption, read_gauges
from raincast_service.datasets import outputs
from raincast_service.datasets.files import Timing, expand

DEPTHS_EVERY = 11  # a prime, so that the sample does not keep to the same hours of the day


def evaluate(
    files: options.Files,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            help="A weight file, shipped, persistence or extrapolation. Repeatable.",
            show_default="shipped",
        ),
    ] = None,
    forecasts: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Another system's NetCDF forecasts, to score too. Repeatable."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The report.")] = Path("evaluation.html"),
    json: Annotated[
        Path | None, typer.Option(help="Every figure, for programs.", show_default="beside the report")
    ] = None,
    every: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="MINUTES",
            help="Issue one forecast in each such period.",
            show_default="every scan",
        ),
    ] = None,
    depths_every: Annotated[
        int, typer.Option(min=1, metavar="N", help="Score accumulations on one forecast in N. They are slow.")
    ] = DEPTHS_EVERY,
    skip_dry: Annotated[
        bool, typer.Option("--skip-dry", help="Leave out times with next to no rain, then or at any lead.")
    ] = False,
    gauges: GaugesOption = None,
    skip_damaged: options.SkipDamaged = False,
    device: options.DeviceOption = None,
    settings: options.SetOption = None,
    time: options.TimeOption = None,
    step_seconds: options.StepOption = None,
) -> None:
    """Score models on radar files, beside persistence and extrapolation."""
    from raincast_service.datasets.decoding import Source
    from raincast_service.evaluation import run
    from raincast_service.evaluation.evaluator import load_methods
    from raincast_service.evaluation.report import data, page, terminal
    from raincast_service.region.settings import RegionSettings
    from raincast_service.runtime.memory import keep_freed_memory

    region = options.parse_settings(RegionSettings, settings)
    if region.rain_factor != 1 and not gauges:
        raise typer.BadParameter("rain_factor shows only against gauges; add --gauges", param_hint="--set")
    readings = read_gauges(gauges)
    source, paths = Source(files, region, Timing(time, step_seconds), skip_damaged), expand(files)
    outputs.check(output, outputs.REPORT, paths)
    outputs.check(json := json or output.with_suffix(".json"), outputs.FIGURES, paths)
    keep_freed_memory()
    methods = load_methods(models or ["shipped"], device, forecasts or ())
    outcome = run.evaluate(
        source, region, methods, every=every, depths_every=depths_every, skip_dry=skip_dry, readings=readings
    )
    with outputs.writing(json) as figures, outputs.writing(output) as report:
        figures.write_text(data.as_json(outcome), "utf-8", "replace")
        report.write_text(page.as_html(outcome), "utf-8", "replace")
    terminal.show(outcome)
    typer.echo(f"Wrote {output} and {json}")
