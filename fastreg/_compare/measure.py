"""Time one contestant on one task, and check its answer."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba.core.event import install_timer

from fastreg._api.fit import fit
from fastreg._api.gradient import loss_and_gradient
from fastreg._compare.contestants import Contestant, Task
from fastreg._errors import ConvergenceWarning
from fastreg._runtime import memory
from fastreg._types import Array

PAUSE = 0.15  # seconds; OpenBLAS's threads spin after a call, and would slow the next contestant
FLOPS = 5e10  # a second, to foresee what would take too long


class SkipError(Exception):
    """Why a contestant has no time."""


class Judge:
    """Compares coefficients with an accurate answer."""

    def __init__(self, task: Task) -> None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.best = fit(task.X, task.y, l1=task.l1, l2=task.l2, intercept=False, tol=1e-14)
        self.task, self.unique = task, task.l2 > 0 or self.best.rank == task.X.shape[1]
        self.optimum = self._objective(self.best.coef)

    def _objective(self, coef: Array) -> float:
        task = self.task
        return float(
            loss_and_gradient(task.X, task.y, coef, l2=task.l2)[0] + task.l1 * np.abs(coef).sum()
        )

    def error(self, answer: Any) -> float:
        """Relative, in the coefficients; or in the fitted values if those may not be unique."""
        coef, best = np.asarray(getattr(answer, "coef", answer), float), self.best.coef
        if coef.shape != best.shape:
            raise SkipError(f"returned shape {coef.shape}, not {best.shape}")
        if not np.isfinite(coef).all():
            return np.inf
        if self.unique:
            return float(np.linalg.norm(coef - best) / (np.linalg.norm(best) or 1.0))
        # The objective exceeds its optimum by at least the squared change of the fitted values.
        zero, task = np.zeros(len(self.task.y)), self.task
        moved, size = (loss_and_gradient(task.X, zero, values)[0] for values in (coef - best, best))
        excess = self._objective(coef) - self.optimum * (1 + 1e-14) if task.l1 else 0.0
        return float(np.sqrt(max(moved, excess) / (size or 1.0)))


def _timed(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the seconds it took to run, and those it spent compiling or loading kernels."""
    compiling: list[float] = []
    start = time.perf_counter()
    with install_timer("numba:compiler_lock", compiling.append):
        result = call()
    return result, time.perf_counter() - start - sum(compiling), sum(compiling)


def _samples(call: Callable[[], Any], seconds: float) -> Array:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if times[-1] > 0.5:
            break
    return np.array(times)


def _require_feasible(contestant: Contestant, task: Task, limit: float) -> None:
    (n, p), values = task.X.shape, task.X.size
    if task.l1 and not contestant.handles_l1:
        raise SkipError("has no l1 penalty")
    if task.sparse and not contestant.handles_sparse:
        raise SkipError("takes no sparse data")
    needed = contestant.copies * (values + p * p * (task.l2 > 0 and not contestant.handles_l1))
    if not memory.fits(needed := needed + 3 * p * p * contestant.gram):
        raise SkipError(f"would need {8 * needed / 1e9:,.0f} GB of memory")
    side = p if contestant.gram else min(n, p)
    if (seconds := contestant.flops * (n + side) * p * side / FLOPS) > limit:
        raise SkipError(f"would take about {seconds:,.1f} s")


def _passes_needed(
    contestant: Contestant, task: Task, judge: Judge, accuracy: float, limit: float
) -> tuple[int, float]:
    """About the fewest iterations that reach `accuracy` within `limit`, and the time compiling."""
    failed, passes, compiling = 0, 1, 0.0
    while True:
        answer, seconds, spent = _timed(partial(contestant.solve, task, passes))
        compiling += spent
        if judge.error(answer) <= accuracy:
            break
        if seconds > limit / 4:
            return passes, compiling
        failed, passes = passes, 2 * passes
    while passes - failed > max(passes // 4, 1):
        middle = (failed + passes) // 2
        failed, passes = (
            (failed, middle)
            if judge.error(contestant.solve(task, middle)) <= accuracy
            else (middle, passes)
        )
    return passes, compiling


def measure(
    contestant: Contestant, task: Task, judge: Judge, accuracy: float, limit: float
) -> dict[str, Any]:
    """The fields of a record that come from running; just a note if the contestant cannot."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _measure(contestant, task, judge, accuracy, limit)
    except SkipError as reason:
        return {"note": f"skipped: {reason}"}
    except Exception as error:  # one contestant's failure should not end the race
        return {"note": f"failed: {type(error).__name__}: {error}"}


def _measure(
    contestant: Contestant, task: Task, judge: Judge, accuracy: float, limit: float
) -> dict[str, Any]:
    _require_feasible(contestant, task, limit)
    time.sleep(PAUSE)
    call, passes, compiling = partial(contestant.solve, task), None, 0.0
    if contestant.iterative:
        passes, compiling = _passes_needed(contestant, task, judge, accuracy, limit)
        call = partial(contestant.solve, task, passes)
    answer, first, spent = _timed(call)
    times = np.array([first]) if first > limit else _samples(call, 0.1)
    low, seconds, high = np.quantile(times, [0.25, 0.5, 0.75]).tolist()
    error = judge.error(answer)
    return {
        "seconds": seconds,
        "spread": (high - low) / seconds,
        "error": error,
        "correct": error <= accuracy,
        "passes": passes,
        "seconds_per_pass": passes and seconds / passes,
        "compile_seconds": compiling + spent,
        "note": "" if error <= accuracy else "WRONG" if passes is None else "WRONG: out of time",
    }
