"""Limits on the requests that hold on to something: a connection for good, or a file on disk."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from raincast_service.errors import Busy
from raincast_service.ingest import Decoder


@dataclass
class Room:
    name: str
    limit: int
    taken: int = field(default=0, init=False)

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.taken >= self.limit:
            raise Busy(f"{self.limit} {self.name} are in flight, which is the limit; try again shortly")
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


@dataclass
class Lane(Room):
    """For requests that move files. Those go through disk, so the API's memory does not grow with them."""

    decoder: Decoder

    @contextmanager
    def slot(self) -> Iterator[Path]:
        """A place, with a private folder that lasts as long."""
        with self.place(), tempfile.TemporaryDirectory(prefix="raincast-") as folder:
            yield Path(folder)
