"""Child processes that are kept running for as long as their parent is."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count

log = logging.getLogger(__name__)

RAINCAST = (sys.executable, "-Pm", "raincast_service")
REFUSED = 1  # the exit status of a program that cannot work as it is set up


@asynccontextmanager
async def kept_running(
    name: str,
    command: Sequence[str],
    *,
    give_up: Callable[[str], None],
    grace_seconds: float,
    pass_fds: Sequence[int] = (),
) -> AsyncIterator[None]:
    """Restart `command` whenever it ends. If its first run exits with REFUSED, call `give_up` with why.

    A later run that does so is restarted: a GPU may be recovering, and the API can still take scans.
    """

    async def keep() -> None:
        for restarts in count():
            # In its own session, because Ctrl-C must not stop Redis before those that write to it.
            child = await asyncio.create_subprocess_exec(
                *command, stdin=asyncio.subprocess.DEVNULL, pass_fds=pass_fds, start_new_session=True
            )
            try:
                status = await child.wait()
            except asyncio.CancelledError:
                await _stop(child, grace_seconds)
                raise
            if status == REFUSED and not restarts:
                return give_up(f"{name} cannot run; its message is above")
            log.warning("Restarting %s, which ended with status %d", name, status)
            await asyncio.sleep(1)
        return None

    keeper = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeper.cancel()
        with suppress(asyncio.CancelledError):
            await keeper


async def _stop(child: asyncio.subprocess.Process, grace_seconds: float) -> None:
    with suppress(ProcessLookupError):
        child.terminate()
        try:
            await asyncio.wait_for(child.wait(), grace_seconds)
        except TimeoutError:
            child.kill()
            await child.wait()
