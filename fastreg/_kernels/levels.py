"""Products with dummies that are held as codes.

`codes` has a row for each factor and a column for each row of the data. An item is the number of
the dummy that is one there. A negative code stands for no dummy.
"""

import numpy as np

from fastreg._kernels.jit.compile import inline, kernel
from fastreg._kernels.jit.simd import LANES, load, store
from fastreg._kernels.precise_gradient import two_sum
from fastreg._types import Array, Range

BLOCK = 64  # rows that are packed at a time
RUN = 64  # terms of a plain sum, after which it is carried over exactly


@inline
def _pack_rows(
    values: Array, by_rows: bool, centre: Array, factors: Array, rows: Range, out: Array
) -> None:
    """`out = factors * [X - centre, 1]`, for these rows."""
    start = np.uintp(rows[0])
    count = np.uintp(rows[1] - rows[0])
    p = np.uintp(len(centre))
    for i in range(count):
        out[i, p] = factors[start + i] if len(factors) else 1.0
    for j in range(p):
        for i in range(count):
            value = values[start + i, j] if by_rows else values[j, start + i]
            out[i, j] = out[i, p] * (value - centre[j])


@inline
def _carry(recent: Array, sums: Array, group: np.intp) -> None:
    """Move a group's recent terms to its sums, and leave the rounding error of that behind."""
    for j in range(sums.shape[1]):
        sums[group, j], recent[group, j] = two_sum(sums[group, j], recent[group, j])


@kernel
def group_sums(
    values: Array,
    by_rows: bool,
    centre: Array,
    factors: Array,
    codes: Array,
    groups: Range,
    rows: Range,
    out: Array,
) -> None:
    """Add the sum of `factors * [X - centre, 1]` over each of these groups to its row of `out`.

    `out` has one more row, for all other codes, and may be padded to whole vectors. A long sum of
    equal terms would drift, and hide a dependence among the columns, so it is summed in runs.
    """
    count = np.uintp(groups[1] - groups[0])
    width = out.shape[1]
    packed = np.zeros((BLOCK, width))
    carried = np.zeros(out.shape)
    terms = np.zeros(len(out), np.intp)
    for start in range(rows[0], rows[1], BLOCK):
        stop = min(start + BLOCK, rows[1])
        _pack_rows(values, by_rows, centre, factors, (start, stop), packed)
        for factor in range(len(codes)):
            for i in range(start, stop):
                group = min(np.uintp(codes[factor, np.uintp(i)] - groups[0]), count)
                for j in range(0, width, LANES):
                    row = load(packed, (i - start, j), width - j)
                    at = np.intp(group), j
                    store(out, at, width - j, load(out, at, width - j) + row)
                terms[group] += 1
                if terms[group] % RUN == 0:
                    _carry(out, carried, np.intp(group))
    for own in range(len(out)):
        for j in range(width if terms[own] >= RUN else 0):
            out[own, j] += carried[own, j]


@kernel
def look_up(codes: Array, coef: Array, offsets: Array, rows: Range, out: Array) -> None:
    """`out[:, rows] = offsets + coef @ dummies.T`. The last column of `coef` is zero, for none."""
    none = np.uintp(coef.shape[1] - 1)
    for start in range(rows[0], rows[1], 16 * BLOCK):
        block = range(np.uintp(start), np.uintp(min(start + 16 * BLOCK, rows[1])))
        for model in range(len(coef)):
            for i in block:
                out[model, i] = offsets[model]
            for factor in range(len(codes)):
                for i in block:
                    out[model, i] += coef[model, min(np.uintp(np.intp(codes[factor, i])), none)]


@kernel
def count_pairs(codes: Array, weights: Array, rows: Range, out: Array) -> None:
    """Add the weight that two factors' dummies share to the lower triangle of `out`."""
    for start in range(rows[0], rows[1], 16 * BLOCK):
        block = range(np.uintp(start), np.uintp(min(start + 16 * BLOCK, rows[1])))
        for factor in range(len(codes)):
            for other in range(factor):
                for i in block:
                    high = max(codes[factor, i], codes[other, i])
                    low = min(codes[factor, i], codes[other, i])
                    if low >= 0:
                        out[np.uintp(high), np.uintp(low)] += weights[i] if len(weights) else 1.0


@kernel
def expand(numbers: Array, by_rows: bool, columns: Array, codes: Array, out: tuple) -> int:
    """Write the numbers, at their `columns`, and the dummies as CSR. Count the values.

    `columns` lists the numeric columns and the factors in their order. Factor f stands as `-1 - f`.
    """
    indptr, indices, data = out
    count = 0
    indptr[0] = 0
    for i in range(codes.shape[1]):
        j = 0
        for column in columns:
            if column >= 0:
                indices[count] = column
                data[count] = numbers[i, j] if by_rows else numbers[j, i]
                count += data[count] != 0
                j += 1
            else:
                indices[count] = codes[-1 - column, i]
                data[count] = 1.0
                count += indices[count] >= 0
        indptr[i + 1] = count
    return count
