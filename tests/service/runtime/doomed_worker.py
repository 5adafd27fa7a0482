"""`raincast worker`, which gets kill -9 as soon as one named step of its first job has returned."""

import os
import signal
import sys

from raincast_service.cli import main
from raincast_service.worker.job import Attempt

step = getattr(Attempt, name := sys.argv.pop(1))


async def and_die(*arguments):
    await step(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)


setattr(Attempt, name, and_die)
main()
