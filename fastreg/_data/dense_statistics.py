"""The means and covariances of a dense X and its targets, in one pass.

Sums of products are taken about a shift, which is the mean of a few sampled rows, and corrected:

    covariance = mean((x - shift) * (z - shift)) - (mean(x) - shift) * (mean(z) - shift)
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastreg._data import dense_products
from fastreg._data.statistics import Statistics
from fastreg._kernels.linalg import covariance
from fastreg._kernels.linalg.pack import Operand
from fastreg._planning import costs
from fastreg._types import NONE, Array, frozen, weight_sum

if TYPE_CHECKING:
    from fastreg._data.dense import Dense

FEW_TARGETS = 32  # up to here, or to p / 2, their products with each other cost too little to avoid
MOST_SHIFTS = 3  # a second is rare: it takes sampled rows that are far from the mean


def statistics(X: "Dense", Y: "Dense", weights: Array, gram: bool, dtype: type) -> Statistics:
    shift = np.zeros(X.p + Y.p)
    covariance.sample_mean(X.values, X.by_rows, weights, shift[: X.p])
    covariance.sample_mean(Y.values, Y.by_rows, weights, shift[X.p :])
    for _ in range(MOST_SHIFTS):
        columns = X.columns_operand(shift[: X.p])
        targets = Y.columns_operand(shift[X.p :])
        if not gram:
            result = _marginals(columns, targets, weights, _alone(targets, weights, X.n))
        elif Y.p <= max(X.p // 2, FEW_TARGETS):
            result = _with_gram(columns, targets, weights, X.n, dtype)
        else:
            own = _with_gram(columns, _nothing(X.n), weights, X.n, float)
            result = _marginals(targets, columns, weights, own).swapped(own.gram)
        if not np.count_nonzero(result.far_from_shift()):
            break
        shift = result.mean
    return result


def _nothing(n: int) -> Operand:
    return Operand(frozen(np.empty((0, n))), False, np.empty(0), NONE)


def _with_gram(X: Operand, Y: Operand, weights: Array, n: int, dtype: type) -> Statistics:
    p = len(X.row_shift)
    shift = np.concatenate([X.row_shift, Y.row_shift])
    size = len(shift)
    if n * p <= costs.FEW_VALUES:
        sums = dense_products.plain_gram(X, Y, weights)
    elif dense_products.prefers_squares(size):
        return _with_gram_by_squares(X, Y, weights, n, dtype)
    else:
        sums = dense_products.gram(X, Y, weights, dtype)
    weight = covariance.centre_in_place(sums, size, True)
    offset = sums[size, :size].copy()
    variance = sums.diagonal()[:size].copy()
    return Statistics(weight, shift, offset, variance, sums[p:size, :p].copy(), sums[:p, :p].copy())


def _with_gram_by_squares(
    X: Operand, Y: Operand, weights: Array, n: int, dtype: type
) -> Statistics:
    p = len(X.row_shift)
    result = _marginals(X, Y, weights, _alone(Y, weights, n))
    sums = dense_products.gram_by_squares(X, weights, dtype)
    share = 1 / result.weight if result.weight else 0.0
    covariance.to_covariances(sums, p, share, result.offset[:p].copy())
    return replace(result, gram=sums[:p, :p].copy())


def _alone(Y: Operand, weights: Array, n: int) -> Statistics:
    """The means and variances of Y."""
    weight = weight_sum(weights, n)
    empty = np.empty(0)
    of_nothing = Statistics(weight, empty, empty, empty, np.empty((0, 0)), None)
    return _marginals(Y, _nothing(n), weights, of_nothing) if len(Y.row_shift) else of_nothing


def _marginals(X: Operand, Y: Operand, weights: Array, of_y: Statistics) -> Statistics:
    """All but the Gram matrix, given the statistics of Y alone."""
    by_blas = dense_products.is_for_blas(X, Y)
    within = Y._replace(row_shift=np.empty(0)) if by_blas else Y
    sums, squares = dense_products.cross(X, within, weights, marginal=True)
    products = dense_products.product(X, Y, weights) if by_blas else sums[:-1]
    totals = sums[-1]
    share = 1 / of_y.weight if of_y.weight else 0.0
    offset = share * totals
    return Statistics(
        of_y.weight,
        np.concatenate([X.row_shift, Y.row_shift]),
        np.concatenate([offset, of_y.offset]),
        np.concatenate([share * squares - offset**2, of_y.variance]),
        share * products - of_y.offset[:, None] * offset,
        None,
    )
