"""A whole small fit or gradient in one call, from the pieces of the general route."""

import numpy as np

from fastreg._kernels import precise_gradient
from fastreg._kernels.gradient import ByColumns, ByRows, Rows, evaluate
from fastreg._kernels.jit.compile import allocating, as_helper, helper, kernel
from fastreg._kernels.linalg import cholesky, covariance, products
from fastreg._kernels.linalg.cholesky import SPARE_ROWS, extend, solve
from fastreg._kernels.linalg.pack import Operand
from fastreg._kernels.linalg.storage import DenseUncentred
from fastreg._kernels.rank import arithmetic_noise, clears_noise, stored_noise
from fastreg._planning.tolerances import (
    CANCELLED_LOSS,
    FAR_SHIFT,
    LARGEST_SQUARE,
    ONE_STEP_CONDITION,
    REFINE_FROM_CONDITION,
    SMALLEST_PIVOT,
    SMALLEST_SQUARE,
)
from fastreg._types import Array

centre_in_place = as_helper(covariance.centre_in_place)
sample_mean = as_helper(covariance.sample_mean)
dense_evaluation, gram = as_helper(precise_gradient.dense_evaluation), as_helper(products.gram)
scale_to_unit_diagonal = as_helper(covariance.scale_to_unit_diagonal)
singular_range = as_helper(cholesky.singular_range)

SOLVED, REFINE, HAND_OVER = 0, 1, 2
# Rows of the work array, after the factor's.
SCALE, CENTRE, COEF = -3, -2, -1
# A verdict, the work array, the intercept, the loss, the penalty and the condition number of X.
Outcome = tuple[int, Array, float, float, float, float]


@helper
def needs_refinement(condition: float, unexplained: float, size: int) -> bool:
    """Whether a solve of the normal equations may have fewer than about twelve digits.

    `unexplained` is the loss over the variance of y. When it is small, the loss has lost digits,
    and coefficients can be tiny beside y yet meaningful. A small problem is cheap to refine.
    """
    square = condition * condition
    return (
        condition > REFINE_FROM_CONDITION
        or unexplained < CANCELLED_LOSS
        or (size <= 1000 and square > 300 * unexplained**0.5)
    )


@kernel
def first_shift(
    values: Array, by_rows: bool, targets: Array, weights: Array, intercept: bool
) -> Array:
    """What to subtract from X and y while their products are summed."""
    p = values.shape[1] if by_rows else values.shape[0]
    shift = np.zeros(p + 1)
    if intercept:
        sample_mean(values, by_rows, weights, shift[:p])
        sample_mean(targets, False, weights, shift[p:])
    return shift


@helper
def _condition(sums: Array, l2: float, rounding: float, work: Array) -> float:
    """Factor into `work`. Return the condition number, or infinity if columns may be dependent."""
    p = work.shape[1] - 1
    scale, ridge, noise = work[SCALE, :p], work[COEF], 0.0
    for j in range(p):
        ridge[j], scale[j] = l2, 1.0
    scale_to_unit_diagonal(sums, ridge, scale, work)
    if not extend(work, 0, p) > SMALLEST_PIVOT:
        return np.inf
    smallest, largest = singular_range(work, p)
    for j in range(p):
        centre = work[CENTRE, j] * scale[j]
        stored = stored_noise(1.0, centre, rounding, largest)
        noise = max(noise, arithmetic_noise(1.0, centre, p) + stored)
    return largest / smallest if clears_noise(smallest, noise) else np.inf


@kernel
def least_squares(
    values: Array,
    by_rows: bool,
    y: Array,
    weights: Array,
    l2: float,
    intercept: bool,
    rounding: float,
) -> Outcome:
    """`first_shift`, `gram` and `from_sums` on one thread, with no return to Python between."""
    targets = y.reshape(1, len(y))
    shift = _first_shift(values, by_rows, targets, weights, intercept)
    X = Operand(values, by_rows, shift[:-1], weights[:0])
    Y = Operand(targets, False, shift[-1:], weights[:0])
    sums = gram(X, Y, weights, (0, len(y)), shift)
    return _from_sums(sums, shift, len(y), l2, intercept, rounding)


@kernel
def from_sums(
    sums: Array, shift: Array, n: int, l2: float, intercept: bool, rounding: float
) -> Outcome:
    p = len(shift) - 1
    work = np.zeros((p + SPARE_ROWS, p + 1))
    centre, coef = work[CENTRE], work[COEF]
    sound = 1e-20 < centre_in_place(sums, p + 1, intercept) < 1e20  # or products lose range
    for j in range(p + 1):
        sound &= SMALLEST_SQUARE < sums[j, j] < LARGEST_SQUARE
        sound &= sums[p + 1, j] ** 2 <= FAR_SHIFT * sums[j, j]
        centre[j] = shift[j] + sums[p + 1, j]
    plain = ridged = _condition(sums, 0.0, rounding, work) if sound else np.inf
    if not plain < ONE_STEP_CONDITION:
        return HAND_OVER, work, 0.0, 0.0, 0.0, 0.0
    if l2 > 0:
        ridged = _condition(sums, l2, 0.0, work)
    for j in range(p):
        coef[j] = sums[p, j] * work[SCALE, j]
    solve(work, p, coef)
    objective, penalty, coef[p] = sums[p, p], 0.0, centre[p]
    for j in range(p):
        coef[j] *= work[SCALE, j]
        coef[p] -= coef[j] * centre[j]
        objective, penalty = objective - coef[j] * sums[p, j], penalty + l2 * coef[j] * coef[j]
    loss = objective - penalty
    verdict = REFINE if needs_refinement(ridged, loss / sums[p, p], p * n) else SOLVED
    return verdict, work, coef[p], loss, penalty, plain


_first_shift, _from_sums = as_helper(first_shift), as_helper(from_sums)


@kernel
def refine(
    values: Array, by_rows: bool, y: Array, weights: Array, l2: float, intercept: bool, work: Array
) -> tuple[float, float, float]:
    """`dense_evaluation` and `correct` on one thread."""
    sums = dense_evaluation(
        values,
        by_rows,
        precise_gradient.Target(y, weights),
        work[CENTRE, :-1],
        work[COEF],
        (0, len(y)),
    )
    return _correct(sums, len(y), weights, l2, intercept, work)


@kernel
def correct(
    sums: Array, n: int, weights: Array, l2: float, intercept: bool, work: Array
) -> tuple[float, float, float]:
    """One step of refinement on the result of `least_squares`: the intercept, loss and penalty."""
    p, coef, step = work.shape[1] - 1, work[COEF], np.empty(work.shape[1])
    weight = 0.0 if len(weights) else float(n)
    for value in weights:
        weight += value
    for j in range(p + 2):
        sums[0, j] = (sums[0, j] + sums[1, j]) / weight
    for j in range(p):
        step[j] = (sums[0, j] - l2 * coef[j]) * work[SCALE, j]
    solve(work, p, step)
    shift = sums[0, p] if intercept else 0.0
    loss, penalty = sums[0, p + 1] - shift * shift, 0.0
    for j in range(p):
        change = step[j] * work[SCALE, j]
        coef[j] += change
        shift -= change * work[CENTRE, j]
        loss -= change * (sums[0, j] + l2 * coef[j])
        penalty += l2 * coef[j] * coef[j]
    return coef[p] + shift, max(loss, 0.0), penalty


_correct = as_helper(correct)


@allocating
def _gradient(data: Rows, start: int, stop: int, coef: Array, l2: float) -> Array:
    """The part that these rows have in the gradient, followed by their part in the value."""
    p, n = len(coef), len(data.y)  # type: ignore[union-attr]
    point, out = np.zeros(p + 1), np.empty(p + 2)
    for j in range(p):
        point[j] = coef[j]
    evaluate(data, (start, stop), point, out, np.empty(data.block + p + 1))
    ridge, out[p] = 0.0 if start else l2, out[p + 1] / n
    for j in range(p):
        out[j] = 2 * (ridge * coef[j] - out[j] / n)
        out[p] += ridge * coef[j] ** 2
    return out


@kernel
def gradient_by_rows(X: Array, y: Array, coef: Array, l2: float, start: int, stop: int) -> Array:
    block = 4 * (1 + 512 // len(coef))
    data = ByRows(DenseUncentred(X), y, y[:0], y[:0], block, (0, block * X.strides[0]))
    return _gradient(data, start, stop, coef, l2)


@kernel
def gradient_by_columns(X: Array, y: Array, coef: Array, l2: float, start: int, stop: int) -> Array:
    data = ByColumns(DenseUncentred(X.T), y, y[:0], y[:0], 512, (0, 0))
    return _gradient(data, start, stop, coef, l2)
