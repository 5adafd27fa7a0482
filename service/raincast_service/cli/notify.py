"""`raincast notify`."""

import asyncio
from typing import Annotated

import typer

from raincast_service.errors import RaincastError


def notify(
    test: Annotated[bool, typer.Option("--test", help="Send a test message to each destination.")] = False,
) -> None:
    """Check RAINCAST_NOTIFY_FILE, and list its destinations. It needs no running service."""
    from raincast_service.notify.channels import Letter
    from raincast_service.notify.letters import destinations
    from raincast_service.notify.routes import read_routes
    from raincast_service.settings import Settings

    settings = Settings()
    if not settings.notify_file:
        raise RaincastError("set RAINCAST_NOTIFY_FILE to the file of who is told what")
    everyone = destinations(read_routes(settings.notify_file))
    if not test:
        typer.echo("\n".join(one.label for one in everyone))
        return

    async def send() -> list[str | None]:
        body = "This is a test, and no warning. It shows that raincast can reach you as {}.\n{}/"
        letters = (
            Letter("Test of raincast", body.format(one.label, settings.public_base), None) for one in everyone
        )
        return await asyncio.gather(
            *(one.channel.send(letter) for one, letter in zip(everyone, letters, strict=True))
        )

    faults = asyncio.run(send())
    for one, fault in zip(everyone, faults, strict=True):
        typer.echo(f"{one.label}: {f'FAILED, {fault}' if fault else 'sent'}")
    if failed := sum(map(bool, faults)):
        raise RaincastError(f"{failed} of {len(faults)} test messages were not delivered")
