"""Products with many rows on both sides, where BLAS beats our own kernel.

BLAS takes only plain float64 values. So each of our threads converts and centres one block at a
time, and multiplies it on that thread alone.
"""

from typing import Literal

import numpy as np

from fastreg._kernels.linalg.pack import Operand
from fastreg._planning import costs
from fastreg._runtime import blas, threads
from fastreg._types import Array

BLOCK = 1024  # rows and columns; BLAS packs its operands afresh for each product


def cross(A: Operand, B: Operand, weights: Array, order: Literal["C", "F"]) -> Array:
    """`B W A.T`, stored in this order. Threads share out the longer of A's two axes."""
    rows, length = _matrix(A).shape
    count = len(B.row_shift)

    def some_rows(start: int, stop: int) -> None:
        _fill(out, (A, B), weights, slice(start, stop), slice(0, length))

    def some_columns(start: int, stop: int) -> Array:
        part = np.empty((count, rows), order=order)
        _fill(part, (A, B), weights, slice(0, rows), slice(start, stop))
        return part

    seconds = costs.MULTIPLY * rows * length * count
    workspace = min(BLOCK, length) * (min(BLOCK, rows) + 2 * count)
    with blas.held_to(1):
        if rows < length:
            return threads.total(some_columns, length, seconds, workspace=workspace + count * rows)
        out = np.empty((count, rows), order=order)
        threads.run(some_rows, rows, seconds, workspace=workspace)
    return out


@np.errstate(all="ignore")
def _fill(
    out: Array, operands: tuple[Operand, Operand], weights: Array, rows: slice, columns: slice
) -> None:
    """Write the part of the product that these rows of A have, summed over these columns."""
    A, B = operands
    for some in threads.slices(columns.start, columns.stop, BLOCK):
        left = _block(B, slice(None), some)
        left = left * weights[some] if len(weights) else left
        for own in threads.slices(rows.start, rows.stop, BLOCK):
            right = _block(A, own, some).T
            if some.start == columns.start:
                np.matmul(left, right, out=out[:, own])
            else:
                out[:, own] += left @ right


def _matrix(A: Operand) -> Array:
    return A.values.T if A.transposed else A.values


def _block(A: Operand, rows: slice, columns: slice) -> Array:
    """Part of A in float64, less its shifts. It is a copy only if it must be."""
    block = _matrix(A)[rows, columns]
    for shift in (A.row_shift[rows, None], A.column_shift[columns]):
        if shift.any():
            block = block - shift
    return block.astype(float, copy=False)
