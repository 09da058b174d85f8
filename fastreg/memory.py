"""Refuse work that cannot fit in memory before it starts, and allocate for the kernels."""

import sys

import numpy as np

from . import cgroups
from ._types import Array

SCRATCH = 1 << 22  # float64 values that are taken to fit, without asking the system


def aligned(rows: int, length: int) -> Array:
    """Uninitialised rows of at least this length, each starting on a cache line of its own set."""
    stride = length + (8 - length) % 16
    flat = np.empty(rows * stride + 8)
    first = -flat.ctypes.data % 64 // 8
    return flat[first : first + rows * stride].reshape(rows, stride)


def available() -> float:
    """The bytes that this process can still take, within its address-space and container limits."""
    import psutil

    room = float(psutil.virtual_memory().available)
    if sys.platform == "linux":
        process = psutil.Process()
        used, (cap, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            room = min(room, cap - used.vms)
        room = min(room, cgroups.memory_left(used.rss - used.shared))
    return max(room, 0.0)


def fits(values: float) -> bool:
    """Whether this many float64 values fit."""
    return values <= SCRATCH or 8 * values <= available()


def require(values: float, what: str, way_out: str) -> None:
    if not fits(values):
        raise MemoryError(
            f"{what} needs {8 * values / 1e9:,.2f} GB of memory, "
            f"and {available() / 1e9:,.2f} GB is available. {way_out}"
        )
