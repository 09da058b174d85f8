"""Exactly dependent columns in every lane at once, by the rule of `small.dependence`.

A column that was set aside gives a *null vector* v, for which `X @ v` must vanish up to the
rounding of float64. The square of `X @ v` is that column's pivot. Sums in double-double hold it to
enough digits, so no row is read again, and the cost does not grow with a window.
"""

from typing import Any, NamedTuple

from fastreg._kernels.jit.compile import helper, inline
from fastreg._kernels.jit.lanes import any_lane, magnitude, ones_where, sqrt
from fastreg._kernels.jit.numbers import (
    Number,
    get,
    less_product,
    like,
    only,
    plus_product,
    put,
    reciprocal,
    rounded,
)
from fastreg._kernels.jit.simd import splat
from fastreg._kernels.many.batch import entry
from fastreg._kernels.many.factor import IS_ASIDE, PIVOT, Factor, regress
from fastreg._kernels.rank import CLEARLY, noise_of_spread
from fastreg._planning.tolerances import EPS, SMALLEST_SQUARE, TEN_DIGITS
from fastreg._types import Array


class NullSpace(NamedTuple):
    vectors: Array  # numbers: that of term j, of length j + 1, is at `entry(j, 0)`
    spread: Array  # of each term: its norm about the mean
    noise: Array  # of each term: how far arithmetic can move it
    is_involved: Array  # one for each term that a null vector leaves unidentified


@inline
def _is_aside(f: Factor, j: int) -> Any:
    return splat(0.0) < get(f.state, 3 * j + IS_ASIDE)


@inline
def _measure(sums: Array, shift: Array, f: Factor, null: NullSpace) -> None:
    p = len(shift) - 2
    root_weight = sqrt(rounded(get(sums, 0)))
    for j in range(1, p + 1):
        mean = get(f.L, entry(j, 0))
        square = less_product(get(sums, entry(j, j)), mean, get(sums, entry(j, 0)))
        spread = sqrt(magnitude(rounded(square)))
        level = magnitude(get(shift, j) + rounded(mean)) * root_weight
        put(null.spread, j, spread)
        put(null.noise, j, splat(EPS) * level + splat(noise_of_spread(p)) * spread)


@inline
def _null_vector(f: Factor, j: int, null: NullSpace, v: Array) -> Any:
    """Fill v, less the items that are only rounding. Return where `X @ v` is only rounding too.

    The pivot becomes a bound on the square of `X @ v`, for the v that is kept.
    """
    regress(f, j, v)
    put(v, j, like(v, -1.0))
    noise = splat(0.0)
    for k in range(1, j + 1):
        part = rounded(get(v, k)) * get(null.noise, k)
        noise = plus_product(noise, part, part)
    left = magnitude(get(f.state, 3 * j + PIVOT))
    vanishes = (left <= noise) & (splat(SMALLEST_SQUARE) < noise)
    constant = like(v, 0.0)
    for k in range(1, j + 1):
        part = rounded(get(v, k)) * get(null.spread, k)
        matters = splat(CLEARLY**2 if k < j else -1.0) * noise < part * part
        left = left + only(~matters, part * part)
        put(v, k, only(_is_aside(f, j) & matters, get(v, k)))
        constant = less_product(constant, get(v, k), get(f.L, entry(k, 0)))
    put(v, 0, only(_is_aside(f, j), constant))
    put(f.state, 3 * j + PIVOT, left)
    return vanishes


@inline
def _mark_involved(v: Array, j: int, shift: Array, root_weight: Any, null: NullSpace) -> None:
    """A dependence among centred columns involves the intercept too, unless their means obey it."""
    constant = get(v, 0)
    noise = splat(0.0)
    count = splat(0.0)
    for k in range(1, j + 1):
        size = magnitude(rounded(get(v, k)))
        constant = less_product(constant, get(v, k), like(v, get(shift, k)))
        noise = plus_product(noise, size, get(null.noise, k))
        count = count + ones_where(splat(0.0) < size)
        put(null.is_involved, k, get(null.is_involved, k) + ones_where(splat(0.0) < size))
    is_off = splat(CLEARLY) * noise < magnitude(rounded(constant)) * root_weight
    put(null.is_involved, 0, get(null.is_involved, 0) + ones_where(is_off & (splat(1.0) < count)))


@helper
def _dot(a: Array, b: Array, j: int) -> Number:
    """Over the columns of X up to term j. The intercept has no part in the norm."""
    product = like(a, 0.0)
    for k in range(1, j + 1):
        product = plus_product(product, get(a, k), get(b, k))
    return product


@helper
def _project_out(v: Array, j: int, target: Array) -> None:
    """Take from `target` its part along v, which ends at term j."""
    square = _dot(v, v, j)
    along = only(splat(0.0) < rounded(square), _dot(v, target, j) * reciprocal(square))
    for k in range(j + 1):
        put(target, k, less_product(get(target, k), along, get(v, k)))


@helper
def share_out(sums: Array, shift: Array, f: Factor, null: NullSpace, coef: Array) -> Any:
    """Take the coefficients to minimum norm. Return where every dependence proved exact.

    The null vectors are made orthogonal by Gram and Schmidt's method.
    """
    y = len(shift) - 1
    _measure(sums, shift, f, null)
    is_exact = splat(0.0) <= splat(0.0)
    for j in range(1, y):
        if any_lane(_is_aside(f, j)):
            v = null.vectors[entry(j, 0) :]
            is_exact = is_exact & (_null_vector(f, j, null, v) | ~_is_aside(f, j))
            _mark_involved(v, j, shift, sqrt(rounded(get(sums, 0))), null)
            for k in range(1, j):
                if any_lane(_is_aside(f, k)):
                    _project_out(null.vectors[entry(k, 0) :], k, v)
            _project_out(v, j, coef)

    moved = splat(0.0)  # the squares by which that has changed the fitted values
    for j in range(1, y):
        share = only(_is_aside(f, j), rounded(get(coef, j)))
        moved = plus_product(moved, share * share, get(f.state, 3 * j + PIVOT))
    return is_exact & (moved <= splat(TEN_DIGITS**2) * rounded(get(sums, entry(y, y))))
