"""The factorisation `sums = L D L.T` in every lane at once, with L of unit diagonal.

    u = L[:j, :j]⁻¹ sums[j, :j]        L[j, :j] = u / D[:j]        D[j] = sums[j, j] - u @ L[j, :j]

This is Cholesky's method without its square roots. Eliminating the constant centres the others,
and the pivot D[j] is what least squares on the terms before j leaves of the squares of term j. A
term that is *set aside* has an inverse pivot of zero, which takes it out of all that follows.
"""

from typing import Any, NamedTuple

from fastreg._kernels.jit.compile import inline
from fastreg._kernels.jit.lanes import equal, magnitude, ones_where, sqrt, where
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
from fastreg._planning.tolerances import SMALLEST_SQUARE
from fastreg._types import Array

# The rows of `Factor.state`, for each term.
DOUBT, IS_ASIDE, PIVOT = range(3)
# The columns of `Noise.shares`.
OF_SPREAD, OF_LEVEL = range(2)


class Factor(NamedTuple):
    L: Array  # numbers, by `entry`
    inverse: Array  # numbers: one over each pivot
    u: Array  # numbers: a vector to solve with
    state: Array  # floats, at `3 * term` plus the names above


class Noise(NamedTuple):
    """A pivot counts only if it clears the noise of its term, and what the others pass on to it."""

    of_sums: float  # from their rounding, as a share of a term's norm about the shift
    shares: Array  # from the rounding of each term's stored values: of its spread, and of its level


@inline
def solve_lower(L: Array, u: Array, first: int, size: int) -> None:
    """Overwrite `u[first:size]` with `L⁻¹ u`, two rows at a time, taking the rest as zero."""
    for j in range(first + (size - first) % 2, size, 2):
        row = entry(j, 0)
        next_row = row + j + 1
        value = get(u, j)
        next_value = get(u, j + 1)
        for k in range(first, j):
            value = less_product(value, get(L, row + k), get(u, k))
            next_value = less_product(next_value, get(L, next_row + k), get(u, k))
        put(u, j, value)
        put(u, j + 1, less_product(next_value, get(L, next_row + j), value))


@inline
def solve_upper(L: Array, u: Array, size: int) -> None:
    """Overwrite `u[:size]` with `L⁻ᵀ u`."""
    for k in range(size - 2, -1, -1):
        value = get(u, k)
        for j in range(size - 1, k, -1):
            value = less_product(value, get(L, entry(j, k)), get(u, j))
        put(u, k, value)


@inline
def eliminate(sums: Array, f: Factor, j: int) -> Number:
    """Fill row j of L, and return its pivot."""
    row = entry(j, 0)
    for k in range(j):
        put(f.u, k, get(sums, row + k))
    solve_lower(f.L, f.u, 0, j)
    pivot = get(sums, row + j)
    for k in range(j):
        multiplier = get(f.u, k) * get(f.inverse, k)
        put(f.L, row + k, multiplier)
        pivot = less_product(pivot, multiplier, get(f.u, k))
    return pivot


@inline
def regress(f: Factor, j: int, out: Array) -> None:
    """The coefficients of term j on the terms before it."""
    for k in range(j):
        put(out, k, get(f.L, entry(j, k)))
    solve_upper(f.L, out, j)


@inline
def whitened_square(f: Factor, first: int, size: int) -> Number:
    """`u @ sums⁻¹ @ u`, where u is zero before `first`. It leaves `L⁻¹ u` in u."""
    solve_lower(f.L, f.u, first, size)
    square = like(f.u, 0.0)
    for j in range(first, size):
        square = plus_product(square, get(f.u, j) * get(f.inverse, j), get(f.u, j))
    return square


@inline
def _is_constant(sums: Array, j: int, y: int) -> Any:
    """Where a column equals its shift exactly. Squares that underflow would leave a trace."""
    trace = rounded(get(sums, entry(j, j))) + magnitude(rounded(get(sums, entry(j, 0))))
    return equal(trace + magnitude(rounded(get(sums, entry(y, j)))), splat(0.0))


@inline
def _doubt(f: Factor, j: int, own: Any) -> Any:
    """The noise in what is left of term j: its own, and that of the terms taken from it.

    This is LINPACK's estimate of a condition number: a solve with L whose signs are chosen to make
    the solution grow.
    """
    passed_on = splat(0.0)
    for k in range(1, j):
        passed_on = less_product(
            passed_on, rounded(get(f.L, entry(j, k))), get(f.state, 3 * k + DOUBT)
        )
    return where(passed_on < splat(0.0), passed_on - own, passed_on + own)


@inline
def factorise(
    sums: Array, shift: Array, noise: Noise, judged: Any, l2: float, intercept: bool, f: Factor
) -> tuple[Any, Any]:
    """Factor the constant and X. Return the rank, and how many columns vary but are set aside.

    The stored values' noise counts only where `judged` is one.
    """
    y = len(shift) - 1
    weight = get(sums, 0)
    root_weight = sqrt(rounded(weight))
    put(f.inverse, 0, reciprocal(weight) if intercept else like(sums, 0.0))
    rank = splat(0.0)
    aside = splat(0.0)
    for j in range(1, y):
        pivot = plus_product(eliminate(sums, f, j), like(sums, l2), weight)
        norm = sqrt(rounded(get(sums, entry(j, j))))
        level = magnitude(get(shift, j)) * root_weight
        stored = splat(noise.shares[j, OF_SPREAD]) * norm + splat(noise.shares[j, OF_LEVEL]) * level
        doubt = _doubt(f, j, splat(noise.of_sums) * norm + judged * stored)
        varies = ~_is_constant(sums, j, y)
        is_clear = varies & (doubt * doubt + splat(SMALLEST_SQUARE) < rounded(pivot))
        put(f.inverse, j, only(is_clear, reciprocal(pivot)))
        put(f.state, 3 * j + DOUBT, only(is_clear, doubt))
        put(f.state, 3 * j + IS_ASIDE, ones_where(varies & ~is_clear))
        put(f.state, 3 * j + PIVOT, rounded(pivot))
        rank = rank + ones_where(is_clear)
        aside = aside + ones_where(varies & ~is_clear)
    return rank, aside
