"""Passes that only compressed matrices need."""

import numpy as np

from .._types import Array
from .compile import allocating, kernel
from .matvec import Range
from .simd import LANES, address_of, load, muladd, prefetch, splat, store
from .storage import Compressed, add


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
def index_counts(X: Compressed, lines: Range, size: int) -> Array:
    counts = np.zeros(size, np.intp)
    for at in range(X.indptr[lines[0]], X.indptr[lines[1]]):
        counts[X.indices[np.uintp(at)]] += 1
    return counts


@kernel
def transpose(X: Compressed, lines: Range, band: int, places: Array, out: Compressed) -> None:
    """Write these lines to `out`, whose line j takes them from `places[j]` on.

    A band of indices at a time keeps the places being written in cache.
    """
    first, last = lines
    reached = np.empty(last - first, np.uintp)
    for line in range(first, last):
        reached[line - first] = X.indptr[line]
    for limit in range(band, len(places) + band, band):
        for line in range(first, last):
            at, stop = reached[line - first], np.uintp(X.indptr[line + 1])
            while at < stop and X.indices[at] < np.uintp(limit):
                place = np.uintp(places[X.indices[at]])
                out.indices[place], out.data[place] = line, X.data[at]
                prefetch(address_of(out.data, place) + 64)
                prefetch(address_of(out.indices, place) + 64)
                places[X.indices[at]] += 1
                at += np.uintp(1)
            reached[line - first] = at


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


@kernel
def column_products(X: Compressed, rows: Range, weights: Array, slots: Array, count: int) -> Array:
    """`X[rows].T @ W @ X[rows]`, with its row j at `slots[j]`, or left out if that is negative."""
    out = np.zeros((count, len(slots)))
    for row in range(rows[0], rows[1]):
        for at in range(np.uintp(X.indptr[row]), np.uintp(X.indptr[row + 1])):
            if slots[X.indices[at]] >= 0:
                weight = weights[row] if len(weights) else 1.0
                add(X, row, weight * X.data[at], out[slots[X.indices[at]]])
    return out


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
