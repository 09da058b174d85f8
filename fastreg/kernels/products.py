"""Dense matrix products in one read: pack a block, then run register tiles over it."""

import numpy as np

from .._types import Array
from .compile import inline, kernel
from .pack import PAD, fill_frame, new_panel, pack, round_up
from .simd import LANES, address_of, load, muladd, prefetch, splat, store, total
from .tile import TILE, add_tile

LINE_BYTES = 2048  # of one packed line: two tiles' worth fit in L1
PANEL_LINES = 192  # this many lines stay in L2 while the others stream past


def gram_workspace(lines: int) -> int:
    """The float64 values that one call of `gram` allocates."""
    return lines * (lines + LINE_BYTES // 8)


def cross_workspace(other_lines: int) -> int:
    """At most the float64 values that one call of `cross` allocates."""
    return 256 * 128 + 512 * other_lines


@inline
def _pack_ones(panel: Array, line: int, frame: Array, length: int) -> None:
    for b in range(0, length, LANES):
        store(panel, (line, b), LANES, load(frame, (1, b), LANES))


@kernel
def gram(
    values: Array,
    flipped: bool,
    extra: Array,
    extra_flipped: bool,
    line_shift: Array,
    shift: Array,
    weights: Array,
    start: int,
    stop: int,
    precision: Array,
) -> Array:
    """The lower triangle of `A W A.T` over positions `start:stop`, padded to whole tiles.

    A's lines are those of `values`, those of `extra`, both shifted, and a line of ones. A block is
    multiplied in the dtype of `precision`, and the blocks are summed in float64.
    """
    p = values.shape[1] if flipped else values.shape[0]
    k = len(line_shift) - p
    block = min(LINE_BYTES // precision.itemsize, max(stop - start, 1))
    panel, frame = new_panel(p + k + 1, block, precision), np.empty((2, round_up(block, PAD)))
    size, extra_shift = len(panel), line_shift[p:]
    out = np.zeros((size, size))
    piece_bytes = block * values.itemsize
    hop = piece_bytes if flipped else values.strides[0]
    share = 1 + p * piece_bytes // 64 // (size // TILE * (size // TILE + 1) // 2)
    for a in range(start, stop, block):
        b = min(a + block, stop)
        length = round_up(b - a, PAD)
        if a == start or b == stop or len(shift) or len(weights):  # else it is as it was
            fill_frame(frame, shift, weights, a, b)
            _pack_ones(panel, p + k, frame, length)
        pack(panel, 0, values, flipped, (0, p), (a, b), line_shift, frame, 0)
        pack(panel, p, extra, extra_flipped, (0, k), (a, b), extra_shift, frame, 0)
        # Memory would idle while the tiles run, so each first asks for its share of the next block.
        piece, offset, ahead = 0, 0, address_of(values, (b, 0) if flipped else (0, b))
        for line in range(0, block * extra.itemsize, 64):
            prefetch(address_of(extra, (b, 0) if extra_flipped else (0, b)) + line)
        for near in range(0, size, PANEL_LINES):
            for i in range(near, size, TILE):
                for j in range(near, min(i + 1, near + PANEL_LINES), TILE):
                    for _ in range(share if piece < p and b < stop else 0):
                        prefetch(ahead + piece * hop + offset)
                        offset += 64
                        if offset >= piece_bytes:
                            piece, offset = piece + 1, 0
                    add_tile(out, (i, j), panel, i, panel, j, length)
    return out


@inline
def _sum_of_squares(panel: Array, line: int, length: int) -> float:
    sums = splat(0.0)
    for b in range(0, length, LANES):
        x = load(panel, (line, b), LANES)
        sums = muladd(x, x, sums)
    return total(sums)


@kernel
def cross(
    values: Array,
    flipped: bool,
    other: Array,
    other_flipped: bool,
    line_shift: Array,
    other_shift: Array,
    shift: Array,
    shift_both: bool,
    weights: Array,
    lines: tuple[int, int],
    span: tuple[int, int],
    marginal: bool,
    precision: Array,
    out: Array,
) -> None:
    """Add `B W A.T` to `out[:, lines]`, where A is `lines` of `values` and B is all of `other`.

    Each line is taken less its own shift. Each position of A is taken less `shift`, and so is each
    of B if `shift_both`.
    With `marginal`, B gains a line of ones, and the last row gets the diagonal of `A W A.T`.
    `out` needs room for whole tiles, and what lands past the last line is meaningless. Blocks are
    multiplied in the dtype of `precision`.
    """
    (first, last), (start, stop), k = lines, span, len(other_shift)
    # Flipped storage is read across the lines, so it wants many short ones.
    block = min(128 if flipped else 512, max(stop - start, 1))
    group = min(256 if flipped else TILE, max(last - first, 1))
    panel, head = new_panel(group, block, precision), new_panel(k + marginal, block, precision)
    frame = np.empty((2, round_up(block, PAD)))
    ahead = values.strides[0] * (8 * (1 + 64 // group) if flipped else 2 * group)
    if not flipped and last - first <= 32:  # so few lines are better followed along their length
        ahead = block * values.itemsize
    for a in range(start, stop, block):
        b = min(a + block, stop)
        length = round_up(b - a, PAD)
        fill_frame(frame, shift[: len(shift) * shift_both], weights, a, b)
        pack(head, 0, other, other_flipped, (0, k), (a, b), other_shift, frame, 0)
        if marginal:
            _pack_ones(head, k, frame, length)
        fill_frame(frame, shift, weights, a, b)
        for near in range(first, last, group):
            count = min(group, last - near)
            pack(panel, 0, values, flipped, (near, near + count), (a, b), line_shift, frame, ahead)
            for j in range(0, count, TILE):
                for i in range(0, len(head), TILE):
                    add_tile(out, (i, near + j), head, i, panel, j, length)
            for j in range(count if marginal else 0):
                out[-1, near + j] += _sum_of_squares(panel, j, length)
