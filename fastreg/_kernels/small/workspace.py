"""One array that holds all of a small problem, because Python passes one array in a moment.

Its first rows hold the covariances of `[X, y]`, the next ones a Cholesky factor, and the last ones
a vector each. Kernels see those parts by name, as a `Workspace`.
"""

from functools import cache
from typing import NamedTuple

from fastreg._kernels.active_set import SCRATCH_ROWS
from fastreg._kernels.jit.compile import allocating, inline
from fastreg._kernels.jit.tile import TILE
from fastreg._kernels.linalg.cholesky import SPARE_ROWS
from fastreg._kernels.penalty import Penalty
from fastreg._planning.tolerances import CANCELLED_LOSS
from fastreg._types import Array

# The vectors, counted from the last row. The first three end with an item for y or the intercept.
VECTORS = 10
CENTRE, SD, COEF, CORRELATION, SCALE, L1_WEIGHTS, L2_WEIGHTS, LOW, HIGH, RECORD = range(-VECTORS, 0)
LEAST_WIDTH = 2 * TILE  # so that the row `RECORD` has room for a solver's record of its state

# What an iteration ends with: whether it converged, its steps, and the intercept, loss, penalty and
# gap. The coefficients are in the row `COEF`.
Outcome = tuple[bool, int, float, float, float, float]


class Workspace(NamedTuple):
    gram: Array  # in its leading block; row p holds the covariances with y
    xy: Array
    sd: Array  # zero for a constant column
    y_sd: float
    coef: Array
    correlation: Array
    L: Array
    scale: Array  # that gives the factored matrix a unit diagonal
    scratch: Array


@cache
def shape(p: int) -> tuple[int, int]:
    """That of a workspace for p columns. It has whole tiles for X, y and a column of ones."""
    size = (p + 1) // TILE * TILE + TILE if p > 2 else LEAST_WIDTH
    return 2 * size + SPARE_ROWS + SCRATCH_ROWS + VECTORS, size


@allocating
def parts(work: Array, p: int) -> Workspace:
    size = work.shape[1]
    return Workspace(
        work,
        work[p][:p],
        work[SD][:p],
        work[SD, p],
        work[COEF][:p],
        work[CORRELATION][:p],
        work[size:],
        work[SCALE][:p],
        work[2 * size + SPARE_ROWS :],
    )


@allocating
def penalty_at(work: Array, p: int, l1: float, l2: float) -> Penalty:
    l1_weights = work[L1_WEIGHTS][:p]
    return Penalty(l1, l2, l1_weights, work[L2_WEIGHTS][:p], work[LOW][:p], work[HIGH][:p])


@inline
def best_intercept(work: Array, coef: Array) -> float:
    intercept = work[CENTRE, len(coef)]
    for j in range(len(coef)):
        intercept -= coef[j] * work[CENTRE, j]
    return intercept


@inline
def is_legible(w: Workspace, coef: Array, loss: float) -> bool:
    """Whether a loss from the moments has kept its digits."""
    size = w.y_sd * w.y_sd
    for j in range(len(coef)):
        size += coef[j] * coef[j] * w.gram[j, j]
    return loss > CANCELLED_LOSS * size
