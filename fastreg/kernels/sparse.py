"""Passes that only compressed matrices need."""

import numpy as np

from .._types import Array
from .compile import kernel
from .matvec import Range
from .pack import round_up
from .simd import LANES, load, muladd, splat, store
from .storage import Compressed


@kernel
def inspect(X: Compressed, lines: Range) -> tuple[int, int]:
    """The largest index in these lines, and how many indices fail to exceed the one before."""
    first, last = lines
    indices = X.indices[X.indptr[first] : X.indptr[last]]
    if len(indices) == 0:
        return np.uint64(0), 0
    largest, disorder, following = indices[0], 0, indices[1:]
    for at in range(len(following)):
        largest = max(largest, following[at])
        disorder += following[at] <= indices[at]
    for line in range(first, last):  # a new line may start lower
        start = np.intp(X.indptr[line])
        if X.indptr[first] < start < X.indptr[line + 1]:
            disorder -= X.indices[start] <= X.indices[start - 1]
    return np.uint64(largest), disorder


@kernel
def sums(
    X: Compressed, across: bool, lines: Range, weights: Array, other: Array, size: int
) -> Array:
    """The weighted sums of x, x**2 and x * other: for each line, or `across` them for each index."""
    out = np.zeros((size, 3))
    for line in range(lines[0], lines[1]):
        values = squares = products = 0.0
        for at in range(X.indptr[line], X.indptr[line + 1]):
            index, x = np.uintp(X.indices[np.uintp(at)]), np.float64(X.data[np.uintp(at)])
            position = np.uintp(line) if across else index
            weighted = weights[position] * x if len(weights) else x
            if across:
                out[index, 0] += weighted
                out[index, 1] += weighted * x
                out[index, 2] += weighted * other[position]
            else:
                values, squares = values + weighted, squares + weighted * x
                products += weighted * other[position]
        if not across:
            out[line, 0], out[line, 1], out[line, 2] = values, squares, products
    return out


@kernel
def add_outer_products(X: Compressed, lines: Range, weights: Array, out: Array) -> None:
    """Add the weighted outer product of each line with itself to the lower triangle of `out`."""
    for line in range(lines[0], lines[1]):
        start, stop = X.indptr[line], X.indptr[line + 1]
        indices, data = X.indices[start:stop], X.data[start:stop]
        weight = weights[line] if len(weights) else 1.0
        for a in range(len(indices)):
            row, weighted = indices[a], weight * data[a]
            for b in range(a + 1):
                out[row, indices[b]] += weighted * data[b]


@kernel
def dots_many(X: Compressed, lines: Range, vectors: Array) -> Array:
    """`X[lines] @ vectors`, a register of columns at a time."""
    count = vectors.shape[1]
    out = np.empty((lines[1] - lines[0], count))
    for line in range(lines[0], lines[1]):
        for c in range(0, count, LANES):
            even, odd = splat(0.0), splat(0.0)
            for at in range(X.indptr[line], X.indptr[line + 1]):
                row = load(vectors, (np.intp(X.indices[np.uintp(at)]), c), count - c)
                even, odd = odd, muladd(splat(X.data[np.uintp(at)]), row, even)
            store(out, (line - lines[0], c), count - c, even + odd)
    return out


@kernel
def adds_many(X: Compressed, lines: Range, factors: Array, length: int) -> Array:
    """`X[lines].T @ factors[lines]`, its columns padded to whole registers."""
    count = factors.shape[1]
    out = np.zeros((length, round_up(count, LANES)))
    for line in range(lines[0], lines[1]):
        for c in range(0, count, LANES):
            row = load(factors, (line, c), count - c)
            for at in range(X.indptr[line], X.indptr[line + 1]):
                where, x = (np.intp(X.indices[np.uintp(at)]), c), splat(X.data[np.uintp(at)])
                store(out, where, LANES, muladd(x, row, load(out, where, LANES)))
    return out
