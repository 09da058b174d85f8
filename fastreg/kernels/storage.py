"""The ways a matrix is stored, and the two operations on one line that tell them apart.

A line is a row or a column, whichever the storage keeps together. Dense storage subtracts `centre`
from each value as it reads it; sparse storage leaves centring to its caller.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .compile import implements, inline
from .simd import LANES, address_of, load, muladd, prefetch, splat, store, total


class DenseRows(NamedTuple):
    values: Array
    centre: Array


class DenseColumns(NamedTuple):
    values: Array  # transposed
    centre: Array


class DenseLines(NamedTuple):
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


Storage = DenseRows | DenseColumns | DenseLines | Compressed | GramColumns
Four = tuple[int, int, int, int]


def dot(X: Storage, line: int, vector: Array, coming: int) -> float:
    """`X[line] @ vector`, while the line `coming` is prefetched, unless it is negative."""
    raise NotImplementedError("only kernels can call this")


def add(X: Storage, line: int, factor: float, vector: Array) -> None:
    """`vector += factor * X[line]`"""
    raise NotImplementedError("only kernels can call this")


def locate(X: Storage, line: int) -> None:
    """Prefetch what tells where a line is."""
    raise NotImplementedError("only kernels can call this")


@implements(locate, DenseRows)
def _dense_locate(X: DenseRows, line: int) -> None:
    pass


@implements(locate, Compressed)
def _sparse_locate(X: Compressed, line: int) -> None:
    prefetch(address_of(X.indptr, line))


@inline
def row_dot(matrix: Array, row: int, length: int, vector: Array) -> float:
    """`matrix[row, :length] @ vector[:length]`, on two chains to hide the latency of one."""
    even, odd = splat(0.0), splat(0.0)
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
    """Four lines in a row. The last one before `stop` stands in for any beyond it."""
    return first, min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)


@inline
def dot_four(matrix: Array, rows: Four, length: int, vector: Array) -> tuple[float, ...]:
    """`matrix[rows, :length] @ vector[:length]`"""
    s0 = s1 = s2 = s3 = splat(0.0)
    for b in range(0, length, LANES):
        left, v = length - b, load(vector, b, length - b)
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
    f0, f1 = splat(-factors[rows[0]]), splat(-factors[rows[1]] if count > 1 else 0.0)
    f2 = splat(-factors[rows[2]] if count > 2 else 0.0)
    f3 = splat(-factors[rows[3]] if count > 3 else 0.0)
    for b in range(0, length, LANES):
        left = length - b
        sums = muladd(load(matrix, (rows[0], b), left), f0, load(vector, b, left))
        sums = muladd(load(matrix, (rows[1], b), left), f1, sums)
        sums = muladd(load(matrix, (rows[2], b), left), f2, sums)
        store(vector, b, left, muladd(load(matrix, (rows[3], b), left), f3, sums))


@implements(dot, GramColumns)
def _gram_dot(X: GramColumns, line: int, vector: Array, coming: int) -> float:
    return vector[line]


@implements(add, GramColumns)
def _gram_add(X: GramColumns, line: int, factor: float, vector: Array) -> None:
    row_add(X.values, line, len(vector), factor, vector, line + 1)


def centred(X: DenseRows | DenseColumns, line: int, position: int, count: int) -> float:
    """One vector of a dense line, less its centre."""
    raise NotImplementedError("only kernels can call this")


@implements(centred, DenseLines)
def _uncentred_line(X: DenseLines, line: int, position: int, count: int) -> float:
    return load(X.values, (line, position), count)


@implements(centred, DenseRows)
def _centred_row(X: DenseRows, line: int, position: int, count: int) -> float:
    return load(X.values, (line, position), count) - load(X.centre, position, count)


@implements(centred, DenseColumns)
def _centred_column(X: DenseColumns, line: int, position: int, count: int) -> float:
    return load(X.values, (line, position), count) - splat(X.centre[np.uintp(line)])


@implements(dot, DenseRows)
@implements(dot, DenseColumns)
def _dense_dot(X: DenseRows, line: int, vector: Array, coming: int) -> float:
    even, odd, length = splat(0.0), splat(0.0), X.values.shape[1]
    for b in range(0, length, LANES):
        left = length - b
        prefetch(address_of(X.values, (coming, b)))
        even, odd = odd, muladd(centred(X, line, b, left), load(vector, b, left), even)
    return total(even + odd)


@implements(add, DenseRows)
@implements(add, DenseColumns)
def _dense_add(X: DenseRows, line: int, factor: float, vector: Array) -> None:
    length = X.values.shape[1]
    for b in range(0, length, LANES):
        left = length - b
        x = centred(X, line, b, left)
        store(vector, b, left, muladd(splat(factor), x, load(vector, b, left)))


@inline
def _product(X: Compressed, at: int, vector: Array, total: float) -> float:
    return muladd(X.data[np.uintp(at)], vector[X.indices[np.uintp(at)]], total)


@implements(dot, Compressed)
def _sparse_dot(X: Compressed, line: int, vector: Array, coming: int) -> float:
    if coming >= 0:
        first = np.intp(X.indptr[coming])
        for near in range(first, min(np.intp(X.indptr[coming + 1]) + 7, first + 256), 8):
            prefetch(address_of(X.data, near))
            prefetch(address_of(X.indices, near))
    at, stop = np.intp(X.indptr[line]), np.intp(X.indptr[line + 1])
    s0 = s1 = s2 = s3 = 0.0  # four chains hide the latency of one
    while at + 4 <= stop:
        s0, s1 = _product(X, at, vector, s0), _product(X, at + 1, vector, s1)
        s2, s3 = _product(X, at + 2, vector, s2), _product(X, at + 3, vector, s3)
        at += 4
    for last in range(at, stop):
        s0 = _product(X, last, vector, s0)
    return (s0 + s1) + (s2 + s3)


@implements(add, Compressed)
def _sparse_add(X: Compressed, line: int, factor: float, vector: Array) -> None:
    for at in range(X.indptr[line], X.indptr[line + 1]):
        index = X.indices[np.uintp(at)]
        vector[index] = muladd(factor, X.data[np.uintp(at)], vector[index])
