"""Copy a block of a dense matrix into cache, centred and weighted, for `products` to multiply.

Packing is what lets any dtype and layout be read where it lies, with no copy of the whole.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.aligned import aligned_zeros, round_up
from fastreg._kernels.jit.compile import allocating, helper, inline, kernel
from fastreg._kernels.jit.simd import (
    LANES,
    address_of,
    load,
    load_transposed,
    prefetch,
    splat,
    store,
)
from fastreg._kernels.jit.tile import TILE
from fastreg._types import Array, Range

PAD = 2 * LANES  # packed rows are padded with zeros to whole vectors, of float32 too
SHIFT, SCALE = 0, 1  # the two rows of a `shift_scale` array


class Operand(NamedTuple):
    """A dense matrix A, whose rows are multiplied with each other, less its shifts.

    For a Gram matrix A is `X.T`, so its rows are the columns of X. For a row Gram matrix it is X.
    """

    values: Array  # with unit stride along its last axis
    transposed: bool  # whether A is `values.T`, and not `values`
    row_shift: Array  # subtracted from each row; its length is the number of rows
    column_shift: Array  # subtracted from each column; empty for none


@allocating
def new_panel(rows: int, length: int, like: Array) -> Array:
    """Room for packed rows, in whole tiles."""
    return aligned_zeros(round_up(rows, TILE), length, like)


@inline
def fill_shift_scale(shift_scale: Array, shift: Array, weights: Array, columns: Range) -> None:
    """Note the shift and the root weight of these columns. The padding gets a scale of zero."""
    start, stop = columns
    count = stop - start
    for c in range(round_up(count, PAD)):
        shift_scale[SHIFT, c] = 0.0
        shift_scale[SCALE, c] = 1.0 if c < count else 0.0
    for c in range(count if len(shift) else 0):
        shift_scale[SHIFT, c] = shift[np.uintp(start + c)]
    for c in range(count if len(weights) else 0):
        shift_scale[SCALE, c] = np.sqrt(weights[np.uintp(start + c)])


@helper
def pack(
    panel: Array,
    to_row: int,
    A: Operand,
    block: tuple[Range, Range],
    shift_scale: Array,
    ahead: int,
) -> None:
    """Write `(A[block] - row_shift - shift) * scale` to the rows of `panel` from `to_row` on.

    Unless `ahead` is zero, the memory that many bytes past each read is prefetched.
    """
    (first, last), (start, stop) = block
    values = A.values
    length = round_up(stop - start, PAD)
    to_row -= first
    if A.transposed:  # read a square of vectors, and turn it in the registers
        for c in range(0, length, LANES):
            shift = load(shift_scale, (SHIFT, c), LANES)
            scale = load(shift_scale, (SCALE, c), LANES)
            for r in range(first, last, LANES):
                if ahead:
                    for lane in range(LANES):
                        prefetch(address_of(values, (start + c + lane, r)) + ahead)
                square = load_transposed(values, start + c, r, stop - 1, last - r)
                for lane in range(LANES):
                    if r + lane < last:
                        centred = square[lane] - splat(A.row_shift[np.uintp(r + lane)]) - shift
                        store(panel, (to_row + r + lane, c), LANES, centred * scale)
    else:
        for r in range(first, last):
            row_shift = splat(A.row_shift[r])
            for c in range(0, length, LANES):
                if ahead:
                    prefetch(address_of(values, (r, start + c)) + ahead)
                raw = load(values, (r, start + c), stop - start - c)
                centred = raw - row_shift - load(shift_scale, (SHIFT, c), LANES)
                store(panel, (to_row + r, c), LANES, centred * load(shift_scale, (SCALE, c), LANES))


@kernel
def gather(values: Array, transposed: bool, rows: Array, columns: Range, out: Array) -> None:
    """`out[:, columns] = A[rows, columns]`, where A is `values.T` if `transposed`."""
    start, stop = columns
    strip = 16 if transposed else stop - start  # as many stored rows as can be read side by side
    for near in range(start, stop, strip):
        for at in range(len(rows)):
            r = np.uintp(rows[at])
            for c in range(np.uintp(near), np.uintp(min(near + strip, stop))):
                out[at, c] = values[c, r] if transposed else values[r, c]


STRIP = 128  # columns, within which the reads and writes of a transpose fill whole cache lines


@kernel
def transpose(values: Array, start: int, stop: int, out: Array) -> None:
    """`out[start:stop] = values.T[start:stop]`"""
    rows = len(values)
    for near in range(start, stop, STRIP):
        for i in range(0, rows, LANES):
            for j in range(near, min(near + STRIP, stop), LANES):
                for row in range(LANES):
                    coming = (i + LANES + row, j) if i + LANES < rows else (row, j + STRIP)
                    prefetch(address_of(values, coming))
                square = load_transposed(values, i, j, rows - 1, stop - j)
                for lane in range(LANES):
                    if j + lane < stop:
                        store(out, (j + lane, i), rows - i, square[lane])
