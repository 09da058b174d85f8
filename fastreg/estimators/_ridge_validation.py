"""Held-out errors of ridge with its penalty on the weighted sum of squares, as in scikit-learn."""

import numpy as np

from fastreg._api.running import blas_for
from fastreg._api.validation import Validator
from fastreg._data.block import Block
from fastreg._data.source import Source
from fastreg._inputs.folds import Folds
from fastreg._planning.planner import plan_eigen
from fastreg._planning.routes import ValidationPlan
from fastreg._solvers.direct.spectral import decompose, solve_each
from fastreg._solvers.paths import Grid
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution
from fastreg._types import Array


def _grid(alphas: Array, data: Source, weight_unit: float) -> Grid:
    return Grid(np.zeros(len(alphas)), alphas / (data.weight * weight_unit))


class LeftOutRidge:
    """`residuals` holds that of each row when it is left out, (n, alphas, targets)."""

    @np.errstate(all="ignore")
    def __init__(self, problem: Problem, alphas: Array) -> None:
        n = len(problem.data.row_weights())
        grid = _grid(alphas, problem.data, problem.data.weight_unit)
        plan = ValidationPlan(closed_form=True, shared_moments=False)
        validator = Validator(problem, Folds(n, np.arange(n)), SolverOptions(), plan)
        self._l2 = grid.l2
        self._blas = blas_for(problem)
        with self._blas:
            self._parts = decompose(problem, plan_eigen(problem.profile), grid.l2)
            self.residuals = validator.left_out_residuals(grid, self._parts, rescale=False)

    @np.errstate(all="ignore")
    def solve(self, at: Array) -> Solution:
        """The fit of each target to all rows, at its own position among the alphas."""
        parts = [
            part._replace(served=targets)
            for part in self._parts
            if len(targets := (part.served[:, None] == at).nonzero()[1])
        ]
        with self._blas:
            return solve_each(parts, self._l2[at], np.arange(len(at)), "")


@np.errstate(all="ignore")
def fold_scores(problem: Problem, folds: Folds, alphas: Array, as_r2: bool) -> Array:
    """For each alpha, the mean over folds and targets of R², or of minus the squared error."""
    scores = []
    with blas_for(problem):
        validator = Validator.of(problem, folds, SolverOptions(), False, len(alphas))
        for train, test, _ in validator.splits():
            grid = _grid(alphas, train, problem.data.weight_unit)
            errors = validator.held_out_errors(train, test, grid)
            scores.append(_r2(errors, test) if as_r2 else -errors)
    return np.asarray(np.mean(scores, axis=(0, 2)))


def _r2(errors: Array, test: Source) -> Array:
    """As scikit-learn's: NaN for one row, and for a constant target one if exact, else zero."""
    if test.n < 2:
        return np.full(errors.shape, np.nan)
    statistics = test.statistics() if test.gram_given else test.total(Block.target_statistics)
    variance = statistics.variance[-test.k :]
    return np.where(variance > 0, 1 - errors / variance, errors == 0)
