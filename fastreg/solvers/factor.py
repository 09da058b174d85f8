"""A factor of the normal equations, and what direct solvers share: refinement and minimum norm."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from .._types import Array
from ..data import threads
from ..data.block import Models
from ..data.dense import MULTIPLY
from ..kernels import cholesky, covariance
from ..kernels.penalty import EPS
from ..problem import Centred, Problem, Solution

PANEL = 2 * cholesky.PANEL  # for two threads
SMALL = 10_000  # values of X, up to which double-double refinement costs next to nothing


@dataclass
class Dependence:
    """`X[:, columns] = X[:, basic] @ combination`, up to rounding."""

    columns: Array
    combination: Array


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


def noise(problem: Problem, centred: Centred, ridge: Array) -> Array:
    """How far rounding can move each column: that of its stored values, and of our arithmetic.

    A ridge makes the answer unique, so a penalised column is taken as exact.
    """
    size = np.sqrt(centred.sd**2 + centred.centre**2)
    stored = np.where(ridge > 0, EPS, problem.data.rounding) * size
    return np.asarray(stored + (32 + 4 * problem.data.p**0.5) * EPS * centred.sd)


def refine(
    problem: Problem, centred: Centred, ridge: Array, factor: Factor, solution: Solution
) -> bool:
    """Improve `solution` in place by passes over the data; return whether it settled."""
    data, coef, p = problem.data, solution.coef, problem.data.p
    precise = factor.condition > (50 if data.k == 1 else 1000) or data.n * p * data.k <= SMALL
    offset, previous = centred.y_centre.copy(), np.inf
    for _ in range(40):
        if precise:
            points = np.column_stack([coef, solution.intercept])
            found = np.array(
                [data.evaluate_precisely(t, centred.centre, points[t]) for t in range(data.k)]
            )
        elif data.k == 1:
            found = data.evaluate(0, centred.centre, np.append(coef, offset))[None]
        else:
            found = data.evaluate_many(Models(coef, offset, centred.centre, np.arange(data.k)))
        step, shift = factor.solve(found[:, :p] - ridge * coef), found[:, -2] * problem.intercept
        coef += step
        offset += shift
        solution.intercept += shift - (step * centred.centre).sum(axis=1)
        gain = shift**2 + (step * (found[:, :p] + ridge * coef)).sum(axis=1)
        solution.loss = np.maximum(found[:, -1] - gain, 0.0)
        size = relative_size(step * centred.sd, coef * centred.sd, centred.yy)
        rate = max(factor.error, size / previous)
        if size * min(rate, 1) < (1e-19 if precise else 1e-15) or size < 4 * EPS:
            return True
        if size > previous / 2:
            return size < min(
                max(factor.error**2, 1e-10), 1e-4
            )  # what rounding `coef` alone causes
        previous = size
    return False


def relative_size(step: Array, whole: Array, yy: Array) -> float:
    squares = (step**2).sum(axis=1) / ((whole**2).sum(axis=1) + yy + 1e-300)
    return float(np.sqrt(squares.max())) if np.isfinite(squares).all() else np.inf


def record_dependence(factor: Factor, columns: Array, combination: Array, noise: Array) -> None:
    """Keep how `columns` depend on the basic ones, less the terms that are only rounding.

    Left in, such a term would let a column of tiny units pull the minimum-norm answer far away.
    """
    allowed = np.hypot(
        np.linalg.norm(combination * noise[factor.basic, None], axis=0), noise[columns]
    )
    if len(factor.L):
        scaled, inverse = combination / factor.scale[:, None], lapack.dtrtri(factor.L.T)[0]
        doubtful = np.abs(scaled) <= np.outer(np.linalg.norm(inverse, axis=1), allowed)
        harmless = np.linalg.norm(factor.L.T @ (scaled * doubtful), axis=0) <= 4 * allowed
        combination = np.where(doubtful & harmless, 0.0, combination)
    factor.dependence = Dependence(columns, combination)


def graded_qr(matrix: Array) -> tuple[Array, Array, Array]:
    """`matrix[:, pivots] = Q @ R`, accurate for each row however their sizes differ."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, pivots = scipy.linalg.qr(matrix[order], mode="economic", pivoting=True, overwrite_a=True)
    return Q[np.argsort(order)], R, pivots


def minimise_norm(factor: Factor, centre: Array, solution: Solution) -> None:
    """Among the coefficients with the same fitted values, move to the shortest."""
    if factor.dependence is None or len(factor.basic) == 0:
        return
    involved = factor.dependence.combination.any(axis=1)
    T, columns = factor.dependence.combination[involved], factor.dependence.columns
    if not involved.any():
        return
    basic, others = solution.coef[:, factor.basic[involved]], np.eye(min(T.shape))
    if T.shape[1] <= T.shape[0]:  # few dependent columns: step along the null space
        Q, R, pivots = graded_qr(np.vstack([T, others]))
        moved = scipy.linalg.solve_triangular(R, Q[: len(T)].T @ basic.T)[np.argsort(pivots)].T
        shortest = np.hstack([basic - moved @ T.T, moved])
    else:  # few independent ones: stay within the row space
        Q, R, pivots = graded_qr(np.vstack([others, T.T]))
        shortest = (Q @ scipy.linalg.solve_triangular(R, basic.T[pivots], trans="T")).T
    where = np.concatenate([factor.basic[involved], columns])
    solution.intercept -= (shortest - solution.coef[:, where]) @ centre[where]
    solution.coef[:, where] = shortest


def describe(solution: Solution, factor: Factor | None) -> Solution:
    """Report the rank and condition of X from a factor without a ridge, if there is one."""
    if factor is not None:
        solution.rank = factor.rank
        solution.condition = factor.condition if factor.rank == solution.coef.shape[1] else np.inf
    return solution
