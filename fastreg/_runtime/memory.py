"""Refuse work that cannot fit in memory before it starts."""

import sys

from fastreg._runtime import cgroups

SCRATCH = 1 << 22  # float64 values that are taken to fit, without asking the system
CHUNK_VALUES = 1 << 20  # of X, that are converted or copied at a time


def available() -> float:
    """The bytes that this process can still take, within its address-space and container limits."""
    import psutil

    room = float(psutil.virtual_memory().available)
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        (cap, _) = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            room = min(room, cap - used.vms)
        room = min(room, cgroups.memory_left(used.rss - used.shared))
    return max(room, 0.0)


def fits(values: float) -> bool:
    """Whether this many float64 values fit. Asking takes a millisecond, so 128 MB always do."""
    return values <= 4 * SCRATCH or 8 * values <= available()


def require(values: float, what: str, way_out: str) -> None:
    """Raise a `MemoryError` unless this many float64 values fit."""
    if values > SCRATCH and 8 * values > available():
        raise MemoryError(
            f"{what} needs {8 * values / 1e9:,.2f} GB of memory, "
            f"and {available() / 1e9:,.2f} GB is available. {way_out}"
        )
