"""Fill a workspace with the moments of some rows, and with the shape of the penalty."""

import numpy as np

from fastreg._kernels.jit.compile import allocating, as_helper, helper, kernel
from fastreg._kernels.linalg import covariance, products
from fastreg._kernels.linalg.pack import Operand
from fastreg._kernels.small.workspace import CENTRE, HIGH, L1_WEIGHTS, L2_WEIGHTS, LOW, SD
from fastreg._planning.tolerances import EPS, FAR_SHIFT, LARGEST_SQUARE, SMALLEST_SQUARE
from fastreg._types import Array, Range

# The rows of the caller's options for each column. With one column, it stands for all. The
# penalties count a coefficient in the `UNIT` of its column, unless `standardize` gives the spread.
UNIT, PENALTY_WEIGHT, LOWER_BOUND, UPPER_BOUND = range(4)
WEIGHT_RANGE = 1e20  # a total weight beyond this, or its inverse, costs the products their range

_sample_mean = as_helper(covariance.sample_mean)
_centre_in_place = as_helper(covariance.centre_in_place)
_gram = as_helper(products.gram)
_plain_gram = as_helper(products.plain_gram)


@allocating
def _begin(
    values: Array, by_rows: bool, y: Array, weights: Array, intercept: bool, work: Array
) -> tuple[Operand, Operand]:
    """Clear the sums, and return X and y less a shift near their means, which `CENTRE` keeps."""
    p = values.shape[1] if by_rows else values.shape[0]
    for i in range(work.shape[1]):
        work[CENTRE, i] = 0.0
        for j in range(work.shape[1]):
            work[i, j] = 0.0
    X = Operand(values, by_rows, work[CENTRE][:p], weights[:0])
    Y = Operand(y[np.newaxis], False, work[CENTRE][p : p + 1], weights[:0])
    if intercept:
        _sample_mean(X.values, by_rows, weights, X.row_shift)
        _sample_mean(Y.values, Y.transposed, weights, Y.row_shift)
    return X, Y


@kernel
def sum_products(
    values: Array,
    by_rows: bool,
    y: Array,
    weights: Array,
    intercept: bool,
    rows: Range,
    work: Array,
) -> None:
    """Sum the products over these rows. The sums of several ranges add up, for `finish`."""
    X, Y = _begin(values, by_rows, y, weights, intercept, work)
    _gram(X, Y, weights, rows, X.row_shift, work)


@helper
def _is_constant(work: Array, p: int, j: int) -> bool:
    """Whether a column equals its shift exactly. Squares that underflow would leave a trace."""
    return work[j, j] == 0 and work[p + 1, j] == 0 and work[p, j] == 0


@kernel
def finish(work: Array, p: int, intercept: bool, standardize: bool, columns: Array) -> bool:
    """Turn the sums into covariances. Return whether they kept all their digits."""
    is_sound = 1 / WEIGHT_RANGE < _centre_in_place(work, p + 1, intercept) < WEIGHT_RANGE
    for j in range(p + 1):
        variance = work[j, j]
        offset = work[p + 1, j]
        work[CENTRE, j] += offset
        work[SD, j] = np.sqrt(variance)
        in_range = SMALLEST_SQUARE + (EPS * work[CENTRE, j]) ** 2 < variance < LARGEST_SQUARE
        near_shift = offset * offset <= FAR_SHIFT * variance
        is_sound &= (in_range and near_shift) or (j < p and _is_constant(work, p, j))
    for j in range(p):
        at = j if columns.shape[1] > 1 else 0
        unit = work[SD, j] if standardize and work[SD, j] > 0 else columns[UNIT, at]
        work[L1_WEIGHTS, j] = columns[PENALTY_WEIGHT, at] * unit
        work[L2_WEIGHTS, j] = columns[PENALTY_WEIGHT, at] * unit * unit
        work[LOW, j] = columns[LOWER_BOUND, at]
        work[HIGH, j] = columns[UPPER_BOUND, at]
    return is_sound


_finish = as_helper(finish)


@kernel
def of_few_values(
    values: Array,
    by_rows: bool,
    y: Array,
    weights: Array,
    intercept: bool,
    standardize: bool,
    columns: Array,
    work: Array,
) -> bool:
    """`sum_products` and `finish` in one call, which is quicker to start and to compile."""
    X, Y = _begin(values, by_rows, y, weights, intercept, work)
    _plain_gram(X, Y, weights, len(y), work)
    return _finish(work, len(X.row_shift), intercept, standardize, columns)
