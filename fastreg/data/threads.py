"""Run kernels side by side on a pool. Numba's own threading is unsafe after a fork."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from operator import iadd
from typing import Any, TypeVar

import numba

from . import workers

Result = TypeVar("Result")

WORTH_THREADS = 5e-5  # seconds of work; less is lost in the hand-off
SLICE = 0.25  # seconds that a kernel may run before Python looks for Ctrl-C

_serial = ContextVar("serial", default=False)


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def thread_count() -> int:
    """The tightest of Numba's limit, OMP_NUM_THREADS, and threadpoolctl's BLAS limit."""
    if _serial.get():
        return 1
    limits = [numba.config.NUMBA_NUM_THREADS, *(blas.num_threads for blas in _blas_libraries())]
    if (variable := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        limits.append(int(variable))
    return max(1, int(min(limits)))


@contextmanager
def serial() -> Iterator[None]:
    """Use one thread here, because the caller already runs several."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


def slices(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def each(
    task: Callable[[int, int], Result], count: int, seconds: float, multiple: int = 8
) -> Iterator[Result]:
    """Yield `task(start, stop)` for ranges that cover `count`, in order.

    `seconds` estimates the whole on one thread. The ranges depend on it and on the thread count,
    never on a clock, so a rerun gives the same bits.
    """
    if seconds < WORTH_THREADS or count <= multiple:
        yield task(0, count)
        return
    threads = min(thread_count(), 1 + int(seconds / WORTH_THREADS))
    pieces = threads * math.ceil(seconds / threads / SLICE)
    size = math.ceil(count / pieces / multiple) * multiple
    ranges = [(start, min(start + size, count)) for start in range(0, count, size)]
    for first in range(0, len(ranges), threads):
        own, *others = ranges[first : first + threads]
        results = [workers.start(task, *other) for other in others]
        yield task(*own)
        yield from (result() for result in results)


def total(
    task: Callable[[int, int], Result], count: int, seconds: float, multiple: int = 8
) -> Result:
    """The sum of what `each` yields."""
    return reduce(iadd, each(task, count, seconds, multiple))


def run(task: Callable[[int, int], None], count: int, seconds: float, multiple: int = 8) -> None:
    """As `each`, for tasks that write their own part of a result."""
    for _ in each(task, count, seconds, multiple):
        pass
