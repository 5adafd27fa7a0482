"""`raincast train` and `raincast import`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from raincast.catalogue import Architecture
from raincast.training.recipes import HOLDOUT, Augment, Loss, OptimiserName, Sampling, recipe_for
from raincast_service.cli import options
from raincast_service.datasets import outputs
from raincast_service.datasets.files import Timing, expand
from raincast_service.errors import RaincastError

Output = Annotated[Path, typer.Option("--output", "-o", help="The weight file to write (.safetensors).")]


def _recipe(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Recipe: each architecture has its defaults", **limits)


def train(
    files: options.Files,
    output: Output,
    arch: Annotated[Architecture | None, typer.Option(show_default="guided")] = None,
    preset: Annotated[Literal["small", "paper"], typer.Option(help="Its size and recipe.")] = "small",
    config: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Changes the preset's size, as in widths=64,64. Repeatable."),
    ] = None,
    init: Annotated[str | None, typer.Option(help="Fine-tune this weight file, or 'shipped'.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Stop after so many updates.")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="Stop after so long; 30 by default.")
    ] = None,
    holdout: Annotated[
        float, typer.Option(min=0, max=0.5, help="The share of days to validate on.")
    ] = HOLDOUT,
    cache: Annotated[Path | None, typer.Option(help="Keep the decoded scans here, for other runs.")] = None,
    skip_damaged: options.SkipDamaged = False,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1)] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    workers: Annotated[
        int, typer.Option(min=0, help="Processes that cut crops, to keep a GPU fed. With 0, a thread does.")
    ] = 0,
    batch: Annotated[int | None, _recipe("Crops per update and process.", min=1)] = None,
    crop: Annotated[int | None, _recipe("Pixels along a crop, rounded down to 16s.", min=32)] = None,
    optimiser: Annotated[OptimiserName | None, _recipe("What updates the weights.")] = None,
    learning_rate: Annotated[float | None, _recipe("The peak.", min=0)] = None,
    loss: Annotated[Loss | None, _recipe("What is minimised.")] = None,
    sampling: Annotated[Sampling | None, _recipe("When the truth is shown in place of predictions.")] = None,
    decoupling: Annotated[float | None, _recipe("The weight of PredRNN-V2's loss.", min=0)] = None,
    truncate: Annotated[int | None, _recipe("Backpropagate in chunks of so many steps.", min=1)] = None,
    augment: Annotated[Augment | None, _recipe("Add gaps, or other radars' looks as well.")] = None,
    bfloat16: Annotated[bool | None, _recipe("Mixed precision; on where the processor has it.")] = None,
    settings: options.SetOption = None,
    time: options.TimeOption = None,
    step_seconds: options.StepOption = None,
) -> None:
    """Train a forecaster on radar files. After a kill, the same command goes on where it was."""
    import torch

    from raincast.devices import choose_device, trains_in_bfloat16
    from raincast.networks import architectures, weights
    from raincast.training import checkpoint, process_group
    from raincast.training.session import Session
    from raincast_service.datasets.decoding import Source
    from raincast_service.datasets.training import load_runs
    from raincast_service.ingest import ReadSettings
    from raincast_service.runtime.memory import keep_freed_memory

    # Not among the inputs: `--init`, because fine-tuning in place keeps the better of the two.
    outputs.check(output, outputs.WEIGHTS, expand(files))
    keep_freed_memory()
    timing = Timing(time, step_seconds)
    source = Source(files, options.parse_settings(ReadSettings, settings), timing, skip_damaged)
    folder = cache or output.with_name(f".{output.name}.cache")
    with _one_line(), process_group.join(choose_device(device)) as group:
        start = weights.find(init) if init else None
        network = weights.load(start)[0] if start else None
        if network and arch not in (None, network.architecture):
            raise ValueError(f"{start} holds {network.architecture}, not {arch}")
        architecture = network.architecture if network else arch or "guided"
        inherited = asdict(network.config) if network else {}
        if architecture == "guided":
            inherited |= group.gather(checkpoint.former_size(output))[0]
        size = architectures.configure(
            architecture, preset, inherited | options.assignments("--config", config)
        )
        recipe = recipe_for(
            architecture,
            preset,
            fine_tuning=bool(start),
            steps=steps,
            minutes=minutes or (None if steps else 30),
            batch=batch,
            side=crop and crop // 16 * 16,
            optimiser=optimiser,
            rate=learning_rate or None,
            loss=loss,
            sampling=sampling,
            decoupling=decoupling,
            truncate=truncate,
            augment=augment,
            bfloat16=trains_in_bfloat16(group.device) if bfloat16 is None else bfloat16,
            seed=seed,
        )
        try:
            runs = load_runs(source, folder, group)
            shapes = sorted({run.shape for run in runs})
            torch.manual_seed(seed)
            if network:
                network = architectures.resized(network, size)
            else:
                network = architectures.build(architecture, size, shapes[0])
            if network.grid and shapes != [network.grid]:
                found = ", ".join(f"{rows}x{cols}" for rows, cols in shapes)
                fixed = f" ({network.grid[0]}x{network.grid[1]})" * (len(shapes) == 1)
                raise ValueError(f"this {architecture} takes one grid size{fixed}, but the scans are {found}")
            session = Session(
                network,
                recipe,
                output,
                group,
                holdout=holdout,
                start=start,
                source=source.identity,
                workers=workers,
            )
            session.run(runs)
            group.gather(None)
        finally:
            if not (cache or checkpoint.path_for(output).exists()):
                shutil.rmtree(folder, ignore_errors=True)


def import_(
    checkpoint: Annotated[Path, typer.Argument(help="Such as model.ckpt-80000.", show_default=False)],
    output: Output,
    dbz_range: Annotated[
        tuple[float, float],
        typer.Option(metavar="LOW HIGH", help="The dBZ that its frames' 0 and 1 stood for, as in 0 70."),
    ],
    inputs: Annotated[int, typer.Option(min=2, max=10, help="The frames that it was trained to read.")] = 10,
) -> None:
    """Turn a checkpoint of the PredRNN authors' code into a weight file."""
    from raincast.networks import architectures, weights
    from raincast.networks.recurrent import official

    outputs.check(output, outputs.WEIGHTS, [checkpoint])
    with _one_line():
        network = official.read(checkpoint, dbz_range, inputs)
        weights.save(network, output, steps=None)
    grid = f"{network.grid[0]}x{network.grid[1]} pixels only" if network.grid else "any grid"
    typer.echo(f"Wrote {output}: {network.architecture}, {architectures.count(network):,} parameters, {grid}")


@contextmanager
def _one_line() -> Iterator[None]:
    """The library's refusals, as the command line gives them."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise RaincastError("the GPU is out of memory: lower --batch or --crop, or set --truncate") from None
    except ValueError as error:
        raise RaincastError(str(error)) from None
