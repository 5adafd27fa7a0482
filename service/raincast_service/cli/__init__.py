"""The `raincast` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import sys

import typer
from pydantic import ValidationError

from raincast_service.cli import (
    backtest,
    composite,
    demo,
    digits,
    evaluate,
    forecast,
    gauges,
    inspect,
    notify,
    places,
    send,
    serve,
    train,
)
from raincast_service.cli.options import in_one_line
from raincast_service.errors import RaincastError

app = typer.Typer(
    help="Precipitation nowcasting from radar scans.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    inspect.inspect,
    serve.serve,
    serve.worker,
    send.send,
    composite.composite,
    places.places,
    gauges.gauges,
    notify.notify,
    backtest.backtest,
    forecast.forecast,
    train.train,
    evaluate.evaluate,
    train.import_,
    digits.digits,
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    try:
        app(prog_name="raincast")
    except (RaincastError, OSError) as error:
        sys.exit(f"raincast: {error}")
    except ValidationError as error:
        sys.exit(f"raincast: {in_one_line(error)}")
