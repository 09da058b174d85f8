"""The fused loss and gradient: each block of X is used twice while it is in cache.

With `r = y - offset - (X - centre) @ coef`, an evaluation is the vector of weighted sums
`[(X - centre).T @ r, sum(r), sum(r**2)]`. Its first part, the correlation, is minus half the
gradient of the loss. `coef[-1]` is the offset.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .compile import implements, inline, kernel
from .matvec import Range, add_lines, dot_lines
from .simd import LANES, load, muladd, splat, store, total
from .storage import Storage, row_dot


class ByRows(NamedTuple):
    X: Storage
    y: Array
    weights: Array  # empty for none
    centre: Array  # what is left to subtract from X; empty for none
    block: int  # rows at a time
    ahead: Range  # bytes to prefetch ahead, in the first and the second use of a block


class ByColumns(NamedTuple):
    X: Storage
    y: Array
    weights: Array
    centre: Array
    block: int
    ahead: Range


class ByMoments(NamedTuple):
    """Data known by their covariances. They count as one row of weight one."""

    gram: Array
    xy: Array
    yy: float
    x_mean: Array  # less the centre
    y_mean: float
    block: int = 0


Rows = ByRows | ByColumns | ByMoments


def evaluate(data: Rows, rows: Range, coef: Array, out: Array, scratch: Array) -> None:
    """Write the evaluation over `rows` to `out`. `scratch` is `data.block + len(coef)` long."""
    raise NotImplementedError("only kernels can call this")


@inline
def _residuals(data: ByRows, start: int, stop: int, offset: float, r: Array, out: Array) -> None:
    """Turn fitted values into weighted residuals, and add their two sums to the end of `out`."""
    sums, squares = splat(0.0), splat(0.0)
    for b in range(0, stop - start, LANES):
        left = stop - start - b
        residual = load(data.y, start + b, left) - splat(offset) - load(r, b, left)
        weight = load(data.weights, start + b, left) if len(data.weights) else load(_ONES, 0, left)
        weighted = weight * residual
        sums, squares = sums + weighted, muladd(weighted, residual, squares)
        store(r, b, left, weighted)
    out[-2] += total(sums)
    out[-1] += total(squares)


_ONES = np.ones(LANES)


@inline
def _begin(data: ByRows, coef: Array, out: Array) -> float:
    """Clear `out`, and return the offset with the leftover centre folded in."""
    for j in range(len(out)):
        out[j] = 0.0
    offset = coef[-1]
    for j in range(len(data.centre)):
        offset -= data.centre[j] * coef[j]
    return offset


@inline
def _finish(data: ByRows, out: Array) -> None:
    residual_sum = out[-2]
    for j in range(len(data.centre)):
        out[j] -= data.centre[j] * residual_sum


@implements(evaluate, ByRows)
def _by_rows(data: ByRows, rows: Range, coef: Array, out: Array, scratch: Array) -> None:
    offset, columns = _begin(data, coef, out), (0, len(coef) - 1)
    for a in range(rows[0], rows[1], data.block):
        b = min(a + data.block, rows[1])
        dot_lines(data.X, (a, b), columns, coef, scratch, data.ahead[0])
        _residuals(data, a, b, offset, scratch, out)
        add_lines(data.X, (a, b), columns, scratch, out, data.ahead[1])
    _finish(data, out)


@implements(evaluate, ByColumns)
def _by_columns(data: ByRows, rows: Range, coef: Array, out: Array, scratch: Array) -> None:
    offset, p = _begin(data, coef, out), len(coef) - 1
    partial = scratch[data.block :]
    for a in range(rows[0], rows[1], data.block):
        b = min(a + data.block, rows[1])
        for i in range(b - a):
            scratch[i] = 0.0
        add_lines(data.X, (0, p), (a, b), coef, scratch, data.ahead[0])
        _residuals(data, a, b, offset, scratch, out)
        dot_lines(data.X, (0, p), (a, b), scratch, partial, data.ahead[1])
        for j in range(p):
            out[j] += partial[j]
    _finish(data, out)


@implements(evaluate, ByMoments)
def _by_moments(data: ByMoments, rows: Range, coef: Array, out: Array, scratch: Array) -> None:
    p = len(coef) - 1
    residual_mean, loss = data.y_mean - coef[p], data.yy
    for j in range(p):
        residual_mean -= data.x_mean[j] * coef[j]
    for j in range(p):
        correlation = data.xy[j]
        if p < 8:  # a vector load would stall on the scalar stores that wrote `coef`
            for k in range(p):
                correlation -= data.gram[j, k] * coef[k]
        else:
            correlation -= row_dot(data.gram, j, p, coef)
        loss -= coef[j] * (data.xy[j] + correlation)
        out[j] = correlation + data.x_mean[j] * residual_mean
    out[p], out[p + 1] = residual_mean, max(loss, 0.0) + residual_mean**2


@kernel
def evaluation(data: Rows, rows: Range, coef: Array) -> Array:
    out = np.empty(len(coef) + 1)
    evaluate(data, rows, coef, out, np.empty(data.block + len(coef)))
    return out
