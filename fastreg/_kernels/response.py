"""From fitted values to residuals: the step in the middle of the fused gradient.

A *target* is a plain array y, for squared error, or a `Response`, for a family.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.families import Family, respond
from fastreg._kernels.jit.compile import implements, kernel
from fastreg._kernels.jit.lanes import magnitude, where
from fastreg._kernels.jit.simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from fastreg._types import Array, Range

_ONES = np.ones(LANES)


class Response(NamedTuple):
    """A family's y, and where to leave the weighted least-squares problem of a Newton step."""

    family: Family
    y: Array
    offset: Array  # added to each linear predictor; empty for none
    working_weights: Array  # gets `weights * variance`, unless it is empty
    working_y: Array  # gets `fitted + residual / variance`, unless it is empty
    # There the variance is at least this share of the residual, which bounds a wild row's pull on
    # the curvature. The gradient stays exact.
    least_variance: float


Target = Array | Response


def to_residuals(
    y: Target, weights: Array, rows: Range, level: float, fitted: Array
) -> tuple[float, float]:
    """Turn `level + fitted` into weighted residuals, in place. Return their sum, and the loss."""
    raise NotImplementedError("only kernels can call this")


@implements(to_residuals, np.ndarray)
def _of_squares(y: Array, weights: Array, rows: Range, level: float, fitted: Array) -> Any:
    start, stop = rows
    sums = splat(0.0)
    squares = splat(0.0)
    for b in range(0, stop - start, LANES):
        left = stop - start - b
        residual = load(y, start + b, left) - splat(level) - load(fitted, b, left)
        weight = load(weights, start + b, left) if len(weights) else load(_ONES, 0, left)
        weighted = weight * residual
        sums = sums + weighted
        squares = muladd(weighted, residual, squares)
        store(fitted, b, left, weighted)
    return total(sums), total(squares)


@implements(to_residuals, Response)
def _of_family(y: Response, weights: Array, rows: Range, level: float, fitted: Array) -> Any:
    start, stop = rows
    zero = splat(0.0)
    sums = splat(0.0)
    deviances = splat(0.0)
    for b in range(0, stop - start, LANES):
        left = stop - start - b
        own = splat(level) + load(fitted, b, left)
        linear = own + load(y.offset, start + b, left) if len(y.offset) else own
        residual, variance, half = respond(y.family, load(y.y, start + b, left), linear)
        weight = load(weights, start + b, left) if len(weights) else load(_ONES, 0, left)
        weighted = weight * residual
        sums = sums + weighted
        deviances = muladd(weight, half, deviances)
        store(fitted, b, left, weighted)
        if len(y.working_weights):
            least = splat(y.least_variance) * magnitude(residual)
            variance = where(variance < least, least, variance)
            store(y.working_weights, start + b, left, weight * variance)
        if len(y.working_y):
            store(
                y.working_y, start + b, left, where(zero < variance, own + residual / variance, own)
            )
    return total(sums), 2 * total(deviances)


def residual_at(y: Target, i: int, level: float, product: float) -> float:
    """That of one row, whose fitted value is `level + product`. An empty array stands for zeros."""
    raise NotImplementedError("only kernels can call this")


@implements(residual_at, np.ndarray)
def _square_at(y: Array, i: int, level: float, product: float) -> float:
    return (y[i] if len(y) else 0.0) - level - product


@implements(residual_at, Response)
def _family_at(y: Response, i: int, level: float, product: float) -> float:
    linear = level + product + (y.offset[i] if len(y.offset) else 0.0)
    return total(respond(y.family, splat(y.y[i]), splat(linear))[0]) / LANES


def prefetch_row(y: Target, i: int) -> None:
    raise NotImplementedError("only kernels can call this")


@implements(prefetch_row, np.ndarray)
def _prefetch_square(y: Array, i: int) -> None:
    prefetch(address_of(y, i if len(y) else 0))


@implements(prefetch_row, Response)
def _prefetch_family(y: Response, i: int) -> None:
    prefetch(address_of(y.y, i))


@kernel
def residuals(y: Response, weights: Array, rows: Range, level: float, fitted: Array) -> Any:
    """`to_residuals`, for callers in Python."""
    return to_residuals(y, weights, rows, level, fitted)
