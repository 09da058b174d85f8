"""Fixed effects, and how the levels of factors meet. A factor numbers its levels from zero."""

import numpy as np

from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.jit.simd import LANES, load, muladd, splat, store
from fastreg._kernels.linalg.storage import Compressed
from fastreg._kernels.precise_gradient import two_sum
from fastreg._types import Array, Range

BLOCK = 64  # rows that are packed at a time


@kernel
def totals(codes: Array, weights: Array, size: int) -> Array:
    """The weight of each level. Empty weights are ones."""
    out = np.zeros(size)
    counts = np.zeros(size, np.intp)  # in sorted rows, a sum of floats waits four times as long
    for i in range(len(codes)):
        if len(weights):
            out[np.uintp(codes[i])] += weights[i]
        else:
            counts[np.uintp(codes[i])] += 1
    for level in range(size):
        out[level] += counts[level]
    return out


@kernel
def eliminate(
    B: Compressed, inverse: Array, f: Array, v: Array, u: Array, levels: Range, out: Array
) -> None:
    """`u = inverse * (f - B @ v)` and `out += B.T @ u`, over these rows of B, in all lanes.

    An empty f stands for zero, and an empty u is not written.
    """
    for level in range(levels[0], levels[1]):
        entries = range(np.uintp(B.indptr[level]), np.uintp(B.indptr[level + 1]))
        even = load(f, (level, 0), LANES) if len(f) else splat(0.0)
        odd = splat(0.0)  # two chains hide the latency of one
        for at in entries:
            other = load(v, (np.intp(B.indices[at]), 0), LANES)
            even, odd = odd, muladd(splat(-B.data[at]), other, even)
        own = (even + odd) * splat(inverse[level])
        if len(u):
            store(u, (level, 0), LANES, own)
        for at in entries:
            place = np.intp(B.indices[at]), 0
            store(out, place, LANES, muladd(splat(B.data[at]), own, load(out, place, LANES)))


@kernel
def squares_by_index(B: Compressed, factors: Array, size: int) -> Array:
    """`factors @ B**2`"""
    out = np.zeros(size)
    for major in range(len(factors)):
        for at in range(np.uintp(B.indptr[major]), np.uintp(B.indptr[major + 1])):
            out[B.indices[at]] += factors[major] * B.data[at] * B.data[at]
    return out


@kernel
def subtract_effects(
    values: Array, by_rows: bool, codes: Array, effects: Array, rows: Range, out: Array
) -> None:
    """`out.T = X - sum(effects[codes])` for these rows, with one rounding.

    Here `codes` numbers the levels of all factors apart. The effects can dwarf what they leave.
    """
    p = len(out)
    packed = np.zeros((BLOCK, p + LANES))
    for start in range(rows[0], rows[1], BLOCK):
        first = np.uintp(start)
        count = np.uintp(min(BLOCK, rows[1] - start))
        for j in range(np.uintp(p)):
            for i in range(count):
                packed[i, j] = values[first + i, j] if by_rows else values[j, first + i]
        for j in range(0, p, LANES):
            for i in range(count):
                high = load(packed, (np.intp(i), j), LANES)
                low = splat(0.0)
                for factor in range(len(codes)):
                    effect = load(effects, (np.intp(codes[factor, first + i]), j), p - j)
                    high, error = two_sum(high, -effect)
                    low = low + error
                store(packed, (np.intp(i), j), LANES, high + low)
        for j in range(np.uintp(p)):
            for i in range(count):
                out[j, first + i] = packed[i, j]


@kernel
def number_pairs(first: Array, second: Array, indptr: Array, size: int, pair_of: Array) -> Array:
    """Number the pairs of levels that occur, as the values of a CSR table. Return its indices.

    `indptr` is zero on entry, and `size` counts the levels of `second`. `pair_of` gets each row's.
    """
    for level in first:
        indptr[level + 1] += 1
    for level in range(1, len(indptr)):
        indptr[level] += indptr[level - 1]
    free = indptr.copy()
    rows = np.empty(len(first), pair_of.dtype)
    indices = np.empty(len(first), second.dtype)
    for i in range(len(first)):  # a counting sort by the first factor
        at = np.uintp(free[np.uintp(first[i])])
        free[np.uintp(first[i])] += 1
        rows[at] = i
        indices[at] = second[i]
    latest = np.full(size, -1)  # the last pair with each level of the second factor
    count = start = 0
    for level in range(len(indptr) - 1):
        indptr[level] = count
        for place in range(np.uintp(start), np.uintp(free[level])):
            other = np.uintp(indices[place])
            is_new = latest[other] < indptr[level]
            latest[other] = count if is_new else latest[other]
            indices[np.uintp(count)] = other
            pair_of[np.uintp(rows[place])] = latest[other]
            count += is_new
        start = free[level]
    indptr[-1] = count
    return indices[:count]


@kernel
def is_nested(inner: Array, outer: Array, size: int) -> bool:
    """Whether each of the `size` levels of `inner` lies within one level of `outer`."""
    home = np.full(size, -1)
    for i in range(len(inner)):
        if home[inner[i]] >= 0 and home[inner[i]] != outer[i]:
            return False
        home[inner[i]] = outer[i]
    return True


@kernel
def drop_singletons(codes: Array, size: int, is_kept: Array) -> int:
    """Clear `is_kept` for each row that is alone in a level, or becomes so. Count those rows.

    `codes` has a row for each factor, and numbers all `size` levels apart. The sum of a level's
    row numbers names its last row, so a chain of singletons takes no further pass.
    """
    counts = np.zeros(size, np.intp)
    row_sums = np.zeros(size, np.intp)
    for factor in range(len(codes)):
        for i in range(len(is_kept)):
            if is_kept[i]:
                counts[np.uintp(codes[factor, i])] += 1
                row_sums[np.uintp(codes[factor, i])] += i
    waiting = np.empty(size, np.intp)  # a stack, which each level joins at most once
    height = dropped = 0
    for level in range(size):
        waiting[height] = level
        height += counts[level] == 1
    while height:
        height -= 1
        if counts[waiting[height]] == 1:
            i = row_sums[waiting[height]]
            is_kept[i] = False
            dropped += 1
            for factor in range(len(codes)):
                level = codes[factor, i]
                counts[level] -= 1
                row_sums[level] -= i
                if counts[level] == 1:
                    waiting[height] = level
                    height += 1
    return dropped
