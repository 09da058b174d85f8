"""Least squares and ridge by Cholesky, with one step of refinement where that could show.

(gram + l2 * diag(l2_weights)) @ coef = xy
"""

import numpy as np

from fastreg._kernels import precise_gradient
from fastreg._kernels.jit.compile import as_helper, helper, inline, kernel
from fastreg._kernels.linalg import cholesky, covariance
from fastreg._kernels.linalg.cholesky import extend, needs_refinement, solve
from fastreg._kernels.precise_gradient import HIGH, LOW
from fastreg._kernels.rank import clears_noise, total_noise
from fastreg._kernels.small import moments
from fastreg._kernels.small.workspace import (
    CENTRE,
    COEF,
    L2_WEIGHTS,
    Workspace,
    best_intercept,
    parts,
)
from fastreg._planning.tolerances import (
    GRAM_ERROR,
    ONE_STEP_CONDITION,
    REFINABLE_ERROR,
    SMALLEST_PIVOT,
)
from fastreg._types import Array

SOLVED, REFINE, SINGULAR, HAND_OVER = range(4)  # the verdicts

# The verdict, intercept, loss and penalty; and X's rank and condition, or a rank of -1 if unknown.
Solved = tuple[int, float, float, float, int, float]

_of_few_values = as_helper(moments.of_few_values)
_dense_evaluation = as_helper(precise_gradient.dense_evaluation)
_scale_to_unit_diagonal = as_helper(covariance.scale_to_unit_diagonal)
_singular_range = as_helper(cholesky.singular_range)


@helper
def least_pivot(w: Workspace, l2: float) -> float:
    """Factor the system at unit diagonal into `w.L`, and return its smallest pivot."""
    ridge = w.scratch[0]
    for j in range(len(w.sd)):
        ridge[j] = l2 * w.gram[L2_WEIGHTS, j]
        w.scale[j] = w.sd[j]
    _scale_to_unit_diagonal(w.gram, ridge, w.scale, w.L)
    return extend(w.L, 0, len(w.sd))


@helper
def factor(w: Workspace, l2: float, rounding: float) -> tuple[float, float]:
    """The same, but return the factor's smallest and largest singular value.

    The smallest is zero if columns that are stored to this `rounding` may be dependent.
    """
    p = len(w.sd)
    if not least_pivot(w, l2) > SMALLEST_PIVOT:
        return 0.0, 1.0
    smallest, largest = _singular_range(w.L, p)
    for j in range(p):
        ridge = l2 * w.gram[L2_WEIGHTS, j]
        noise = total_noise(w.sd[j], w.gram[CENTRE, j], p, rounding, largest, ridge)
        smallest = smallest if clears_noise(smallest, noise * w.scale[j]) else 0.0
    return smallest, largest


@helper
def solve_factored(w: Workspace, vector: Array) -> None:
    """Overwrite a right-hand side with its solution."""
    for j in range(len(w.sd)):
        vector[j] *= w.scale[j]
    solve(w.L, len(w.sd), vector)
    for j in range(len(w.sd)):
        vector[j] *= w.scale[j]


@inline
def _ridge_cost(w: Workspace, l2: float) -> float:
    cost = 0.0
    for j in range(len(w.coef)):
        cost += l2 * w.gram[L2_WEIGHTS, j] * w.coef[j] * w.coef[j]
    return cost


@kernel
def from_moments(work: Array, p: int, n: int, l2: float, rounding: float) -> Solved:
    w = parts(work, p)
    smallest, largest = factor(w, 0.0, rounding)
    condition = ridged = largest / smallest
    if l2 > 0:
        smallest, largest = factor(w, l2, rounding)
        ridged = largest / smallest
    if not ridged < ONE_STEP_CONDITION:
        return SINGULAR, 0.0, 0.0, 0.0, 0, 0.0

    rank = 0
    for j in range(p):
        w.coef[j] = w.xy[j]
        rank += w.sd[j] > 0
    solve_factored(w, w.coef)
    work[COEF, p] = best_intercept(work, w.coef)
    penalty = _ridge_cost(w, l2)
    loss = work[p, p] - penalty
    for j in range(p):
        loss -= w.coef[j] * w.xy[j]
    verdict = REFINE if needs_refinement(ridged, loss / work[p, p], p * n) else SOLVED
    is_known = GRAM_ERROR * condition * condition < REFINABLE_ERROR
    condition = condition if rank == p else np.inf
    return verdict, work[COEF, p], loss, penalty, rank if is_known else -1, condition


_from_moments = as_helper(from_moments)


@kernel
def from_few_values(
    values: Array,
    by_rows: bool,
    y: Array,
    weights: Array,
    intercept: bool,
    standardize: bool,
    columns: Array,
    work: Array,
    l2: float,
    rounding: float,
) -> Solved:
    """The moments and their solve in one call, which is a tenth of the time of a tiny fit."""
    if not _of_few_values(values, by_rows, y, weights, intercept, standardize, columns, work):
        return HAND_OVER, 0.0, 0.0, 0.0, 0, 0.0
    return _from_moments(work, values.size // len(y), len(y), l2, rounding)


@kernel
def correct(
    sums: Array, weight: float, l2: float, intercept: bool, work: Array
) -> tuple[float, float, float]:
    """A step of refinement from a precise evaluation. Return the intercept, loss and penalty."""
    p = sums.shape[1] - 2
    w = parts(work, p)
    evaluation = sums[HIGH]
    for j in range(p + 2):
        evaluation[j] = (sums[HIGH, j] + sums[LOW, j]) / weight
    step = w.correlation
    for j in range(p):
        step[j] = evaluation[j] - l2 * work[L2_WEIGHTS, j] * w.coef[j]
    solve_factored(w, step)
    shift = evaluation[p] if intercept else 0.0
    loss = evaluation[p + 1] - shift * shift
    for j in range(p):
        loss -= step[j] * (evaluation[j] + l2 * work[L2_WEIGHTS, j] * w.coef[j])
        w.coef[j] += step[j]
        shift -= step[j] * work[CENTRE, j]
    return work[COEF, p] + shift, loss if loss > 0 else 0.0, _ridge_cost(w, l2)


_correct = as_helper(correct)


@kernel
def refine(
    values: Array,
    by_rows: bool,
    y: Array,
    weights: Array,
    weight: float,
    l2: float,
    intercept: bool,
    work: Array,
) -> tuple[float, float, float]:
    """The precise evaluation and `correct` on one thread. `weight` is the sum of the weights."""
    p = values.shape[1] if by_rows else values.shape[0]
    target = precise_gradient.Target(y, weights)
    point = work[COEF][: p + 1]
    sums = _dense_evaluation(values, by_rows, target, work[CENTRE][:p], point, (0, len(y)))
    return _correct(sums, weight, l2, intercept, work)


@kernel
def covariance_of_estimates(
    work: Array, variance: float, out: Array, about_centre: Array, scaled: Array
) -> None:
    """`variance` times the inverse of the Gram matrix of `[1, X]`, after `from_moments`.

    With G that of X about its centre c, its blocks are `1 + c G⁻¹ c`, `-G⁻¹ c` and `G⁻¹`.
    `about_centre` gets the same for `[X - c, 1]`, and the lower triangle of `scaled` gets G at
    unit diagonal.
    """
    p = len(out) - 1
    w = parts(work, p)
    out[0, 0] = variance
    for i in range(p):
        row = out[1 + i][1:]
        for j in range(p):
            row[j] = variance if j == i else 0.0
        solve_factored(w, row)
        with_intercept = 0.0
        for j in range(p):
            with_intercept -= row[j] * work[CENTRE, j]
        out[0, 1 + i] = out[1 + i, 0] = with_intercept
        out[0, 0] -= with_intercept * work[CENTRE, i]
    for i in range(p):
        for j in range(i + 1):
            scaled[i, j] = work[i, j] * w.scale[i] * w.scale[j]
            out[1 + j, 1 + i] = out[1 + i, 1 + j]
            about_centre[i, j] = about_centre[j, i] = out[1 + i, 1 + j]
        scaled[i, i] = 1.0
        about_centre[i, p] = about_centre[p, i] = 0.0
    about_centre[p, p] = variance
