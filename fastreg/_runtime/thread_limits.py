"""How many threads fastreg may use."""

import os
import threading
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any

import numba

_chosen: int | None = None  # by `thread_limit`
_serial = ContextVar("serial", default=False)


class thread_limit:
    """Set the number of threads that fastreg uses, for good or within a ``with`` block.

    The number holds for the whole process, and overrides the limits that fastreg otherwise follows.
    While a call to fastreg runs, it also caps any BLAS that threadpoolctl can control.

    Parameters
    ----------
    n : int or None
        None returns to the default: the tightest of the container's CPU quota, the limits of BLAS
        and Numba, and ``OMP_NUM_THREADS``.

    Examples
    --------
    >>> with thread_limit(1):
    ...     thread_count()
    1
    """

    def __init__(self, n: int | None) -> None:
        global _chosen
        if n is not None and (not isinstance(n, Integral) or isinstance(n, bool) or n < 1):
            raise ValueError(f"thread_limit takes a whole number of at least 1, not {n!r}.")
        self._before = _chosen
        _chosen = None if n is None else int(n)

    def __enter__(self) -> "thread_limit":
        return self

    def __exit__(self, *error: object) -> None:
        global _chosen
        _chosen = self._before


def thread_count() -> int:
    """The number set by `thread_limit`, or else the tightest limit that the process is under."""
    if _serial.get():
        return 1
    if _chosen is not None:
        return _chosen
    limits = [_usable_cpus(), _numba_limit(), *(blas.num_threads for blas in _blas_libraries())]
    # OpenMP allows a count for each level of nesting, as in "4,2". Ours is the outermost.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal():
        limits.append(int(outermost))
    return max(1, int(min(limits)))


@contextmanager
def serial() -> Iterator[None]:
    """Use one thread here, because the caller already runs several."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


@cache
def _usable_cpus() -> int:
    """The processors that the affinity mask and a container's quota leave to this process."""
    try:
        from joblib import cpu_count
    except RuntimeError:  # joblib registers exit handlers, which an exiting interpreter refuses
        return 1
    return int(cpu_count())


def _numba_limit() -> int:
    # Asking for the count would start Numba's own threads, which are unsafe after a fork. They
    # already run if anyone has called `numba.set_num_threads`, and only then is a layer named.
    with suppress(ValueError):
        numba.threading_layer()
        return int(numba.get_num_threads())
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _blas_libraries() -> list[Any]:
    """The BLAS libraries that threadpoolctl can control. Apple's Accelerate is not one."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _BlasCap(ContextDecorator):
    """Holds BLAS to the count of `thread_limit` while any call runs, and then restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls = 0
        self.lowered: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self.lock:
            self.calls += 1
            for blas in _blas_libraries() if _chosen else []:
                if blas.num_threads > _chosen:
                    self.lowered.append((blas, blas.num_threads))
                    blas.set_num_threads(_chosen)

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.calls -= 1
            while self.calls == 0 and self.lowered:
                blas, count = self.lowered.pop()
                blas.set_num_threads(count)


capped_blas = _BlasCap()

if hasattr(os, "register_at_fork"):  # another thread may have held the lock
    os.register_at_fork(after_in_child=lambda: setattr(capped_blas, "lock", threading.Lock()))
