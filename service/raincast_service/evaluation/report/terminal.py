"""The evaluation at a terminal. The verdict comes last, where the eye is."""

import sys
from io import TextIOWrapper

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from raincast_service.evaluation.outcome import Outcome
from raincast_service.evaluation.report import gauges, tables

PIPE_COLUMNS = 1000  # a file has no edge to wrap at


def show(outcome: Outcome) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a file's name may be in any encoding
    console = Console(markup=False, emoji=False, highlight=False)
    accumulator, verdict = outcome.accumulator, outcome.verdict
    if not console.is_terminal:
        console.width = PIPE_COLUMNS
    by_lead = [tables.by_lead(accumulator, step) for step in accumulator.steps]
    depths = [tables.accumulations(accumulator, step) for step in accumulator.depth_steps]
    margins = [tables.margins(verdict)] if verdict.margins else []
    for table in [
        tables.by_threshold(accumulator),
        *by_lead,
        *depths,
        *gauges.summaries(outcome.gauges),
        tables.overall(outcome),
        *margins,
    ]:
        console.print(table.title, style="bold")
        console.print(_draw(table), "")
    for note in outcome.notes():
        console.print(note)
    console.print(*outcome.findings, sep="\n", style="bold")


def _draw(table: tables.Table) -> rich.table.Table:
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 0))
    for place, name in enumerate(table.header):
        drawn.add_column(Text(name), justify="left" if place < table.names else "right", overflow="fold")
    for rows in table.groups:
        for row in rows:
            drawn.add_row(*(Text(cell, "bold green" * isinstance(cell, tables.Best)) for cell in row))
        drawn.add_section()
    return drawn
