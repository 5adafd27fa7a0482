"""The order in which the webhook's messages go: one at a time for each subject, and urgent subjects first."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from raincast_service.store.outbox import Waiting


@dataclass
class Lane:
    """The messages of one subject, oldest first."""

    waiting: deque[Waiting] = field(default_factory=deque)
    failures: int = 0  # of the first
    busy: bool = False  # the first is being sent, or waits to be sent again


class Lanes:
    def __init__(self) -> None:
        self._lanes: dict[bytes, Lane] = {}
        # A subject is listed for each message that it gets, so an urgent one moves its whole lane up.
        self._turns = asyncio.PriorityQueue[tuple[int, bool, int, bytes]]()
        self._order = count()

    def add(self, message: Waiting) -> None:
        lane = self._lanes.setdefault(message.subject, Lane())
        lane.waiting.append(message)
        if not lane.busy:
            self._list(message.subject, message.rank)

    async def take(self) -> Lane:
        """The next lane to send from. It is busy until it is released."""
        while True:
            *_, subject = await self._turns.get()
            if (lane := self._lanes.get(subject)) and not lane.busy:
                lane.busy = True
                return lane

    def release(self, lane: Lane, *, done: bool) -> None:
        """`done` says that its first message needs no further try."""
        subject, lane.busy = lane.waiting[0].subject, False
        if done:
            lane.waiting.popleft()
            lane.failures = 0
        if lane.waiting:
            self._list(subject, min(message.rank for message in lane.waiting))
        else:
            del self._lanes[subject]

    def _list(self, subject: bytes, rank: int) -> None:
        self._turns.put_nowait((rank, self._lanes[subject].failures > 0, next(self._order), subject))
