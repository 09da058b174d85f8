"""Passes that only compressed matrices need. `storage` says what a major is."""

import numpy as np

from fastreg._kernels.jit.aligned import aligned_zeros
from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.jit.simd import LANES, address_of, load, muladd, prefetch, splat, store
from fastreg._kernels.linalg.storage import Compressed, add, dot
from fastreg._types import Array, Range


@kernel
def inspect(X: Compressed, majors: Range) -> tuple[np.uint64, int]:
    """The largest index in these majors, and how many indices fail to exceed the one before."""
    first, last = majors
    indices = X.indices[X.indptr[first] : X.indptr[last]]
    if len(indices) == 0:
        return np.uint64(0), 0
    largest = indices[0]
    disorder = 0
    following = indices[1:]
    for at in range(len(following)):
        largest = max(largest, following[at])
        disorder += following[at] <= indices[at]
    for major in range(first, last):  # a new major may start lower
        start = np.intp(X.indptr[major])
        if X.indptr[first] < start < X.indptr[major + 1]:
            disorder -= X.indices[start] <= X.indices[start - 1]
    return np.uint64(largest), disorder


@kernel
def index_counts(X: Compressed, majors: Range, size: int) -> Array:
    """How often each minor index occurs in these majors."""
    counts = np.zeros(size, np.intp)
    for at in range(X.indptr[majors[0]], X.indptr[majors[1]]):
        counts[X.indices[np.uintp(at)]] += 1
    return counts


@kernel
def nearest_before(X: Compressed, size: int) -> Array:
    """For each minor index, the largest lower one that shares a major with it, or else -1."""
    starts_a_major = np.zeros(len(X.indices) + 1, np.bool_)
    for start in X.indptr:
        starts_a_major[start] = True
    nearest = np.full(size, -1)
    before = np.intp(-1)
    for at in range(np.uintp(X.indptr[-1])):
        index = X.indices[at]
        nearest[index] = max(nearest[index], -1 if starts_a_major[at] else before)
        before = np.intp(index)
    return nearest


@kernel
def transpose(X: Compressed, majors: Range, band: int, places: Array, out: Compressed) -> None:
    """Write these majors to `out`, whose major j takes them from `places[j]` on.

    A band of indices at a time keeps the places being written in cache.
    """
    first, last = majors
    reached = np.empty(last - first, np.uintp)
    for major in range(first, last):
        reached[major - first] = X.indptr[major]
    for limit in range(band, len(places) + band, band):
        for major in range(first, last):
            at = reached[major - first]
            stop = np.uintp(X.indptr[major + 1])
            while at < stop and X.indices[at] < np.uintp(limit):
                place = np.uintp(places[X.indices[at]])
                out.indices[place] = major
                out.data[place] = X.data[at]
                prefetch(address_of(out.data, place) + 64)
                prefetch(address_of(out.indices, place) + 64)
                places[X.indices[at]] += 1
                at += np.uintp(1)
            reached[major - first] = at


@kernel
def sums(
    X: Compressed, across: bool, majors: Range, weights: Array, other: Array, size: int
) -> Array:
    """The weighted sums of x, x**2 and x * other: by major, or `across` them by index."""
    out = np.zeros((size, 3))
    for major in range(majors[0], majors[1]):
        values = squares = products = 0.0
        for at in range(X.indptr[major], X.indptr[major + 1]):
            index = np.uintp(X.indices[np.uintp(at)])
            x = np.float64(X.data[np.uintp(at)])
            position = np.uintp(major) if across else index
            weighted = weights[position] * x if len(weights) else x
            if across:
                out[index, 0] += weighted
                out[index, 1] += weighted * x
                out[index, 2] += weighted * other[position]
            else:
                values = values + weighted
                squares = squares + weighted * x
                products += weighted * other[position]
        if not across:
            out[major, 0] = values
            out[major, 1] = squares
            out[major, 2] = products
    return out


@kernel
def group_sums(
    X: Compressed, factors: Array, codes: Array, groups: Range, rows: Range, out: Array
) -> None:
    """Add `factors * [X, 1]` of each row of CSR to the row of `out` for each of its groups."""
    for i in range(rows[0], rows[1]):
        factor = factors[i] if len(factors) else 1.0
        for kind in range(len(codes)):
            if groups[0] <= codes[kind, i] < groups[1]:
                sums = out[codes[kind, i] - groups[0]]
                add(X, i, factor, sums)
                sums[-1] += factor


@kernel
def add_outer_products(X: Compressed, majors: Range, weights: Array, out: Array) -> None:
    """Add the weighted outer product of each major with itself to the lower triangle of `out`."""
    for major in range(majors[0], majors[1]):
        start = X.indptr[major]
        stop = X.indptr[major + 1]
        indices = X.indices[start:stop]
        data = X.data[start:stop]
        weight = weights[major] if len(weights) else 1.0
        for a in range(len(indices)):
            row = indices[a]
            weighted = weight * data[a]
            for b in range(a + 1):
                out[row, indices[b]] += weighted * data[b]


@kernel
def add_quadratic_forms(X: Compressed, A: Array, out: Array, majors: Range) -> None:
    """`out[major] += X[major] @ A @ X[major]`"""
    for major in range(majors[0], majors[1]):
        for at in range(np.uintp(X.indptr[major]), np.uintp(X.indptr[major + 1])):
            out[major] += X.data[at] * dot(X, major, A[X.indices[at]], -1)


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


@kernel
def gram_columns(
    by_columns: Compressed, by_rows: Compressed, columns: Range, weights: Array, out: Compressed
) -> int:
    """Some columns of `X.T @ W @ X` by Gustavson's method, with unsorted indices. Count the values.

    `out.indptr` gets the length of each column, at its own number.
    """
    place = np.full(len(out.indptr), -1)  # where each index was last written
    count = 0
    for j in range(columns[0], columns[1]):
        first = count
        for at in range(np.uintp(by_columns.indptr[j]), np.uintp(by_columns.indptr[j + 1])):
            row = np.uintp(by_columns.indices[at])
            factor = np.float64(by_columns.data[at]) * (weights[row] if len(weights) else 1.0)
            end = by_rows.indptr[row + np.uintp(1)]
            for other in range(np.uintp(by_rows.indptr[row]), np.uintp(end)):
                index = by_rows.indices[other]
                if place[index] < first:
                    place[index] = count
                    out.indices[count] = index
                    out.data[count] = 0.0
                    count += 1
                out.data[np.uintp(place[index])] += factor * by_rows.data[other]
        out.indptr[j] = count - first
    return count


@kernel
def dots_many(X: Compressed, majors: Range, vectors: Array, out: Array) -> None:
    """`out[:, majors] += vectors @ X[majors].T`, with a vector in each lane of a register."""
    packed = aligned_zeros(1, vectors.shape[1] * LANES, vectors)[0]
    result = np.empty(LANES)
    for first in range(0, len(vectors), LANES):
        count = min(LANES, len(vectors) - first)
        for index in range(vectors.shape[1]):
            for lane in range(count):
                packed[index * LANES + lane] = vectors[first + lane, index]
        for major in range(majors[0], majors[1]):
            a = b = c = d = splat(0.0)  # four sums take turns, which hides the latency of one
            for at in range(X.indptr[major], X.indptr[major + 1]):
                prefetch(address_of(X.data, at + 256))
                row = load(packed, LANES * np.intp(X.indices[np.uintp(at)]), LANES)
                a, b, c, d = b, c, d, muladd(splat(X.data[np.uintp(at)]), row, a)
            store(result, 0, LANES, (a + b) + (c + d))
            for lane in range(count):
                out[first + lane, major] += result[lane]


@kernel
def adds_many(X: Compressed, majors: Range, factors: Array, length: int, out: Array) -> None:
    """`out[:, :length] += factors[:, majors] @ X[majors]`"""
    sums = aligned_zeros(1, length * LANES, factors)[0]
    own = np.zeros(LANES)
    for first in range(0, len(factors), LANES):
        count = min(LANES, len(factors) - first)
        for major in range(majors[0], majors[1]):
            for lane in range(count):
                own[lane] = factors[first + lane, major]
            row = load(own, 0, count)
            for at in range(X.indptr[major], X.indptr[major + 1]):
                prefetch(address_of(X.data, at + 256))
                where = LANES * np.intp(X.indices[np.uintp(at)])
                x = splat(X.data[np.uintp(at)])
                store(sums, where, LANES, muladd(x, row, load(sums, where, LANES)))
        for index in range(length):
            for lane in range(count):
                out[first + lane, index] += sums[index * LANES + lane]
            store(sums, index * LANES, LANES, splat(0.0))
