"""Reduce a wide problem to one with about as many columns as rows, and the same fit.

The answer lies in the row space of the penalised columns. With Q a basis of it from `row_basis`,
and S the inverse of the penalty weights, the change of variables `coef = √S Q z` leaves a plain
ridge or minimum-norm problem on the columns `X √S Q`. The columns that `row_space` sets apart are
kept as they are. This runs when the dual system is too ill-conditioned, as with a repeated row.
"""

import numpy as np

from fastreg._data.derived import source_of
from fastreg._planning import tolerances
from fastreg._solvers.direct.cholesky import solve_cholesky
from fastreg._solvers.direct.qr import solve_qr
from fastreg._solvers.direct.row_basis import RowBasis
from fastreg._solvers.direct.row_space import RowSpace
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array


def solve_reduced_cholesky(problem: Problem, l2: float) -> Solution | None:
    reduction = Reduction(problem, penalised=l2 > 0)
    if l2 == 0 and reduction.basis.rests_on_narrow_columns():
        return None
    inner = reduction.problem
    solution = solve_cholesky(inner, l2) or solve_qr(inner, l2)
    return reduction.expand(solution, np.arange(problem.data.k))


def solve_reduced_qr(problem: Problem, l2: float, svd: bool = False) -> Solution:
    reduction = Reduction(problem, penalised=l2 > 0)
    return reduction.expand(solve_qr(reduction.problem, l2, svd), np.arange(problem.data.k))


class Reduction:
    """`problem` is the reduced one. It serves any l2 above zero if `penalised`, and else zero."""

    def __init__(self, wide: Problem, penalised: bool) -> None:
        self._wide = wide
        self._penalised = penalised
        self._space = space = RowSpace(wide, penalised, most_heavy=wide.data.n)
        # A basis that is not quite orthonormal changes the penalty. Refinement mends only the fit.
        most_error = tolerances.TEN_DIGITS if penalised else tolerances.ROW_BASIS_ERROR
        self.basis = basis = RowBasis(space, most_error)
        self._size = basis.rotated.shape[1]
        self._columns = np.hstack([basis.rotated, space.apart_columns.T])

        # Rounding would let a tiny ridge chase the part of y that no columns can reach.
        reachable = self._reachable(space.targets) if penalised else space.targets
        self._lost = ((space.targets - reachable) ** 2).sum(axis=1)
        self.problem = self._with_targets(reachable)

    def with_whole_targets(self) -> Problem:
        """The reduced problem with all of y, for residuals."""
        return self._with_targets(self._space.targets)

    def _with_targets(self, targets: Array) -> Problem:
        """Rows of no weight stay, as zeros, so that every row keeps its number."""
        wide = self._wide
        weights = wide.data.row_weights()
        root_weights = self._space.A.root_weights[:, None]
        count = self._columns.shape[1]
        X = np.zeros((len(weights), max(count, 1)))  # a problem needs a column
        X[weights > 0, :count] = self._columns / root_weights
        Y = np.zeros((len(weights), wide.data.k))
        Y[weights > 0] = targets.T / root_weights
        source = source_of(X, Y, weights if wide.profile.weighted else None)
        if count == 0:
            return Problem(source, wide.intercept)
        source.rounding = self._rounding()
        penalty_weights = np.append(np.ones(self._size), self._space.apart_weights)
        return Problem(source, wide.intercept, penalty_weights=penalty_weights)

    def _reachable(self, targets: Array) -> Array:
        """The targets, less their parts along each dependence of the rows that all columns obey."""
        space = self._space
        null = self.basis.null
        if len(null) <= self._wide.intercept:
            return targets
        null = null / space.A.magnification(null)[:, None]
        if len(space.apart):
            noise = space.noise(1.0).arithmetic[space.apart]
            U, breaches, _ = np.linalg.svd(null @ space.apart_columns.T / noise)
            null = U[:, np.count_nonzero(breaches > 1) :].T @ null
        Q = np.linalg.qr(null.T)[0]
        return np.asarray(targets - targets @ Q @ Q.T)

    def _rounding(self) -> Array:
        """The stored precision of each reduced column. That of one makes a column doubtful."""
        apart = self._space.apart
        centred = self._wide.centred
        # These are now centred, so their size no longer shows how coarsely they were stored.
        shrinkage = np.hypot(1, centred.centre[apart] / centred.sd[apart])
        of_apart = np.broadcast_to(self._wide.data.rounding, len(centred.sd))[apart] * shrinkage
        return np.append(np.where(self.basis.is_doubtful, 1.0, tolerances.EPS), of_apart)

    def coefficients(self, reduced: Array) -> Array:
        """Those of the wide problem, for each row of reduced ones."""
        apart = self._space.apart
        coef = self.basis.coefficients(reduced[:, : self._size])
        coef[:, apart] = reduced[:, self._size : self._size + len(apart)]
        return coef

    def expand(self, solution: Solution, targets: Array) -> Solution:
        """Turn a solution of the reduced problem, with these targets, into one of the wide."""
        coef = self.coefficients(solution.coef)
        expanded = self._space.solution(coef, solution.loss + self._lost[targets], targets)
        expanded.status = solution.status
        if not self._penalised:
            expanded.rank = solution.rank
            expanded.condition = np.inf
        return expanded
