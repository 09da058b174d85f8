"""Least squares and ridge in every lane at once, with classical standard errors.

    (sums[:y, :y] + l2 * weight * I) @ coef = sums[y, :y]

Here y is the last term, and the constant has no penalty. A fit costs about p³ / 6 multiplications,
and its standard errors as many again. A lane that cannot prove ten digits is left unsettled.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import implements, inline
from fastreg._kernels.jit.lanes import any_lane, equal, ones_where, sqrt, where
from fastreg._kernels.jit.numbers import by_precision, get, less_product, like, put, rounded
from fastreg._kernels.jit.simd import muladd, splat
from fastreg._kernels.many.batch import (
    COEF,
    COUNTS,
    INTERCEPT,
    LOSS,
    OF_RANK,
    UNKNOWN,
    UNSETTLED,
    Batch,
    entry,
    solve,
    usable_rows,
)
from fastreg._kernels.many.dependence import NullSpace, share_out
from fastreg._kernels.many.factor import (
    Factor,
    Noise,
    eliminate,
    factorise,
    regress,
    whitened_square,
)
from fastreg._kernels.many.quality import write_quality
from fastreg._types import Array


class LeastSquares(NamedTuple):
    l2: float
    intercept: bool
    noise: Noise
    legible: float  # the least share of its terms at which a difference of sums has ten digits
    factor: Factor
    null: NullSpace
    coef: Array  # numbers: of the constant and of X, about the shift


def _leave_dependent(
    sums: Array, shift: Array, f: Factor, null: NullSpace, coef: Array
) -> Any:  # sums in float64 cannot tell an exact dependence from a near one
    return splat(0.0) < splat(0.0)


def _share_out(sums: Array, shift: Array, f: Factor, null: NullSpace, coef: Array) -> Any:
    return share_out(sums, shift, f, null, coef)


_settle_dependent = by_precision(_leave_dependent, _share_out)


@implements(solve, LeastSquares)
def _solve(method: LeastSquares, sums: Array, batch: Batch) -> None:
    y = len(batch.shift) - 1
    f = method.factor
    zero = splat(0.0)
    rank, has_rank, is_clear = _factorise(method, sums, batch)
    objective = rounded(eliminate(sums, f, y))
    regress(f, y, method.coef)

    has_errors = len(batch.answer) > COEF + y - 1
    for j in range(y if has_errors else 0):
        put(method.null.is_involved, j, zero)
    is_dependent = ~is_clear & (zero < get(batch.wanted, 0))
    if method.l2 == 0 and any_lane(is_dependent):
        is_exact = _settle_dependent(sums, batch.shift, f, method.null, method.coef)
        is_clear = is_clear | is_exact
        has_rank = is_clear

    known = get(batch.status, 0) - splat(OF_RANK)
    is_sound = is_clear & ((known < zero) | equal(known, rank))
    is_sound = is_sound & _write_estimates(method, sums, batch, objective)
    if has_errors:
        _write_errors(method, sums, batch, rank)
    rank = where(has_rank, rank, splat(UNKNOWN))
    put(batch.answer, COUNTS, where(is_sound, rank, splat(UNSETTLED)))


@inline
def _factorise(method: LeastSquares, sums: Array, batch: Batch) -> tuple[Any, Any, Any]:
    """Return the rank of X, where that is proven, and where the system to solve is sound.

    A ridge takes a second factorisation. It makes the answer unique, so its columns count as stored
    exactly, as do those whose rank is known to be full.
    """
    p = len(batch.shift) - 2
    judged = ones_where(~equal(get(batch.status, 0), splat(OF_RANK + p)))
    rank = aside = left_out = splat(0.0)
    for turn in range(2 if method.l2 > 0 else 1):
        found, left_out = factorise(
            sums,
            batch.shift,
            method.noise,
            judged,
            turn * method.l2,
            method.intercept,
            method.factor,
        )
        if turn == 0:
            rank = found
            aside = left_out
        judged = splat(0.0)
    return rank, equal(aside, splat(0.0)), equal(left_out, splat(0.0))


@inline
def _write_estimates(method: LeastSquares, sums: Array, batch: Batch, objective: Any) -> Any:
    """The coefficients, the intercept, the loss and R². Return where they are all legible."""
    y = len(batch.shift) - 1
    coef = method.coef
    intercept = get(coef, 0) + like(coef, get(batch.shift, y))
    size = rounded(get(sums, entry(y, y)))
    squares = splat(0.0)
    for j in range(1, y):
        value = rounded(get(coef, j))
        put(batch.answer, COEF + j - 1, value)
        intercept = less_product(intercept, get(coef, j), like(coef, get(batch.shift, j)))
        squares = muladd(value, value, squares)
        size = muladd(value * value, rounded(get(sums, entry(j, j))), size)
    put(batch.answer, INTERCEPT, rounded(intercept))
    residual = objective - splat(method.l2) * rounded(get(sums, 0)) * squares
    return write_quality(sums, y, residual, size, method.legible, batch.answer)


@inline
def _write_errors(method: LeastSquares, sums: Array, batch: Batch, rank: Any) -> None:
    """The variance of `u @ coef` is `u @ sums⁻¹ @ u` times the residual squares over their dof."""
    y = len(batch.shift) - 1
    f = method.factor
    dof = usable_rows(sums) - rank - splat(method.intercept)
    variance = get(batch.answer, LOSS) * rounded(get(sums, 0)) / dof
    for j in range(y):
        set_term(batch.shift, j, f.u)
        error = sqrt(variance * rounded(whitened_square(f, j, y)))
        is_identified = equal(get(method.null.is_involved, j), splat(0.0))
        is_given = is_identified & (splat(0.0) < rounded(get(f.inverse, j))) & (splat(0.0) < dof)
        put(batch.answer, COEF + y - 1 + j, where(is_given, error, splat(np.nan)))


@inline
def set_term(shift: Array, j: int, u: Array) -> None:
    """From item j on, the u that picks coefficient j. The intercept is the fit where X is zero."""
    put(u, j, like(u, 1.0))
    for k in range(j + 1, len(shift) - 1):
        put(u, k, like(u, -get(shift, k) if j == 0 else splat(0.0)))
