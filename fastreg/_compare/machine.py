"""This machine: what it is, the most that it can do, and whether other programs are using it."""

import os
import platform
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
import psutil
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from fastreg._compare.task import Task
from fastreg._compare.timing import turn
from fastreg._kernels import peak
from fastreg._runtime import threads
from fastreg._runtime.thread_limits import thread_count

# The bytes that measure the bandwidth: from within the first cache to well past the last.
LEAST_READ, MOST_READ = 2**14, 2**28
PROBE_BYTES = 2**27  # that a thread reads in one call, and
PROBE_STEPS = 10**6  # the steps of arithmetic; each takes a millisecond or two
PROBE_SECONDS = 0.03
BUSY = 0.25  # of a core: other programs may take this much of those that a race needs


def description() -> str:
    """One line on the processor, the BLAS and the threads."""
    found = (info for info in threadpool_info() if info["user_api"] == "blas")
    blas = {f"{info['internal_api']} {info.get('architecture', '')}".strip() for info in found}
    return (
        f"{platform.system()} {platform.machine()}, {get_host_cpu_name()}, {os.cpu_count()} CPUs; "
        f"BLAS: {', '.join(sorted(blas)) or 'unknown'}; {thread_count()} threads; "
        f"NumPy {np.__version__}, Numba {numba.__version__}"
    )


def versions(libraries: set[str | None]) -> dict[str, str]:
    """Those of Python, of what fastreg runs on, and of any of these libraries that are loaded."""
    names = sorted({"fastreg", "numba", "numpy", "scipy"} | {name for name in libraries if name})
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
    return {"python": platform.python_version()} | {k: str(v) for k, v in found.items() if v}


class Limits(NamedTuple):
    """The best rates of all the threads together."""

    bytes_per_second: float
    flops_per_second: float  # in float64

    @staticmethod
    def measure(size: int) -> "Limits":
        """The bandwidth is for data of this many bytes, which may lie in a cache."""
        count = thread_count()
        each = np.clip(size, LEAST_READ * count, MOST_READ) // count // 8
        values = np.ones((count, each // peak.READ_STRIDE * peak.READ_STRIDE))
        repeats = max(PROBE_BYTES // values[0].nbytes, 1)
        reading = _best_time(lambda thread: peak.read(values[thread], repeats), count)
        arithmetic = _best_time(lambda thread: peak.multiply_add(PROBE_STEPS, 0.5), count)
        flops = count * PROBE_STEPS * peak.FLOPS_OF_A_STEP
        return Limits(repeats * values.nbytes / reading, flops / arithmetic)

    def least_seconds(self, task: Task) -> float:
        """To read X once, or to do the job's arithmetic, whichever takes longer.

        Every answer costs a product with X. Dense least squares also costs its normal equations,
        which may be formed in float32, at twice the rate.
        """
        flops = 2.0 * task.X.size * (1 if task.job == "stack" else task.count)
        if not task.features & {"sparse", "l1"}:
            flops += task.X.size * min(task.X.shape[-2:])
        return max(task.bytes / self.bytes_per_second, flops / (2 * self.flops_per_second))


def _best_time(work: Callable[[int], float], count: int) -> float:
    on_every_thread = partial(threads.mapped, work, range(count))
    on_every_thread()  # this may compile
    return min(turn(on_every_thread, PROBE_SECONDS))


class LoadMeter:
    """Measures what other programs take of this process's processors, from now on."""

    def __init__(self) -> None:
        process = psutil.Process()
        has_affinity = hasattr(process, "cpu_affinity")  # macOS has none
        self._cpus = process.cpu_affinity() if has_affinity else range(psutil.cpu_count())
        self._started = time.perf_counter()
        self._others = self._seconds_of_others()

    def _seconds_of_others(self) -> float:
        times = psutil.cpu_times(percpu=True)
        fields = "user", "nice", "system", "steal"
        ours = (times[cpu] for cpu in self._cpus if cpu < len(times))
        busy = sum(getattr(cpu, field, 0.0) for cpu in ours for field in fields)
        return float(busy) - time.process_time()

    def is_busy(self) -> bool:
        """Whether they have left fewer processors free than there are threads."""
        taken = self._seconds_of_others() - self._others
        # The system counts in ticks of 10 ms, which would blur a very short race.
        load = taken / max(time.perf_counter() - self._started, 0.2)
        return load > max(len(self._cpus) - thread_count(), 0) + BUSY
