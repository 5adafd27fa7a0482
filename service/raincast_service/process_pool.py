"""Child processes for work that a bad file can hang, crash or bloat."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

from raincast_service.errors import Busy, RaincastError, TooLarge, UnreadableFile

_stall_seconds = 0.0  # set in children only; 0 leaves the timer off


class ProcessPool:
    """Runs functions in child processes, each with a deadline and a memory cap. Use it with `async with`.

    A child that dies, overruns or has met a damaged file is replaced, and no other call notices.
    """

    def __init__(
        self,
        processes: int = 2,
        *,
        deadline_seconds: float = 120,
        stall_seconds: float = 8,
        memory_bytes: int = 2 * 2**30,
        max_waiting: int = 64,
    ) -> None:
        self.deadline_seconds = deadline_seconds
        self._processes, self._max_waiting = processes, max_waiting
        self._limits = (str(memory_bytes), str(stall_seconds))
        self._threads = ThreadPoolExecutor(processes, "pool")  # each talks to one child at a time
        self._idle: deque[_Child] = deque()
        self._children: set[_Child] = set()
        self._calls = 0

    async def __aenter__(self) -> Self:
        self._idle.extend(self._start() for _ in range(self._processes))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in list(self._children):
            child.process.kill()
        await asyncio.to_thread(self._threads.shutdown)
        for child in list(self._children):
            self._stop(child)

    async def run[T](self, function: Callable[..., T], *args: Any) -> T:
        """`function(*args)` in a child. The function, its arguments and its result must be picklable."""
        if self._calls >= self._processes + self._max_waiting:
            raise Busy(f"{self._max_waiting} files are waiting to be read or written; try again shortly")
        self._calls += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(self._call, function, args))
        finally:
            self._calls -= 1

    def call[T](self, function: Callable[..., T], *args: Any) -> T:
        """`run` for callers that are not async. It needs no `async with`: a child ends with its parent."""
        return self._threads.submit(self._call, function, args).result()

    def _call[T](self, function: Callable[..., T], args: tuple[Any, ...]) -> T:
        try:
            child = self._idle.pop()  # the one used last, whose caches are warm
        except IndexError:  # the system could not start a replacement earlier
            child = self._start()
        try:
            if child.process.poll() is not None:
                child = self._replace(child)
            result = child.call(function, args, self.deadline_seconds)
        except Exception as error:
            # A C library that has failed half-way may have leaked, or spoiled its own state.
            if isinstance(error, UnreadableFile) or not isinstance(error, RaincastError):
                self._idle.appendleft(self._replace(child))
            else:
                self._idle.append(child)
            raise
        self._idle.append(child)
        return result

    def _start(self) -> _Child:
        self._children.add(child := _Child(self._limits))
        return child

    def _stop(self, child: _Child) -> None:
        child.process.kill()
        child.process.wait()
        child.pipe.close()
        self._children.discard(child)

    def _replace(self, child: _Child) -> _Child:
        self._stop(child)
        return self._start()


class _Child:
    def __init__(self, limits: tuple[str, str]) -> None:
        self.pipe, theirs = Pipe()
        # A fresh interpreter: multiprocessing would import the parent's main module, and torch with it.
        program = [sys.executable, "-Pc", f"from {__name__} import _serve; _serve()"]
        with theirs:
            self.process = subprocess.Popen(
                [*program, str(theirs.fileno()), *limits],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )

    def call[T](self, function: Callable[..., T], args: tuple[Any, ...], deadline: float) -> T:
        try:
            self.pipe.send((function, args))
            if not self.pipe.poll(deadline):
                raise UnreadableFile(f"the file took more than {deadline:g} s; it is damaged or too complex")
            result, error = self.pipe.recv()
        except EOFError, OSError:
            raise UnreadableFile("the file hung or crashed its decoder; it is probably damaged") from None
        if error:
            raise error
        return result


@contextmanager
def stall_guard() -> Iterator[None]:
    """End a child that spins on one step, well before the deadline that a whole file is given.

    The timer counts processor time, so a busy host does not trip it, and its signal kills even inside C.
    """
    if not _stall_seconds:
        yield
        return
    signal.setitimer(signal.ITIMER_PROF, _stall_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve() -> None:
    """A child's whole life. It ends when the parent's end of the pipe closes."""
    global _stall_seconds
    pipe, memory, _stall_seconds = Connection(int(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # elsewhere the limit is refused, or does not count mapped memory
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    for reader in ("hdf5", "image"):  # so that the first upload does not wait for imports
        import_module(f"{__package__}.ingest.readers.{reader}")
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_answer(*pipe.recv()))


def _answer(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*args), None
    except RaincastError as error:
        return None, error
    except MemoryError:
        return None, TooLarge("the file needs more memory than is allowed")
    except Exception:
        return None, RuntimeError(f"a child process failed:\n{traceback.format_exc()}")
