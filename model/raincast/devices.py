"""Which device a network runs on, and how to give it its work."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

WORKING_SHARE = 0.25  # of a GPU's free memory, that one chunk of work may take
ASSUMED_FREE_BYTES = 2**33  # until CUDA has started, since asking would start it


def choose_device(wanted: str | torch.device | None = None) -> torch.device:
    """CUDA where there is one, else the CPU. A device that is asked for by name must exist."""
    if wanted in (None, "auto"):
        wanted = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(wanted).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise ValueError(f"{str(wanted)!r} is not a device: use cpu, cuda or cuda:N")
    # With a driver that is too old, torch counts the cards but cannot use them.
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.is_available() * torch.cuda.device_count()):
        raise ValueError(
            f"device {wanted} was asked for, but there are {count} usable CUDA devices; {cuda_needs()}"
        )
    return torch.device(str(wanted))


def cuda_needs() -> str:
    """What the installed torch needs of a host, in words. From PyTorch's and NVIDIA's release notes."""
    build, version = f"torch {torch.__version__}", torch.version.cuda
    if version is None:
        return f"{build} is built for the CPU alone, so install a CUDA build or use cpu"
    needs = {
        "12": "NVIDIA driver 525 or later",
        "13": "NVIDIA driver 580 or later, and a card of the Turing generation or later",
    }
    return f"{build} needs {needs.get(version.partition('.')[0], f'an NVIDIA driver for CUDA {version}')}"


def chunk_size(device: torch.device, *, on_cpu: int, bytes_each: int) -> int:
    """How many items to work on at once. A CPU is quickest on what fits its cache, a GPU on few kernels."""
    if device.type == "cpu":
        return on_cpu
    free = ASSUMED_FREE_BYTES
    if torch.cuda.is_initialized():
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    return max(int(WORKING_SHARE * free) // bytes_each, on_cpu)


@lru_cache(maxsize=256)
def constant(values: tuple[float, ...], device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """A tensor that stays on its device, because each copy makes a GPU wait. It must not be changed."""
    with torch.inference_mode(False):  # training may use the same one
        return torch.tensor(values, dtype=dtype, device=device)


def large_empty(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """torch.empty. On a CPU numpy provides the memory: it asks for huge pages, which fill far quicker."""
    return (
        torch.from_numpy(np.empty(shape, np.float32))
        if device.type == "cpu"
        else torch.empty(shape, device=device)
    )


def trains_in_bfloat16(device: torch.device) -> bool:
    """True where mixed precision is quicker than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return prefers_bfloat16(device)


def prefers_bfloat16(device: torch.device) -> bool:
    """True on a CPU with bfloat16 instructions, where convolutions take about half the time."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
