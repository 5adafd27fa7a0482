"""`raincast demo`."""

import sys
import threading
import time as clock
import webbrowser
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raincast_service.cli.options import SetOption, StepOption, TimeOption, parse_settings
from raincast_service.datasets.files import Timing, expand

if TYPE_CHECKING:
    from raincast_service.client.api import Client

STORM_SCANS = 22


def demo(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Replay these, and not the synthetic storm.")
    ] = None,
    keep: Annotated[
        bool | None,
        typer.Option(help="Go on serving the map afterwards, until Ctrl-C.", show_default="at a terminal"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    settings: SetOption = None,
    time: TimeOption = None,
    step_seconds: StepOption = None,
) -> None:
    """Start the service, replay a storm through its API, print warnings and scores, and show the map."""
    from rich.progress import track

    from raincast_service.client.api import Client, Refused
    from raincast_service.datasets import storm, storm_gauges
    from raincast_service.gauges.rules.report import GaugesResponse
    from raincast_service.region.settings import RegionSettings
    from raincast_service.runtime.own_redis import find_program
    from raincast_service.runtime.throwaway import throwaway_service

    timing = Timing(time, step_seconds)
    chosen = parse_settings(RegionSettings, settings, {} if files else storm.SETTINGS)
    scans: list[tuple[Path | bytes, datetime | None]]
    if files:
        scans = [(path, timing.of(path, n)) for n, path in enumerate(expand(files))]
    elif time:
        raise typer.BadParameter("it is for files; the storm has its own times", param_hint="--time")
    else:
        first = int(clock.time()) // storm.STEP_SECONDS - STORM_SCANS + 1
        scans = [
            (png, datetime.fromtimestamp(slot * storm.STEP_SECONDS, UTC))
            for slot, png in enumerate(storm.scans(STORM_SCANS), first)
        ]

    typer.echo(f"Starting raincast on {'a temporary Redis' if find_program() else 'an in-memory store'}")
    with throwaway_service(port) as http:
        client = Client(http, "demo", patience_seconds=30)
        client.configure(chosen.model_dump(mode="json") | {"replay": True})
        if not files:
            typer.echo(f"Watching {', '.join(client.add_places(storm.places()))}")
        states: dict[str, str] = {}
        reports = iter(()) if files else storm_gauges.reports([moment for _, moment in scans if moment])
        for scan, scan_time in track(scans, "Forecasting from each scan", transient=True):
            try:
                if readings := next(reports, None):
                    client.add_readings(readings)
                client.post(scan.read_bytes() if isinstance(scan, Path) else scan, scan_time)
            except Refused as error:
                typer.echo(f"{scan if isinstance(scan, Path) else scan_time}: {error}", err=True)
            else:
                client.wait()
                _print_warnings(client, states)
        _print_scores(client.get("/forecast"), client.get("/scores")["scores"])
        if not files:
            typer.echo("\n".join(GaugesResponse.model_validate(client.get("/gauges")).in_words()))
        page, watched = str(http.base_url.join("/")), sys.stdin.isatty() and sys.stdout.isatty()
        if not (watched if keep is None else keep):
            typer.echo("With --keep, the demo goes on to serve its map.")
            return
        with suppress(KeyboardInterrupt):
            typer.echo(f"The map is at {page} and the API's manual at {page}docs, until Ctrl-C.")
            if watched:
                webbrowser.open(page)
            threading.Event().wait()


def _print_warnings(client: Client, states: dict[str, str]) -> None:
    """Those that have been raised or have ended since `states`, which is kept up to date."""
    for warning in (*client.get("/warnings/history")["warnings"], *client.get("/warnings")["warnings"]):
        if states.get(warning["id"]) != warning["state"]:
            fell = f"; {warning['observed_mm']:.1f} mm fell" if warning["ended_at"] else ""
            print(
                f"{warning['issued_at'][11:16]} UTC  {warning['text']}{fell}"
            )  # rich moves it above its bar
        states[warning["id"]] = warning["state"]


def _print_scores(forecast: dict[str, Any], scores: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Table

    def figure(row: dict[str, Any], name: str) -> str:
        return "-" if row[name] is None else f"{row[name]:.2f}"

    by_key = {(row["threshold_mm_h"], row["lead_minutes"], row["method"]): row for row in scores}
    leads = sorted({lead for _, lead, _ in by_key})
    table = Table(caption="CSI and POD: 1 is perfect. FAR: 0 is perfect.")
    for heading in ("mm/h", "Lead, min", "CSI", "POD", "FAR", "CSI of\nextrapolation", "CSI of\npersistence"):
        table.add_column(heading, justify="right")
    for mm_h in forecast["thresholds_mm_h"] if leads else ():
        for lead in sorted({leads[0], leads[(len(leads) - 1) // 2], leads[-1]}):
            model = [figure(by_key[mm_h, lead, "model"], name) for name in ("csi", "pod", "far")]
            others = [
                figure(by_key[mm_h, lead, method], "csi") for method in ("extrapolation", "persistence")
            ]
            table.add_row(f"{mm_h:g}", f"{lead:g}", *model, *others)
        table.add_section()
    typer.echo(f"{forecast['model']} forecast {len(forecast['leads'])} leads from {forecast['issued_at']}.")
    Console().print(table if leads else "No scan came late enough to score a forecast.")
