"""A lower Cholesky factor L that can grow and shrink, and solves with it.

    L[r, c] = (A[r, c] - L[r, :c] @ L[c, :c]) / L[c, c]
    L[c, c]**2 = A[c, c] - L[c, :c] @ L[c, :c]

L overwrites A, a row at a time, so a new row costs O(size²). The dot products run on register
tiles, which is why its array needs `SPARE_ROWS` past the last.
"""

import numpy as np

from fastreg._kernels.jit.compile import as_helper, helper, inline, kernel
from fastreg._kernels.jit.simd import LANES, load, muladd, store
from fastreg._kernels.jit.tile import TILE, add_tile
from fastreg._kernels.linalg.storage import dot_four, four_from, row_add, row_dot, subtract_four
from fastreg._planning.tolerances import CANCELLED_LOSS, REFINE_FROM_CONDITION, SMALLEST_PIVOT
from fastreg._types import Array

SPARE_ROWS = TILE
PANEL = 64  # rows factored together, which stay in cache


@inline
def _finish_row(L: Array, row: int, first: int, tile: Array, down: int) -> None:
    """A row of a tile clear of the diagonal. Loops of fixed length unroll, and are much faster."""
    r = np.uintp(row)
    for across in range(TILE):
        c = np.uintp(first + across)
        value = L[r, c] - tile[down, across]
        for back in range(-TILE, TILE):
            # A vector is at most two tiles wide, so `add_tile` left out one tile or none.
            if back < across and (back >= 0 or first % LANES):
                t = np.uintp(first + back)
                value = muladd(-L[r, t], L[c, t], value)
        L[r, c] = value * (1 / L[c, c])


@kernel
def eliminate(L: Array, start: int, stop: int, first: int, last: int) -> float:
    """Factor columns `first:last` of rows `start:stop`, given the factor above and to their left.

    `first` is a multiple of the tile, and so is `last` unless it is `stop`. Returns the smallest
    pivot relative to its diagonal. One too small is raised, so the result is always the factor of
    a positive definite matrix, nowhere smaller than the one given.
    """
    smallest = 1.0
    tile = np.empty((TILE, TILE))
    for k in range(first, last, TILE):
        tiled = k // LANES * LANES
        for i in range(max(start, k), stop, TILE):
            for down in range(TILE):
                for across in range(TILE):
                    tile[down, across] = 0.0
            add_tile(tile, (0, 0), L, i, L, k, tiled)
            for r in range(i, min(i + TILE, stop)):
                if r >= k + TILE:
                    _finish_row(L, r, k, tile, r - i)
                    continue
                for c in range(k, r + 1):
                    value = L[r, c] - tile[r - i, c - k]
                    for t in range(np.uintp(tiled), np.uintp(c)):
                        value -= L[r, t] * L[c, t]
                    if r > c:
                        L[r, c] = value / L[c, c]
                    else:
                        smallest = min(smallest, value / L[c, c])
                        L[c, c] = np.sqrt(max(abs(value), SMALLEST_PIVOT * L[c, c]))
    return smallest


_eliminate = as_helper(eliminate)


@helper
def extend(L: Array, start: int, stop: int) -> float:
    """Factor rows `start:stop`, which hold the matrix's rows, given the factor above them."""
    smallest = 1.0
    for first in range(start, stop, PANEL):
        last = min(first + PANEL, stop)
        smallest = min(smallest, _eliminate(L, first, last, 0, last))
    return smallest


@helper
def delete(L: Array, size: int, row: int, z: Array, cosines: Array, sines: Array) -> None:
    """Remove a row and column from the matrix, and restore the triangle by Givens rotations.

    A result of `solve_lower` in `z` is rotated too, and so stays one.
    """
    z_carry = z[row]
    one = np.uintp(1)
    for r in range(row, size - 1):
        for c in range(0, row, LANES):
            store(L, (r, c), row - c, load(L, (r + 1, c), row - c))
        carry = L[r + 1, row]
        for c in range(np.uintp(row), np.uintp(r)):
            value = L[r + 1, c + one]
            L[r, c] = muladd(cosines[c], carry, sines[c] * value)
            carry = muladd(-sines[c], carry, cosines[c] * value)
        value = L[r + 1, r + 1]
        L[r, r] = np.sqrt(carry * carry + value * value)
        cosine, sine = cosines[r], sines[r] = carry / L[r, r], value / L[r, r]
        z[r], z_carry = cosine * z_carry + sine * z[r + 1], cosine * z[r + 1] - sine * z_carry


@helper
def solve_lower(L: Array, size: int, x: Array, negligible: Array) -> None:
    """Overwrite `x[:size]` with the solution of `L @ x = x`, four rows at a time.

    Unless `negligible` is empty, a row with less than that left to cancel gets zero.
    """
    for i in range(0, size, 4):
        sums = dot_four(L, four_from(i, size), i, x)
        for down in range(4):
            r = np.uintp(i + down)
            if i + down < size:
                value = x[r] - sums[down]
                for c in range(np.uintp(i), r):
                    value -= L[r, c] * x[c]
                skip = len(negligible) > 0 and abs(value) < negligible[r]
                x[r] = 0.0 if skip else value * (1 / L[r, r])


@helper
def solve_upper(L: Array, size: int, x: Array) -> None:
    """Overwrite `x[:size]` with the solution of `L.T @ x = x`, four rows at a time."""
    for i in range((size - 1) // 4 * 4, -1, -4):
        for down in range(3, -1, -1):
            r = np.uintp(i + down)
            if i + down < size:
                x[r] = value = x[r] * (1 / L[r, r])
                for c in range(np.uintp(i), r):
                    x[c] -= L[r, c] * value
        subtract_four(L, four_from(i, size), x, size - i, i, x)


@helper
def solve(L: Array, size: int, x: Array) -> None:
    """Overwrite `x[:size]` with the solution of `L @ L.T @ x = x`."""
    solve_lower(L, size, x, x[:0])
    solve_upper(L, size, x)


@kernel
def solve_in_place(L: Array, x: Array) -> None:
    """`solve`, for callers in Python."""
    solve(L, len(x), x)


@helper
def needs_refinement(condition: float, unexplained: float, size: int) -> bool:
    """Whether a solve of the normal equations may have fewer than about twelve digits.

    `unexplained` is the loss over the variance of y. When it is small, the loss has lost digits,
    and coefficients can be tiny beside y yet meaningful. A small problem is cheap to refine.
    """
    square = condition * condition
    return (
        condition > REFINE_FROM_CONDITION
        or unexplained < CANCELLED_LOSS
        or (size <= 1000 and square > 300 * np.sqrt(unexplained))
    )


@inline
def _normalise(x: Array) -> float:
    norm = 0.0
    for value in x:
        norm += value * value
    norm = np.sqrt(norm)
    for i in range(len(x)):
        x[i] *= 1 / norm
    return norm


@kernel
def singular_range(L: Array, size: int) -> tuple[float, float]:
    """Estimates of the smallest and largest singular values of a factor with rows of norm one.

    They come from three steps each of inverse iteration and of the power method on `L @ L.T`.
    """
    x = np.empty(size)
    image = np.empty(size)
    smallest = 1.0
    largest = 1.0
    for i in range(size):
        x[i] = (i * 40503 + 25000 & 65535) / 65536 - 0.45  # no pattern that data would share
        smallest = min(smallest, abs(L[i, i]))
    for _ in range(3):
        solve(L, size, x)
        growth = _normalise(x)
    for i in range(size):  # the signs of the first column start near the leading direction
        x[i] = 1.0 if L[i, 0] >= 0 else -1.0
    for _ in range(3):
        for i in range(size):
            image[i] = 0.0
        for i in range(size):
            row_add(L, i, i + 1, x[i], image, i + 1)
        for i in range(size):
            x[i] = row_dot(L, i, i + 1, image)
        largest = _normalise(x)
    return min(smallest, 1 / np.sqrt(growth)), np.sqrt(max(largest, 1.0))
