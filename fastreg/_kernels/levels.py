"""Products with dummies that are held as codes.

`codes` has a row for each factor and a column for each row of the data. An item is the number of
the dummy that is one there. A negative code stands for no dummy.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.aligned import round_up
from fastreg._kernels.jit.compile import inline, kernel
from fastreg._kernels.jit.simd import LANES, load, store
from fastreg._kernels.precise_gradient import two_sum
from fastreg._types import Array, Range

BLOCK = 64  # rows that are packed at a time
RUN = 64  # terms of a plain sum, after which it is carried over exactly: a power of two


class ScaledRows(NamedTuple):
    """The rows `factors * [X - centre, 1]` of a dense X. Empty factors are ones."""

    values: Array
    by_rows: bool
    centre: Array
    factors: Array


@inline
def _pack_rows(rows_of: ScaledRows, rows: Range, out: Array) -> None:
    values, by_rows, centre, factors = rows_of
    start = np.uintp(rows[0])
    count = np.uintp(rows[1] - rows[0])
    p = np.uintp(len(centre))
    for i in range(count):
        out[i, p] = factors[start + i] if len(factors) else 1.0
    for j in range(p):
        shift = centre[j]
        for i in range(count):
            value = values[start + i, j] if by_rows else values[j, start + i]
            out[i, j] = out[i, p] * (value - shift)


@inline
def _carry(recent: Array, sums: Array, first: np.intp, count: int) -> None:
    """Move a group's recent terms to its sums, and leave the rounding error of that behind."""
    for at in range(first, first + count):
        sums[at], recent[at] = two_sum(sums[at], recent[at])


class Groups(NamedTuple):
    """A range of groups, and how their sums lie in a flat table, which has `LANES` to spare."""

    start: int
    size: int  # one more slot takes all other codes
    stride: int  # between slots: at least a row's length, and whole vectors are quicker
    copies: int  # of each slot, a power of two. Rows take turns, so that they need not wait


@kernel
def group_sums(rows_of: ScaledRows, codes: Array, groups: Groups, rows: Range, out: Array) -> None:
    """Add the sum of the rows in each group to its slots of `out`.

    A long sum of equal terms would drift, and hide a dependence among the columns, so it is taken
    in runs.
    """
    length = len(rows_of.centre) + 1
    packed = np.zeros((BLOCK, round_up(length, LANES)))
    carried = np.zeros(len(out))
    terms = np.zeros((groups.size + 1) * groups.copies, np.intp)
    for start in range(rows[0], rows[1], BLOCK):
        stop = min(start + BLOCK, rows[1])
        _pack_rows(rows_of, (start, stop), packed)
        for factor in range(len(codes)):
            for i in range(start, stop):
                group = min(
                    np.uintp(codes[factor, np.uintp(i)] - groups.start), np.uintp(groups.size)
                )
                slot = np.intp(group) * groups.copies + (i & (groups.copies - 1))
                first = slot * groups.stride
                for j in range(0, length, LANES):  # past the end of the row this adds zeros
                    row = load(packed, (i - start, j), LANES)
                    store(out, first + j, LANES, load(out, first + j, LANES) + row)
                terms[np.uintp(slot)] += 1
                if terms[np.uintp(slot)] & (RUN - 1) == 0:
                    _carry(out, carried, first, length)
    for own in range(len(terms)):
        for j in range(length if terms[own] >= RUN else 0):
            out[own * groups.stride + j] += carried[own * groups.stride + j]


@kernel
def moving_sums(rows_of: ScaledRows, recent: Array, seen: int, total: Array, out: Array) -> None:
    """The sum of the `len(recent)` rows that end at each row. All are padded to whole vectors.

    `recent` is a ring of the last rows, of the `seen` that came before, and `total` is their sum.
    """
    for start in range(0, len(out), BLOCK):
        stop = min(start + BLOCK, len(out))
        _pack_rows(rows_of, (start, stop), out[start:stop])
        for j in range(0, len(total), LANES):
            place = (seen + start) % len(recent)
            sums = load(total, j, LANES)
            for i in range(start, stop):
                row = load(out, (i, j), LANES)
                sums = sums + (row - load(recent, (place, j), LANES))
                store(recent, (place, j), LANES, row)
                store(out, (i, j), LANES, sums)
                place = place + 1 if place + 1 < len(recent) else 0
            store(total, j, LANES, sums)


@kernel
def add_to_groups(dummies: Array, factors: Array, codes: Array, groups: Range, out: Array) -> None:
    """Add `factors` times the `dummies`, which are codes too, to the rows of these groups."""
    for kind in range(len(codes)):
        for factor in range(len(dummies)):
            for i in range(codes.shape[1]):
                if dummies[factor, i] >= 0 and groups[0] <= codes[kind, i] < groups[1]:
                    place = np.uintp(codes[kind, i] - groups[0]), np.uintp(dummies[factor, i])
                    out[place] += factors[i] if len(factors) else 1.0


@kernel
def find_members(codes: Array, rows: Array, members: Array) -> None:
    """Note a row of each code, among these rows or else all. A missing code takes the last item."""
    for at in range(len(rows) if len(rows) else len(codes)):
        row = rows[at] if len(rows) else at
        members[codes[np.uintp(row)]] = row


@kernel
def recode(codes: Array, rows: Array, table: Array, out: Array) -> None:
    """`out = table[codes[rows]]`, where no rows stand for all."""
    for at in range(len(out)):
        out[at] = table[codes[np.uintp(rows[at] if len(rows) else at)]]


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
