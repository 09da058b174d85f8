"""The memory that a call needs at its peak, beyond its arguments.

Python traces every array of NumPy and Numba exactly, but not what LAPACK's wrappers or other
compiled code allocate. The resident size of the process shows that too, though only roughly.
"""

import ctypes
import threading
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

RESOLUTION = 2**19  # bytes; a smaller rise of the resident size is noise
PERIOD = 2e-4  # seconds between two looks at it


def peak_bytes(call: Callable[[], Any]) -> int:
    process = psutil.Process()
    is_over = threading.Event()
    _release_free_memory()
    start = highest = process.memory_info().rss

    def watch() -> None:
        nonlocal highest
        while not is_over.wait(PERIOD):
            highest = max(highest, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        traced = _traced_peak(call)
    finally:
        is_over.set()
        watcher.join()
    rise = max(highest, process.memory_info().rss) - start
    return int(rise) if rise > traced + RESOLUTION else traced


def _traced_peak(call: Callable[[], Any]) -> int:
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        call()
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()


def _release_free_memory() -> None:
    """glibc keeps freed memory resident, so its next use would not show."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
