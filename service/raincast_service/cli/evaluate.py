"""`raincast evaluate`."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raincast.files import replacing
from raincast_service.cli import reading
from raincast_service.errors import RaincastError

if TYPE_CHECKING:
    from raincast_service.cli.feeds import Entry
    from raincast_service.evaluation.spool import Spool, Spooled
    from raincast_service.ingest import Scan


def evaluate(
    files: reading.Files,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            help="A weight file, shipped, persistence or extrapolation. Repeatable.",
            show_default="shipped",
        ),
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
    skip_dry: Annotated[
        bool, typer.Option("--skip-dry", help="Leave out times with next to no rain, then or at any lead.")
    ] = False,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Name the files that cannot be read, and go on.")
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(envvar="RAINCAST_DEVICE", help="cpu or cuda.", show_default="the best there is"),
    ] = None,
    settings: reading.SetOption = None,
    time: reading.TimeOption = None,
    step_seconds: reading.StepOption = None,
) -> None:
    """Score models on radar files, beside persistence and extrapolation."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from raincast_service.cli.feeds import gather
    from raincast_service.evaluation import run
    from raincast_service.evaluation.cases import Replay
    from raincast_service.evaluation.examples import pick_examples
    from raincast_service.evaluation.judging import Judge
    from raincast_service.evaluation.methods import load_methods
    from raincast_service.evaluation.outcome import Outcome
    from raincast_service.evaluation.report import data, page, terminal
    from raincast_service.evaluation.spool import Spool
    from raincast_service.runtime.memory import keep_freed_memory
    from raincast_service.store.settings import RegionSettings

    _check_output(output, ".html")
    _check_output(json := json or output.with_suffix(".json"), ".json")
    region = reading.parse_settings(RegionSettings, settings)
    paths = reading.expand(files)
    keep_freed_memory()
    methods = load_methods(models or ["shipped"], device)

    def read(position: int, path: Path) -> Iterable["Scan"]:
        return reading.read_file(path, region, reading.file_time(path, position, time, step_seconds))

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with progress, closing(Spool()) as spool:
        skipped: list[str] = []
        feeds = gather(
            _spool(
                progress.track(paths, description="Reading"), read, spool, skipped if skip_damaged else None
            )
        )
        replays = [Replay(feed[0].feed, [entry.kept for entry in feed], region) for feed in feeds]
        left_out = skipped + run.select(replays, every, skip_dry)
        judges = [Judge(replay, spool, methods, region.leads) for replay in replays]
        ledger = run.score(judges, region, progress)
        outcome = Outcome(
            list(map(str, files)), region, methods, replays, ledger, pick_examples(judges), left_out
        )
    with replacing(json) as figures, replacing(output) as report:
        figures.write_text(data.as_json(outcome), "utf-8", "replace")
        report.write_text(page.as_html(outcome), "utf-8", "replace")
    terminal.show(outcome)
    typer.echo(f"Wrote {output} and {json}")


def _spool(
    paths: Iterable[Path],
    read: Callable[[int, Path], Iterable["Scan"]],
    spool: "Spool",
    skipped: list[str] | None,
) -> Iterator[tuple[Path, list["Entry[Spooled]"]]]:
    """Each file's scans. One that cannot be read is told to `skipped`, or without that ends the command."""
    from raincast_service.cli.feeds import Entry, digest
    from raincast_service.store.region import Feed

    feeds: dict[object, Feed] = {}  # shared, since a grid's description is larger than the rest of an entry
    for position, path in enumerate(paths):
        entries = []
        with reading.passing_over(None if skipped is None else skipped.append):
            for scan in read(position, path):
                feed, kept = (
                    feeds.setdefault((scan.grid, scan.quantity), Feed.of(scan)),
                    spool.put(path, scan),
                )
                entries.append(Entry(kept.frame.time, feed, digest(scan.dbz), kept))
            yield path, entries


def _check_output(path: Path, suffix: str) -> None:
    """Before the work, which can take hours. The suffix keeps a slip from replacing scans or weights."""
    if (
        path.suffix != suffix
        or path.is_dir()
        or not (path.parent.is_dir() and os.access(path.parent, os.W_OK))
    ):
        raise RaincastError(
            f"cannot write {path}: give a {suffix} file in a folder that exists and is writable"
        )
