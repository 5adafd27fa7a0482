"""Room for requests that move files. Those go through disk, so the API's memory does not grow with them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from raincast_service.errors import Busy
from raincast_service.ingest import Decoder


@dataclass
class Lane:
    name: str
    decoder: Decoder
    limit: int
    taken: int = 0

    @contextmanager
    def slot(self) -> Iterator[Path]:
        """A place among the requests in flight, with a private folder that lasts as long."""
        if self.taken >= self.limit:
            raise Busy(f"{self.limit} {self.name} are in flight, which is the limit; try again shortly")
        self.taken += 1
        try:
            with tempfile.TemporaryDirectory(prefix="raincast-") as folder:
                yield Path(folder)
        finally:
            self.taken -= 1
