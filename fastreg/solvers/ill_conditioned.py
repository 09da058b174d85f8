"""Redo by QR the lasso solutions whose supports were too ill-conditioned for a Gram matrix."""

import numpy as np

from .. import memory
from .._types import Array
from ..data.block import Block
from ..data.dense import MULTIPLY
from ..kernels import optimality
from ..kernels.penalty import Penalty, penalty_value
from ..problem import Problem, Solution
from .active_set_qr import SLACK, ActiveSetQR
from .rank import Noise

FEW_COLUMNS = 400  # up to this many, QR takes them all and nothing is left to check
PATIENCE = 2.0  # seconds of QR that are spent on coefficients, when the objective is proven already
PROVEN = 1e-7  # a gap of this share of the objective proves it

_UNSURE = (
    "The columns in the model are too nearly dependent to prove the answer optimal. "
    "Add an l2 penalty, or centre columns before taking their powers and products."
)


def solve_again(
    problem: Problem, target: int, columns: Array, penalties: dict[int, Penalty], solution: Solution
) -> None:
    """Redo the rows of `solution` that `penalties` lists, starting on these `columns`.

    Where QR is out of reach, a row stays converged only if its duality gap proves it.
    """
    data, rows = problem.data, np.array(list(penalties))
    columns = np.arange(data.p) if data.p <= FEW_COLUMNS else columns
    costs = [penalty_value(penalties[row], solution.coef[row]) for row in rows]
    proven = solution.gap[rows] <= PROVEN * (solution.loss[rows] + costs)
    seconds = 8 * MULTIPLY * data.n * len(columns) * min(data.n, len(columns))
    solution.converged[rows] = proven
    if _is_possible(problem, columns) and (seconds < PATIENCE or not proven.all()):
        solver = _Redo(problem, target, columns, solution.coef[rows[0]])
        for row, penalty in penalties.items():
            solver.solve(penalty, row, solution)
    if not solution.converged[rows].all():
        solution.advice = _UNSURE


def _is_possible(problem: Problem, columns: Array) -> bool:
    return problem.data.has_rows and len(columns) <= 5000 and memory.fits(8 * len(columns) ** 2)


class _Redo:
    """Active-set QR on a set of columns, which grows until no other violates the KKT conditions."""

    def __init__(self, problem: Problem, target: int, columns: Array, start: Array) -> None:
        self.problem, self.target, self.centred = problem, target, problem.centred()
        self.noise = Noise.of(problem, self.centred, problem.ridge(0), 1.0)
        self._begin(columns, start)

    def _begin(self, columns: Array, start: Array) -> None:
        problem, centred, skip = self.problem, self.centred, int(self.problem.intercept)
        centres = centred.centre[columns], centred.y_centre
        R = problem.data.total(
            Block.on_columns, columns, Block.triangle, *centres, problem.intercept
        ).R
        R = R[skip:, skip:] / np.sqrt(problem.data.weight)
        noise = Noise(self.noise.arithmetic[columns], self.noise.total[columns])
        y, dof = R[:, len(columns) + self.target], problem.data.n - skip
        self.columns = columns
        self.solver = ActiveSetQR(
            R[:, : len(columns)], y, centred.sd[columns], noise, dof, start[columns]
        )

    def solve(self, penalty: Penalty, row: int, solution: Solution) -> None:
        while True:
            settled = self.solver.solve(penalty.on(self.columns))
            missed = self._refine(penalty, row, solution)
            grown = np.concatenate([self.columns, missed])
            if not settled or len(missed) == 0 or not _is_possible(self.problem, grown):
                break
            self._begin(grown, solution.coef[row])
        solution.converged[row], solution.gap[row] = settled and len(missed) == 0, np.nan

    def _refine(self, penalty: Penalty, row: int, solution: Solution) -> Array:
        """Write the row, after a step of refinement. Return the worst violators left out."""
        problem, centred, columns = self.problem, self.centred, self.columns
        coef, step = np.zeros((2, problem.data.p))
        coef[columns] = self.solver.coef
        intercept = problem.intercepts(coef[None], self.target)[0]
        found = problem.data.evaluate_precisely(
            self.target, centred.centre, np.append(coef, intercept)
        )
        correlation, shift = found[:-2], found[-2] * problem.intercept
        step[columns] = self.solver.correction(
            (correlation - problem.ridge(penalty.l2) * coef)[columns]
        )
        refined = coef + step
        # A step that crosses zero or a bound is no refinement: the support is on the edge.
        crosses = (refined * coef < 0) | (refined < penalty.low) | (refined > penalty.high)
        refined = coef if crosses.any() else refined
        change = refined - coef
        solution.coef[row] = refined
        solution.intercept[row] = intercept + shift - change @ centred.centre
        solution.loss[row] = max(found[-1] - shift**2 - 2 * change @ correlation, 0.0)
        if len(columns) == problem.data.p:
            return columns[:0]
        # Rounding huge coefficients disturbs their correlations, so judge those after the step.
        correlation = (
            correlation - problem.data.gram_times(centred.centre, np.append(step, 0.0))[:-1]
        )
        errors = self.noise.arithmetic * (found[-1] ** 0.5 + np.abs(step) @ centred.sd)
        excess = optimality.violations(penalty, coef, correlation, centred.sd, errors, SLACK)
        excess[columns] = 0.0
        missed = np.flatnonzero(excess > 0)
        return missed[np.argsort(-excess[missed] / centred.sd[missed])[:FEW_COLUMNS]]
