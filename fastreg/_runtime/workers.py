"""Threads that take one job at a time.

To wake a sleeping thread takes as long as a mid-sized pass, so both sides spin briefly before they
sleep. The spinning is only a hint: queues carry the jobs and their results.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from fastreg._kernels.jit.signals import signal_and_wait

PATIENCE = 200  # microseconds of spinning
_idle: list["_Worker"] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # the child has none of the threads


class _Worker:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Any] = SimpleQueue()
        # The numbers of the latest jobs, each on a cache line of its own. Nobody reads `awaited`.
        self.posted, self.finished, self.awaited = np.zeros((3, 16), np.int64)
        self.count = 0
        threading.Thread(target=self._serve, name="fastreg", daemon=True).start()

    def _serve(self) -> None:
        while True:
            signal_and_wait(self.finished, self.posted, self._run(*self.jobs.get()), PATIENCE)

    def _run(self, number: int, task: Any, args: Any, reply: SimpleQueue[Any]) -> int:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = task(*args), None
        except BaseException as error:
            outcome = None, error
        _idle.append(self)
        reply.put(outcome)
        return number


def start(task: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    """Begin `task(*args)` on another thread. The function returned waits for its result."""
    try:
        worker = _idle.pop()
    except IndexError:
        try:
            worker = _Worker()
        except RuntimeError:  # the interpreter is exiting, or no thread can start
            return lambda: task(*args)
    reply: SimpleQueue[Any] = SimpleQueue()
    number = worker.count = worker.count + 1

    def result() -> Any:
        signal_and_wait(worker.awaited, worker.finished, number - 1, PATIENCE)
        value, error = reply.get()
        if error is not None:
            raise error
        return value

    worker.jobs.put((number, task, args, reply))
    worker.posted[0] = number
    return result
