"""A triangular factor of the normal equations."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._types import Array
from ..data import threads
from ..data.dense import MULTIPLY
from ..kernels import cholesky, covariance
from ..kernels.penalty import EPS
from ..problem import Solution

PANEL = 2 * cholesky.PANEL  # for two threads


@dataclass
class Dependence:
    """`X[:, columns] = X[:, basic] @ combination`, up to rounding."""

    columns: Array
    combination: Array
    error: Array  # for each column, a bound on the root mean square of what that leaves over
    exact: Array  # for each column, whether that is only the rounding of float64 arithmetic

    def only(self, kept: Array) -> "Dependence":
        return Dependence(
            self.columns[kept], self.combination[:, kept], self.error[kept], self.exact[kept]
        )


@dataclass
class Factor:
    """`L @ L.T` is the Gram matrix plus the ridge on the `basic` columns, times `scale` twice."""

    L: Array
    scale: Array
    basic: Array
    smallest: float  # singular values of L, estimated
    largest: float
    error: float  # how much of an error one step of refinement leaves
    dependence: Dependence | None = None

    @staticmethod
    def of(L: Array, scale: Array, basic: Array, gram_error: float | None) -> "Factor":
        """`gram_error` is the precision of the Gram matrix, or None if L comes from QR."""
        smallest, largest = cholesky.singular_range(L, len(L)) if len(L) else (1.0, 1.0)
        smallest = smallest if smallest > 1e-150 else 1e-150
        error = (
            32 * EPS * largest / smallest
            if gram_error is None
            else gram_error * (largest / smallest) ** 2
        )
        return Factor(L, scale, basic, smallest, largest, error)

    @property
    def condition(self) -> float:
        return self.largest / self.smallest

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.scale))

    def whitening(self, p: int) -> Array:
        """V, with a column for each of X's, such that `V.T @ V` inverts the factored matrix."""
        V = np.zeros((len(self.L), p))
        if len(self.L):
            V[:, self.basic] = lapack.dtrtri(self.L.T)[0].T * self.scale
        return V

    def solve(self, right: Array) -> Array:
        """Solve for each row of `right`. Both have an item for every column."""
        out = np.zeros(right.shape)
        scaled = np.multiply(right[:, self.basic], self.scale, order="C")
        if len(right) <= 8 or len(self.L) == 0:
            for row in scaled:
                cholesky.solve_in_place(self.L, row)
        else:
            scaled = lapack.dpotrs(self.L.T, scaled.T, overwrite_b=True)[0].T
        out[:, self.basic] = scaled * self.scale
        return out


def scaled_gram(gram: Array, ridge: Array, live: Array) -> tuple[Array, Array]:
    """The lower triangle at unit diagonal, with room for the kernels; and its scale."""
    matrix, scale = np.zeros((len(gram) + cholesky.SPARE_ROWS, len(gram))), live.astype(float)
    covariance.scale_to_unit_diagonal(gram, ridge, scale, matrix)
    return matrix, scale


def _factor_panel(matrix: Array, start: int, stop: int) -> bool:
    """On the pool: LAPACK is no faster, and its threads would spin through the next pass."""

    def left_of_diagonal(a: int, b: int) -> float:
        return cholesky.eliminate(matrix, start + a, start + b, 0, start)

    if start:
        threads.total(left_of_diagonal, stop - start, MULTIPLY * PANEL * start**2 / 2)
    return cholesky.eliminate(matrix, start, stop, start, stop) > cholesky.SMALLEST_PIVOT


def factorise(gram: Array, ridge: Array, live: Array, gram_error: float = 4 * EPS) -> Factor | None:
    """The Cholesky factor on the `live` columns, or None if a pivot is lost in rounding."""
    (matrix, scale), size = scaled_gram(gram, ridge, live), len(gram)
    sound = True
    for start in range(0, size, PANEL):
        sound = sound and _factor_panel(matrix, start, min(start + PANEL, size))
    return Factor.of(matrix[:size], scale, np.arange(size), gram_error) if sound else None


def graded_qr(matrix: Array) -> tuple[Array, Array, Array]:
    """`matrix[:, pivots] = Q @ R`, accurate for each row however their sizes differ."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(matrix[order], mode="economic", pivoting=True, overwrite_a=True)
    return Q[np.argsort(order)], R, pivots


def describe(solution: Solution, factor: Factor | None) -> Solution:
    """Report the rank and condition of X from a factor without a ridge, if there is one."""
    if factor is not None:
        solution.rank = factor.rank
        solution.condition = factor.condition if factor.rank == solution.coef.shape[1] else np.inf
    return solution
