"""The backup and restore steps of docs/deploy.md, on a real Redis."""

import shutil
import subprocess
from pathlib import Path

from harness import Service

RESTORE = Path(__file__).parents[3] / "docker" / "restore.sh"
RULE = {"depth_mm": 20, "minutes": 60, "chance": 0.4, "level": "red"}


def restore(snapshot, folder):
    """As under Compose: the script is an argument, and the snapshot comes on standard input."""
    return subprocess.run(["sh", "-c", RESTORE.read_text()], input=snapshot, cwd=folder, capture_output=True)


def test_a_snapshot_of_a_running_service_restores_all_and_a_damaged_one_nothing(data_dir, tmp_path):
    folder, backup = data_dir / "redis", tmp_path / "backup.rdb"
    cli = shutil.which("redis-cli") or "valkey-cli"
    with Service("--data-dir", data_dir, model="persistence") as service:
        region = service.region("r")
        region.put(leads=4)
        region.feed(range(4))
        place = {
            "geometry": {"type": "Point", "coordinates": [10.5, 0.8]},
            "rules": [RULE],
            "properties": {"owner": "Town"},
        }
        service.http.put(f"{region.path}/places/Weir", json=place).raise_for_status()
        saved = region.frames(), region.counts(), region.json("forecast")["id"]
        subprocess.run([cli, "-s", folder / "socket", "--rdb", backup], check=True)
        service.http.delete(region.path).raise_for_status()

    before = {path: path.read_bytes() for path in folder.glob("*/*")}
    for damaged in (b"", backup.read_bytes()[:-100]):
        assert restore(damaged, folder).returncode != 0
        assert {path: path.read_bytes() for path in folder.glob("*/*")} == before

    for _ in range(3):  # each keeps what it replaces
        assert restore(backup.read_bytes(), folder).returncode == 0
    assert len(list(folder.glob("replaced.*/appendonlydir"))) == 3
    with Service("--data-dir", data_dir, "--no-worker") as service:
        region = service.region("r")
        assert (region.frames(), region.counts(), region.json("forecast")["id"]) == saved
        assert saved[1]
        assert region.json("places/Weir") == {"name": "Weir", **place}
