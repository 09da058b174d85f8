"""The one loop that gives iterative solvers their stopping rule, history, progress and Ctrl-C."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NoReturn

import numpy as np

from fastreg._data.evaluation import Evaluation, Models, Point
from fastreg._errors import DivergenceError
from fastreg._kernels import full_batch
from fastreg._kernels.full_batch import Trace
from fastreg._kernels.optimality import steps_between_tests
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._planning import costs
from fastreg._planning.planner import bounds_by_curvature
from fastreg._planning.routes import FAMILY, Route
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._solvers.iterative.stopping import StoppingRule
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array, dot, reciprocal


@dataclass(frozen=True)
class Start:
    """What an iteration begins from."""

    route: Route
    problem: Problem
    penalty: Penalty
    target: int
    options: SolverOptions


class Iteration(ABC):
    """One target on its way to the optimum. `point` is the current model, on `X - centre`."""

    default_tol: ClassVar[float]
    default_max_iter: ClassVar[int]
    subgradient = False  # whether the recorded gradient includes that of the L1 penalty

    def __init__(self, start: Start, centred: bool) -> None:
        """If not `centred`, it works on X as given, and the intercept steps like a coefficient."""
        self.problem = problem = start.problem
        self.penalty = penalty = start.penalty
        self.target = start.target
        self.is_centred = centred
        p = problem.data.p
        init = start.options.init[start.target] if start.options.init else Point(np.zeros(p + 1))
        self.centre = problem.centred.centre if centred else np.zeros(p)
        offset = (
            problem.centred.y_centre[start.target] if centred else init.offset * problem.intercept
        )
        self.point = Point.of(np.clip(init.coef, penalty.low, penalty.high), offset)
        self.seconds = problem.profile.pass_seconds + costs.PYTHON_STEP  # for one iteration
        self._evaluation: Evaluation | None = None

    @abstractmethod
    def step(self, count: int) -> None:
        """Run `count` iterations."""

    def evaluate(self, point: Point) -> Evaluation:
        return self.problem.evaluate(self.target, self.centre, point)

    def evaluation(self) -> Evaluation:
        """That of the current point. A step that moves the point must set or clear it."""
        if self._evaluation is None:
            self._evaluation = self.evaluate(self.point)
        return self._evaluation

    def _note_evaluation_at_zero(self) -> None:
        """A centred start from zero needs no pass, because the moments are its evaluation."""
        if not self.point.coef.any():
            centred = self.problem.centred
            self._evaluation = Evaluation(
                centred.xy[self.target].copy(), 0.0, centred.yy[self.target]
            )

    def inverse_curvature(self) -> Array:
        """Each coefficient's scale for a step. Constant columns get none, and are settled here."""
        sd = self.problem.centred.sd
        penalty = self.penalty
        self.point.coef[sd == 0] = np.clip(0.0, penalty.low, penalty.high)[sd == 0]
        curvature = sd**2 + self.problem.ridge(penalty.l2)
        return reciprocal(curvature, where=sd > 0)

    def objective(self) -> float:
        return float(self.evaluation().loss) + penalty_value(self.penalty, self.point.coef)

    def advance(self, count: int, trace: Trace) -> None:
        """Run `count` iterations, and record each in `trace` if it has rows."""
        if len(trace.loss) == 0:
            self.step(count)
        for row in range(len(trace.loss)):
            evaluation = self.evaluation().for_kernel()
            full_batch.record(
                trace, row, self.penalty, self.point.packed, evaluation, self.subgradient
            )
            self.step(1)

    def check_divergence(self, last: bool) -> None:  # noqa: B027
        """Raise if the iterations are diverging. `last` says that no more will follow."""

    def refresh(self) -> bool:
        """Before stopping, replace any evaluation that has drifted; say whether that happened."""
        return False

    def diverged(self, safe_step: float) -> NoReturn:
        self.problem.data.require_finite()  # a NaN in the data looks the same
        raise DivergenceError.of_step(safe_step)


def iterate(
    method: type[Iteration],
    route: Route,
    problem: Problem,
    penalties: tuple[float, float],
    options: SolverOptions,
) -> Solution:
    """Run a method on each target in turn."""
    limit = method.default_max_iter if options.max_iter is None else options.max_iter
    if options.tol == 0:
        _require_room(options, limit * problem.data.k, problem.data.p)
    penalty = problem.penalty(*penalties)
    starts = (Start(route, problem, penalty, target, options) for target in range(problem.data.k))
    return Solution.stack([_run(method(start), start, limit) for start in starts])  # type: ignore[call-arg]


def _run(run: Iteration, start: Start, limit: int) -> Solution:
    options = start.options
    p = start.problem.data.p
    fixed = options.tol == 0
    rule = _stopping_rule(run, options.tol)
    steps_per_test = int(costs.STOPPING_TEST / run.seconds)
    traces = []
    done = 0
    with Progress(FAMILY[start.route], limit if fixed else None) as progress:
        while done < limit and (fixed or not _judge(run, rule)[0]):
            count = min(limit - done, limit if fixed else steps_between_tests(done, steps_per_test))
            count = min(count, max(int(costs.TIME_SLICE / run.seconds), 1))
            if not fixed:  # the pieces of the history are copied once, to join them
                _require_room(options, 2 * (done + count), p)
            traces.append(new_trace(options, count, p))
            run.advance(count, traces[-1])
            done += count
            run.check_divergence(last=done == limit)
            progress.advance(count)
    converged, gap = _judge(run, rule)
    stopped = Status.UNJUDGED if fixed else Status.OUT_OF_ITERATIONS
    solution = _result(run, done, Status.CONVERGED if converged else stopped, gap)
    if options.history:
        solution.history = [joined_trace(traces or [new_trace(options, 0, p)])]
    return solution


def _stopping_rule(run: Iteration, tol: float | None) -> StoppingRule | None:
    """A fixed number of iterations is judged only if it needed the moments anyway."""
    problem = run.problem
    if tol == 0 and not (run.is_centred or problem.uses_gram or problem.standardize):
        return None
    by_curvature = bounds_by_curvature(problem.profile, stops_by_tol=tol != 0)
    return StoppingRule(problem, run.penalty, run.target, tol or run.default_tol, by_curvature)


def _judge(run: Iteration, rule: StoppingRule | None) -> tuple[bool, float]:
    """Whether the current point has converged, and a bound on its excess objective or NaN."""
    if rule is None:
        return False, np.nan
    state = run.evaluation()
    # The best intercept is ours plus the mean residual, and would lower the loss by its square.
    intercept_error = state.mean_residual if run.problem.intercept else 0.0
    correlation = state.correlation - (rule.centre - run.centre) * intercept_error
    converged, gap = rule.check(run.point.coef, correlation, state.loss, intercept_error**2)
    return _judge(run, rule) if converged and run.refresh() else (converged, gap)


def _result(run: Iteration, done: int, status: Status, gap: float) -> Solution:
    coef = run.point.coef[None].copy()
    offset = np.array([run.point.offset])
    if run.problem.uses_gram:  # a loss from the moments may have cancelled
        loss = run.problem.losses(Models(coef, offset, run.centre, np.array([run.target])))
    else:
        loss = np.array([run.evaluation().loss])
    intercept = offset - dot(coef[0], run.centre)
    return Solution(
        coef, intercept, loss, np.array([done]), np.array([status.value]), np.array([gap])
    )


def new_trace(options: SolverOptions, count: int, p: int) -> Trace:
    rows = count if options.history else 0
    vectors = (count, p) if options.history is True else (0, 0)
    return Trace(np.empty(rows), np.empty(rows), np.empty(vectors), np.empty(vectors))


def joined_trace(traces: list[Trace]) -> Trace:
    return traces[0] if len(traces) == 1 else Trace(*map(np.concatenate, zip(*traces, strict=True)))


def _require_room(options: SolverOptions, iterations: int, p: int) -> None:
    if options.history:
        values = 4 * iterations * (1 + p * (options.history is True))
        memory.require(values, "The history", 'Use history="loss", or a smaller max_iter.')
