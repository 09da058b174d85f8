"""A lower Cholesky factor that can grow and shrink. Its array needs `SPARE_ROWS` past the last."""

import numpy as np

from .._types import Array
from .compile import as_helper, helper, inline, kernel
from .simd import LANES
from .storage import row_add, row_dot
from .tile import TILE, add_tile

SPARE_ROWS = TILE
PANEL = 64  # rows factored together, which stay in cache
SMALLEST_PIVOT = 1e-14  # relative to the diagonal; below it a pivot is rounding error


@kernel
def eliminate(L: Array, start: int, stop: int, first: int, last: int) -> float:
    """Factor columns `first:last` of rows `start:stop`, given the factor above and to their left.

    `first` is a multiple of the tile. Returns the smallest pivot relative to its diagonal. One too
    small is raised, so the result is always the factor of a positive definite matrix, nowhere
    smaller than the one given.
    """
    smallest, tile = 1.0, np.empty((TILE, TILE))
    for k in range(first, last, TILE):
        tiled = k // LANES * LANES
        for i in range(max(start, k), stop, TILE):
            for down in range(TILE):
                for across in range(TILE):
                    tile[down, across] = 0.0
            add_tile(tile, (0, 0), L, i, L, k, tiled)
            for c in range(np.uintp(k), np.uintp(min(k + TILE, last))):
                for r in range(
                    np.uintp(i if i > np.intp(c) else np.intp(c)), np.uintp(min(i + TILE, stop))
                ):
                    value = L[r, c] - tile[np.intp(r) - i, np.intp(c) - k]
                    for t in range(np.uintp(tiled), c):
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
def delete(L: Array, size: int, row: int, cosines: Array, sines: Array) -> None:
    """Remove a row and column from the matrix, and restore the triangle by Givens rotations."""
    for r in range(row, size - 1):
        for c in range(row):
            L[r, c] = L[r + 1, c]
        carry = L[r + 1, row]
        for c in range(np.uintp(row), np.uintp(r)):
            value = L[r + 1, c + np.uintp(1)]
            L[r, c] = cosines[c] * carry + sines[c] * value
            carry = cosines[c] * value - sines[c] * carry
        value = L[r + 1, r + 1]
        L[r, r] = np.sqrt(carry * carry + value * value)
        cosines[r], sines[r] = carry / L[r, r], value / L[r, r]


@helper
def solve(L: Array, size: int, x: Array) -> None:
    """Overwrite `x[:size]` with the solution of `L @ L.T @ x = x`."""
    if size <= 2 * LANES:  # a vector load would stall on the scalar store just before it
        for i in range(size):
            value = x[i]
            for j in range(i):
                value -= L[i, j] * x[j]
            x[i] = value * (1 / L[i, i])
        for i in range(size - 1, -1, -1):
            x[i] *= 1 / L[i, i]
            for j in range(i):
                x[j] -= L[i, j] * x[i]
        return
    for i in range(size):
        x[i] = (x[i] - row_dot(L, i, i, x)) * (1 / L[i, i])
    for i in range(size - 1, -1, -1):
        x[i] *= 1 / L[i, i]
        row_add(L, i, i, -x[i], x, i - 1)


@kernel
def solve_in_place(L: Array, x: Array) -> None:
    solve(L, len(x), x)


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
    """Estimates of the smallest and largest singular values of a factor with rows of norm one."""
    x, image, smallest, largest = np.empty(size), np.empty(size), 1.0, 1.0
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
