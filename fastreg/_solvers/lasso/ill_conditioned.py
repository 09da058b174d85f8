"""Redo by QR the lasso solutions whose supports were too ill-conditioned for a Gram matrix.

One pass forms the triangle of the working set, and `active_set_qr` solves on it. A double-double
pass then refines each solution and checks the other columns. Any that violate the KKT conditions
join.
"""

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._data.some_columns import SomeColumns
from fastreg._kernels import optimality
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._planning.costs import QR_TAKES_ALL_COLUMNS
from fastreg._planning.planner import redoes_by_qr
from fastreg._planning.routes import Route
from fastreg._planning.tolerances import PROVEN_GAP, QR_SLACK
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.lasso.active_set_qr import ActiveSetQR
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array


def solve_again(
    problem: Problem, target: int, columns: Array, penalties: dict[int, Penalty], solution: Solution
) -> None:
    """Redo the rows of `solution` that `penalties` lists, starting on these `columns`.

    Where QR is out of reach, a row stays converged only if its duality gap proves it.
    """
    p = problem.data.p
    rows = np.array(list(penalties))
    columns = np.arange(p) if p <= QR_TAKES_ALL_COLUMNS else columns
    costs = [penalty_value(penalty, solution.coef[row]) for row, penalty in penalties.items()]
    proven = solution.gap[rows] <= PROVEN_GAP * (solution.loss[rows] + costs)
    solution.status[rows] = np.where(proven, Status.CONVERGED, Status.NEARLY_DEPENDENT_SUPPORT)
    if redoes_by_qr(problem.profile, len(columns), bool(proven.all())):
        solver = _GrowingQR(problem, target, columns, solution.coef[rows[0]])
        for row, penalty in penalties.items():
            solver.solve(penalty, row, solution)
        solution.steps += (Route.ACTIVE_SET_QR,)
        solution.columns = None


class _GrowingQR:
    """Active-set QR on a set of columns, which grows until no other violates the KKT conditions."""

    def __init__(self, problem: Problem, target: int, columns: Array, start: Array) -> None:
        self._problem = problem
        self._target = target
        self._noise = Noise.of(problem, problem.centred, problem.ridge(0), 1.0)
        self._begin(columns, start)

    def _begin(self, columns: Array, start: Array) -> None:
        problem = self._problem
        centred = self._problem.centred
        source = SomeColumns(problem.data, columns)
        R = source.triangle(centred.centre[columns], centred.y_centre, problem.intercept)
        noise = Noise(self._noise.arithmetic[columns], self._noise.total[columns])
        y = R[:, len(columns) + self._target]
        dof = problem.data.n - problem.intercept
        self._columns = columns
        self._solver = ActiveSetQR(
            R[:, : len(columns)], y, centred.sd[columns], noise, dof, start[columns]
        )

    def solve(self, penalty: Penalty, row: int, solution: Solution) -> None:
        while True:
            settled = self._solver.solve(penalty.on(self._columns))
            missed = self._refine(penalty, row, solution)
            grown = np.concatenate([self._columns, missed])
            if not (
                settled and len(missed) and redoes_by_qr(self._problem.profile, len(grown), False)
            ):
                break
            self._begin(grown, solution.coef[row])
        converged = settled and len(missed) == 0
        solution.status[row] = Status.CONVERGED if converged else Status.NEARLY_DEPENDENT_SUPPORT
        solution.gap[row] = np.nan

    def _refine(self, penalty: Penalty, row: int, solution: Solution) -> Array:
        """Write the row, after a step of refinement. Return the worst violators left out."""
        problem = self._problem
        centred = self._problem.centred
        columns = self._columns
        coef, step = np.zeros((2, problem.data.p))
        coef[columns] = self._solver.coef
        intercept = problem.intercepts(coef[None], self._target)[0]
        state = problem.data.evaluate_precisely(
            self._target, centred.centre, Point.of(coef, intercept)
        )
        step[columns] = self._solver.correction(
            (state.correlation - problem.ridge(penalty.l2) * coef)[columns]
        )
        refined = coef + step
        # A step that crosses zero or a bound is no refinement: the support is on the edge.
        crosses = (refined * coef < 0) | (refined < penalty.low) | (refined > penalty.high)
        change = np.zeros(len(coef)) if crosses.any() else refined - coef
        intercept_error = state.mean_residual * problem.intercept
        solution.coef[row] = coef + change
        solution.intercept[row] = intercept + intercept_error - change @ centred.centre
        solution.loss[row] = max(
            state.loss - intercept_error**2 - 2 * change @ state.correlation, 0.0
        )
        if len(columns) == problem.data.p:
            return columns[:0]
        # Rounding huge coefficients disturbs their correlations, so judge those after the step.
        correlation = (
            state.correlation
            + problem.data.evaluate(None, centred.centre, Point.of(step, 0.0)).correlation
        )
        errors = self._noise.arithmetic * (state.loss**0.5 + np.abs(step) @ centred.sd)
        excess = optimality.violations(penalty, coef, correlation, centred.sd, errors, QR_SLACK)
        excess[columns] = 0.0
        missed = np.flatnonzero(excess > 0)
        return missed[np.argsort(-excess[missed] / centred.sd[missed])[:QR_TAKES_ALL_COLUMNS]]
