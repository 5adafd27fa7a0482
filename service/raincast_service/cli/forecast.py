"""`raincast forecast`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from raincast_service.cli import options
from raincast_service.cli.gauges import GaugesOption, read_gauges
from raincast_service.datasets import outputs
from raincast_service.datasets.files import Timing, expand


def forecast(
    context: typer.Context,
    files: options.Files,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="OUT.nc for CF NetCDF, or OUT.gif to draw it.")
    ],
    members: Annotated[
        int | None,
        typer.Option(
            min=1, help="Write so many ensemble members to OUT.nc, as in the service's ensemble.nc."
        ),
    ] = None,
    gauges: GaugesOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
    settings: options.SetOption = None,
    time: options.TimeOption = None,
    step_seconds: options.StepOption = None,
) -> None:
    """Make one forecast from the newest ten scans, with no server. Gauges are compared with 25 hours."""
    from raincast_service.datasets.reading import read_files
    from raincast_service.forecasting.models import load_model, load_named
    from raincast_service.offline import WRITERS, Offline
    from raincast_service.region.settings import MAX_MEMBERS, RegionSettings
    from raincast_service.settings import Settings

    if output.suffix not in WRITERS:
        raise typer.BadParameter(f"{output} must end in {' or '.join(WRITERS)}", param_hint="--output")
    if members and output.suffix != ".nc":
        raise typer.BadParameter("members are written as NetCDF; give -o OUT.nc", param_hint="--members")
    outputs.check(output, outputs.LOOP if output.suffix == ".gif" else outputs.FORECAST, expand(files))
    region_settings = options.parse_settings(RegionSettings, settings)
    if members and members > MAX_MEMBERS:
        raise typer.BadParameter(f"{members} is over the limit of {MAX_MEMBERS}", param_hint="--members")
    if members:
        region_settings = region_settings.model_copy(update={"members": members})
    elif region_settings.members != RegionSettings().members:
        raise typer.BadParameter(
            f"for an ensemble, give --members {region_settings.members}", param_hint="--set"
        )
    readings = read_gauges(gauges)
    with closing(read_files(files, region_settings, Timing(time, step_seconds))) as scans:
        offline = Offline(region_settings, scans, readings)
    for cause in offline.left_out:
        typer.echo(f"Left out: {cause}", err=True)
    # As in the service, a region's model goes before RAINCAST_MODEL.
    typed = (source := context.get_parameter_source("model")) and source.name == "COMMANDLINE"
    if region_settings.model and not typed:
        nowcaster = load_named(region_settings.model, Settings().weights_folder, device)
    else:
        nowcaster = load_model(model, device)
    with outputs.writing(output) as part:
        (Offline.write_ensemble if members else WRITERS[output.suffix])(offline, nowcaster, part)
    if offline.gauges:
        typer.echo("\n".join(offline.gauges.in_words()), err=True)
    ensemble = f"{members} members of " if members else ""
    typer.echo(
        f"{output}: {ensemble}{region_settings.leads} leads of {offline.step / 60:g} min "
        f"from {offline.issued_at:%FT%TZ}, made by {nowcaster.name} from {len(offline.scans)} scans"
    )
