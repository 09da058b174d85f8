"""The fused loss and gradient: each block of X is used twice while it is in cache.

A *point* holds the coefficients followed by an offset. Its *evaluation* holds three weighted sums:

    r = y - offset - (X - centre) @ coef
    evaluation = [(X - centre).T @ r, sum(r), sum(r**2)]

The first part, the correlations, is minus half the gradient of the loss. Two matrix-vector products
would read X twice; this reads it from memory once. For a family, `response` gives r and the loss.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import implements, inline, kernel
from fastreg._kernels.linalg.covariance import explained
from fastreg._kernels.linalg.matvec import add_majors, dot_majors
from fastreg._kernels.linalg.storage import Compressed, Storage, add, dot, row_dot, vector_dot
from fastreg._kernels.response import Target, to_residuals
from fastreg._types import Array, Range

RESIDUAL_SUM, SQUARES = -2, -1  # the last two items of an evaluation


class ByRows(NamedTuple):
    """Data whose storage keeps each row together."""

    X: Storage
    y: Target
    weights: Array  # empty for none
    centre: Array  # what is left to subtract from X; empty for none
    block: int  # rows at a time
    ahead: Range  # bytes to prefetch ahead, in the first and the second use of a block


class ByColumns(NamedTuple):
    """The same, where it keeps each column together."""

    X: Storage
    y: Target
    weights: Array
    centre: Array
    block: int
    ahead: Range


class BySparseRows(NamedTuple):
    """CSR. Each row is used twice at once, since its values are in the registers or close by."""

    X: Compressed
    y: Array
    weights: Array
    centre: Array
    block: int = 0


class ByMoments(NamedTuple):
    """Data known by their covariances. They count as one row of weight one."""

    gram: Array
    xy: Array
    yy: float
    x_mean: Array  # less the centre
    y_mean: float
    block: int = 0


Rows = ByRows | ByColumns | BySparseRows | ByMoments


def evaluate(data: Rows, rows: Range, point: Array, out: Array, scratch: Array) -> None:
    """Write the evaluation over `rows` to `out`. `scratch` is `data.block + len(point)` long."""
    raise NotImplementedError("only kernels can call this")


@inline
def _residuals(data: ByRows, start: int, stop: int, offset: float, r: Array, out: Array) -> None:
    """Turn fitted values into weighted residuals, and add their two sums to the end of `out`."""
    residual_sum, loss = to_residuals(data.y, data.weights, (start, stop), offset, r)
    out[RESIDUAL_SUM] += residual_sum
    out[SQUARES] += loss


@inline
def _begin(data: ByRows, point: Array, out: Array) -> float:
    """Clear `out`, and return the offset with the leftover centre folded in."""
    for j in range(len(out)):
        out[j] = 0.0
    return point[-1] - vector_dot(data.centre, point)


@inline
def _finish(data: ByRows, out: Array) -> None:
    """Take the leftover centre off the correlations."""
    residual_sum = out[RESIDUAL_SUM]
    for j in range(len(data.centre)):
        out[j] -= data.centre[j] * residual_sum


@implements(evaluate, ByRows)
def _by_rows(data: ByRows, rows: Range, point: Array, out: Array, scratch: Array) -> None:
    offset = _begin(data, point, out)
    columns = (0, len(point) - 1)
    for a in range(rows[0], rows[1], data.block):
        b = min(a + data.block, rows[1])
        dot_majors(data.X, (a, b), columns, point, scratch, data.ahead[0])
        _residuals(data, a, b, offset, scratch, out)
        add_majors(data.X, (a, b), columns, scratch, out, data.ahead[1])
    _finish(data, out)


@implements(evaluate, ByColumns)
def _by_columns(data: ByRows, rows: Range, point: Array, out: Array, scratch: Array) -> None:
    offset = _begin(data, point, out)
    p = len(point) - 1
    partial = scratch[data.block :]
    for a in range(rows[0], rows[1], data.block):
        b = min(a + data.block, rows[1])
        for i in range(b - a):
            scratch[i] = 0.0
        add_majors(data.X, (0, p), (a, b), point, scratch, data.ahead[0])
        _residuals(data, a, b, offset, scratch, out)
        dot_majors(data.X, (0, p), (a, b), scratch, partial, data.ahead[1])
        for j in range(p):
            out[j] += partial[j]
    _finish(data, out)


@implements(evaluate, BySparseRows)
def _by_sparse_rows(data: Any, rows: Range, point: Array, out: Array, scratch: Array) -> None:
    offset = _begin(data, point, out)
    residual_sum = squares = 0.0
    for i in range(rows[0], rows[1]):
        residual = data.y[np.uintp(i)] - offset - dot(data.X, i, point, -1)
        weighted = data.weights[np.uintp(i)] * residual if len(data.weights) else residual
        residual_sum += weighted
        squares += weighted * residual
        add(data.X, i, weighted, out)
    out[RESIDUAL_SUM] = residual_sum
    out[SQUARES] = squares
    _finish(data, out)


@implements(evaluate, ByMoments)
def _by_moments(data: ByMoments, rows: Range, point: Array, out: Array, scratch: Array) -> None:
    p = len(point) - 1
    residual_mean = data.y_mean - point[p]
    loss = data.yy
    for j in range(p):
        residual_mean -= data.x_mean[j] * point[j]
    for j in range(p):
        correlation = data.xy[j]
        if p < 8:  # a vector load would stall on the scalar stores that wrote `point`
            for k in range(p):
                correlation -= data.gram[j, k] * point[k]
        else:
            correlation -= row_dot(data.gram, j, p, point)
        loss -= explained(point[j], data.xy[j], correlation)
        out[j] = correlation + data.x_mean[j] * residual_mean
    out[p] = residual_mean
    out[p + 1] = max(loss, 0.0) + residual_mean**2


@kernel
def evaluation(data: Rows, rows: Range, point: Array) -> Array:
    """`evaluate`, for callers in Python."""
    out = np.empty(len(point) + 1)
    evaluate(data, rows, point, out, np.empty(data.block + len(point)))
    return out
