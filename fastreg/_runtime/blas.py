"""Hold the BLAS libraries of the process to fewer threads for a while.

NumPy and SciPy each bring a BLAS, whose idle threads spin for many milliseconds. Beside them, the
other library and our own threads run up to ten times slower. So BLAS works on one thread wherever
more would gain little.
"""

import os
import threading
from functools import cache
from typing import Any

_lock = threading.Lock()
_holds: list[int] = []  # the count that each running call allows
_own_counts: list[int] = []  # of each library, while there is a hold


@cache
def libraries() -> list[Any]:
    """Those that threadpoolctl can control. Apple's Accelerate is not one."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def own_counts() -> list[int]:
    """The threads that each library would use without any hold."""
    with _lock:
        return _own_counts[:] if _holds else [library.num_threads for library in libraries()]


class held_to:
    """Within this block, no library uses more than `count` threads. None holds nothing."""

    def __init__(self, count: int | None) -> None:
        self._count = count

    def __enter__(self) -> None:
        if self._count:
            with _lock:
                if not _holds:
                    _own_counts[:] = [library.num_threads for library in libraries()]
                _holds.append(self._count)
                _apply()

    def __exit__(self, *error: object) -> None:
        if self._count:
            with _lock:
                if self._count in _holds:  # a fork forgets them
                    _holds.remove(self._count)
                    _apply()


def _apply() -> None:
    for library, own in zip(libraries(), _own_counts, strict=False):
        library.set_num_threads(min([own, *_holds]))


def _after_fork() -> None:
    """The child has none of the threads that held the lock or the libraries."""
    global _lock
    _lock = threading.Lock()
    if _holds:
        _holds.clear()
        _apply()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
