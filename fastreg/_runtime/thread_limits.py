"""How many threads fastreg may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral

import numba

from fastreg._runtime import blas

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
    limits = [_usable_cpus(), _numba_limit(), *blas.own_counts()]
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
    try:
        numba.threading_layer()
    except ValueError:
        return int(numba.config.NUMBA_NUM_THREADS)
    return int(numba.get_num_threads())


def capped_blas(one_thread: bool = False) -> blas.held_to:
    """A hold on BLAS for the length of a call: to one thread, or else to any `thread_limit`."""
    return blas.held_to(1 if one_thread else _chosen)
