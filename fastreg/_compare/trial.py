"""A contestant's trial before the race: whether it can run, the effort it needs, and its error."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from numba.core.event import install_timer

from fastreg._compare.contestants import EXCUSES, Contestant, is_installed
from fastreg._compare.footprint import peak_bytes
from fastreg._compare.judge import Judge, coef_of
from fastreg._compare.task import Task
from fastreg._runtime import memory
from fastreg._types import Array

FLOPS = 5e10  # a second, to foresee what would take too long
TOLERANCES = [10.0**-digits for digits in range(2, 15)]


class SkipError(Exception):
    """Why a contestant has no time."""


@dataclass
class Trial:
    contestant: Contestant
    task: Task
    judge: Judge
    accuracy: float
    time_limit: float
    # What `run` finds. The first three are those of the latest attempt.
    effort: float | None = None
    error: float = 0.0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    changes_data: bool = False
    peak_bytes: int | None = None

    def run(self) -> "Trial":
        """It raises `SkipError`, or whatever the contestant does."""
        self._require_feasible()
        if self.contestant.effort == "passes":
            self._find_passes()
        elif self.contestant.effort == "tolerance":
            self._find_tolerance()
        else:
            self._attempt(None)
        if self.seconds <= self.time_limit:
            self.peak_bytes = peak_bytes(partial(self.call, self.own_task()))
        return self

    @property
    def call(self) -> Callable[[Task], Any]:
        """What is timed."""
        solve = self.contestant.solve
        at_effort = solve if (effort := self.effort) is None else lambda task: solve(task, effort)
        if self.task.job in ("fit", *self.contestant.at_once):
            return at_effort
        return partial(_in_a_loop, at_effort, self.time_limit)

    @property
    def is_correct(self) -> bool:
        return self.error <= self.accuracy

    def own_task(self) -> Task:
        """Only a trusted contestant sees the caller's data."""
        return self.task if self.contestant.is_trusted else self.task.copy()

    def _require_feasible(self) -> None:
        contestant, task = self.contestant, self.task
        if contestant.entry and not is_installed(contestant.entry):
            raise SkipError("is not installed")
        for feature in contestant.lacks:
            if feature in task.features:
                raise SkipError(EXCUSES[feature])
        n, p = task.X.shape[-2:]
        ridge_rows = p * p * ("l2" in task.features and "l1" in contestant.lacks)
        needed = contestant.copies * (task.X.size + ridge_rows) + 3 * p * p * contestant.gram
        needed += task.bytes / 8 * (not contestant.is_trusted)
        if not memory.fits(needed):
            raise SkipError(f"would need {8 * needed / 1e9:,.0f} GB of memory")
        side = p if contestant.gram else min(n, p)
        if (seconds := contestant.flops * (n + side) * p * side / FLOPS) > self.time_limit:
            raise SkipError(f"would take about {seconds:,.1f} s")

    def _attempt(self, effort: float | None) -> bool:
        """Solve once, and say whether the answer is right."""
        self.effort = effort
        task = self.own_task()
        compiling: list[float] = []
        start = time.perf_counter()
        with install_timer("numba:compiler_lock", compiling.append):
            answer = self.call(task)
        self.seconds = time.perf_counter() - start - sum(compiling)
        self.compile_seconds += sum(compiling)
        self.changes_data |= task is not self.task and not task.has_data_of(self.task)
        self.error = self.judge.error(answer)
        return self.is_correct

    def _find_passes(self) -> None:
        """About the fewest that reach the accuracy within the time limit."""
        failed, passes = 0, 1
        while not self._attempt(passes):
            if self.seconds > self.time_limit / 4:
                return
            failed, passes = passes, 2 * passes
        while passes - failed > max(passes // 4, 1):
            middle = (failed + passes) // 2
            failed, passes = (failed, middle) if self._attempt(middle) else (middle, passes)
        if self.effort != passes:
            self._attempt(passes)

    def _find_tolerance(self) -> None:
        """The loosest that reaches the accuracy. The first attempt also imports the library."""
        for tolerance in TOLERANCES:
            if self._attempt(tolerance):
                return
            if self.seconds > self.time_limit and tolerance < TOLERANCES[0]:
                return


def _in_a_loop(solve: Callable[[Task], Any], time_limit: float, task: Task) -> Array:
    """A fit at a time. It gives up once it is clear that they would exceed the limit."""
    parts = task.parts()
    coefs = [coef_of(solve(next(parts)))]  # this one may compile
    start = time.perf_counter()
    for part in parts:
        coefs.append(coef_of(solve(part)))
        spent = time.perf_counter() - start
        if spent > time_limit / 10 and (whole := spent * task.count / len(coefs)) > 2 * time_limit:
            raise SkipError(f"would take about {whole:,.0f} s")
    return task.joined(coefs)
