"""How the allocator treats the memory that each job, or each training update, frees."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8
KEPT_BYTES, LARGEST_BLOCK = 256 * 2**20, 32 * 2**20


def keep_freed_memory() -> None:
    """Make glibc keep freed memory. If the kernel gets it back, the next job is slowed by page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)  # the threshold does not hold for the arenas of other threads
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK)
