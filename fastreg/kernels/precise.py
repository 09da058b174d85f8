"""The evaluation of `gradient` in double-double arithmetic, for iterative refinement.

A value is a pair (high, low). The functions work on scalars and on vectors alike. Here the offset
is the plain intercept: X is read uncentred, so that no value is rounded, and centred at the end.
"""

import numpy as np

from .._types import Array
from .compile import helper, inline, kernel
from .pack import PAD, fill_frame, new_panel, pack, round_up
from .simd import LANES, fma, load, splat, store
from .storage import Compressed

Pair = tuple[float, float]


@inline
def two_sum(a: float, b: float) -> Pair:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@inline
def _less_product(high: float, low: float, a: float, b: float) -> Pair:
    """`(high, low) - a * b`"""
    product = a * b
    negative = -product
    high, error = two_sum(high, negative)
    return high, low + (error - fma(a, b, negative))


@helper
def _weigh(r: Array, count: int, weights: Array, start: int, out: Array) -> None:
    """Turn the residuals `r[:, :count]` into minus their weighted values; add their two sums."""
    for i in range(count):
        weight = weights[start + i] if len(weights) else 1.0
        high, low = two_sum(r[0, i], r[1, i])
        r[0, i], r[1, i] = _less_product(0.0, -weight * low, weight, high)
        out[0, -2], out[1, -2] = _less_product(out[0, -2], out[1, -2] - r[1, i], r[0, i], 1.0)
        out[0, -1] -= r[0, i] * high


@helper
def _centre(out: Array, centre: Array) -> None:
    for j in range(len(centre)):
        low = out[1, j] - centre[j] * out[1, -2]
        out[0, j], out[1, j] = _less_product(out[0, j], low, centre[j], out[0, -2])


@kernel
def dense_evaluation(
    values: Array,
    flipped: bool,
    y: Array,
    weights: Array,
    centre: Array,
    coef: Array,
    start: int,
    stop: int,
) -> Array:
    """The evaluation over rows `start:stop`, as a row of high parts and a row of low parts."""
    p = len(centre)
    block = min(64, max(stop - start, 1))
    panel, frame = new_panel(p, block, coef), np.empty((2, round_up(block, PAD)))
    out, sums, r = np.zeros((2, p + 2)), np.zeros((p, 2 * LANES)), np.empty(frame.shape)
    no_shift, ahead = np.zeros(p), 16 * values.strides[0] if flipped else block * values.itemsize
    for a in range(start, stop, block):
        count = min(block, stop - a)
        fill_frame(frame, no_shift[:0], no_shift[:0], a, a + count)
        pack(panel, 0, values, flipped, (0, p), (a, a + count), no_shift, frame, ahead)
        for i in range(0, count, LANES):
            high, low = two_sum(load(y, a + i, count - i), splat(-coef[p]))
            for j in range(p):
                high, low = _less_product(high, low, load(panel, (j, i), LANES), splat(coef[j]))
            store(r, (0, i), LANES, high)
            store(r, (1, i), LANES, low)
        _weigh(r, count, weights, a, out)
        for j in range(p):
            high, low = load(sums, (j, 0), LANES), load(sums, (j, LANES), LANES)
            for i in range(0, count, LANES):
                x = load(panel, (j, i), LANES)
                high, low = _less_product(high, low, x, load(r, (0, i), LANES))
                low = low - x * load(r, (1, i), LANES)
            store(sums, (j, 0), LANES, high)
            store(sums, (j, LANES), LANES, low)
    for j in range(p):
        for lane in range(LANES):
            out[0, j], error = two_sum(out[0, j], sums[j, lane])
            out[1, j] += error + sums[j, LANES + lane]
    _centre(out, centre)
    return out


@kernel
def sparse_evaluation(
    X: Compressed, y: Array, weights: Array, centre: Array, coef: Array, start: int, stop: int
) -> Array:
    """As `dense_evaluation`, for CSR."""
    out, r = np.zeros((2, len(centre) + 2)), np.empty((2, 1))
    for i in range(start, stop):
        high, low = two_sum(y[i], -coef[-1])
        for at in range(X.indptr[i], X.indptr[i + 1]):
            high, low = _less_product(high, low, np.float64(X.data[at]), coef[X.indices[at]])
        r[0, 0], r[1, 0] = high, low
        _weigh(r, 1, weights, i, out)
        for at in range(X.indptr[i], X.indptr[i + 1]):
            j, x = X.indices[at], np.float64(X.data[at])
            out[0, j], out[1, j] = _less_product(out[0, j], out[1, j] - x * r[1, 0], x, r[0, 0])
    _centre(out, centre)
    return out
