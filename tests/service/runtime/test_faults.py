"""Errors that nothing expected, and a Redis that cannot do the work."""

import asyncio
import os
import sys
from pathlib import Path

import psutil
import pytest
from harness import Service, at, iso, run, until
from prometheus_client import CollectorRegistry, Counter

from raincast_service.archive import archivist
from raincast_service.archive.folder import Folder, Upload

# Python imports this in every process that has its folder on PYTHONPATH, so also in the worker of `serve`.
BUGS = """
from raincast_service.worker.job import Attempt
from raincast_service.worker.loop import Worker

forecast, renew, renewals = Attempt._forecast, Worker._renew, iter(range(10**9))

async def buggy_forecast(self, seen):
    if seen.name == "cursed":
        self._finish = None  # calling it fails outside the job's own handling of errors
    return await forecast(self, seen)

async def buggy_renew(self):
    if next(renewals) < 3:
        raise KeyError("a bug")
    await renew(self)

Attempt._forecast, Worker._renew = buggy_forecast, buggy_renew
"""


@pytest.mark.parametrize("options", [[], ["--memory"]])
def test_an_uncaught_error_in_the_worker_stops_no_other_region(options, data_dir, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(BUGS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Service("--data-dir", data_dir, *options, model="persistence", lease_seconds=1) as service:
        cursed, sound = service.region("cursed"), service.region("sound")
        cursed.send(0, wait=False)
        assert "ended the worker" in until(lambda: cursed.json("status")["failure"])
        sound.feed(range(2))
        assert sound.json("forecast")["issued_at"] == iso(at(1))


def test_serve_goes_on_while_a_restarted_worker_refuses_to_run(data_dir, tmp_path):
    weights = tmp_path / "own.safetensors"
    shipped = next((Path(__file__).parents[3] / "weights").glob("*.safetensors"))
    weights.symlink_to(shipped)
    with (
        (tmp_path / "log").open("w") as log,
        Service("--data-dir", data_dir, stderr=log, model=weights) as service,
    ):
        weights.unlink()
        children = psutil.Process(service.process.pid).children()
        next(child for child in children if "worker" in child.cmdline()).kill()
        until(lambda: "ended with status 1" in (tmp_path / "log").read_text())
        service.region("r").feed(range(2), wait=False)
        weights.symlink_to(shipped)
        service.region("r").wait()


@pytest.mark.parametrize("command", [["serve", "--port", 0], ["worker"]])
def test_a_redis_that_is_too_old_is_refused(command, redis_server, monkeypatch):
    """The server is too old here because the program is made to ask for a later one."""
    demanding = (
        "from raincast_service import cli; from raincast_service.runtime import redis_check;"
        "redis_check.MIN_REDIS_MAJOR = 99; cli.main()"
    )
    monkeypatch.setattr("harness.RAINCAST", [sys.executable, "-c", demanding])
    result = run(*command, redis_url=redis_server.url, model="persistence")
    assert result.returncode == 1
    assert f"Redis {redis_server.client.info()['redis_version']} is too old" in result.stderr
    assert redis_server.client.keys() == []


def test_a_redis_that_withholds_its_version_is_used(redis_server):
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-info")
    with Service(redis_url=redis_server.url, model="persistence") as service:
        service.region("r").feed(range(2))
        assert service.region("r").json("forecast")["issued_at"] == iso(at(1))


def test_the_archives_time_limit_leaves_out_its_queue(tmp_path):
    class Clock(asyncio.SelectorEventLoop):
        now = 0.0

        def time(self):
            return self.now

    class SlowDisk:
        """Takes half of the limit for each file, one file at a time."""

        written, busy = 0, asyncio.Lock()

        async def run(self, *_):
            async with self.busy:
                asyncio.get_running_loop().now += archivist.PATIENCE_SECONDS / 2
                for _ in range(3):  # lets any timeout that is due take effect
                    await asyncio.sleep(0)
                self.written += 1

    async def backfill():
        for _ in range(20):
            (tmp_path / "scans").touch()
            keeper.keep_scans("r", Upload(tmp_path / "scans"))
        await asyncio.wait(keeper.waiting)

    registry, disk = CollectorRegistry(), SlowDisk()
    keeper = archivist.Archivist(
        Folder(tmp_path, 0), disk, Counter("failures", "", registry=registry), tmp_path
    )
    with asyncio.Runner(loop_factory=Clock) as runner:
        runner.run(backfill())
    assert (disk.written, registry.get_sample_value("failures_total")) == (20, 0)
