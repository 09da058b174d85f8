"""A dense matrix in either layout and any native dtype, read where it lies."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from .. import memory
from .._types import NONE, Array, frozen
from ..kernels import covariance, gradient, matvec, pack, precise, products
from ..kernels.storage import DenseColumns, DenseLines, DenseRows
from ..kernels.tile import TILE
from . import threads
from .sums import DoubleDouble, Statistics
from .thread_limits import thread_count

# Seconds on one core, to share out work and to choose between methods. Only their size matters.
READ, MULTIPLY = 4e-10, 4e-11
TINY = 2e-5  # seconds of Gram matrix
SQUARE = 128  # lines along the side of one thread's part of a shared matrix of products
_FLOAT64, _FLOAT32 = np.empty(0), np.empty(0, np.float32)


def is_readable(array: Array) -> bool:
    """Whether the kernels can read this 2-D array in place."""
    native = array.dtype.kind in "iub" or array.dtype.char in "fd"
    unit_stride = array.itemsize in array.strides or 1 in array.shape
    return native and array.dtype.isnative and array.flags.aligned and unit_stride


class Dense:
    def __init__(self, array: Array) -> None:
        self.array = array = frozen(array.view(np.uint8) if array.dtype == bool else array)
        self.n, self.p = array.shape
        by_columns = array.strides[0] == array.itemsize or (self.n == 1 and not array.flags.forc)
        self.by_rows = not by_columns
        self.values = array if self.by_rows else array.T
        self.pass_seconds = READ * array.size
        self.gram_seconds = self.pass_seconds + MULTIPLY * array.size * self.p / 2
        self.outer_seconds = self.pass_seconds + MULTIPLY * array.size * self.n / 2
        self.stored = array.size

    def rows(self, rows: Array | slice) -> "Dense":
        if isinstance(rows, slice) or not self.values.flags.c_contiguous:
            return Dense(self.array[rows])
        taken = self.values.take(rows, axis=int(not self.by_rows))
        return Dense(taken if self.by_rows else taken.T)

    def columns(self, columns: Array, out: Array | None = None) -> "Dense":
        """A float64 copy of some columns, written as the rows of `out`."""
        lines = np.empty((len(columns), self.n)) if out is None else out
        operands = self.values, self.by_rows, columns
        threads.run(lambda a, b: pack.gather(*operands, a, b, lines), self.n, 4 * READ * lines.size)
        return Dense(lines.T)

    def to_array(self) -> Array:
        return self.array

    @cached_property
    def row_major(self) -> "Dense":
        return self if self.by_rows else Dense(self.transposed_values())

    def transposed_values(self) -> Array:
        """A copy of `values.T` with unit stride, in float64 unless the values are float32."""
        memory.require(self.stored, "A copy of X in the other layout", "Use the default solver.")
        out = np.empty(self.values.shape[::-1], "f" if self.array.dtype == np.float32 else float)
        threads.run(
            lambda a, b: pack.transpose(self.values, a, b, out), len(out), 4 * self.pass_seconds
        )
        return out

    def first_non_finite(self) -> tuple[int, int] | None:
        step = max(1, (1 << 20) // self.p)
        for start in range(0, self.n, step):
            for row, column in np.argwhere(~np.isfinite(self.array[start : start + step]))[:1]:
                return start + int(row), int(column)
        return None

    def statistics(self, Y: "Dense", weights: Array, gram: bool, rough: bool = False) -> Statistics:
        """One pass, unless the sampled shift turns out far from the mean. `rough` is float32."""
        shift = np.zeros(self.p + Y.p)
        covariance.sample_mean(self.values, self.by_rows, weights, shift[: self.p])
        covariance.sample_mean(Y.values, Y.by_rows, weights, shift[self.p :])
        for _ in range(3):
            if not gram:
                found = self._marginals(Y, weights, shift, Y._alone(weights, shift[self.p :]))
            elif Y.p <= max(self.p, 32):
                found = self._moments(Y, weights, shift, rough)
            else:  # the products of targets with each other would be wasted
                own = self._moments(Dense(np.empty((self.n, 0))), weights, shift[: self.p], False)
                found = Y._marginals(self, weights, np.roll(shift, -self.p), own).swapped(own.gram)
            if not found.far_from_shift().any():
                break
            shift = found.mean
        return found

    def _moments(self, Y: "Dense", weights: Array, shift: Array, rough: bool) -> Statistics:
        p, size, precision = self.p, len(shift), _FLOAT32 if rough else _FLOAT64
        operands = self.values, self.by_rows, Y.values, Y.by_rows, shift, NONE, weights
        seconds = self.n * size * (READ + MULTIPLY * size / (4 if rough else 2))
        if seconds < TINY:
            sums = self._few_sums(Y, weights, shift)
        elif _shares_one_matrix(size):
            found = self._marginals(Y, weights, shift, Y._alone(weights, shift[p:]))
            sums = _products_by_squares(self, self.by_rows, shift[:p], NONE, weights, precision)
            share = 1 / found.weight if found.weight else 0.0
            covariance.to_covariances(sums, p, share, found.offset[:p].copy())
            return replace(found, gram=sums[:p, :p].copy())
        else:
            sums = threads.total(
                lambda a, b: products.gram(*operands, a, b, precision),
                self.n,
                seconds,
                workspace=products.gram_workspace(size),
            )
        weight = covariance.centre_in_place(sums, size, True)
        offset, variance = sums[size, :size].copy(), sums.diagonal()[:size].copy()
        return Statistics(
            weight, shift, offset, variance, sums[p:size, :p].copy(), sums[:p, :p].copy()
        )

    def _few_sums(self, Y: "Dense", weights: Array, shift: Array) -> Array:
        """What `products.gram` returns. NumPy is about as fast here, and saves compiling it."""
        lines = np.ones((len(shift) + 1, self.n))
        lines[: self.p], lines[self.p : -1] = self.array.T, Y.array.T
        lines[:-1] -= shift[:, None]
        return np.asarray((lines * weights if len(weights) else lines) @ lines.T)

    def _alone(self, weights: Array, shift: Array) -> Statistics:
        weight = float(weights.sum()) if len(weights) else self.n
        nothing = Statistics(weight, shift[:0], shift[:0], shift[:0], np.empty((0, 0)), None)
        if self.p == 0:
            return nothing
        return self._marginals(Dense(np.empty((self.n, 0))), weights, shift, nothing)

    def _marginals(self, Y: "Dense", weights: Array, shift: Array, own: Statistics) -> Statistics:
        """With no Gram matrix, given Y's `own` statistics."""
        sums, squares = self.cross(shift[: self.p], Y, own.shift, weights, marginal=True)
        share = 1 / own.weight if own.weight else 0.0
        offset = share * sums[-1]
        variance = np.concatenate([share * squares - offset**2, own.variance])
        xy = share * sums[:-1] - own.offset[:, None] * offset
        return Statistics(
            own.weight, shift, np.concatenate([offset, own.offset]), variance, xy, None
        )

    def cross(
        self,
        centre: Array,
        other: "Dense",
        other_centre: Array,
        weights: Array,
        marginal: bool = False,
    ) -> tuple[Array, Array]:
        """`(other - other_centre).T @ W @ (X - centre)`; see the kernel for `marginal`."""
        return _cross(self, self.by_rows, other, (centre, other_centre, NONE), weights, marginal)

    def times(self, coef: Array, centre: Array) -> Array:
        """`coef @ (X - centre).T`, of shape (m, n)."""
        if len(coef) == 1:
            return self._matvec(coef[0], centre, along_lines=self.by_rows)[None]
        shifts = np.zeros(self.n), np.zeros(len(coef)), frozen(centre)
        return _cross(self, not self.by_rows, Dense(coef.T), shifts, NONE, False)[0]

    def transposed_times(self, residuals: Array, centre: Array, out: Array) -> None:
        """Add `residuals @ (X - centre)` to `out`, which has a tile to spare each way."""
        if len(residuals) == 1:
            out[0, : self.p] += self._matvec(residuals[0], centre, along_lines=not self.by_rows)
        else:
            shifts = centre, np.zeros(len(residuals)), NONE
            _cross(self, self.by_rows, Dense(residuals.T), shifts, NONE, False, out)

    def _matvec(self, vector: Array, centre: Array, along_lines: bool) -> Array:
        X, vector = self.storage(centre), np.require(vector, requirements=["C", "W"])
        lines, length = self.values.shape
        out = np.zeros(lines if along_lines else length)
        piece = min(length, 4096)  # of a line: with its part of the vector, it stays in cache
        ahead = self.values.strides[0] * 4 * (1 + 256 // piece)

        def dots(a: int, b: int) -> None:
            matvec.dots(
                X, (a, b), (0, length), vector, out[a:b], ahead if piece == length else 2048
            )

        def add_pieces(a: int, b: int) -> None:
            for start in range(a, b, piece):
                stop = min(start + piece, b)
                matvec.adds(X, (0, lines), (start, stop), vector, out[start:stop], ahead)

        def add_lines(a: int, b: int) -> Array:
            part = np.zeros(length)
            matvec.adds(X, (a, b), (0, length), vector[a:b], part, ahead)
            return part

        if not along_lines and length == piece:
            return threads.total(add_lines, lines, self.pass_seconds / 2)
        threads.run(dots if along_lines else add_pieces, len(out), self.pass_seconds / 2)
        return out

    def row_norms(self, centre: Array, scale: Array) -> Array:
        """`(X - centre)**2 @ scale`"""
        shifts = (np.zeros(self.n), np.zeros(0), frozen(centre))
        nothing = Dense(np.empty((self.p, 0)))
        return _cross(self, not self.by_rows, nothing, shifts, frozen(scale), True)[1]

    def outer(self, centre: Array, scale: Array, rough: bool) -> Array:
        """The lower triangle of `(X - centre) @ diag(scale) @ (X - centre).T`."""
        nothing, precision = frozen(np.empty((0, self.p))), _FLOAT32 if rough else _FLOAT64
        if _shares_one_matrix(self.n):
            shifts = np.zeros(self.n), frozen(centre)
            sums = _products_by_squares(self, not self.by_rows, *shifts, frozen(scale), precision)
            return sums[: self.n, : self.n]
        operands = self.values, not self.by_rows, nothing, False, np.zeros(self.n)

        def part(a: int, b: int) -> Array:
            return products.gram(*operands, frozen(centre), frozen(scale), a, b, precision)

        workspace = products.gram_workspace(self.n)
        sums = threads.total(part, self.p, self.outer_seconds, workspace=workspace)
        return sums[: self.n, : self.n]

    def storage(self, centre: Array) -> DenseRows | DenseColumns:
        return (DenseRows if self.by_rows else DenseColumns)(self.values, centre)

    def leftover(self, centre: Array) -> Array:
        """The part of the centre that `storage` does not subtract."""
        return _FLOAT64

    def operand(self, y: Array, weights: Array, centre: Array) -> gradient.Rows:
        """What the fused kernel reads. A block stays in cache while the next is prefetched."""
        X = self.storage(centre) if centre.any() else DenseLines(self.values)
        stride = self.values.strides[0]
        if self.by_rows:
            block = 4 * (1 + 512 // self.p)
            return gradient.ByRows(X, y, weights, _FLOAT64, block, (block * stride, block * stride))
        block = 512 if self.p <= 512 else 256
        ahead = 4 * stride, block * self.values.itemsize
        return gradient.ByColumns(X, y, weights, _FLOAT64, block, ahead)

    def evaluate(self, y: Array, weights: Array, centre: Array, point: Array) -> Array:
        data = self.operand(y, weights, centre)
        return threads.total(
            lambda a, b: gradient.evaluation(data, (a, b), point),
            self.n,
            self.pass_seconds,
            workspace=2 * self.p,
        )

    def evaluate_precisely(
        self, y: Array, weights: Array, centre: Array, point: Array
    ) -> DoubleDouble:
        operands = self.values, self.by_rows, y, weights, centre, point
        return threads.total(
            lambda a, b: DoubleDouble(precise.dense_evaluation(*operands, a, b)),
            self.n,
            4 * self.pass_seconds,
            workspace=96 * self.p,  # a packed block of rows, and the sums
        )


def _cross(
    X: Dense,
    flipped: bool,
    other: Dense,
    shifts: tuple[Array, Array, Array],
    weights: Array,
    marginal: bool,
    out: Array | None = None,
) -> tuple[Array, Array]:
    """The `cross` kernel on threads, which share out the longer of its two axes."""
    lines, length, count = len(shifts[0]), other.n, other.p + marginal
    operands = X.values, flipped, other.values, other.by_rows, *shifts, False, weights
    seconds = lines * length * (READ + MULTIPLY * count)
    sums = np.zeros((count + TILE, lines + TILE)) if out is None else out

    def some_positions(a: int, b: int) -> Array:
        part = np.zeros(sums.shape) if a else sums
        products.cross(*operands, (0, lines), (a, b), marginal, _FLOAT64, part)
        return part

    def some_lines(a: int, b: int) -> None:
        products.cross(*operands, (a, b), (0, length), marginal, _FLOAT64, sums)

    workspace = products.cross_workspace(count)
    if lines >= length:
        threads.run(some_lines, lines, seconds, workspace=workspace)
    else:
        threads.total(some_positions, length, seconds, workspace=workspace + sums.size)
    return sums[:count, :lines], sums[-1, :lines]


def _squares(lines: int) -> list[tuple[slice, slice]]:
    """The squares that cover the lower triangle of a matrix of products."""
    sides = threads.slices(0, lines, SQUARE)
    return [(down, across) for at, down in enumerate(sides) for across in sides[: at + 1]]


def _shares_one_matrix(lines: int) -> bool:
    """Whether threads should fill squares of one matrix of products, instead of a copy each.

    Copies are quicker, because each value is packed once, but memory allows only a few large ones.
    """
    if lines <= 2 * SQUARE:
        return False
    with_copies = threads.for_workspaces(products.gram_workspace(lines))
    return min(thread_count(), len(_squares(lines))) > 1.5 * with_copies


def _products_by_squares(
    X: Dense, flipped: bool, line_shift: Array, shift: Array, weights: Array, precision: Array
) -> Array:
    """The lower triangle of the products between X's lines, padded to whole tiles."""
    lines = X.values.T if flipped else X.values
    size, length = lines.shape
    sums, squares = np.zeros((size + TILE, size + TILE)), _squares(size)

    def fill(start: int, stop: int) -> None:
        for down, across in squares[start:stop]:
            other = lines[down].T if flipped else lines[down]
            operands = X.values, flipped, other, flipped, line_shift, line_shift[down], shift
            ranges = (across.start, across.stop), (0, length)
            products.cross(*operands, True, weights, *ranges, False, precision, sums[down.start :])

    seconds = MULTIPLY * len(squares) * SQUARE**2 * length
    threads.run(fill, len(squares), seconds, multiple=1, workspace=products.cross_workspace(SQUARE))
    return sums
