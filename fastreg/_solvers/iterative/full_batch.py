"""Full-batch descent: the textbook iteration, or FISTA on scaled columns with a step that adapts.

The updates are in `_kernels/full_batch.py`. An iteration is one fused pass, or one product with the
Gram matrix. It runs only when asked for, as `"gd"`.
"""

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._kernels import full_batch as kernels
from fastreg._kernels.full_batch import CURRENT, TRIAL, Descent, Trace, WeightedRows
from fastreg._planning import costs
from fastreg._planning.planner import loops_in_a_kernel
from fastreg._planning.solver_settings import GradientDescent
from fastreg._planning.tolerances import DESCENT_TOL, OBJECTIVE_NOISE
from fastreg._solvers.iterative.driver import Iteration, Start
from fastreg._solvers.power_method import top_eigenvalue
from fastreg._solvers.problem import Problem
from fastreg._types import Array

POWER_STEPS = 30


class FullBatch(Iteration):
    default_tol = DESCENT_TOL
    default_max_iter = 100_000

    def __init__(self, start: Start) -> None:
        solver = start.options.solver
        settings = solver if isinstance(solver, GradientDescent) else GradientDescent()
        accelerated = settings.step is None
        super().__init__(start, centred=accelerated)
        self.subgradient = bool(settings.subgradient)
        self._unproven_step = settings.step  # a given step, until it is known to be stable
        if accelerated:
            scale = Point.of(self.inverse_curvature(), 0.0)
        else:
            scale = Point.of(np.ones(self.problem.data.p), self.problem.intercept)
        evaluation = self.evaluate(self.point).for_kernel()
        if not np.isfinite(evaluation).all():
            self.problem.data.require_finite()
        pace = np.zeros(1, kernels.PACE)[0]
        pace["step"] = settings.step or kernels.FIRST_STEP
        points = np.array([self.point.packed] * 3)
        evaluations = np.array([evaluation] * 3)
        self._state = Descent(
            points, evaluations, scale.packed, pace, accelerated, self.subgradient
        )
        self.point = Point(points[CURRENT])
        self._rows = self._rows_for_kernel()
        self._lowest = self.objective()

    def _rows_for_kernel(self) -> WeightedRows | None:
        """What the compiled loop reads, unless each pass is worth threads or workers."""
        problem = self.problem
        if problem.uses_gram:
            self.seconds = costs.step_on_gram(problem.data.p)
            return WeightedRows(problem.statistics.fused_operand(self.target, self.centre), 1, 1.0)
        if not loops_in_a_kernel(problem.profile):
            return None
        self.seconds = costs.KERNEL_STEP + problem.profile.pass_seconds
        return problem.data.fused_operand(self.target, self.centre)

    def evaluation(self) -> Evaluation:
        return Evaluation.from_kernel(self._state.evaluations[CURRENT])

    def advance(self, count: int, trace: Trace) -> None:
        if self._rows is None:
            super().advance(count, trace)
        else:
            kernels.descend(self._rows, self._state, self.penalty, count, trace)

    def step(self, count: int) -> None:
        state = self._state
        for _ in range(count):
            kernels.propose(state, self.penalty)
            state.evaluations[TRIAL] = self.evaluate(Point(state.points[TRIAL])).for_kernel()
            kernels.accept(state, self.penalty)

    def check_divergence(self, last: bool) -> None:
        """A stable step never raises the objective, except for the hovering of a subgradient."""
        if self._unproven_step is None:
            return
        objective = self.objective()
        if not objective <= self._lowest * (1 + OBJECTIVE_NOISE):
            curvature = raw_curvature(self.problem, self.penalty.l2)
            if self._unproven_step * curvature > 2 or not np.isfinite(objective):
                self.diverged(1 / curvature)
            self._unproven_step = None
        self._lowest = min(self._lowest, objective)


def raw_curvature(problem: Problem, l2: float) -> float:
    """The largest eigenvalue of the Hessian on X as given, beside any column of ones."""
    p = problem.data.p
    ridge = Point.of(problem.ridge(l2), 0.0).packed
    moving = Point.of(np.ones(p), problem.intercept).packed
    problem.data.statistics()  # reports a value that is not finite, or is out of range, as such

    def matmul(vector: Array) -> Array:
        product = problem.gram_matmul(np.zeros(p), Point(moving * vector)).packed
        return np.asarray(2 * moving * (product + ridge * vector))

    return top_eigenvalue(matmul, p + 1, POWER_STEPS)
