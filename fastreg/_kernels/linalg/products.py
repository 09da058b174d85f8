"""Dense matrix products in one read: pack a block of columns, then run register tiles over it.

W is the diagonal matrix of the weights of the columns. Blocks are multiplied in the dtype of
`like`, and summed in float64.
"""

import numpy as np

from fastreg._kernels.jit.aligned import CACHE_LINE, round_up
from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.jit.simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from fastreg._kernels.jit.tile import TILE, add_tile
from fastreg._kernels.linalg.pack import PAD, SCALE, Operand, fill_shift_scale, new_panel, pack
from fastreg._types import Array, Range

ROW_BYTES = 2048  # of one packed row: two tiles' worth fit in L1
PLAIN_BLOCK = 128  # columns at a time in `plain_gram`
PANEL_ROWS = 192  # this many packed rows stay in L2 while the others stream past
# The blocks of `cross`. A transposed operand is read across its rows, so it wants many short ones.
LONG_BLOCK, SHORT_BLOCK, MANY_ROWS = 512, 128, 256


def gram_workspace(rows: int) -> int:
    """The float64 values that one call of `gram` allocates."""
    return rows * (rows + ROW_BYTES // 8)


def cross_workspace(rows_of_b: int) -> int:
    """At most the float64 values that one call of `cross` allocates."""
    return MANY_ROWS * SHORT_BLOCK + LONG_BLOCK * rows_of_b


@inline
def _pack_ones(panel: Array, row: int, shift_scale: Array, length: int) -> None:
    for c in range(0, length, LANES):
        store(panel, (row, c), LANES, load(shift_scale, (SCALE, c), LANES))


@inline
def _address_of_column(A: Operand, column: int) -> int:
    return address_of(A.values, (column, 0) if A.transposed else (0, column))


@kernel
def gram(A: Operand, B: Operand, weights: Array, columns: Range, like: Array, out: Array) -> None:
    """Add the lower triangle of `Z W Z.T` over these columns to `out`, which has whole tiles.

    Z stacks A, B and a row of ones, so one call gives the sums of X, y and all their products.
    The column shift of A serves B too.
    """
    start, stop = columns
    p = len(A.row_shift)
    k = len(B.row_shift)
    block = min(ROW_BYTES // like.itemsize, max(stop - start, 1))
    panel = new_panel(p + k + 1, block, like)
    shift_scale = np.empty((2, round_up(block, PAD)))
    size = len(panel)
    # Memory would idle while the tiles run, so each tile prefetches its share of the next block.
    # That block lies in p pieces of `piece_bytes`, which start `hop` bytes apart.
    piece_bytes = block * A.values.itemsize
    hop = piece_bytes if A.transposed else A.values.strides[0]
    tiles = size // TILE * (size // TILE + 1) // 2
    share = 1 + p * piece_bytes // CACHE_LINE // tiles
    for a in range(start, stop, block):
        b = min(a + block, stop)
        length = round_up(b - a, PAD)
        if a == start or b == stop or len(A.column_shift) or len(weights):  # else it is as it was
            fill_shift_scale(shift_scale, A.column_shift, weights, (a, b))
            _pack_ones(panel, p + k, shift_scale, length)
        pack(panel, 0, A, ((0, p), (a, b)), shift_scale, 0)
        pack(panel, p, B, ((0, k), (a, b)), shift_scale, 0)
        for offset in range(0, block * B.values.itemsize, CACHE_LINE):
            prefetch(_address_of_column(B, b) + offset)
        ahead = _address_of_column(A, b)
        piece = offset = 0
        for near in range(0, size, PANEL_ROWS):
            for i in range(near, size, TILE):
                for j in range(near, min(i + 1, near + PANEL_ROWS), TILE):
                    for _ in range(share if piece < p and b < stop else 0):
                        prefetch(ahead + piece * hop + offset)
                        offset += CACHE_LINE
                        if offset >= piece_bytes:
                            piece += 1
                            offset = 0
                    add_tile(out, (i, j), panel, i, panel, j, length)


@helper
def _copy_centred(A: Operand, start: int, count: int, roots: Array, panel: Array, row: int) -> None:
    """What `pack` does, a value at a time."""
    first = np.uintp(start)
    for r in range(np.uintp(len(A.row_shift))):
        shift = A.row_shift[r]
        for c in range(np.uintp(count)):
            value = A.values[first + c, r] if A.transposed else A.values[r, first + c]
            panel[np.uintp(row) + r, c] = (value - shift) * roots[c]


@kernel
def plain_gram(A: Operand, B: Operand, weights: Array, length: int, out: Array) -> None:
    """As `gram` over all columns, with no column shift. It compiles in a quarter of the time."""
    ones = len(A.row_shift) + len(B.row_shift)
    panel = np.empty((round_up(ones + 1, TILE), PLAIN_BLOCK + LANES))
    roots = panel[ones]
    for start in range(0, length, PLAIN_BLOCK):
        count = length - start if length - start < PLAIN_BLOCK else PLAIN_BLOCK
        for r in range(len(panel)):  # rows of padding, and the end of the last vector of each
            for c in range(0 if r > ones else count // LANES * LANES, count, LANES):
                store(panel, (r, c), LANES, splat(0.0))
        for c in range(count):
            roots[c] = np.sqrt(weights[np.uintp(start + c)]) if len(weights) else 1.0
        _copy_centred(A, start, count, roots, panel, 0)
        _copy_centred(B, start, count, roots, panel, len(A.row_shift))
        for i in range(0, len(panel), TILE):
            for j in range(0, i + 1, TILE):
                add_tile(out, (i, j), panel, i, panel, j, count)


@inline
def _sum_of_squares(panel: Array, row: int, length: int) -> float:
    sums = splat(0.0)
    for c in range(0, length, LANES):
        x = load(panel, (row, c), LANES)
        sums = muladd(x, x, sums)
    return total(sums)


@inline
def _prefetch_distance(A: Operand, rows: int, group: int, block: int) -> int:
    """Bytes from a read of A to the memory that `cross` will need soon."""
    if A.transposed:
        return A.values.strides[0] * 8 * (1 + 64 // group)
    if rows <= 32:  # so few rows are better followed along their length
        return block * A.values.itemsize
    return A.values.strides[0] * 2 * group


@kernel
def cross(
    operands: tuple[Operand, Operand],
    weights: Array,
    window: tuple[Range, Range],
    marginal: bool,
    like: Array,
    out: Array,
) -> None:
    """For operands A and B, add `B W A.T` to `out`, on this window of A's rows and columns.

    With `marginal`, B gains a row of ones, and the last row of `out` gets the diagonal of
    `A W A.T`. `out` needs room for whole tiles, and what lands past the window is meaningless.
    """
    A, B = operands
    (first, last), (start, stop) = window
    k = len(B.row_shift)
    block = min(SHORT_BLOCK if A.transposed else LONG_BLOCK, max(stop - start, 1))
    group = min(MANY_ROWS if A.transposed else TILE, max(last - first, 1))
    a_panel = new_panel(group, block, like)
    b_panel = new_panel(k + marginal, block, like)
    shift_scale = np.empty((2, round_up(block, PAD)))
    ahead = _prefetch_distance(A, last - first, group, block)
    for a in range(start, stop, block):
        b = min(a + block, stop)
        length = round_up(b - a, PAD)
        fill_shift_scale(shift_scale, B.column_shift, weights, (a, b))
        pack(b_panel, 0, B, ((0, k), (a, b)), shift_scale, 0)
        if marginal:
            _pack_ones(b_panel, k, shift_scale, length)
        fill_shift_scale(shift_scale, A.column_shift, weights, (a, b))
        for near in range(first, last, group):
            count = min(group, last - near)
            pack(a_panel, 0, A, ((near, near + count), (a, b)), shift_scale, ahead)
            for j in range(0, count, TILE):
                for i in range(0, len(b_panel), TILE):
                    add_tile(out, (i, near + j), b_panel, i, a_panel, j, length)
            for j in range(count if marginal else 0):
                out[-1, near + j] += _sum_of_squares(a_panel, j, length)
