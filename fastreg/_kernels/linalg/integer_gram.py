"""A rough Gram matrix from 16-bit integers, which multiply two to four times as fast as float32.

Each block x of a column is scaled by its own norm, and rounded:

    unit = norm(x) / LARGEST        q = round(x / unit)        x @ z ≈ unit_x * unit_z * (q_x @ q_z)

By the Cauchy-Schwarz inequality no sum of products can then overflow 32 bits. The result is the
exact Gram matrix of data that differ from ours by at most `ROUNDING` of each column's norm.
"""

import numpy as np

from fastreg._kernels.jit.aligned import aligned_zeros, round_up
from fastreg._kernels.jit.compile import helper, kernel
from fastreg._kernels.jit.integer_tile import INTEGER_LANES, add_integer_tile
from fastreg._kernels.jit.tile import TILE
from fastreg._kernels.linalg.pack import PAD, SCALE, Operand, fill_shift_scale, new_panel, pack
from fastreg._kernels.linalg.products import PANEL_ROWS
from fastreg._kernels.linalg.storage import vector_dot
from fastreg._planning.tolerances import SMALLEST_SQUARE
from fastreg._types import Array, Range

BLOCK = 1024
LARGEST = 32_000
ROUNDING = BLOCK**0.5 / LARGEST / 2
GROUP = 32  # rows that are packed in float64 at a time, and stay in cache to be rounded


@helper
def _round_row(x: Array, out: Array) -> float:
    """Fill `out` with q and then zeros. Return the unit, or NaN if the squares underflow."""
    squares = vector_dot(x, x)
    unit = np.sqrt(squares) / LARGEST
    is_in_range = SMALLEST_SQUARE < squares < np.inf
    factor = 1 / unit if is_in_range else 0.0
    for c in range(len(x)):
        out[c] = np.int32(np.rint(x[c] * factor if is_in_range else 0.0))
    for c in range(len(x), round_up(len(x), INTEGER_LANES)):
        out[c] = 0
    for c in range(0 if is_in_range else len(x)):
        unit = np.nan if x[c] else unit
    return unit


@helper
def _round_rows(
    A: Operand, columns: Range, shift_scale: Array, stage: Array, panel: Array, units: Array
) -> None:
    length = round_up(columns[1] - columns[0], PAD)
    ahead = 16 * A.values.strides[0] if A.transposed else A.values.strides[0]
    for first in range(0, len(A.row_shift), GROUP):
        last = min(first + GROUP, len(A.row_shift))
        pack(stage, 0, A, ((first, last), columns), shift_scale, ahead)
        for row in range(first, last):
            units[row] = _round_row(stage[row - first][:length], panel[row])


@kernel
def integer_gram(A: Operand, B: Operand, weights: Array, columns: Range, out: Array) -> None:
    """As `products.gram`, roughly."""
    start, stop = columns
    p = len(A.row_shift)
    ones = p + len(B.row_shift)
    panel = new_panel(ones + 1, BLOCK, np.empty(0, np.int16))
    units = np.zeros(len(panel))
    stage = aligned_zeros(GROUP, BLOCK, units)
    shift_scale = np.empty((2, BLOCK))
    for a in range(start, stop, BLOCK):
        b = min(a + BLOCK, stop)
        fill_shift_scale(shift_scale, A.column_shift, weights, (a, b))
        _round_rows(A, (a, b), shift_scale, stage, panel, units)
        _round_rows(B, (a, b), shift_scale, stage, panel[p:], units[p:])
        units[ones] = _round_row(shift_scale[SCALE][: round_up(b - a, PAD)], panel[ones])
        for near in range(0, len(panel), PANEL_ROWS):
            for i in range(near, len(panel), TILE):
                for j in range(near, min(i + 1, near + PANEL_ROWS), TILE):
                    add_integer_tile(out, panel, units, i, j, b - a)
