import gzip
import re
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from harness import environment, run
from PIL import Image
from safetensors.torch import save_file

from raincast import MARSHALL_PALMER, Nowcaster
from raincast.networks import weights
from raincast.networks.architectures import PRESETS, build, configure
from raincast_service.cli.options import parse_settings
from raincast_service.cli.train import Architecture
from raincast_service.datasets import bouncing, cache
from raincast_service.datasets.reading import read_files
from raincast_service.errors import UnreadableFile
from raincast_service.ingest import Grid, ReadSettings
from raincast_service.products.netcdf import writers

SETTINGS = ["png.scale=half-dbz", "pixel_km=1"]
READING = ["--set", SETTINGS[0], "--set", SETTINGS[1], "--time", "%Y%m%d_%H%M", "--crop", "32"]
TINY = ["--arch", "predrnn-v2", "--config", "widths=4,4", "--batch", "1", "--no-bfloat16"]


def shower(folder, day, steps=range(20), shape=(40, 64), minutes=5):
    rows, cols = np.indices(shape)
    folder.mkdir(exist_ok=True)
    for step in steps:
        dbz = (45 - 2 * np.hypot(rows - 18 - day, cols - 10 - 2 * step)).clip(0)
        name = f"202406{day:02}_{step * minutes // 60:02}{step * minutes % 60:02}.png"
        Image.fromarray(np.uint8((dbz + 32) * 2)).save(folder / name)


@pytest.fixture
def folder(tmp_path):
    """20 scans in a row of a passing shower, and 3 more after a gap."""
    shower(tmp_path / "scans", 1, [*range(20), 30, 31, 32])
    return tmp_path / "scans"


def test_the_command_offers_every_architecture():
    assert get_args(Architecture) == tuple(PRESETS)


def test_one_day_becomes_weights_that_forecast(folder, tmp_path):
    done = run(
        "train", folder, *READING, "--steps", 2, "--init", "shipped", "-o", tmp_path / "own.safetensors"
    )
    assert "Kept 20 scans in 1 runs; dropped 3" in done.stdout, done.stderr
    assert "cannot be compared" in done.stdout
    own = Nowcaster.load(tmp_path / "own.safetensors")
    assert own.name != Nowcaster.load().name
    assert own.forecast(np.full((3, 32, 32), 30), step_minutes=5, pixel_km=1).rain_rate()[0].mean() > 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["own.safetensors", "scans"]


def test_a_mixed_folder_is_split_by_day_and_fine_tuning_ends_with_a_verdict(folder, tmp_path):
    shower(folder, 2, shape=(48, 56))
    shower(folder, 3, minutes=10)
    shower(folder / "backup", 3, range(5), minutes=10)
    (folder / "20240604_0000.png").write_bytes(b"\x89PNG\r\n\x1a\n and no more")
    options = "--steps", 2, "--init", "shipped", "--skip-damaged"
    done = run("train", folder, *READING, *options, "-o", folder / "own.safetensors")
    assert re.search(r"Left out \S+20240604_0000.png: .*damaged", done.stdout), done.stderr
    assert "Kept 60 scans in 3 runs; dropped 5 as copies, 3 in runs of under 14" in done.stdout
    assert "Training on 40 scans. Held out 20 on 1 day" in done.stdout
    assert re.search(r"sure: mean CSI 0\.[1-9]\d+ for the new", done.stdout.splitlines()[-1])


# `raincast`, which gets kill -9 once it has written the checkpoint of its fifth update.
DOOMED = """
import os, signal
from raincast.training import session
from raincast_service.cli import main

write = session.Checkpoint.write

def and_die(self, path, loop):
    write(self, path, loop)
    if loop.step == 5:
        os.kill(os.getpid(), signal.SIGKILL)

session.CHECKPOINT_SECONDS, session.CHECKPOINT_SHARE = -1, -1  # one is always due
session.Checkpoint.write = and_die
main()
"""


def test_a_killed_run_resumes_to_the_same_weights(folder, tmp_path):
    shower(folder, 2)
    output, saved = tmp_path / "own.safetensors", tmp_path / "own.checkpoint.safetensors"
    arguments = ["train", folder, *READING, *TINY, "--steps", 12, "-o"]
    doomed = subprocess.run([sys.executable, "-c", DOOMED, *map(str, arguments), output], env=environment())
    assert doomed.returncode == -signal.SIGKILL
    assert not output.exists()

    before = saved.read_bytes()
    assert "differs in seed" in run(*arguments, output, "--seed", 1).stderr
    assert saved.read_bytes() == before
    assert re.search(r"Resuming \S+ after 5 updates", run(*arguments, output).stdout)
    run(*arguments, tmp_path / "whole.safetensors")
    assert Nowcaster.load(output).name == Nowcaster.load(tmp_path / "whole.safetensors").name
    assert not saved.exists()


def test_a_run_that_was_killed_in_weight_format_1_resumes(folder, tmp_path):
    """Release 0.2.0 wrote the checkpoint, from these scans in /tmp/scans and with these options."""
    about, tensors = weights.read(Path(__file__).parents[2] / "format_1.checkpoint.safetensors")
    about["training"] = about["training"].replace("/tmp/scans", str(folder))
    save_file(tensors, tmp_path / "own.checkpoint.safetensors", about)
    sizes = ["--config=cell_width=2", "--config=width=4", "--config=memory_width=2", "--config=layers=1"]
    arguments = ["train", folder, *READING, *sizes, "--batch", 1, "--no-bfloat16", "--steps", 8]
    output = tmp_path / "own.safetensors"
    assert "differs in config" in run(*arguments, "--config", "width=6", "-o", output).stderr
    done = run(*arguments, "-o", output)
    assert re.search(r"Resuming \S+ after 5 updates", done.stdout), done.stderr
    config = Nowcaster.load(output).network.config
    assert (config.decoder_width, config.stride) == (4, 1)


def test_a_start_can_be_resized(folder, tmp_path):
    options = "--init", "shipped", "--config", "memory_width=4", "--steps", 1, "--learning-rate", 1e-9
    done = run("train", folder, *READING, *options, "-o", tmp_path / "own.safetensors")
    assert done.returncode == 0, done.stderr
    own, shipped = (weights.load(path)[0] for path in (tmp_path / "own.safetensors", weights.shipped()))
    assert own.config == replace(shipped.config, memory_width=4)
    torch.testing.assert_close(own.read_cells.weight, shipped.read_cells.weight)


TWO_PROCESSES = """
import sys, torch
from raincast.training.process_group import ProcessGroup
from raincast_service.cli import main

average = ProcessGroup.average_gradients

def watched(self, network):
    flat = lambda: torch.cat([weight.grad.flatten() for weight in network.parameters()])
    first, second = self.gather(flat())
    average(self, network)
    assert not torch.allclose(first, second)
    torch.testing.assert_close(flat(), (first + second) / 2)
    torch.testing.assert_close(*self.gather(network.state_dict()), rtol=0, atol=0)

ProcessGroup.average_gradients = watched
main()
"""


def test_two_processes_learn_from_different_crops_and_stay_one_model(folder, tmp_path):
    shower(folder, 2)
    (tmp_path / "watched.py").write_text(TWO_PROCESSES)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    arguments = ["train", folder, *READING, *TINY, "--device", "cpu", "--truncate", "6", "--minutes", "0.02"]
    command = [*torchrun, "--nproc-per-node=2", tmp_path / "watched.py", *arguments, "-o", tmp_path / "own"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(line) for line in ("Kept 40 scans", "of 7 held-out", "Wrote")] == [1, 1, 1]
    assert Nowcaster.load(tmp_path / "own").name.startswith("predrnn-v2-")


def empty(folder, keep=0):
    for path in sorted(folder.iterdir())[keep:]:
        path.unlink()


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (empty, [], "holds no radar files"),
        (lambda folder: empty(folder, 13), [], "it takes 14 scans in a row"),
        (lambda folder: (folder / "20240601_0005.png").write_bytes(b"junk"), [], "20240601_0005.png"),
        (lambda folder: shower(folder, 2, shape=(48, 56)), ["--arch", "fc-lstm"], "are 40x64, 48x56"),
        (lambda folder: None, ["--init", __file__], "cannot read weights"),
        (lambda folder: None, ["--init", "shipped", "--arch", "convlstm"], "holds guided, not convlstm"),
    ],
)
def test_a_fault_is_one_clear_line_and_overwrites_nothing(folder, tmp_path, spoil, options, message):
    spoil(folder)
    (output := tmp_path / "good.safetensors").write_bytes(b"good")
    done = run("train", folder, *READING, "--steps", 2, *options, "-o", output)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and message in line
    assert output.read_bytes() == b"good"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["good.safetensors", "scans"]


def test_a_slip_of_the_output_does_not_replace_a_scan(folder):
    scan = folder / "20240601_0000.png"
    before = scan.read_bytes()
    assert "holds no weights" in run("train", folder, *READING, "--steps", 1, "-o", scan).stderr
    assert scan.read_bytes() == before


def test_a_file_that_hangs_its_library_is_named(tmp_path):
    scans = [(datetime(2024, 6, 1, tzinfo=UTC), np.zeros((16, 16), np.float32))]
    writers.write_frames(tmp_path / "hangs.nc", scans, grid=Grid.plain((16, 16), 1), zr=MARSHALL_PALMER)
    data = bytearray((tmp_path / "hangs.nc").read_bytes())
    data[(start := data.index(b"GCOL") + 16) : start + 16] = bytes(16)  # a heap object of no size
    (tmp_path / "hangs.nc").write_bytes(data)
    (line,) = run("train", tmp_path, "-o", tmp_path / "own.safetensors").stderr.splitlines()
    assert "hangs.nc: the file hung" in line


def test_the_cache_follows_the_file_and_its_settings(tmp_path):
    def stored(*settings):
        how = parse_settings(ReadSettings, ["pixel_km=1", *settings])
        (scan,) = cache.read(
            cache.QuantisedScan, tmp_path, tmp_path / "scan.png", how, datetime(2024, 6, 1, tzinfo=UTC)
        )
        return scan

    pixels = np.uint8(np.arange(600).reshape(20, 30) % 100 + 80)
    Image.fromarray(pixels).save(tmp_path / "scan.png")
    first = stored("png.scale=half-dbz")
    np.testing.assert_array_equal(first[3:40], pixels[3:])
    assert stored("png.scale=half-dbz") == first
    np.testing.assert_array_equal(stored("png.scale=half-dbz", "png.offset=-30")[:], pixels + 4)
    Image.fromarray(pixels.T).save(tmp_path / "scan.png")
    np.testing.assert_array_equal(stored("png.scale=half-dbz")[:], pixels.T)


def test_an_authors_checkpoint_imports_with_one_command(tmp_path):
    stack = build("predrnn-v2", configure("predrnn-v2", changes={"widths": [4, 4, 4]})).stack
    torch.save({"net_param": stack.state_dict()}, tmp_path / "model.ckpt-5")
    done = run(
        "import", tmp_path / "model.ckpt-5", "--dbz-range", -10, 60, "-o", tmp_path / "own.safetensors"
    )
    assert "predrnn-v2" in done.stdout, done.stderr
    network = weights.load(tmp_path / "own.safetensors")[0]
    assert network.config.dbz_range == (-10, 60)
    torch.testing.assert_close(network.stack.state_dict(), stack.state_dict())


def test_a_digit_bounces_whole_at_3_to_5_pixels_a_frame():
    (glyph := np.zeros((1, 28, 28), np.uint8))[0, [0, 27], [0, 27]] = 255
    for seed in range(20):
        scans = bouncing.sequence(glyph, 60, np.random.default_rng(seed))
        corners = np.argwhere(scans == 70).reshape(60, 2, 3)[:, 0, 1:]
        speeds = np.hypot(*np.diff(corners, axis=0).T)
        assert speeds.max() < 6.5 and 2.5 < np.median(speeds) < 5.5


def test_digits_come_from_an_mnist_file_or_say_that_they_do_not(tmp_path):
    images = np.full((3, 28, 28), 255, np.uint8)
    idx = np.array([2051, 3, 28, 28], ">u4").tobytes() + images.tobytes()
    (tmp_path / "images.gz").write_bytes(gzip.compress(idx))
    np.savez(tmp_path / "mnist.npz", x_train=images)
    np.testing.assert_array_equal(bouncing.read_mnist(tmp_path / "mnist.npz"), images)
    (tmp_path / "cut").write_bytes(idx[:-1])
    with pytest.raises(UnreadableFile, match="no 28x28 images"):
        bouncing.read_mnist(tmp_path / "cut")

    options = "--sequences", 2, "--frames", 5, "--count", 1
    done = run("digits", *options, "--mnist", tmp_path / "images.gz", "-o", tmp_path / "mnist")
    assert "digits of images.gz" in done.stdout, done.stderr
    white = [np.count_nonzero(scan.dbz > 69.9) for scan in read_files([tmp_path / "mnist"], ReadSettings())]
    assert white == [28 * 28] * 10
    assert "not MNIST" in run("digits", *options, "-o", tmp_path / "drawn").stdout


def test_quality_control_keeps_the_digits(tmp_path):
    run("digits", "--sequences", 8, "-o", folder := tmp_path / "digits")
    done = run("train", folder, *TINY, "--steps", 1, "--holdout", 0, "-o", tmp_path / "own.safetensors")
    assert "Kept 320 scans in 8 runs; dropped none" in done.stdout, done.stderr
    done = run("evaluate", folder, "--model", "persistence", "--set", "leads=1", "-o", tmp_path / "out.html")
    assert "rests on 304 forecasts" in done.stdout and "Left out" not in done.stdout
