"""The evaluation of `gradient` in double-double arithmetic, for iterative refinement.

A double-double is a pair (high, low) of floats whose exact sum has about 32 digits. The functions
work on scalars and on vectors alike. Here a point ends with the plain intercept: X is read
uncentred, so that no value is rounded, and the centre is taken off the sums at the end.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.gradient import RESIDUAL_SUM, SQUARES
from fastreg._kernels.jit.aligned import round_up
from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.jit.simd import LANES, fma, load, splat, store
from fastreg._kernels.linalg.pack import PAD, Operand, fill_shift_scale, new_panel, pack
from fastreg._kernels.linalg.storage import Compressed
from fastreg._types import Array, Range

Pair = tuple[float, float]

HIGH, LOW = 0, 1  # the rows of an array of double-doubles
BLOCK = 64  # rows that are packed at a time


class Target(NamedTuple):
    y: Array
    weights: Array  # empty for none


@inline
def two_sum(a: float, b: float) -> Pair:
    """`a + b` exactly: the rounded sum, and its rounding error."""
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@inline
def _less_product(high: float, low: float, a: float, b: float) -> Pair:
    """`(high, low) - a * b`. A fused multiply-add gives the product's rounding error exactly."""
    negative = -(a * b)
    high, error = two_sum(high, negative)
    return high, low + (error - fma(a, b, negative))


@helper
def _weigh(r: Array, count: int, weights: Array, start: int, out: Array) -> None:
    """Turn `count` residuals into minus their weighted values, and add their two sums to `out`."""
    for i in range(count):
        weight = weights[start + i] if len(weights) else 1.0
        high, low = two_sum(r[HIGH, i], r[LOW, i])
        r[HIGH, i], r[LOW, i] = _less_product(0.0, -weight * low, weight, high)
        out[HIGH, RESIDUAL_SUM], out[LOW, RESIDUAL_SUM] = _less_product(
            out[HIGH, RESIDUAL_SUM], out[LOW, RESIDUAL_SUM] - r[LOW, i], r[HIGH, i], 1.0
        )
        out[HIGH, SQUARES] -= r[HIGH, i] * high


@helper
def _centre(out: Array, centre: Array) -> None:
    """Turn `X.T @ r` into `(X - centre).T @ r`."""
    for j in range(len(centre)):
        low = out[LOW, j] - centre[j] * out[LOW, RESIDUAL_SUM]
        out[HIGH, j], out[LOW, j] = _less_product(
            out[HIGH, j], low, centre[j], out[HIGH, RESIDUAL_SUM]
        )


@kernel
def dense_evaluation(
    values: Array, by_rows: bool, target: Target, centre: Array, point: Array, rows: Range
) -> Array:
    """The evaluation over these rows of X, as a row of high parts and a row of low parts."""
    start, stop = rows
    p = len(centre)
    block = min(BLOCK, max(stop - start, 1))
    no_shift = np.zeros(p)
    columns = Operand(values, by_rows, no_shift, no_shift[:0])
    panel = new_panel(p, block, point)
    shift_scale = np.empty((2, round_up(block, PAD)))
    r = np.empty(shift_scale.shape)
    sums = np.zeros((p, 2 * LANES))  # for each column, a vector of high parts and one of low parts
    out = np.zeros((2, p + 2))
    ahead = 16 * values.strides[0] if by_rows else block * values.itemsize
    for a in range(start, stop, block):
        count = min(block, stop - a)
        fill_shift_scale(shift_scale, no_shift[:0], no_shift[:0], (a, a + count))
        pack(panel, 0, columns, ((0, p), (a, a + count)), shift_scale, ahead)
        for i in range(0, count, LANES):  # r = y - intercept - X @ coef
            high, low = two_sum(load(target.y, a + i, count - i), splat(-point[p]))
            for j in range(p):
                high, low = _less_product(high, low, load(panel, (j, i), LANES), splat(point[j]))
            store(r, (HIGH, i), LANES, high)
            store(r, (LOW, i), LANES, low)
        _weigh(r, count, target.weights, a, out)
        for j in range(p):  # sums += X.T @ (weights * r)
            high = load(sums, (j, 0), LANES)
            low = load(sums, (j, LANES), LANES)
            for i in range(0, count, LANES):
                x = load(panel, (j, i), LANES)
                high, low = _less_product(high, low, x, load(r, (HIGH, i), LANES))
                low = low - x * load(r, (LOW, i), LANES)
            store(sums, (j, 0), LANES, high)
            store(sums, (j, LANES), LANES, low)
    for j in range(p):
        for lane in range(LANES):
            out[HIGH, j], error = two_sum(out[HIGH, j], sums[j, lane])
            out[LOW, j] += error + sums[j, LANES + lane]
    _centre(out, centre)
    return out


@kernel
def sparse_evaluation(
    X: Compressed, target: Target, centre: Array, point: Array, rows: Range
) -> Array:
    """As `dense_evaluation`, for CSR."""
    out = np.zeros((2, len(centre) + 2))
    r = np.empty((2, 1))
    for i in range(rows[0], rows[1]):
        high, low = two_sum(target.y[i], -point[-1])
        for at in range(X.indptr[i], X.indptr[i + 1]):
            high, low = _less_product(high, low, np.float64(X.data[at]), point[X.indices[at]])
        r[HIGH, 0] = high
        r[LOW, 0] = low
        _weigh(r, 1, target.weights, i, out)
        for at in range(X.indptr[i], X.indptr[i + 1]):
            j = X.indices[at]
            x = np.float64(X.data[at])
            low = out[LOW, j] - x * r[LOW, 0]
            out[HIGH, j], out[LOW, j] = _less_product(out[HIGH, j], low, x, r[HIGH, 0])
    _centre(out, centre)
    return out
