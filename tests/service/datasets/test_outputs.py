"""No command destroys a file, and none hangs on one."""

import os
import signal
import subprocess
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from harness import RAINCAST, at, environment, netcdf, png, run, shower, until
from typer.testing import CliRunner

from raincast import MARSHALL_PALMER
from raincast_service.cli import app
from raincast_service.datasets.reading import read_files
from raincast_service.errors import RaincastError
from raincast_service.ingest import Grid, ReadSettings
from raincast_service.products.maps import picture
from raincast_service.products.netcdf.writers import write_frames

PNG = "--set png.scale=half-dbz --set pixel_km=1"
QUICK = "--model persistence --set leads=2"


def command(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for step in range(4):
        Path(f"scans/{step}.nc").write_bytes(netcdf([shower(step)], [at(step)]))
    Path("a.png").write_bytes(png(shower(0)))


@pytest.fixture
def hangs():
    scans = [(at(0), np.zeros((16, 16), np.float32))]
    write_frames("hangs.nc", scans, grid=Grid.plain((16, 16), 1), zr=MARSHALL_PALMER)
    data = bytearray(Path("hangs.nc").read_bytes())
    data[(start := data.index(b"GCOL") + 16) : start + 16] = bytes(16)  # a heap object of no size
    Path("hangs.nc").write_bytes(data)


@pytest.mark.parametrize(
    "line",
    [
        "forecast scans -o scans/3.nc",
        "forecast -o scans/0.nc scans/1.nc scans/2.nc scans/3.nc",  # what a shell makes of -o scans/*.nc
        "forecast scans -o soft.nc",
        "forecast scans -o hard.nc",
        "forecast scans -o soft.gif",
        "forecast scans -o hangs.nc",  # scans that raincast wrote, as frames.nc is
        "forecast scans empty.nc -o empty.nc",
        f"inspect a.png --draw a.png {PNG}",
        "inspect scans/0.nc --draw a.png",
        "inspect scans/0.nc --draw scans/0.nc",
        f"inspect drawn.png --draw drawn.png {PNG}",
        "inspect scans/0.nc --draw served.png",
        "evaluate scans -o soft.html",
        "evaluate scans -o region.html",  # whose figures would go to region.json
        "evaluate scans --set @region.json --json region.json",
        "train scans -o scans/1.nc",
        "train scans -o soft.safetensors",
        "train scans -o hard.safetensors",
        "import theirs.safetensors --dbz-range 0 70 -o theirs.safetensors",
        "import theirs.safetensors --dbz-range 0 70 -o a.png",
        "digits -o . --sequences 2 --frames 2",
    ],
)
def test_no_command_writes_over_an_input_or_a_scan(hangs, line):
    for suffix in ("nc", "gif", "html", "safetensors"):
        Path(f"soft.{suffix}").symlink_to("scans/1.nc")
        Path(f"hard.{suffix}").hardlink_to("scans/2.nc")
    Path("empty.nc").touch()
    Path("region.json").write_text('{"leads": 2}')
    Path("theirs.safetensors").write_bytes(b"PK a checkpoint")
    Path("digits_20000102.nc").write_bytes(Path("scans/0.nc").read_bytes())
    picture.captioned(shower(0), "drawn").save("drawn.png")
    picture.rain_image(shower(0)).save("served.png")
    before = contents()
    with pytest.raises(RaincastError, match=r"choose another output|give a \.png"):
        command(line)
    assert contents() == before


def test_own_output_is_replaced_and_never_taken_for_a_scan():
    lines = [
        f"forecast scans -o scans/00.nc {QUICK}",
        f"forecast scans -o scans/loop.gif {QUICK}",
        "inspect scans/0.nc --draw scans/look.png",
        f"evaluate scans -o scans/report.html {QUICK}",
        "digits -o digits --sequences 1 --frames 2",
    ]
    scans = contents()
    for line in lines:
        command(line)
    first = {path: path.stat().st_ino for path in contents().keys() - scans.keys()}
    for line in lines:
        command(line)
    assert len(first) == 6 and contents().keys() == first.keys() | scans.keys()
    assert all(path.stat().st_ino != inode for path, inode in first.items())
    assert "from 4 scans" in command(
        f"forecast {' '.join(map(str, Path().glob('scans/*.nc')))} -o b.nc {QUICK}"
    )


def test_a_forecast_that_the_service_made_is_a_record(region):
    region.feed(range(2))
    Path("kept.nc").write_bytes(region.get("forecast.nc").content)
    with pytest.raises(RaincastError, match="choose another output"):
        command("forecast scans -o kept.nc")


def test_an_output_is_whole_and_keeps_its_link_and_its_mode(monkeypatch):
    Path("private.gif").touch(0o600)
    Path("link.gif").symlink_to("private.gif")
    command(line := f"forecast scans -o link.gif {QUICK}")
    assert Path("link.gif").is_symlink() and Path("private.gif").stat().st_mode & 0o777 == 0o600
    before = contents()
    assert before[Path("private.gif")].startswith(b"GIF")

    def fill_the_disk(path, _):
        path.write_bytes(b"GIF")
        raise OSError("No space left on device")

    monkeypatch.setattr(picture, "write_loop", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        command(line)
    assert contents() == before


def test_a_file_that_hangs_its_library_is_named(hangs):
    (line,) = run("inspect", "hangs.nc").stderr.splitlines()
    assert line.startswith("raincast: hangs.nc: the file hung")


@pytest.mark.parametrize("line", ["inspect hangs.nc", "forecast hangs.nc -o out.nc", "evaluate hangs.nc"])
def test_ctrl_c_ends_a_command_and_its_decoder(hangs, line):
    def spinning():
        with suppress(psutil.Error):
            return [child for child in parent.children() if child.cpu_times().user > 2]

    options = {"env": environment(), "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*RAINCAST, *line.split()], **options) as process:
        parent = psutil.Process(process.pid)
        (child,) = until(spinning)
        child.suspend()  # or its own timer would end it
        try:
            os.killpg(process.pid, signal.SIGINT)
            assert (process.communicate(timeout=120)[1], process.returncode) == (b"", 130)
            assert not child.is_running()
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def test_a_file_of_many_scans_is_held_one_scan_at_a_time():
    dry = np.full((300, 300), -32, np.float32)
    scans = ((at(step), dry) for step in range(100))
    write_frames("many.nc", scans, grid=Grid.plain(dry.shape, 1), zr=MARSHALL_PALMER)
    reader = read_files([Path("many.nc")], ReadSettings())
    next(reader)
    tracemalloc.start()
    times = [scan.time for scan in reader]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert times == [at(step) for step in range(1, 100)]
    assert dry.nbytes < peak < 20 * dry.nbytes
