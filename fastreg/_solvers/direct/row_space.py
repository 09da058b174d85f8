"""Ridge and minimum-norm least squares on wide data, through the n x n row Gram matrix.

With A the centred and weighted X, and S the inverse of the penalty weights, the answer lies in the
row space of A. So there is a *dual* vector, with an item for each row, such that

    (A S Aᵀ + l2) @ dual = y        coef = S Aᵀ dual        residual = l2 * dual

This file holds those products. `dual_cholesky`, `dual_cg` and `spectral` solve the system.
"""

from collections.abc import Callable

import numpy as np

from fastreg._planning.costs import DIRECT_COPIES
from fastreg._planning.tolerances import DUAL_CANCELLATION, DUAL_REFINED, EPS, TEN_DIGITS, TINY
from fastreg._runtime import memory
from fastreg._solvers.direct.refinement import relative_size, repeat_until_settled
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, dot, reciprocal


class RowSpace:
    def __init__(self, problem: Problem, penalised: bool) -> None:
        """If not `penalised`, S is one, which gives the coefficients of minimum norm."""
        self.problem = problem
        self.centred = centred = problem.centred
        self.A, self.targets = problem.data.design(
            centred.centre, centred.y_centre, problem.intercept
        )
        weights = problem.ridge(1.0) if penalised else np.ones(problem.data.p)
        self.unpenalised = np.flatnonzero((weights == 0) & (centred.sd > 0))  # left out of S
        self.scale = reciprocal(weights, where=weights * centred.sd > 0)
        self._mean_diagonal = dot(self.scale, centred.sd**2) / self.A.n

    def row_gram(self, dtype: type = float) -> Array:
        """The lower triangle of `A S Aᵀ`, made definite along the intercept's direction."""
        n = self.A.n
        root = self.A.root_weights
        memory.require(DIRECT_COPIES * n**2, f"The products of {n:,} rows", 'Use solver="cg".')
        K = self.A.row_gram(self.scale, dtype)
        if self.problem.intercept:  # centring left that direction with an eigenvalue of zero
            K += np.outer((self._mean_diagonal or 1.0) * root, root)
        return K

    def coefficients(self, dual: Array) -> Array:
        """`S Aᵀ dual`, for each row of `dual`."""
        return self.A.rmatmul(dual) * self.scale

    def cancellation(self, dual: Array, coef: Array) -> Array:
        """The relative rounding error of `coef = coefficients(dual)`, for each row.

        Dependent rows that disagree about y get huge duals, about 1 / l2, whose products cancel.
        """
        weights = reciprocal(self.scale, where=self.scale > 0)
        size = np.einsum("mj,mj,j->m", coef, coef, weights)
        terms = self._mean_diagonal * np.einsum("mi,mi->m", dual, dual)
        return np.asarray(EPS * np.sqrt(terms / (size + TINY)))

    def solve(
        self, inverse: Callable[[Array], Array], error: float, l2: Array, targets: Array
    ) -> Solution | None:
        """Solve for each l2 and target, with refinement. None means that it did not settle.

        `inverse` solves the dual system up to the relative `error`.
        """
        y = self.targets[targets]
        l2 = l2[:, None]
        dual = inverse(y)
        coef = self.coefficients(dual)
        if error > DUAL_CANCELLATION:
            for row in np.flatnonzero(self.cancellation(dual, coef) > DUAL_CANCELLATION):
                coef[row] = self.A.rmatmul_precisely(dual[row]) * self.scale

        def step() -> float:
            # The coefficients are summed apart from the duals, and so keep what those would cancel.
            correction = inverse(y - self.A.matmul(coef) - l2 * dual)
            change = self.coefficients(correction)
            dual[:] += correction
            coef[:] += change
            return relative_size(change, coef, self.centred, targets)

        if error >= DUAL_REFINED and not repeat_until_settled(
            step, error, DUAL_REFINED, TEN_DIGITS
        ):
            return None
        loss = ((l2 * dual) ** 2).sum(axis=1)
        return Solution.direct(coef, self.problem.intercepts(coef, targets), loss)
