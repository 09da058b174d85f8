"""Matrix-vector products over a range of lines. Dense storage goes four lines at a time."""

import numpy as np

from .._types import Array
from .compile import implements, inline, kernel
from .simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from .storage import (
    Compressed,
    DenseColumns,
    DenseLines,
    DenseRows,
    Storage,
    add,
    centred,
    dot,
    four_from,
)

Range = tuple[int, int]


def dot_lines(X: Storage, lines: Range, span: Range, vector: Array, out: Array, ahead: int) -> None:
    """`out[:len(lines)] = X[lines, span] @ vector[:len(span)]`

    Dense storage prefetches `ahead` bytes past what it reads. Sparse storage takes whole lines.
    """
    raise NotImplementedError("only kernels can call this")


def add_lines(
    X: Storage, lines: Range, span: Range, factors: Array, out: Array, ahead: int
) -> None:
    """`out[:len(span)] += factors[:len(lines)] @ X[lines, span]`"""
    raise NotImplementedError("only kernels can call this")


@inline
def _prefetch_four(X: DenseRows, first: int, position: int, ahead: int) -> None:
    if ahead:
        for line in range(4):
            prefetch(address_of(X.values, (first + line, position)) + ahead)


@implements(dot_lines, DenseRows)
@implements(dot_lines, DenseColumns)
@implements(dot_lines, DenseLines)
def _dense_dots(
    X: DenseRows, lines: Range, span: Range, vector: Array, out: Array, ahead: int
) -> None:
    (first, last), (start, stop) = lines, span
    for a in range(first, last, 4):
        four = four_from(a, last)
        s0 = s1 = s2 = s3 = splat(0.0)
        for b in range(start, stop, LANES):
            _prefetch_four(X, a, b, ahead)
            v = load(vector, b - start, stop - b)
            s0 = muladd(centred(X, four[0], b, stop - b), v, s0)
            s1 = muladd(centred(X, four[1], b, stop - b), v, s1)
            s2 = muladd(centred(X, four[2], b, stop - b), v, s2)
            s3 = muladd(centred(X, four[3], b, stop - b), v, s3)
        out[np.uintp(four[0] - first)], out[np.uintp(four[1] - first)] = total(s0), total(s1)
        out[np.uintp(four[2] - first)], out[np.uintp(four[3] - first)] = total(s2), total(s3)


@implements(add_lines, DenseRows)
@implements(add_lines, DenseColumns)
@implements(add_lines, DenseLines)
def _dense_adds(
    X: DenseRows, lines: Range, span: Range, factors: Array, out: Array, ahead: int
) -> None:
    (first, last), (start, stop) = lines, span
    for a in range(first, last, 4):
        four = four_from(a, last)
        f0 = splat(factors[np.uintp(a - first)])
        f1 = splat(factors[np.uintp(a + 1 - first)] if a + 1 < last else 0.0)
        f2 = splat(factors[np.uintp(a + 2 - first)] if a + 2 < last else 0.0)
        f3 = splat(factors[np.uintp(a + 3 - first)] if a + 3 < last else 0.0)
        for b in range(start, stop, LANES):
            _prefetch_four(X, a, b, ahead)
            left = stop - b
            sums = muladd(centred(X, four[1], b, left), f1, centred(X, four[0], b, left) * f0)
            sums = muladd(centred(X, four[2], b, left), f2, sums)
            sums = muladd(centred(X, four[3], b, left), f3, sums)
            store(out, b - start, left, load(out, b - start, left) + sums)


@implements(dot_lines, Compressed)
def _sparse_dots(
    X: Compressed, lines: Range, span: Range, vector: Array, out: Array, ahead: int
) -> None:
    for line in range(lines[0], lines[1]):
        out[line - lines[0]] = dot(X, line, vector, -1)


@implements(add_lines, Compressed)
def _sparse_adds(
    X: Compressed, lines: Range, span: Range, factors: Array, out: Array, ahead: int
) -> None:
    for line in range(lines[0], lines[1]):
        add(X, line, factors[line - lines[0]], out)


@kernel
def dots(X: Storage, lines: Range, span: Range, vector: Array, out: Array, ahead: int) -> None:
    dot_lines(X, lines, span, vector, out, ahead)


@kernel
def adds(X: Storage, lines: Range, span: Range, factors: Array, out: Array, ahead: int) -> None:
    add_lines(X, lines, span, factors, out, ahead)
