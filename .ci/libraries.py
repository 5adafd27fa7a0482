"""Checks that the image has each shared library that the wheels link to.

    python3 .ci/libraries.py DOCKERFILE VENV

Run it on Debian, where dpkg knows which files a package has.
"""

import re
import subprocess
import sys
from pathlib import Path

# Packages that apt itself needs, and that every Debian image therefore has.
BASE_PACKAGES = ["libc6", "libgcc-s1", "libstdc++6", "zlib1g"]
DRIVER = {"libcuda.so.1"}  # the NVIDIA Container Toolkit mounts it from the host
OPTIONAL = {"libnccl_ep.so.0"}  # for an extension that torch loads only when asked, and raincast never asks


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def in_image(dockerfile: Path) -> set[str]:
    """The names of the files that the base image and the Dockerfile's `apt-get install` bring."""
    words = " ".join(re.findall(r"apt-get install([^&\n]*)", dockerfile.read_text().replace("\\\n", " ")))
    packages = [word for word in words.split() if not word.startswith("-")]
    return {Path(line).name for line in output("dpkg", "--listfiles", *BASE_PACKAGES, *packages).splitlines()}


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def linked(venv: Path) -> dict[str, Path]:
    """Each library that no wheel brings, with a file that needs it."""
    files = [path for path in venv.glob("lib/*/site-packages/**/*.so*") if path.is_file() and is_elf(path)]
    # NVIDIA's wheels hold optional plug-ins, for InfiniBand say. Their files count once something needs them.
    waiting = [path for path in files if "nvidia" not in path.relative_to(venv).parts]
    if not waiting:
        sys.exit(f"found no shared library in {venv}")
    seen, outside = set(), {}
    while waiting:
        file = waiting.pop()
        for name in set(re.findall(r"\(NEEDED\).*\[(.+)\]", output("readelf", "--dynamic", file))) - seen:
            seen.add(name)
            if bundled := [path for path in files if path.name == name]:
                waiting += bundled
            else:
                outside[name] = file
    return outside


if __name__ == "__main__":
    dockerfile, venv = map(Path, sys.argv[1:])
    needed = linked(venv)
    if missing := sorted(needed.keys() - in_image(dockerfile) - DRIVER - OPTIONAL):
        sys.exit("\n".join(f"The image lacks {name}, which {needed[name].name} needs." for name in missing))
    print("The image has", ", ".join(sorted(needed.keys() - DRIVER - OPTIONAL)))
