"""Run the dense product kernels on threads, within a bound on their memory."""

from typing import Literal

import numpy as np

from fastreg._data import blas_products
from fastreg._kernels.jit.aligned import round_up
from fastreg._kernels.jit.tile import TILE
from fastreg._kernels.linalg import products
from fastreg._kernels.linalg.integer_gram import integer_gram
from fastreg._kernels.linalg.pack import Operand
from fastreg._planning import costs
from fastreg._runtime import threads
from fastreg._runtime.thread_limits import thread_count
from fastreg._types import Array

SQUARE = 128  # the side of one thread's part of a shared matrix of products
# A kernel takes a dtype in the form of an empty array.
_LIKE: dict[type, Array] = {float: np.empty(0), np.float32: np.empty(0, np.float32)}


def _length(A: Operand) -> int:
    return int(A.values.shape[0 if A.transposed else 1])


def gram(A: Operand, B: Operand, weights: Array, dtype: type = float) -> Array:
    """The `gram` kernel. Each thread sums some of the columns into a matrix of its own."""
    size = len(A.row_shift) + len(B.row_shift)
    length = _length(A)
    padded = round_up(size + 1, TILE)

    def part(start: int, stop: int) -> Array:
        sums = np.zeros((padded, padded))
        if dtype is np.int16:
            integer_gram(A, B, weights, (start, stop), sums)
        else:
            products.gram(A, B, weights, (start, stop), _LIKE[dtype], sums)
        return sums

    seconds = costs.dense_gram(length, size)
    return threads.total(part, length, seconds, workspace=products.gram_workspace(size))


def plain_gram(A: Operand, B: Operand, weights: Array) -> Array:
    """The same for few values, where it is as fast and saves compiling the other kernel."""
    padded = round_up(len(A.row_shift) + len(B.row_shift) + 1, TILE)
    sums = np.zeros((padded, padded))
    products.plain_gram(A, B, weights, _length(A), sums)
    return sums


def product(A: Operand, B: Operand, weights: Array, order: Literal["C", "F"] = "C") -> Array:
    """`B W A.T`. If it is large, it is stored in this order."""
    if is_for_blas(A, B):
        return blas_products.cross(A, B, weights, order)
    return cross(A, B, weights)[0]


def is_for_blas(A: Operand, B: Operand) -> bool:
    return min(len(A.row_shift), len(B.row_shift)) >= costs.MANY_ROWS_FOR_BLAS


def cross(A: Operand, B: Operand, weights: Array, marginal: bool = False) -> tuple[Array, Array]:
    """The `cross` kernel: `B W A.T`, and if `marginal`, the diagonal of `A W A.T`.

    Threads share out the longer of A's two axes.
    """
    rows = len(A.row_shift)
    length = _length(A)
    count = len(B.row_shift) + marginal
    sums = np.zeros((count + TILE, rows + TILE))

    def some_rows(start: int, stop: int) -> None:
        products.cross((A, B), weights, ((start, stop), (0, length)), marginal, _LIKE[float], sums)

    def some_columns(start: int, stop: int) -> Array:
        part = np.zeros(sums.shape) if start else sums
        products.cross((A, B), weights, ((0, rows), (start, stop)), marginal, _LIKE[float], part)
        return part

    seconds = rows * length * (costs.READ + costs.MULTIPLY * count)
    workspace = products.cross_workspace(count)
    if rows >= length:
        threads.run(some_rows, rows, seconds, workspace=workspace)
    else:
        threads.total(some_columns, length, seconds, workspace=workspace + sums.size)
    return sums[:count, :rows], sums[-1, :rows]


def prefers_squares(size: int) -> bool:
    """Whether threads should fill squares of one matrix of products, instead of a copy each.

    Copies are quicker, because each value is packed once, but memory allows only a few large ones.
    """
    if size <= 2 * SQUARE:
        return False
    with_copies = threads.for_workspaces(products.gram_workspace(size))
    return min(thread_count(), len(_squares(size))) > 1.5 * with_copies


def _squares(size: int) -> list[tuple[slice, slice]]:
    """The squares that cover a lower triangle."""
    sides = threads.slices(0, size, SQUARE)
    return [(down, across) for at, down in enumerate(sides) for across in sides[: at + 1]]


def gram_by_squares(A: Operand, weights: Array, dtype: type) -> Array:
    """The lower triangle of `A W A.T`, padded to whole tiles. Any rough dtype means float32."""
    like = _LIKE[float if dtype is float else np.float32]
    size = len(A.row_shift)
    length = _length(A)
    sums = np.zeros((size + TILE, size + TILE))
    squares = _squares(size)

    def fill(start: int, stop: int) -> None:
        for down, across in squares[start:stop]:
            values = A.values[:, down] if A.transposed else A.values[down]
            B = A._replace(values=values, row_shift=A.row_shift[down])
            window = (across.start, across.stop), (0, length)
            products.cross((A, B), weights, window, False, like, sums[down.start :])

    seconds = costs.MULTIPLY * len(squares) * SQUARE**2 * length
    threads.run(fill, len(squares), seconds, multiple=1, workspace=products.cross_workspace(SQUARE))
    return sums
