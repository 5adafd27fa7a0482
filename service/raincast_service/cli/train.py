"""`raincast train`."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raincast_service.cli import reading
from raincast_service.errors import RaincastError

if TYPE_CHECKING:
    from raincast.training.archive import Run
    from raincast_service.ingest import Grid, Scan

CHECKPOINT_STEPS = 500


def train(
    files: reading.Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="The weight file to write (.safetensors).")],
    steps: Annotated[int | None, typer.Option(min=1, help="Stop after so many updates.")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="Stop after so long; 30 by default.")
    ] = None,
    init: Annotated[str | None, typer.Option(help="Start from this weight file, or from 'shipped'.")] = None,
    batch: Annotated[int, typer.Option(min=1, help="Crops per update.")] = 4,
    crop: Annotated[int, typer.Option(min=32, help="Pixels along a crop, rounded down to 16s.")] = 192,
    learning_rate: Annotated[float | None, typer.Option(min=0, help="The peak; 0.003 by default.")] = None,
    bfloat16: Annotated[
        bool, typer.Option(help="Mixed precision: faster where the processor has it.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    settings: reading.SetOption = None,
    time: reading.TimeOption = None,
    step_seconds: reading.StepOption = None,
) -> None:
    """Train a forecaster on radar files."""
    import torch
    from rich.progress import Progress

    from raincast.devices import choose_device
    from raincast.networks import weights
    from raincast.networks.guided import Guided, GuidedConfig
    from raincast.training import loop
    from raincast_service.ingest import ReadSettings

    if output.is_dir() or not output.parent.is_dir():
        raise RaincastError(f"cannot write {output}: give a file name in a folder that exists")
    how = reading.parse_settings(ReadSettings, settings)
    recipe = loop.Recipe(
        steps=steps,
        minutes=minutes or (None if steps else 30),
        batch=batch,
        side=crop // 16 * 16,
        rate=learning_rate or loop.Recipe.rate,
        bfloat16=bfloat16,
        seed=seed,
    )
    checkpoint = output.with_suffix(".checkpoint.safetensors")
    try:
        where = choose_device(device)
        torch.manual_seed(seed)
        start = weights.shipped() if init == "shipped" else init and Path(init)
        network = weights.load(start)[0] if start else Guided(GuidedConfig())
        runs = _runs(
            reading.read_file(path, how, reading.file_time(path, position, time, step_seconds))
            for position, path in enumerate(reading.expand(files))
        )
        losses = []
        with Progress() as bar:
            task = bar.add_task(f"Training on {where}", total=1)
            for update in loop.train(network, runs, recipe, where):
                losses.append(update.loss)
                bar.update(task, completed=update.progress)
                if update.step % CHECKPOINT_STEPS == 0:
                    weights.save(network, checkpoint, steps=update.step)
                    loss = sum(islice(reversed(losses), CHECKPOINT_STEPS)) / CHECKPOINT_STEPS
                    bar.console.print(f"update {update.step}: loss {loss:.4f}")
        weights.save(network, output, steps=len(losses))
    except ValueError as error:
        raise RaincastError(str(error)) from None
    checkpoint.unlink(missing_ok=True)
    typer.echo(f"Wrote {output} after {len(losses)} updates")


def _runs(files: Iterable[Iterable["Scan"]]) -> list["Run"]:
    """The unbroken runs in the scans of some files, whatever their order."""
    from raincast.training.archive import FEWEST_SCANS, Series

    feeds: list[tuple[Grid, Series]] = []
    for scans in files:
        found = None
        for scan in scans:
            found = found or Series(scan.grid.pixel_km)
            found.add(scan.time, scan.dbz)
        if found:
            # Files that claim the same times on one grid, such as numbered cases, are different weather.
            same = (
                series for grid, series in feeds if grid.matches(scan.grid) and not series.overlaps(found)
            )
            if series := next(same, None):
                series.merge(found)
            else:
                feeds.append((scan.grid, found))
    total = sum(len(series) for _, series in feeds)
    runs = [run for _, series in feeds for run in series.pop_runs()]
    kept = sum(len(run.packed) for run in runs)
    typer.echo(
        f"Kept {kept} scans in {len(runs)} runs; dropped {total - kept} in runs of under {FEWEST_SCANS}"
    )
    return runs
