"""Limits on how many event streams, uploads and downloads are open at once."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from starlette.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from raincast_service.errors import Busy
from raincast_service.process_pool import ProcessPool

log = logging.getLogger(__name__)

MAX_STALL_SECONDS = 30


@dataclass
class Limiter:
    name: str
    limit: int
    taken: int = field(default=0, init=False)

    @contextmanager
    def occupied(self) -> Iterator[None]:
        if self.taken >= self.limit:
            raise Busy(f"{self.limit} {self.name} are in flight, which is the limit; try again shortly")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


@dataclass
class TransferLimiter(Limiter):
    """For requests that move files. Those go through disk, so the API's memory does not grow with them."""

    pool: ProcessPool

    @contextmanager
    def slot(self) -> Iterator[Path]:
        """Count one transfer against the limit, and give it a private folder until it ends."""
        with self.occupied(), tempfile.TemporaryDirectory(prefix="raincast-") as folder:
            yield Path(folder)


class Download(FileResponse):
    """A file that is broken off when its client stops reading, so that another download can start."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(MAX_STALL_SECONDS):
                await send(message)

        try:
            await super().__call__(scope, receive, send_in_time)
        except TimeoutError:
            log.warning("A download was broken off: its client read nothing for %g s", MAX_STALL_SECONDS)
