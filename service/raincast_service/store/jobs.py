"""The job stream, and the list of live workers."""

from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from redis.exceptions import ResponseError

from raincast_service.errors import RaincastError
from raincast_service.store.regions import JOBS, REGIONS, Store

GROUP = "workers"
FORGET_WORKER_MS = 3_600_000


@dataclass(frozen=True)
class Job:
    entry: bytes
    region: str
    ticket: str


class WorkerInfo(BaseModel):
    name: str
    model: str
    device: str
    metrics: str = Field("", exclude=True)  # in Prometheus's text format


def _worker_key(name: str) -> str:
    return f"raincast:worker:{name}"


async def live_workers(store: Store) -> list[WorkerInfo]:
    try:
        consumers = await store.redis.xinfo_consumers(JOBS, GROUP)
    except ResponseError:  # no worker has made the group yet
        return []
    found = [await store.redis.get(_worker_key(consumer["name"].decode())) for consumer in consumers]
    return [WorkerInfo.model_validate_json(info) for info in found if info]


def queued_at(entry: bytes) -> float:
    """In Unix seconds, from the id of a stream's entry."""
    return int(entry.partition(b"-")[0]) / 1000


async def backlog(store: Store, stream: str = JOBS) -> tuple[int, float]:
    """How many entries a stream has, and when the oldest was queued."""
    size, first = await store.redis.pipeline(transaction=False).xlen(stream).xrange(stream, count=1).execute()
    return (size, queued_at(first[0][0])) if first else (0, 0)


class Queue:
    """One worker's end of the stream. A job that it stops renewing goes to another after `lease_seconds`."""

    def __init__(self, store: Store, worker: WorkerInfo, lease_seconds: float) -> None:
        self._store, self._redis, self._worker = store, store.redis, worker
        self._lease_ms = int(lease_seconds * 1000)
        self._cursor = b"0"

    async def join(self) -> None:
        with suppress(ResponseError):  # the group exists; any other fault shows in the next command
            await self._redis.xgroup_create(JOBS, GROUP, id="0", mkstream=True)
            await self._restore_jobs()
        for consumer in await self._redis.xinfo_consumers(JOBS, GROUP):
            # Removing a consumer discards its pending jobs.
            if consumer["idle"] > FORGET_WORKER_MS and not consumer["pending"]:
                await self._redis.xgroup_delconsumer(JOBS, GROUP, consumer["name"])
        await self._redis.xgroup_createconsumer(JOBS, GROUP, self._worker.name)

    async def _restore_jobs(self) -> None:
        """Queue any job that a region waits for and the stream lacks, in case the stream was lost."""
        queued = {fields[b"region"] for _, fields in await self._redis.xrange(JOBS)}
        for name in await self._redis.smembers(REGIONS) - queued:
            with suppress(RaincastError, ValidationError):  # just deleted, or in an unknown format
                if ticket := (await self._store.region(name.decode())).job:
                    await self._redis.xadd(JOBS, {"region": name, "ticket": ticket.id})

    async def renew(self, job: Job | None, metrics: str) -> None:
        """Show that this worker lives, and keep its job from being taken over."""
        if job:
            await self._redis.xclaim(JOBS, GROUP, self._worker.name, 0, [job.entry], justid=True)
        report = to_json({**self._worker.model_dump(), "metrics": metrics})
        await self._redis.set(_worker_key(self._worker.name), report, px=self._lease_ms)

    async def leave(self) -> None:
        await self._redis.delete(_worker_key(self._worker.name))

    async def take(self) -> Job | None:
        """A dead worker's job, or else the next new one. Waits up to a second."""
        self._cursor, entries, *_ = await self._redis.xautoclaim(
            JOBS, GROUP, self._worker.name, self._lease_ms, self._cursor, count=1
        )
        if not entries:
            streams = await self._redis.xreadgroup(GROUP, self._worker.name, {JOBS: ">"}, count=1, block=1000)
            entries = streams[0][1] if streams else []
        for entry, fields in entries:
            return Job(entry, fields[b"region"].decode(), fields[b"ticket"].decode())
        return None

    async def remove(self, job: Job) -> None:
        await self._redis.pipeline().xack(JOBS, GROUP, job.entry).xdel(JOBS, job.entry).execute()
