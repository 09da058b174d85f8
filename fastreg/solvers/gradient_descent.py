"""Full-batch descent: the textbook iteration, or accelerated proximal descent on scaled columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._types import Array
from ..checks import optional_positive
from ..data.block import Block
from ..data.dense import READ
from ..data.threads import WORTH_THREADS
from ..kernels import descent
from ..kernels.descent import CURRENT, TRIAL, Descent, Trace
from ..kernels.gradient import Rows
from ..kernels.penalty import Penalty
from ..problem import Problem
from .iterative import Iteration, IterativeSolver, top_eigenvalue


@dataclass(frozen=True)
class GradientDescent(IterativeSolver):
    """Full-batch gradient descent, also named ``"gd"``.

    Parameters
    ----------
    step : float, optional
        Run plain ``coef -= step * gradient``. By default the columns are scaled, the step is
        found, and momentum is added.
    subgradient : bool, default False
        Add ``l1 * sign(coef)`` to the gradient in place of soft-thresholding. Needs a `step`.
    """

    step: float | None = None
    subgradient: bool = False

    name: ClassVar[str] = "gd"
    default_tol: ClassVar[float] = 1e-12
    default_max_iter: ClassVar[int] = 100_000

    def __post_init__(self) -> None:
        optional_positive(self.step, "step")
        if self.subgradient and self.step is None:
            raise ValueError("subgradient=True is a textbook form, and needs a step.")

    def begin(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> Iteration:
        return _Descent(problem, penalty, target, init, self)


class _Descent(Iteration):
    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, init: Array, solver: GradientDescent
    ) -> None:
        accelerated = solver.step is None
        super().__init__(problem, penalty, target, init, centred=accelerated)
        self.subgradient, self.given_step = bool(solver.subgradient), solver.step
        if accelerated:
            scale = np.append(inverse_curvature(problem, penalty, self.point), 0.0)
        else:
            scale = np.append(np.ones(self.data.p), float(problem.intercept))
        found = self.evaluate(self.point)
        if not np.isfinite(found).all():
            self.data.total(Block.require_finite)
        pace = np.array([solver.step or 0.5, 0.0])
        points, evaluations = np.tile(self.point, (3, 1)), np.tile(found, (3, 1))
        self.state = Descent(points, evaluations, scale, pace, accelerated, self.subgradient)
        self.point, self._evaluation = points[CURRENT], evaluations[CURRENT]
        self.operand, self.lowest = self._operand(), self.objective()

    def _operand(self) -> tuple[Rows, int, float] | None:
        """What the compiled loop reads, unless each pass is worth threads or workers."""
        data, block = self.data, self.data.block
        if data.has_gram and self.problem.prefers_gram(1):
            self.seconds = 3e-8 + READ * data.p**2
            return data.moments_operand(self.target, self.centre), 1, 1.0
        if block is None or data.pass_seconds > 4 * WORTH_THREADS:
            return None
        self.seconds = 1e-7 + data.pass_seconds
        return (
            block.X.operand(block.y(self.target), block.weights, self.centre),
            block.X.n,
            1 / data.weight,
        )

    def advance(self, count: int, trace: Trace) -> None:
        if self.operand is None:
            super().advance(count, trace)
        else:
            descent.descend(*self.operand, self.state, self.penalty, count, trace)

    def step(self, count: int) -> None:
        for _ in range(count):
            descent.propose(self.state, self.penalty)
            self.state.evaluations[TRIAL] = self.evaluate(self.state.points[TRIAL])
            descent.accept(self.state, self.penalty)

    def check(self, last: bool) -> None:
        """A stable step never raises the objective, except for the hovering of a subgradient."""
        objective = self.objective()
        if self.given_step and not objective <= self.lowest * (1 + 1e-6):
            curvature = raw_curvature(self.problem, self.penalty)
            if self.given_step * curvature > 2 or not np.isfinite(objective):
                self.diverged(1 / curvature)
            self.given_step = None  # it is stable, so there is nothing more to watch
        self.lowest = min(self.lowest, objective)


def inverse_curvature(problem: Problem, penalty: Penalty, point: Array) -> Array:
    """Each coefficient's scale for a step. Constant columns are settled here, in `point`."""
    sd = problem.centred().sd
    point[:-1] = np.where(sd > 0, point[:-1], np.clip(0.0, penalty.low, penalty.high))
    return np.divide(1.0, sd**2 + problem.ridge(penalty.l2), out=np.zeros(len(sd)), where=sd > 0)


def raw_curvature(problem: Problem, penalty: Penalty) -> float:
    """The largest eigenvalue of the Hessian on X as given, beside any column of ones."""
    data, ridge = problem.data, np.append(problem.ridge(penalty.l2), 0.0)
    moving, centre = np.append(np.ones(data.p), problem.intercept), np.zeros(data.p)
    data.statistics()  # a value that is not finite is reported as such

    def times(vector: Array) -> Array:
        return 2 * moving * (data.gram_times(centre, moving * vector) + ridge * vector)

    return top_eigenvalue(times, data.p + 1, 30)
