"""Matrix-vector products over a range of majors. Dense storage goes four majors at a time."""

from typing import Any

import numpy as np

from fastreg._kernels.jit.compile import implements, inline, kernel
from fastreg._kernels.jit.simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from fastreg._kernels.linalg.storage import (
    Compressed,
    DenseColumns,
    DenseRows,
    DenseUncentred,
    Four,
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


@inline
def _dot_four(X: DenseRows, four: Four, minor: int, count: int, v: Any, sums: Any) -> Any:
    """Add one vector of each major, times v, to that major's sums."""
    return (
        muladd(centred(X, four[0], minor, count), v, sums[0]),
        muladd(centred(X, four[1], minor, count), v, sums[1]),
        muladd(centred(X, four[2], minor, count), v, sums[2]),
        muladd(centred(X, four[3], minor, count), v, sums[3]),
    )


@inline
def _add_four(
    X: DenseRows, four: Four, minor: int, count: int, factors: Any, out: Array, at: int
) -> None:
    """Add one vector of each major, times that major's factor, to `out[at:]`."""
    sums = centred(X, four[0], minor, count) * factors[0]
    sums = muladd(centred(X, four[1], minor, count), factors[1], sums)
    sums = muladd(centred(X, four[2], minor, count), factors[2], sums)
    sums = muladd(centred(X, four[3], minor, count), factors[3], sums)
    store(out, at, count, load(out, at, count) + sums)


@implements(dot_majors, DenseRows)
@implements(dot_majors, DenseColumns)
@implements(dot_majors, DenseUncentred)
def _dense_dots(
    X: DenseRows, majors: Range, minors: Range, vector: Array, out: Array, ahead: int
) -> None:
    (first, last) = majors
    (start, stop) = minors
    tail = stop - (stop - start) % LANES  # whole vectors need no mask
    for a in range(first, last, 4):
        four = four_from(a, last)
        sums = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for b in range(start, tail, LANES):
            _prefetch_four(X, a, b, ahead)
            sums = _dot_four(X, four, b, LANES, load(vector, b - start, LANES), sums)
        if tail < stop:
            _prefetch_four(X, a, tail, ahead)
            left = stop - tail
            sums = _dot_four(X, four, tail, left, load(vector, tail - start, left), sums)
        out[np.uintp(four[0] - first)] = total(sums[0])
        out[np.uintp(four[1] - first)] = total(sums[1])
        out[np.uintp(four[2] - first)] = total(sums[2])
        out[np.uintp(four[3] - first)] = total(sums[3])


@implements(add_majors, DenseRows)
@implements(add_majors, DenseColumns)
@implements(add_majors, DenseUncentred)
def _dense_adds(
    X: DenseRows, majors: Range, minors: Range, factors: Array, out: Array, ahead: int
) -> None:
    (first, last) = majors
    (start, stop) = minors
    tail = stop - (stop - start) % LANES
    for a in range(first, last, 4):
        four = four_from(a, last)
        f0 = splat(factors[np.uintp(a - first)])
        f1 = splat(factors[np.uintp(a + 1 - first)] if a + 1 < last else 0.0)
        f2 = splat(factors[np.uintp(a + 2 - first)] if a + 2 < last else 0.0)
        f3 = splat(factors[np.uintp(a + 3 - first)] if a + 3 < last else 0.0)
        for b in range(start, tail, LANES):
            _prefetch_four(X, a, b, ahead)
            _add_four(X, four, b, LANES, (f0, f1, f2, f3), out, b - start)
        if tail < stop:
            _prefetch_four(X, a, tail, ahead)
            _add_four(X, four, tail, stop - tail, (f0, f1, f2, f3), out, tail - start)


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
