"""Passes that only compressed matrices need."""

import numpy as np

from .._types import Array
from .compile import allocating, kernel
from .matvec import Range
from .simd import LANES, address_of, load, muladd, prefetch, splat, store
from .storage import Compressed


@kernel
def inspect(X: Compressed, lines: Range) -> tuple[np.uint64, int]:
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
    """The weighted sums of x, x**2 and x * other: by line, or `across` them by index."""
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


@allocating
def _registers(count: int) -> Array:
    """Zeros for this many vectors, none of which straddles two cache lines."""
    flat = np.zeros((count + 1) * LANES)
    return flat[-address_of(flat, 0) % (8 * LANES) // 8 :]


@kernel
def dots_many(X: Compressed, lines: Range, vectors: Array, out: Array) -> None:
    """`out[:, lines] += vectors @ X[lines].T`, a register of vectors at a time."""
    packed, result = _registers(vectors.shape[1]), np.empty(LANES)
    for first in range(0, len(vectors), LANES):
        count = min(LANES, len(vectors) - first)
        for index in range(vectors.shape[1]):
            for lane in range(count):
                packed[index * LANES + lane] = vectors[first + lane, index]
        for line in range(lines[0], lines[1]):
            a = b = c = d = splat(0.0)
            for at in range(X.indptr[line], X.indptr[line + 1]):
                prefetch(address_of(X.data, at + 256))
                row = load(packed, LANES * np.intp(X.indices[np.uintp(at)]), LANES)
                a, b, c, d = b, c, d, muladd(splat(X.data[np.uintp(at)]), row, a)
            store(result, 0, LANES, (a + b) + (c + d))
            for lane in range(count):
                out[first + lane, line] += result[lane]


@kernel
def adds_many(X: Compressed, lines: Range, factors: Array, length: int, out: Array) -> None:
    """`out[:, :length] += factors[:, lines] @ X[lines]`"""
    sums, own = _registers(length), np.zeros(LANES)
    for first in range(0, len(factors), LANES):
        count = min(LANES, len(factors) - first)
        for line in range(lines[0], lines[1]):
            for lane in range(count):
                own[lane] = factors[first + lane, line]
            row = load(own, 0, count)
            for at in range(X.indptr[line], X.indptr[line + 1]):
                prefetch(address_of(X.data, at + 256))
                where, x = LANES * np.intp(X.indices[np.uintp(at)]), splat(X.data[np.uintp(at)])
                store(sums, where, LANES, muladd(x, row, load(sums, where, LANES)))
        for index in range(length):
            for lane in range(count):
                out[first + lane, index] += sums[index * LANES + lane]
            store(sums, index * LANES, LANES, splat(0.0))
