"""`raincast serve` and `raincast worker`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raincast_service.cli.options import ModelOption

if TYPE_CHECKING:
    from raincast_service.settings import Settings

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="Where the service's own Redis keeps its data.", show_default="~/.local/share/raincast"
    ),
]


def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs RAINCAST_WRITE_KEYS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    data_dir: DataDir = None,
    worker: Annotated[bool, typer.Option(help="Run one worker beside the API.")] = True,
    memory: Annotated[
        bool, typer.Option("--memory", help="Use no Redis, and forget everything on exit.")
    ] = False,
) -> None:
    """Run the API and one worker, on RAINCAST_REDIS_URL or on a Redis of their own."""
    import uvloop

    from raincast_service.runtime.serve import run_service

    if memory and not worker:
        raise typer.BadParameter("--memory needs its worker: no other can reach this process's memory")
    uvloop.run(run_service(_start(data_dir), host, port, worker=worker, memory=memory))


def worker(
    data_dir: DataDir = None,
    model: ModelOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only test that a worker on this host lives.")
    ] = False,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run one more worker. RAINCAST_DEVICE chooses its device."""
    import uvloop

    from raincast_service.runtime.work import check_worker, run_worker

    settings = _start(data_dir).model_copy(update={"model": model})
    uvloop.run(check_worker(settings) if check else run_worker(settings, parent))


def _start(data_dir: Path | None) -> Settings:
    from raincast_service import logs
    from raincast_service.settings import Settings

    settings = Settings(data_dir=data_dir) if data_dir else Settings()
    logs.start(settings.log_level)
    return settings
