import numpy as np
import pytest
from harness import run
from PIL import Image

from raincast import Nowcaster

READING = ["--set", "png.scale=half-dbz", "--set", "pixel_km=1", "--time", "%Y%m%d_%H%M"]


def train(folder, *options):
    return run("train", folder, *READING, "--crop", "48", *options)


@pytest.fixture
def archive(tmp_path):
    """20 scans in a row of a passing shower, and 3 more after a gap."""
    rows, cols = np.indices((40, 64))
    (folder := tmp_path / "scans").mkdir()
    for step in [*range(20), 30, 31, 32]:
        dbz = (45 - 2 * np.hypot(rows - 20, cols - 10 - 2 * step)).clip(0)
        name = f"20240601_{step // 12:02}{step % 12 * 5:02}.png"
        Image.fromarray(np.uint8((dbz + 32) * 2)).save(folder / name)
    return folder


def test_a_folder_of_scans_becomes_weights_that_forecast(archive, tmp_path):
    done = train(archive, "--steps", "2", "--init", "shipped", "-o", tmp_path / "own.safetensors")
    assert "Kept 20 scans in 1 runs; dropped 3" in done.stdout, done.stderr
    own = Nowcaster.load(tmp_path / "own.safetensors")
    assert own.name != Nowcaster.load().name
    assert own.forecast(np.full((3, 32, 32), 30), step_minutes=5, pixel_km=1).rain_rate()[0].mean() > 1


def test_too_few_scans_are_one_clear_line_and_overwrite_nothing(archive, tmp_path):
    for path in sorted(archive.iterdir())[:10]:
        path.unlink()
    (output := tmp_path / "good.safetensors").write_bytes(b"good")
    done = train(archive, "--steps", "2", "-o", output)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "raincast: no rain to train on: it takes 14 scans in a row, with rain in them"
    ]
    assert output.read_bytes() == b"good"
