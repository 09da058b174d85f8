"""The one loop that gives iterative solvers their stopping rule, history, progress and Ctrl-C."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NoReturn

import numpy as np

from .. import memory
from .._types import Array
from ..data.block import Block, Models
from ..data.threads import SLICE
from ..errors import DivergenceError
from ..kernels import descent
from ..kernels.descent import Trace
from ..kernels.penalty import Penalty, penalty_value
from ..problem import Controls, Problem, Solution
from ..progress import Progress
from .base import Solver
from .optimality import Optimality


class Iteration(ABC):
    """One target on its way to the optimum.

    `point` holds the coefficients, then the offset of the model on `X - centre`.
    """

    point: Array
    seconds: float  # for one iteration, roughly
    subgradient = False

    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, init: Array, centred: bool
    ) -> None:
        self.problem, self.data, self.penalty, self.target = problem, problem.data, penalty, target
        self.centre = problem.centred().centre if centred else np.zeros(self.data.p)
        offset = problem.centred().y_centre[target] if centred else init[-1] * problem.intercept
        self.point = np.append(np.clip(init[:-1], penalty.low, penalty.high), offset)
        self.seconds = self.data.pass_seconds + 2e-5
        self._evaluation: Array | None = None

    @abstractmethod
    def step(self, count: int) -> None:
        """Run `count` iterations."""

    def evaluate(self, point: Array) -> Array:
        if self.data.has_gram and self.problem.prefers_gram(1):
            return self.data.evaluate_on_moments(self.target, self.centre, point)
        return self.data.evaluate(self.target, self.centre, point)

    def evaluation(self) -> Array:
        """The correlations, mean residual and loss at `point`."""
        if self._evaluation is None:
            self._evaluation = self.evaluate(self.point)
        return self._evaluation

    def objective(self) -> float:
        return float(self.evaluation()[-1]) + penalty_value(self.penalty, self.point)

    def advance(self, count: int, trace: Trace) -> None:
        """Run `count` iterations, and record each in `trace` if it has rows."""
        for row in range(len(trace.loss)):
            descent.record(
                trace, row, self.penalty, self.point, self.evaluation(), self.subgradient
            )
            self.step(1)
        if len(trace.loss) == 0:
            self.step(count)

    def check(self, last: bool) -> None:  # noqa: B027
        """Raise if the iterations are diverging."""

    def confirm(self) -> bool:
        """Before stopping, replace any evaluation that has drifted; say whether that happened."""
        return False

    def diverged(self, safe: float) -> NoReturn:
        self.data.total(Block.require_finite)
        safe = float(f"{safe:.2g}")
        raise DivergenceError(
            f"The iterations diverge because the step is too long. Use step={safe:g}, "
            "or step=None to have it chosen.",
            safe,
        )


class IterativeSolver(Solver):
    default_tol: ClassVar[float]
    default_max_iter: ClassVar[int]

    @abstractmethod
    def begin(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> Iteration: ...

    def wants_gram(self, problem: Problem, iterations: int) -> bool:
        return problem.prefers_gram(iterations)

    def solve(self, problem: Problem, l1: float, l2: float, controls: Controls) -> Solution:
        limit = self.default_max_iter if controls.max_iter is None else controls.max_iter
        if controls.tol == 0:
            _require_room(controls, limit * problem.data.k, problem.data.p)
        if self.wants_gram(
            problem, (limit if controls.tol == 0 else min(limit, 100)) * problem.data.k
        ):
            problem.centred(gram=True)
        penalty, parts = problem.penalty(l1, l2), []
        for target in range(problem.data.k):
            init = np.zeros(problem.data.p + 1) if controls.init is None else controls.init[target]
            parts.append(self._run(self.begin(problem, penalty, target, init), controls, limit))
        return Solution.stack(parts)

    def optimality(self, run: Iteration, tol: float | None) -> Optimality:
        return Optimality(
            run.problem, run.penalty, run.target, tol or self.default_tol, gram=tol != 0
        )

    def _run(self, run: Iteration, controls: Controls, limit: int) -> Solution:
        fixed, traces, done = controls.tol == 0, [_new_trace(controls, 0, run.data.p)], 0
        # A fixed number of iterations is judged only if that costs no further pass.
        judge = None if fixed and run.data.known is None else self.optimality(run, controls.tol)
        with Progress(self.name, limit if fixed else None) as progress:
            while done < limit and (fixed or not _measure(run, judge)[0]):
                # Looking costs about 30 microseconds, so cheap iterations are run in groups.
                count = limit if fixed else max(done // 8, min(int(3e-5 / run.seconds), done), 1)
                count = min(count, limit - done, max(int(SLICE / run.seconds), 1))
                _require_room(controls, 2 * (done + count) * (not fixed), run.data.p)
                traces.append(_new_trace(controls, count, run.data.p))
                run.advance(count, traces[-1])

                done += count
                run.check(last=done == limit)
                progress.advance(count)
        solution = self._result(run, done, *_measure(run, judge))
        if controls.history:
            solution.history = [
                traces[1]
                if len(traces) == 2
                else Trace(*map(np.concatenate, zip(*traces, strict=True)))
            ]
        if not (fixed or solution.converged[0]):
            solution.advice = (
                f'solver="{self.name}" stopped short of the optimum after {done:,} iterations. '
                'Raise max_iter, or use solver="auto".'
            )
        return solution

    def _result(self, run: Iteration, done: int, converged: bool, gap: float) -> Solution:
        coef, offset = run.point[None, :-1].copy(), run.point[-1:]
        if run.data.has_gram:  # a loss from the moments may have cancelled
            loss = run.data.losses(Models(coef, offset, run.centre, np.array([run.target])))
        else:
            loss = run.evaluation()[-1:].copy()
        intercept = offset - (coef * run.centre).sum()
        return Solution(
            self.name,
            coef,
            intercept,
            loss,
            np.array([done]),
            np.array([converged]),
            np.array([gap]),
        )


def _measure(run: Iteration, judge: Optimality | None) -> tuple[bool, float]:
    if judge is None:
        return False, np.nan
    found = run.evaluation()
    mean = found[-2] * run.problem.intercept
    correlation = found[:-2] - (judge.centred.centre - run.centre) * mean
    met, gap = judge.measure(run.point[:-1], correlation, found[-1], mean**2)
    return _measure(run, judge) if met and run.confirm() else (met, gap)


def _new_trace(controls: Controls, count: int, p: int) -> Trace:
    rows, full_rows = count * bool(controls.history), count * (controls.history is True)
    return Trace(np.empty(rows), np.empty(rows), np.empty((full_rows, p)), np.empty((full_rows, p)))


def _require_room(controls: Controls, iterations: int, p: int) -> None:
    if controls.history:
        values = 4 * iterations * (1 + p * (controls.history is True))
        memory.require(values, "The history", 'Use history="loss", or a smaller max_iter.')


def top_eigenvalue(times: Callable[[Array], Array], size: int, rounds: int) -> float:
    """The largest eigenvalue of a semi-definite operator, from below, by the power method."""
    vector, value = np.random.default_rng(0).standard_normal(size) + 0.5, 0.0
    for _ in range(rounds):
        vector = times(vector / (np.sqrt((vector**2).sum()) or 1.0))
        value = float(np.sqrt((vector**2).sum()))
    return value
