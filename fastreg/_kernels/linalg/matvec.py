"""Matrix-vector products over a range of majors. Dense storage goes four majors at a time."""

import numpy as np

from fastreg._kernels.jit.compile import implements, inline, kernel
from fastreg._kernels.jit.simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from fastreg._kernels.linalg.storage import (
    Compressed,
    DenseColumns,
    DenseRows,
    DenseUncentred,
    Storage,
    add,
    centred,
    dot,
    four_from,
)
from fastreg._types import Array, Range


def dot_majors(
    X: Storage, majors: Range, minors: Range, vector: Array, out: Array, ahead: int
) -> None:
    """`out[:len(majors)] = X[majors, minors] @ vector[:len(minors)]`

    Dense storage prefetches `ahead` bytes past what it reads. Sparse storage takes whole majors.
    """
    raise NotImplementedError("only kernels can call this")


def add_majors(
    X: Storage, majors: Range, minors: Range, factors: Array, out: Array, ahead: int
) -> None:
    """`out[:len(minors)] += factors[:len(majors)] @ X[majors, minors]`"""
    raise NotImplementedError("only kernels can call this")


@inline
def _prefetch_four(X: DenseRows, first: int, minor: int, ahead: int) -> None:
    if ahead:
        for major in range(4):
            prefetch(address_of(X.values, (first + major, minor)) + ahead)


@implements(dot_majors, DenseRows)
@implements(dot_majors, DenseColumns)
@implements(dot_majors, DenseUncentred)
def _dense_dots(
    X: DenseRows, majors: Range, minors: Range, vector: Array, out: Array, ahead: int
) -> None:
    (first, last) = majors
    (start, stop) = minors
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
        out[np.uintp(four[0] - first)] = total(s0)
        out[np.uintp(four[1] - first)] = total(s1)
        out[np.uintp(four[2] - first)] = total(s2)
        out[np.uintp(four[3] - first)] = total(s3)


@implements(add_majors, DenseRows)
@implements(add_majors, DenseColumns)
@implements(add_majors, DenseUncentred)
def _dense_adds(
    X: DenseRows, majors: Range, minors: Range, factors: Array, out: Array, ahead: int
) -> None:
    (first, last) = majors
    (start, stop) = minors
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


@implements(dot_majors, Compressed)
def _sparse_dots(
    X: Compressed, majors: Range, minors: Range, vector: Array, out: Array, ahead: int
) -> None:
    for major in range(majors[0], majors[1]):
        out[major - majors[0]] = dot(X, major, vector, -1)


@implements(add_majors, Compressed)
def _sparse_adds(
    X: Compressed, majors: Range, minors: Range, factors: Array, out: Array, ahead: int
) -> None:
    for major in range(majors[0], majors[1]):
        add(X, major, factors[major - majors[0]], out)


@kernel
def dots(X: Storage, majors: Range, minors: Range, vector: Array, out: Array, ahead: int) -> None:
    """`dot_majors`, for callers in Python."""
    dot_majors(X, majors, minors, vector, out, ahead)


@kernel
def adds(X: Storage, majors: Range, minors: Range, factors: Array, out: Array, ahead: int) -> None:
    """`add_majors`, for callers in Python."""
    add_majors(X, majors, minors, factors, out, ahead)
