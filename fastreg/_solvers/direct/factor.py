"""A triangular factor of the normal equations, scaled so that the columns' units do not matter."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastreg._kernels.linalg import cholesky, covariance
from fastreg._lazy import lazy
from fastreg._planning.costs import MULTIPLY
from fastreg._planning.tolerances import GRAM_ERROR, QR_ERROR, SMALLEST_PIVOT, TINY
from fastreg._runtime import threads
from fastreg._solvers.solution import Solution
from fastreg._types import Array

PANEL = 2 * cholesky.PANEL  # rows that are factored together, for two threads
FEW_SOLVES = 8  # right-hand sides, up to which our kernel beats a call to LAPACK


@dataclass
class Dependence:
    """`X[:, columns] = X[:, basic] @ combination`, up to rounding. `basic` is a factor's."""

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
    """`L @ L.T = S @ (gram + ridge)[basic, basic] @ S`, where the diagonal S holds `scale`."""

    L: Array
    scale: Array  # gives the matrix a unit diagonal; zero for a constant column
    basic: Array  # the independent columns that it covers
    smallest: float  # singular values of L, estimated
    largest: float
    error: float  # the relative error of a solve, and so the share that a refinement leaves
    dependence: Dependence | None = None  # of the other columns

    @staticmethod
    def of(L: Array, scale: Array, basic: Array, gram_error: float | None) -> "Factor":
        """`gram_error` is the precision of the Gram matrix, or None if L comes from QR."""
        smallest, largest = cholesky.singular_range(L, len(L)) if len(L) else (1.0, 1.0)
        smallest = smallest if smallest**2 > TINY else TINY**0.5
        condition = largest / smallest
        # Forming the Gram matrix squares the condition number, which QR avoids.
        error = QR_ERROR * condition if gram_error is None else gram_error * condition * condition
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
        scaled = np.multiply(right[:, self.basic], self.scale, order="C")
        if len(right) <= FEW_SOLVES or len(self.L) == 0:
            for row in scaled:
                cholesky.solve_in_place(self.L, row)
        else:
            scaled = lapack.dpotrs(self.L.T, scaled.T, overwrite_b=True)[0].T
        out = np.zeros(right.shape)
        out[:, self.basic] = scaled * self.scale
        return out


def scaled_gram(gram: Array, ridge: Array, live: Array) -> tuple[Array, Array]:
    """The lower triangle at unit diagonal, with room for the kernels; and its scale."""
    matrix = np.zeros((len(gram) + cholesky.SPARE_ROWS, len(gram)))
    scale = live.astype(float)
    covariance.scale_to_unit_diagonal(gram, ridge, scale, matrix)
    return matrix, scale


def factorise(
    gram: Array, ridge: Array, live: Array, gram_error: float = GRAM_ERROR
) -> Factor | None:
    """The Cholesky factor on the `live` columns, or None if a pivot is lost in rounding."""
    matrix, scale = scaled_gram(gram, ridge, live)
    size = len(gram)
    if not all(_factor_panel(matrix, rows) for rows in threads.slices(0, size, PANEL)):
        return None
    return Factor.of(matrix[:size], scale, np.arange(size), gram_error)


def _factor_panel(matrix: Array, rows: slice) -> bool:
    """On our own threads: LAPACK is no faster, and its threads would spin through the next pass."""
    start = rows.start
    stop = rows.stop

    def left_of_diagonal(a: int, b: int) -> float:
        return cholesky.eliminate(matrix, start + a, start + b, 0, start)

    if start:
        threads.total(left_of_diagonal, stop - start, MULTIPLY * PANEL * start**2 / 2)
    return cholesky.eliminate(matrix, start, stop, start, stop) > SMALLEST_PIVOT


@dataclass(frozen=True)
class Pivoted:
    """Cholesky with pivoting, which stops where every column that is left has a small pivot."""

    rows: Array  # of the factor, in the order of the pivots; the upper triangle is meaningless
    order: Array
    count: int

    @staticmethod
    def of(matrix: Array, cut: float) -> "Pivoted":
        """Factor and overwrite the lower triangle of a scaled matrix, down to the pivot `cut`."""
        upper, pivots, count, _ = lapack.dpstrf(matrix.T, tol=cut, overwrite_a=True)
        return Pivoted(upper.T, pivots - 1, count).down_to(cut)  # LAPACK counts from one

    def down_to(self, cut: float) -> "Pivoted":
        is_large = self.rows.diagonal()[: self.count] ** 2 > cut
        return Pivoted(self.rows, self.order, int(np.count_nonzero(is_large)))

    @property
    def others(self) -> Array:
        return self.order[self.count :]

    @lazy
    def _L(self) -> Array:
        return np.tril(self.rows[: self.count, : self.count])

    def factor(self, scale: Array) -> Factor:
        """`scale` is what each column of the matrix was multiplied by."""
        basic = self.order[: self.count]
        return Factor.of(self._L, scale[basic], basic, GRAM_ERROR)

    def combinations(self, some: Array) -> Array:
        """For `others[some]`, rows that make each from the basic columns, in scaled units."""
        rows = self.rows[self.count :, : self.count][some]
        solved = scipy.linalg.solve_triangular(self._L, rows.T, "T", True, check_finite=False)
        return np.asarray(solved.T)


def graded_qr(matrix: Array) -> tuple[Array, Array, Array]:
    """`matrix[:, pivots] = Q @ R`. With its largest rows first, it is accurate for every row."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(matrix[order], mode="economic", pivoting=True, overwrite_a=True)
    return Q[np.argsort(order)], R, pivots


def with_rank(solution: Solution, factor: Factor | None) -> Solution:
    """Report the rank and condition of X from a factor without a ridge, if there is one."""
    if factor is not None:
        solution.rank = factor.rank
        solution.condition = factor.condition if factor.rank == solution.coef.shape[1] else np.inf
    return solution
