"""The lasso on a Gram matrix that is summed in float32, corrected by passes in float64.

This is a proximal Newton method with an approximate Hessian H. With c the true correlations at the
present coefficients, the next ones solve the lasso whose moments are

    gram = H        xy = c + H @ coef

Its fixed point is the true optimum, and each step leaves a share of the error that is about that of
H times the condition number of the support. H costs half as much as the exact Gram matrix, so this
runs for one fit on tall data with many columns. It declines if the support is ill-conditioned.
"""

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._kernels import optimality
from fastreg._kernels.active_set import OPTIMAL, REPORT, Limits
from fastreg._planning import tolerances
from fastreg._planning.tolerances import FLOAT32_GRAM_ERROR
from fastreg._solvers.direct.refinement import relative_size, repeat_until_settled
from fastreg._solvers.direct.rough_cholesky import rough_moments
from fastreg._solvers.lasso.gram_active_set import MAX_ITER, Batch, GramActiveSet
from fastreg._solvers.problem import Centred, Problem
from fastreg._solvers.solution import Solution
from fastreg._types import dot, row_dots


def solve_on_rough_gram(problem: Problem, l1: float, l2: float) -> Solution | None:
    centred = rough_moments(problem, np.float32)
    if centred is None:
        return None
    parts = []
    for target in range(problem.data.k):
        run = _Run(problem, centred, target, l1, l2)
        error = run.solve_on_moments()
        goal = tolerances.TWELVE_DIGITS
        if not (error < tolerances.QUICKLY_REFINABLE_ERROR):
            return None
        if not repeat_until_settled(run.step, error, goal, tolerances.TEN_DIGITS):
            return None
        parts.append(run.result())
    return Solution.stack(parts)


class _Run:
    def __init__(self, problem: Problem, centred: Centred, target: int, l1: float, l2: float):
        assert centred.gram is not None
        self._problem = problem
        self._centred = centred
        self._gram = centred.gram
        self._target = target
        self._y_sd = float(centred.yy[target]) ** 0.5
        self._penalty = problem.penalty(l1, l2)
        self._engine = GramActiveSet(self._y_sd)
        self._report = np.zeros(1, REPORT)
        self._xy = centred.xy[target].copy()
        self._coef = np.clip(0.0, self._penalty.low, self._penalty.high)
        self._offset = float(centred.y_centre[target])
        self._loss = 0.0
        self._correlation_error = 0.0  # times a column's standard deviation

    def solve_on_moments(self) -> float:
        """Move to the optimum of the present moments. Return the share of an error that it left."""
        penalty = self._penalty
        limits = Limits(MAX_ITER, len(self._coef) + 1)
        batch = Batch(np.array([penalty.l1]), np.array([penalty.l2]), limits, self._report)
        self._engine.solve(self._gram, self._xy, self._centred.sd, penalty, self._coef, batch)
        report = self._report[0]
        is_sound = report["outcome"] == OPTIMAL and report["curvature"] > 0
        return (
            tolerances.ESTIMATE_MARGIN * FLOAT32_GRAM_ERROR / report["curvature"]
            if is_sound
            else np.inf
        )

    def step(self) -> float:
        """One pass and one solve. Return the relative size of the change, or infinity."""
        centred = self._centred
        before = self._coef.copy()
        point = Point.of(before, self._offset)
        state = self._problem.data.evaluate(self._target, centred.centre, point)
        self._xy = state.correlation + row_dots(self._gram, before)
        if not self.solve_on_moments() < tolerances.QUICKLY_REFINABLE_ERROR:
            return np.inf
        change = self._coef - before
        intercept_error = state.mean_residual * self._problem.intercept
        gain = dot(change, 2 * state.correlation - row_dots(self._gram, change))
        self._offset += intercept_error
        self._loss = max(state.loss - intercept_error**2 - gain, 0.0)
        self._correlation_error = FLOAT32_GRAM_ERROR * dot(np.abs(change), centred.sd)
        return relative_size(change[None], self._coef[None], centred, np.array([self._target]))

    def result(self) -> Solution:
        centred = self._centred
        coef = self._coef
        size = dot(np.abs(coef), centred.sd)
        correlation = self._xy - row_dots(self._gram, coef)
        gap = optimality.duality_gap(self._penalty, coef, correlation, self._loss, centred.sd, 0.0)
        gap += optimality.gap_error(size, self._y_sd) + 2 * size * self._correlation_error
        intercept = self._offset - dot(coef, centred.centre)
        solution = Solution.direct(coef[None], np.array([intercept]), np.array([self._loss]))
        solution.n_iter[0] = self._report["iterations"][0]
        solution.gap[0] = gap if np.isfinite(gap) else np.nan
        return solution
