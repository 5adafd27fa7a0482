"""The Redis server that `raincast serve` starts when it is given none."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import redis

from raincast_service.errors import RaincastError

MAX_SOCKET_PATH = 100  # the kernel's limit, with a margin


def find_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def command(socket: Path) -> list[str]:
    program = find_program()
    if program is None:
        raise RaincastError(
            "found neither redis-server nor valkey-server on PATH. Install one (apt install redis-server, "
            "brew install redis), set RAINCAST_REDIS_URL, or pass --memory to keep nothing across restarts"
        )
    options = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "600",
        "dir": str(socket.parent),
        "appendonly": "yes",
        # Under everysec, Redis answers before it writes while a sync is running, so a kill can lose a scan.
        "appendfsync": "always",
        "save": "",
        "rdbcompression": "no",  # tiles are compressed already, and trying makes a rewrite slow
        "loglevel": "warning",
    }
    return [program, *(word for name, value in options.items() for word in (f"--{name}", value))]


@contextmanager
def claim(socket: Path) -> Iterator[int]:
    """Take sole use of the socket's folder, because two servers would ruin one append-only file.

    Yields a descriptor for the server to inherit. Its lock lasts for as long as that server does.
    """
    folder = socket.parent
    if len(os.fsencode(socket)) > MAX_SOCKET_PATH:
        raise RaincastError(f"{socket} is too long for a socket: use a data folder with a shorter path")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)  # a restored backup may be open to others
    with (folder / "serve.lock").open("w") as ours, (folder / "redis.lock").open("w") as servers:
        try:
            fcntl.flock(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RaincastError(f"another raincast serve is using {folder.parent}") from None
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(servers, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            # A server outlived the `raincast serve` that started it.
            with suppress(redis.RedisError), redis.Redis(unix_socket_path=str(socket), retry=None) as orphan:
                orphan.shutdown()
            time.sleep(0.1)
        yield servers.fileno()
