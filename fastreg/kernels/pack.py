"""Copy a block of a dense matrix into cache, centred and weighted, one line after another.

Kernels see a dense matrix Z as `(values, flipped)`: `values` has unit stride along its rows, and
Z is `values.T` if `flipped`, else `values`. Z's rows are called lines. For sums over the rows of X,
the lines are X's columns; for sums over its columns, they are its rows.
"""

import numpy as np

from .._types import Array
from .compile import allocating, helper, inline, kernel
from .simd import LANES, address_of, load, load_transposed, prefetch, splat, store
from .tile import TILE

PAD = 2 * LANES  # lines are padded with zeros to whole vectors, of float32 too


@inline
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@allocating
def new_panel(lines: int, length: int, like: Array) -> Array:
    """Zeros for whole tiles, aligned to cache lines and spread over the cache's sets."""
    lines, stride = round_up(lines, TILE), round_up(length, 2 * PAD) + 64 // like.itemsize
    flat = np.zeros(lines * stride + 16, like.dtype)
    first = -address_of(flat, 0) % 64 // like.itemsize
    return flat[first : first + lines * stride].reshape(lines, stride)


@inline
def fill_frame(frame: Array, shift: Array, weights: Array, start: int, stop: int) -> None:
    """Rows 0 and 1: the shift and the root weight of each position. An empty array means none."""
    count = stop - start
    for b in range(round_up(count, PAD)):
        frame[0, b], frame[1, b] = 0.0, 1.0 if b < count else 0.0
    for b in range(count if len(shift) else 0):
        frame[0, b] = shift[np.uintp(start + b)]
    for b in range(count if len(weights) else 0):
        frame[1, b] = np.sqrt(weights[np.uintp(start + b)])


@helper
def pack(
    panel: Array,
    to_line: int,
    values: Array,
    flipped: bool,
    lines: tuple[int, int],
    span: tuple[int, int],
    line_shift: Array,
    frame: Array,
    ahead: int,
) -> None:
    """Write `(Z[lines, span] - line_shift[lines, None] - frame[0]) * frame[1]` at `panel[to_line]`.

    Unless `ahead` is zero, the memory that many bytes past each read is prefetched.
    """
    (first, last), (start, stop) = lines, span
    length, to_line = round_up(stop - start, PAD), to_line - first
    if flipped:
        for b in range(0, length, LANES):
            shift, scale = load(frame, (0, b), LANES), load(frame, (1, b), LANES)
            for a in range(first, last, LANES):
                if ahead:
                    for row in range(LANES):
                        prefetch(address_of(values, (start + b + row, a)) + ahead)
                square = load_transposed(values, start + b, a, stop - 1, last - a)
                for lane in range(LANES):
                    if a + lane < last:
                        centred = square[lane] - splat(line_shift[np.uintp(a + lane)]) - shift
                        store(panel, (to_line + a + lane, b), LANES, centred * scale)
    else:
        for a in range(first, last):
            own_shift = splat(line_shift[a])
            for b in range(0, length, LANES):
                if ahead:
                    prefetch(address_of(values, (a, start + b)) + ahead)
                raw = load(values, (a, start + b), stop - start - b)
                centred = raw - own_shift - load(frame, (0, b), LANES)
                store(panel, (to_line + a, b), LANES, centred * load(frame, (1, b), LANES))


@kernel
def gather(values: Array, flipped: bool, lines: Array, start: int, stop: int, out: Array) -> None:
    """`out[:, start:stop] = Z[lines, start:stop]`"""
    strip = 16 if flipped else stop - start  # as many stored rows as can be read side by side
    for near in range(start, stop, strip):
        for a in range(len(lines)):
            line = np.uintp(lines[a])
            for b in range(np.uintp(near), np.uintp(min(near + strip, stop))):
                out[a, b] = values[b, line] if flipped else values[line, b]


@kernel
def transpose(values: Array, start: int, stop: int, out: Array) -> None:
    """`out[start:stop] = values.T[start:stop]`"""
    rows = len(values)
    for near in range(start, stop, 128):  # reads and writes both fill whole cache lines in a strip
        for i in range(0, rows, LANES):
            for j in range(near, min(near + 128, stop), LANES):
                for row in range(LANES):
                    prefetch(
                        address_of(
                            values, (i + LANES + row, j) if i + LANES < rows else (row, j + 128)
                        )
                    )
                square = load_transposed(values, i, j, rows - 1, stop - j)
                for lane in range(LANES):
                    if j + lane < stop:
                        store(out, (j + lane, i), rows - i, square[lane])
