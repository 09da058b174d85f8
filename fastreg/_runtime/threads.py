"""Run kernels side by side on a pool. Numba's own threading is unsafe after a fork."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import starmap
from operator import iadd
from typing import TypeVar

import numpy as np

from fastreg._planning.costs import TIME_SLICE, WORTH_THREADS
from fastreg._runtime import memory, workers
from fastreg._runtime.contention import ledger
from fastreg._runtime.thread_limits import capped_blas, serial, thread_count
from fastreg._types import Range

Item = TypeVar("Item")
Result = TypeVar("Result")


def slices(start: int, stop: int, size: int) -> list[slice]:
    """Slices of this size, but for the last, that cover a range."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def for_workspaces(values: float) -> int:
    """The most threads to use if each allocates this many float64 values.

    The memory guards allow for two workspaces. Further ones must fit in `memory.SCRATCH` together,
    so that peak memory does not grow with the thread count.
    """
    return min(thread_count(), max(2, int(memory.SCRATCH / (values + 1))))


def each(
    task: Callable[[int, int], Result],
    count: int,
    seconds: float,
    multiple: int = 8,
    workspace: float = 0,
) -> Iterator[Result]:
    """Yield `task(start, stop)` for ranges that cover `count`, in order.

    `seconds` estimates the whole on one thread, and `workspace` the values that one task allocates.
    The ranges depend on them and on the thread count, never on a clock, so a rerun gives the same
    bits. Each range but the last is a `multiple` long.
    """
    if seconds < WORTH_THREADS or count <= multiple:
        yield task(0, count)
        return
    threads = min(for_workspaces(workspace), 1 + int(seconds / WORTH_THREADS))
    pieces = threads * math.ceil(seconds / threads / TIME_SLICE)
    size = math.ceil(count / pieces / multiple) * multiple
    ranges = [(start, min(start + size, count)) for start in range(0, count, size)]
    for first in range(0, len(ranges), threads):
        group = ranges[first : first + threads]
        if len(group) > 1 and ledger.allows(seconds):
            yield from _side_by_side(task, group)
        else:
            yield from starmap(task, group)


def _side_by_side(task: Callable[[int, int], Result], ranges: list[Range]) -> list[Result]:
    """Run the first range here and the others on workers, and note whether that saved time."""
    started = time.perf_counter()
    awaited = [workers.start(task, *other) for other in ranges[1:]]
    before = time.thread_time()
    own = task(*ranges[0])
    alone = len(ranges) * (time.thread_time() - before)
    results = [own, *(result() for result in awaited)]
    ledger.note(alone - (time.perf_counter() - started))
    return results


def mapped(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply a long function to the items side by side, each on a single thread."""
    if len(items) == 1:
        return [function(items[0])]

    @np.errstate(all="ignore")  # a worker does not inherit the caller's
    @serial()
    def some(start: int, stop: int) -> list[Result]:
        return [function(item) for item in items[start:stop]]

    with capped_blas(one_thread=True):
        return total(some, len(items), TIME_SLICE, multiple=1)


def total(
    task: Callable[[int, int], Result],
    count: int,
    seconds: float,
    multiple: int = 8,
    workspace: float = 0,
) -> Result:
    """The sum of what `each` yields."""
    return reduce(iadd, each(task, count, seconds, multiple, workspace))


def run(
    task: Callable[[int, int], None],
    count: int,
    seconds: float,
    multiple: int = 8,
    workspace: float = 0,
) -> None:
    """As `each`, for tasks that write their own part of a result."""
    for _ in each(task, count, seconds, multiple, workspace):
        pass
