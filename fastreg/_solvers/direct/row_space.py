"""Ridge and minimum-norm least squares on wide data, through the n x n row Gram matrix.

With A the centred and weighted X, and S the inverse of the penalty weights, the answer lies in the
row space of A. So there is a *dual* vector, with an item for each row, such that

    (A S Aᵀ + l2) @ dual = y        coef = S Aᵀ dual        residual = l2 * dual

An unpenalised column has no such S, and a *heavy* one, in far larger units than the rest, would
drown the others in rounding. Both kinds are set *apart* from the matrix, and `woodbury` adds them.
This file holds the products. `dual_cholesky`, `dual_cg` and `row_spectrum` solve the system.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg._lazy import lazy
from fastreg._planning.costs import DIRECT_COPIES
from fastreg._planning.tolerances import (
    DUAL_CANCELLATION,
    DUAL_REFINED,
    EPS,
    HEAVY_COLUMN,
    TEN_DIGITS,
    TINY,
)
from fastreg._runtime import memory
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.direct.refinement import relative_size, repeat_until_settled
from fastreg._solvers.direct.unpenalised import Unpenalised
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, reciprocal


class Duals(NamedTuple):
    """A row for each solution of the dual system."""

    dual: Array
    apart: Array  # the coefficients of the columns that are set apart


class RowSpace:
    def __init__(
        self, problem: Problem, penalised: bool, most_heavy: int, heavy: float = HEAVY_COLUMN
    ) -> None:
        """If not `penalised`, S is one, which gives the coefficients of minimum norm.

        If more columns than `most_heavy` are heavy, they all stay in the matrix.
        """
        self.problem = problem
        self.centred = centred = problem.centred
        self.A, self.targets = problem.data.design(
            centred.centre, centred.y_centre, problem.intercept
        )
        self._penalised = penalised
        weights = problem.ridge(1.0) if penalised else np.ones(problem.data.p)
        self.scale = reciprocal(weights, where=weights * centred.sd > 0)
        is_apart = (weights == 0) & (centred.sd > 0)
        self._unpenalised = Unpenalised(problem, None) if np.count_nonzero(is_apart) else None
        if self._unpenalised:
            is_apart[self._unpenalised.redundant] = False
        sizes = self.scale * centred.sd**2
        if len(large := _heavy_columns(sizes, self.A.n, heavy)) <= most_heavy:
            is_apart[large] = True
        self.apart = is_apart.nonzero()[0]
        self.apart_weights = weights[self.apart]
        self.scale[self.apart] = sizes[self.apart] = 0.0
        self.trace = float(sizes.sum())  # of `A S Aᵀ`

    @lazy
    def apart_columns(self) -> Array:
        """The columns of A that are set apart, as rows."""
        if len(self.apart) == 0:
            return np.empty((0, self.A.n))
        what = f"A dense copy of {len(self.apart):,} unpenalised or very large columns"
        memory.require(DIRECT_COPIES * len(self.apart) * self.A.n, what, 'Use solver="cg".')
        return self.A.without_intercept(self.A.dense_columns(self.apart).T)

    def noise(self, largest: float) -> Noise:
        """That of each column, if the top singular value of the scaled data is `largest`."""
        ridge = self.problem.ridge(float(self._penalised))
        return Noise.of(self.problem, self.centred, ridge, largest)

    def row_gram(self, dtype: type = float) -> Array:
        """The lower triangle of `A S Aᵀ`. A fallback finds the one that the last route formed."""
        n = self.A.n
        memory.require(DIRECT_COPIES * n**2, f"The products of {n:,} rows", 'Use solver="cg".')
        if dtype is not float:
            return self.A.row_gram(self.scale, dtype)
        formed = self.problem.row_grams
        key = self._penalised, self.apart.tobytes()
        if key not in formed:
            formed[key] = self.A.row_gram(self.scale)
        return formed[key]

    def definite_row_gram(self, dtype: type = float) -> Array:
        """The same, with the intercept's direction raised from the zero that centring leaves."""
        K = self.row_gram(dtype)
        if not self.problem.intercept:
            return K
        root = self.A.root_weights
        raised = np.outer((self.trace / self.A.n or 1.0) * root, root)
        raised += K
        return raised

    def coefficients(self, duals: Duals) -> Array:
        """`S Aᵀ dual` for each row, with the coefficients that are apart in their places."""
        coef = self.A.rmatmul(duals.dual) * self.scale
        coef[:, self.apart] = duals.apart
        return coef

    def cancellation(self, dual: Array, coef: Array) -> Array:
        """The relative rounding error of `coef = S Aᵀ dual`, for each row.

        Dependent rows that disagree about y get huge duals, about 1 / l2, whose products cancel.
        """
        weights = reciprocal(self.scale, where=self.scale > 0)
        size = np.einsum("mj,mj,j->m", coef, coef, weights)
        terms = self.trace / self.A.n * np.einsum("mi,mi->m", dual, dual)
        return np.asarray(EPS * np.sqrt(terms / (size + TINY)))

    def solve(
        self, inverse: Callable[[Array], Duals], error: float, l2: Array, targets: Array
    ) -> Solution | None:
        """Solve for each l2 and target, with refinement. None means that it did not settle.

        `inverse` solves the dual system up to the relative `error`.
        """
        y = self.targets[targets]
        l2 = l2[:, None]
        first = inverse(y)
        dual = first.dual
        coef = self.coefficients(first)
        if error > DUAL_CANCELLATION:
            for row in np.flatnonzero(self.cancellation(dual, coef) > DUAL_CANCELLATION):
                coef[row] = self.A.rmatmul_precisely(dual[row]) * self.scale
                coef[row, self.apart] = first.apart[row]

        def step() -> float:
            # The coefficients are summed apart from the duals, and so keep what those would cancel.
            correction = inverse(y - self.A.matmul(coef) - l2 * dual)
            change = self.coefficients(correction)
            dual[:] += correction.dual
            coef[:] += change
            return relative_size(change, coef, self.centred, targets)

        settled = error < DUAL_REFINED or repeat_until_settled(
            step, error, DUAL_REFINED, TEN_DIGITS
        )
        if not settled:
            return None
        return self.solution(coef, ((l2 * dual) ** 2).sum(axis=1), targets)

    def solution(self, coef: Array, loss: Array, targets: Array) -> Solution:
        """With the intercepts, and any redundant unpenalised columns given their share."""
        solution = Solution.direct(coef, self.problem.intercepts(coef, targets), loss)
        return self._unpenalised.share_out(solution, targets) if self._unpenalised else solution


def _heavy_columns(sizes: Array, n: int, heavy: float) -> Array:
    """Those that are `heavy` times the typical eigenvalue of all but the n largest."""
    largest = sizes.max()
    if len(sizes) <= n or largest <= heavy * (sizes.sum() / n - largest):  # the usual, quick case
        return np.empty(0, np.intp)
    lighter = np.partition(sizes, -n)[: 1 - n or None]
    typical = max(lighter[-1], lighter.sum() / n)
    return np.flatnonzero(sizes > heavy * (typical or np.inf))
