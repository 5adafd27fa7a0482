"""Checks the Compose files, as Compose reads them. It needs no Docker engine.

.venv/bin/python .ci/compose.py DOCKER_COMPOSE
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from raincast_service.settings import Settings

ROOT = Path(__file__).parents[1]
SECRETS = {"RAINCAST_WRITE_KEYS": "w", "RAINCAST_READ_KEYS": "r", "RAINCAST_REDIS_PASSWORD": "p"}
CPU = {"COMPOSE_FILE": "docker-compose.yml:docker/compose.cpu.yml"}
# Folders and files of the host, and where the containers find them.
MOUNTS = {
    "RAINCAST_ARCHIVE_DIR": "/archive",
    "RAINCAST_WEIGHTS_DIR": "/weights",
    "RAINCAST_NOTIFY_FILE": "/notify.yml",
}
# A setting that matches neither of these patterns must reach the API.
BOTH = re.compile(
    r"RAINCAST_(REDIS_URL|LOG_LEVEL|LEASE_SECONDS|(ARCHIVE|WEBHOOK|NOTIFY|PUBLIC|HEARTBEAT)_\w+)"
)
WORKER = re.compile(r"RAINCAST_(MODEL|MAX_MODELS|WEIGHTS_DIR|DEVICE)|OMP_NUM_THREADS")
UNUSED = {"RAINCAST_DATA_DIR"}  # for a Redis that `serve` starts itself


def compose(variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """`docker compose config`, with `variables` as the .env file."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("".join(f"{name}={value}\n" for name, value in variables.items()))
        file.flush()
        command = [sys.argv[1], "--env-file", file.name, "config", "--format", "json"]
        return subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)


def services(variables: dict[str, str]) -> dict:
    result = compose(SECRETS | variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def documented() -> set[str]:
    """The variables in the first column of the tables of settings."""
    pages = ((ROOT / "docs" / name).read_text() for name in ("operations.md", "notifications.md"))
    section = "".join(page.partition("## Environment")[2].partition("\n## ")[0] for page in pages)
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", section, re.MULTILINE))))


def check_secrets() -> None:
    for secret in SECRETS:
        result = compose({name: value for name, value in SECRETS.items() if name != secret})
        assert f"required variable {secret}" in result.stderr, secret


def check_defaults() -> None:
    gpu, cpu = services({}), services(CPU)
    assert gpu["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert gpu["worker"]["environment"]["RAINCAST_DEVICE"] == "cuda"
    assert "deploy" not in cpu["worker"] and cpu["worker"]["environment"]["RAINCAST_DEVICE"] == "cpu"
    for found, build in ((gpu, ""), (cpu, "cpu"), (services({"RAINCAST_TORCH_BUILD": "cu126"}), "cu126")):
        assert [found[name]["build"]["args"]["TORCH_BUILD"] for name in ("api", "worker")] == [build] * 2
        published = [(name, port["host_ip"]) for name in found for port in found[name].get("ports", [])]
        assert published == [("api", "127.0.0.1")], published
        assert found["api"]["environment"]["RAINCAST_REDIS_URL"] == "redis://:p@redis:6379"
        for name, service in found.items():
            assert {"max-size", "max-file"} <= service["logging"]["options"].keys(), name


def check_settings() -> None:
    undocumented = {f"RAINCAST_{field.upper()}" for field in Settings.model_fields} - documented()
    assert not undocumented, f"docs/operations.md lacks {undocumented}"
    values = {name: f"/{name.lower()}" for name in documented() - UNUSED}
    for found in (services(values), services(values | CPU)):
        for name, value in values.items():
            users = (
                ["api", "worker"] if BOTH.fullmatch(name) else ["worker" if WORKER.fullmatch(name) else "api"]
            )
            for user in users:
                passed = found[user]["environment"].get(name)
                assert passed == MOUNTS.get(name, value), f"Compose does not pass {name} to {user}"
                if name in MOUNTS:
                    assert (value, passed) in [
                        (one["source"], one["target"]) for one in found[user]["volumes"]
                    ]
        assert not any(name.endswith("_KEYS") for name in found["worker"]["environment"])


if __name__ == "__main__":
    check_secrets()
    check_defaults()
    check_settings()
