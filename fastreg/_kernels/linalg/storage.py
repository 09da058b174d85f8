"""The ways in which a matrix is stored, and the two operations that tell them apart.

As in SciPy, a *major* is a row or a column, whichever the storage keeps together, and a *minor* is
an index along it. A kernel calls `dot` and `add` on a major, and Numba picks the code for the
storage when it compiles. Dense storage subtracts `centre` from each value as it reads it; sparse
storage leaves centring to its caller.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import implements, inline
from fastreg._kernels.jit.simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from fastreg._types import Array


class DenseRows(NamedTuple):
    values: Array
    centre: Array


class DenseColumns(NamedTuple):
    values: Array  # transposed
    centre: Array


class DenseUncentred(NamedTuple):
    """Rows or columns with no centre to subtract."""

    values: Array


class Compressed(NamedTuple):
    """CSR or CSC. The index arrays are unsigned, which spares a test for negative indices."""

    indptr: Array
    indices: Array
    data: Array


class GramColumns(NamedTuple):
    """Columns known by their Gram matrix. The vector they act on is `X.T @ r` in place of `r`."""

    values: Array


class CompressedGram(NamedTuple):
    """The same, where that matrix is sparse."""

    indptr: Array
    indices: Array
    data: Array


Storage = DenseRows | DenseColumns | DenseUncentred | Compressed | GramColumns | CompressedGram
Four = tuple[int, int, int, int]


def dot(X: Storage, major: int, vector: Array, coming: int) -> float:
    """`X[major] @ vector`, while the major `coming` is prefetched, unless it is negative."""
    raise NotImplementedError("only kernels can call this")


def add(X: Storage, major: int, factor: float, vector: Array) -> None:
    """`vector += factor * X[major]`"""
    raise NotImplementedError("only kernels can call this")


def locate(X: Storage, major: int) -> None:
    """Prefetch what tells where a major is."""
    raise NotImplementedError("only kernels can call this")


@implements(locate, DenseRows)
def _dense_locate(X: DenseRows, major: int) -> None:
    pass


@implements(locate, Compressed)
def _sparse_locate(X: Compressed, major: int) -> None:
    prefetch(address_of(X.indptr, major))


@inline
def vector_dot(a: Array, b: Array) -> float:
    """`a @ b[:len(a)]`"""
    sums = splat(0.0)
    for j in range(0, len(a), LANES):
        sums = muladd(load(a, j, len(a) - j), load(b, j, len(a) - j), sums)
    return total(sums)


@inline
def row_dot(matrix: Array, row: int, length: int, vector: Array) -> float:
    """`matrix[row, :length] @ vector[:length]`, on two chains to hide the latency of one."""
    even = splat(0.0)
    odd = splat(0.0)
    for b in range(0, length, LANES):
        left = length - b
        prefetch(address_of(matrix, (row + 1, b)))
        even, odd = odd, muladd(load(matrix, (row, b), left), load(vector, b, left), even)
    return total(even + odd)


@inline
def row_add(
    matrix: Array, row: int, length: int, factor: float, vector: Array, coming: int
) -> None:
    """`vector[:length] += factor * matrix[row, :length]`, while the row `coming` is prefetched."""
    for b in range(0, length, LANES):
        left = length - b
        prefetch(address_of(matrix, (coming, b)))
        x = load(matrix, (row, b), left)
        store(vector, b, left, muladd(splat(factor), x, load(vector, b, left)))


@inline
def four_from(first: int, stop: int) -> Four:
    """Four majors in a row. The last one before `stop` stands in for any beyond it."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inline
def dot_four(matrix: Array, rows: Four, length: int, vector: Array) -> tuple[float, ...]:
    """`matrix[rows, :length] @ vector[:length]`"""
    s0 = s1 = s2 = s3 = splat(0.0)
    for b in range(0, length, LANES):
        left = length - b
        v = load(vector, b, length - b)
        s0 = muladd(load(matrix, (rows[0], b), left), v, s0)
        s1 = muladd(load(matrix, (rows[1], b), left), v, s1)
        s2 = muladd(load(matrix, (rows[2], b), left), v, s2)
        s3 = muladd(load(matrix, (rows[3], b), left), v, s3)
    return total(s0), total(s1), total(s2), total(s3)


@inline
def subtract_four(
    matrix: Array, rows: Four, factors: Array, count: int, length: int, vector: Array
) -> None:
    """`vector[:length] -= factors[rows] @ matrix[rows, :length]`, for the first `count` rows."""
    f0 = splat(-factors[rows[0]])
    f1 = splat(-factors[rows[1]] if count > 1 else 0.0)
    f2 = splat(-factors[rows[2]] if count > 2 else 0.0)
    f3 = splat(-factors[rows[3]] if count > 3 else 0.0)
    for b in range(0, length, LANES):
        left = length - b
        sums = muladd(load(matrix, (rows[0], b), left), f0, load(vector, b, left))
        sums = muladd(load(matrix, (rows[1], b), left), f1, sums)
        sums = muladd(load(matrix, (rows[2], b), left), f2, sums)
        store(vector, b, left, muladd(load(matrix, (rows[3], b), left), f3, sums))


@implements(dot, GramColumns)
def _gram_dot(X: GramColumns, major: int, vector: Array, coming: int) -> float:
    return vector[major]


@implements(add, GramColumns)
def _gram_add(X: GramColumns, major: int, factor: float, vector: Array) -> None:
    row_add(X.values, major, len(vector), factor, vector, major + 1)


def centred(X: DenseRows | DenseColumns, major: int, minor: int, count: int) -> float:
    """One vector of a dense major, less its centre."""
    raise NotImplementedError("only kernels can call this")


@implements(centred, DenseUncentred)
def _uncentred(X: DenseUncentred, major: int, minor: int, count: int) -> float:
    return load(X.values, (major, minor), count)


@implements(centred, DenseRows)
def _centred_row(X: DenseRows, major: int, minor: int, count: int) -> float:
    return load(X.values, (major, minor), count) - load(X.centre, minor, count)


@implements(centred, DenseColumns)
def _centred_column(X: DenseColumns, major: int, minor: int, count: int) -> float:
    return load(X.values, (major, minor), count) - splat(X.centre[np.uintp(major)])


@implements(dot, DenseRows)
@implements(dot, DenseColumns)
def _dense_dot(X: DenseRows, major: int, vector: Array, coming: int) -> float:
    even = splat(0.0)
    odd = splat(0.0)
    length = X.values.shape[1]
    for b in range(0, length, LANES):
        left = length - b
        prefetch(address_of(X.values, (coming, b)))
        even, odd = odd, muladd(centred(X, major, b, left), load(vector, b, left), even)
    return total(even + odd)


@implements(add, DenseRows)
@implements(add, DenseColumns)
def _dense_add(X: DenseRows, major: int, factor: float, vector: Array) -> None:
    length = X.values.shape[1]
    for b in range(0, length, LANES):
        left = length - b
        x = centred(X, major, b, left)
        store(vector, b, left, muladd(splat(factor), x, load(vector, b, left)))


@inline
def _product(X: Compressed, at: Any, vector: Array, total: float) -> float:
    return muladd(X.data[np.uintp(at)], vector[X.indices[np.uintp(at)]], total)


@implements(dot, Compressed)
def _sparse_dot(X: Compressed, major: int, vector: Array, coming: int) -> float:
    if coming >= 0:
        first = np.intp(X.indptr[coming])
        for near in range(first, min(np.intp(X.indptr[coming + 1]) + 7, first + 256), 8):
            prefetch(address_of(X.data, near))
            prefetch(address_of(X.indices, near))
    at = np.intp(X.indptr[np.uintp(major)])
    stop = np.intp(X.indptr[np.uintp(major + 1)])
    s0 = s1 = s2 = s3 = 0.0  # four chains hide the latency of one
    while at + 4 <= stop:
        s0 = _product(X, at, vector, s0)
        s1 = _product(X, at + 1, vector, s1)
        s2 = _product(X, at + 2, vector, s2)
        s3 = _product(X, at + 3, vector, s3)
        at += 4
    while at < stop:
        s0 = _product(X, at, vector, s0)
        at += 1
    return (s0 + s1) + (s2 + s3)


@implements(add, Compressed)
def _sparse_add(X: Compressed, major: int, factor: float, vector: Array) -> None:
    at = np.uintp(X.indptr[np.uintp(major)])
    stop = np.uintp(X.indptr[np.uintp(major + 1)])
    while at < stop:  # a `for` would be unrolled, which slows short majors
        index = X.indices[at]
        vector[index] = muladd(factor, X.data[at], vector[index])
        at += np.uintp(1)
