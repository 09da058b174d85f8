"""Which columns are independent. Every direct solver asks here.

With the columns centred and scaled, a direction is of one of three kinds, by its singular value:

- within the noise of float64 arithmetic: *exactly dependent*, and always dropped;
- within the rounding that the stored values may carry: *doubtful*, and left to `doubtful`;
- beyond both: *clear*, and always kept.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastreg._kernels import rank as kernels
from fastreg._planning.tolerances import REFINABLE_ERROR
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.problem import Centred, Problem
from fastreg._types import Array


@dataclass(frozen=True)
class Noise:
    """How far rounding can have moved each column, as a root mean square in the column's units."""

    arithmetic: Array  # by float64 arithmetic
    total: Array  # by that, and before the values were stored

    @staticmethod
    def of(problem: Problem, centred: Centred, ridge: Array, largest: float) -> "Noise":
        """`largest` is the top singular value of X, once it is centred and scaled."""
        arithmetic, total = np.empty((2, len(ridge)))
        kernels.fill_noises(_columns(problem, centred, ridge), largest, arithmetic, total)
        return Noise(arithmetic, total)


def _columns(problem: Problem, centred: Centred, ridge: Array) -> kernels.Columns:
    precision = np.array(problem.data.rounding, float, ndmin=1)
    return kernels.Columns(centred.sd, centred.centre, precision, ridge)


def is_clear(problem: Problem, centred: Centred, ridge: Array, factor: Factor) -> bool:
    """Whether the factor proves that every direction among its columns is clear."""
    columns = _columns(problem, centred, ridge)
    return kernels.clears_all_noise(
        columns, factor.basic, factor.scale, factor.smallest, factor.largest
    )


def is_refinable(problem: Problem, centred: Centred, ridge: Array, factor: Factor) -> bool:
    """Whether a factor of the Gram matrix is clear, and accurate enough for refinement."""
    return factor.error < REFINABLE_ERROR and is_clear(problem, centred, ridge, factor)


def combined_noise(noise: Array, basic: Array, others: Array, combination: Array) -> Array:
    """The noise in each column of `X[:, others] - X[:, basic] @ combination`."""
    through_basic = np.linalg.norm(combination * noise[basic, None], axis=0)
    return np.asarray(np.hypot(through_basic, noise[others]))


@dataclass(frozen=True)
class Split:
    """`A[:, others] = A[:, basic] @ combination + Q @ residual`, where Q is orthonormal."""

    basic: Array
    others: Array
    combination: Array
    residual: Array


def noise_threshold(n: int, p: int) -> float:
    """The largest singular value that rounding gives a matrix, in units of its columns' noise."""
    return float(max(1.0, (1 + (p / n) ** 0.5) / 2))


def split(A: Array, columns: Array, noise: Array) -> Split:
    """Find a largest set of A's columns that stand clear of their `noise`, by pivoted QR.

    `columns` holds their numbers.
    """
    if A.size == 0:
        nothing = np.zeros((0, len(columns)))
        return Split(columns[:0], columns, nothing, nothing)
    R, pivots = scipy.linalg.qr(A / noise, mode="raw", pivoting=True, overwrite_a=True)[1:]
    rank = int(np.sum(scipy.linalg.svdvals(R) > noise_threshold(*A.shape)))
    R *= noise[pivots]
    combination = scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    return Split(columns[pivots[:rank]], columns[pivots[rank:]], combination, R[rank:, rank:])


def doubtful_columns(clear: Split, noise: Noise) -> Array:
    """A largest set of the columns outside a clear set that are not exactly dependent."""
    floor = combined_noise(noise.arithmetic, clear.basic, clear.others, clear.combination)
    above = np.linalg.norm(clear.residual, axis=0) > floor
    return split(clear.residual[:, above], clear.others[above], floor[above]).basic
