"""A dense matrix in either layout and any native dtype, read where it lies."""

from functools import reduce
from operator import add

import numpy as np

from fastreg._data import dense_products, dense_statistics
from fastreg._data.evaluation import Evaluation, Point, PreciseEvaluation
from fastreg._data.matrix import ColumnStore, Matrix, Stored, is_non_finite
from fastreg._data.statistics import Statistics
from fastreg._kernels import gradient, levels, precise_gradient
from fastreg._kernels.jit.aligned import lane_zeros, round_up
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.linalg import matvec, pack
from fastreg._kernels.linalg.pack import Operand
from fastreg._kernels.linalg.storage import DenseColumns, DenseRows, DenseUncentred
from fastreg._kernels.response import Response, Target
from fastreg._lazy import lazy
from fastreg._planning import costs
from fastreg._runtime import memory, threads
from fastreg._types import NONE, Array, Operator, Range, frozen

PIECE = 4096  # values of a row or column that stay in L1, with their part of a vector
LEAST_PIECE = 1024  # rows, so that merging their statistics costs little
PREFETCH_ALONG = 2048  # bytes ahead, within a row or column that is longer than that
SHORT_COLUMNS = 2048  # rows, up to which a working set gets room for a full support at once
_NO_LEFTOVER = np.empty(0)


def is_readable(array: Array) -> bool:
    """Whether the kernels can read this 2-D array in place."""
    native = array.dtype.kind in "iub" or array.dtype.char in "fd"
    unit_stride = array.itemsize in array.strides or 1 in array.shape
    return native and array.dtype.isnative and array.flags.aligned and unit_stride


class Dense(Matrix):
    sparse = False
    slices_are_views = True

    def __init__(self, array: Array) -> None:
        self.array = array = frozen(array.view(np.uint8) if array.dtype == bool else array)
        self.n, self.p = array.shape
        by_columns = array.strides[0] == array.itemsize or (self.n == 1 and not array.flags.forc)
        self.by_rows = not by_columns
        self.values = array if self.by_rows else array.T  # with unit stride along its last axis
        self.stored = array.size
        self.pass_seconds = costs.READ * array.size

    @property
    def gram_seconds(self) -> float:
        return costs.dense_gram(self.n, self.p)

    @property
    def row_gram_seconds(self) -> float:
        return costs.dense_gram(self.p, self.n)

    def columns_operand(self, centre: Array) -> Operand:
        """`(X - centre).T`, for products that sum over the rows of X."""
        return Operand(self.values, self.by_rows, centre, NONE)

    def _rows_operand(self, centre: Array) -> Operand:
        """`X - centre`, for products that sum over the columns of X."""
        return Operand(self.values, not self.by_rows, np.zeros(self.n), frozen(centre))

    def _storage(self, centre: Array) -> DenseRows | DenseColumns:
        return (DenseRows if self.by_rows else DenseColumns)(self.values, centre)

    # Sums and products.

    def statistics(self, Y: Matrix, weights: Array, gram: bool, dtype: type = float) -> Statistics:
        if isinstance(Y, Dense):
            return dense_statistics.statistics(self, Y, weights, gram, dtype)
        # Other targets are made dense a piece at a time.
        parts = (
            self.take_rows(rows).statistics(
                Dense(Y.take_rows(rows).to_array()), frozen(weights[rows]), gram, dtype
            )
            for rows in threads.slices(0, self.n, max(memory.SCRATCH // Y.p, LEAST_PIECE))
        )
        return reduce(add, parts)

    def matmul(self, coef: Array, centre: Array) -> Array:
        if len(coef) == 1:
            return self._matvec(coef[0], centre, along_majors=self.by_rows)[None]
        return dense_products.product(self._rows_operand(centre), _as_operand(coef), NONE, "F")

    def rmatmul(self, vectors: Array, centre: Array) -> Array:
        if len(vectors) == 1:
            return self._matvec(vectors[0], centre, along_majors=not self.by_rows)[None]
        return dense_products.product(self.columns_operand(centre), _as_operand(vectors), NONE)

    def _matvec(self, vector: Array, centre: Array, along_majors: bool) -> Array:
        """The dot product of each stored row or column with a vector, or their weighted sum."""
        X = self._storage(centre)
        vector = np.require(vector, requirements=["C", "W"])
        majors, length = self.values.shape
        out = np.zeros(majors if along_majors else length)
        piece = min(length, PIECE)
        ahead = self.values.strides[0] * 4 * (1 + 256 // piece)  # the kernels read four at a time

        def dots(start: int, stop: int) -> None:
            distance = ahead if piece == length else PREFETCH_ALONG
            matvec.dots(X, (start, stop), (0, length), vector, out[start:stop], distance)

        def add_pieces(start: int, stop: int) -> None:
            for part in threads.slices(start, stop, piece):
                matvec.adds(X, (0, majors), (part.start, part.stop), vector, out[part], ahead)

        def add_majors(start: int, stop: int) -> Array:
            part = np.zeros(length)
            matvec.adds(X, (start, stop), (0, length), vector[start:stop], part, ahead)
            return part

        if not along_majors and length == piece:
            return threads.total(add_majors, majors, self.pass_seconds / 2)
        threads.run(dots if along_majors else add_pieces, len(out), self.pass_seconds / 2)
        return out

    def group_sums(self, codes: Array, groups: Range, factors: Array, centre: Array) -> Array:
        count = groups[1] - groups[0]
        padded = round_up(self.p + 1, LANES)
        stride = padded if count * padded <= 4 * costs.CACHED_VALUES else self.p + 1
        copies = 4 if count * padded <= PIECE else 1
        layout = levels.Groups(groups[0], count, stride, copies)
        size = (count + 1) * copies * stride
        rows = self.scaled_rows(centre, factors)

        def part(start: int, stop: int) -> Array:
            out = lane_zeros((size // LANES + 2,)).ravel()
            levels.group_sums(rows, frozen(codes), layout, (start, stop), out)
            return out

        # Each thread must add a table of its own, which counts against using it.
        seconds = self.pass_seconds + costs.SPARSE_ENTRY * (2 * codes.size - 2 * size)
        table = threads.total(part, self.n, seconds, workspace=2 * size)[:size]
        sums = table.reshape(count + 1, copies, stride)[:count, :, : self.p + 1]
        return np.asarray(sums.sum(axis=1) if copies > 1 else sums[:, 0])

    def scaled_rows(self, centre: Array, factors: Array) -> levels.ScaledRows:
        return levels.ScaledRows(self.values, self.by_rows, frozen(centre), frozen(factors))

    def evaluate(self, y: Target, weights: Array, centre: Array, point: Point) -> Evaluation:
        data = self.fused_operand(y, weights, centre)
        sums = threads.total(
            lambda start, stop: gradient.evaluation(data, (start, stop), point.packed),
            self.n,
            self.pass_seconds + costs.RESPONSE * self.n * isinstance(y, Response),
            workspace=2 * self.p,
        )
        return Evaluation.from_kernel(sums)

    def evaluate_precisely(
        self, y: Array, weights: Array, centre: Array, point: Point
    ) -> PreciseEvaluation:
        operands = (
            self.values,
            self.by_rows,
            precise_gradient.Target(y, weights),
            centre,
            point.packed,
        )
        return threads.total(
            lambda *rows: PreciseEvaluation(precise_gradient.dense_evaluation(*operands, rows)),
            self.n,
            costs.PRECISE_PASSES * self.pass_seconds,
            workspace=2 * precise_gradient.BLOCK * self.p,
        )

    def row_norms(self, centre: Array, scale: Array) -> Array:
        nothing = _as_operand(np.empty((0, self.p)))
        return dense_products.cross(self._rows_operand(centre), nothing, frozen(scale), True)[1]

    def row_gram(self, centre: Array, scale: Array, dtype: type = float) -> Array:
        A = self._rows_operand(centre)
        if dense_products.prefers_squares(self.n):
            sums = dense_products.gram_by_squares(A, frozen(scale), dtype)
        else:
            sums = dense_products.gram(A, _as_operand(np.empty((0, self.p))), frozen(scale), dtype)
        return sums[: self.n, : self.n]

    # Parts and copies.

    def take_rows(self, rows: Array | slice) -> "Dense":
        if isinstance(rows, slice) or not self.values.flags.c_contiguous:
            return Dense(self.array[rows])
        taken = self.values.take(rows, axis=int(not self.by_rows))
        return Dense(taken if self.by_rows else taken.T)

    def take_columns(self, columns: Array) -> "Dense":
        out = np.empty((len(columns), self.n))
        self.copy_columns(columns, out)
        return Dense(out.T)

    def copy_columns(self, columns: Array, out: Array) -> None:
        """Write some columns as the rows of `out`."""
        threads.run(
            lambda *rows: pack.gather(self.values, self.by_rows, columns, rows, out),
            self.n,
            costs.COPY_PASSES * costs.READ * out.size,
        )

    def column_store(self) -> "ColumnStore":
        return _DenseColumnStore(self)

    def to_array(self) -> Array:
        return self.array

    def divided_by(self, unit: float) -> "Dense":
        return Dense(self.array / unit)

    def first_non_finite(self, is_bad: Operator = is_non_finite) -> tuple[int, int] | None:
        for rows in threads.slices(0, self.n, max(memory.CHUNK_VALUES // self.p, 1)):
            for row, column in np.argwhere(is_bad(self.array[rows]))[:1]:
                return rows.start + int(row), int(column)
        return None

    @lazy
    def _other_layout(self) -> "Dense":
        """A copy in float64, unless the values are float32."""
        memory.require(self.stored, "A copy of X in the other layout", "Use the default solver.")
        out = np.empty(self.values.shape[::-1], "f" if self.array.dtype == np.float32 else float)
        seconds = costs.COPY_PASSES * self.pass_seconds
        threads.run(
            lambda start, stop: pack.transpose(self.values, start, stop, out), len(out), seconds
        )
        return Dense(out.T if self.by_rows else out)

    # What the kernels of the descent solvers read.

    def fused_operand(self, y: Target, weights: Array, centre: Array) -> gradient.Rows:
        """Each block of rows is sized to stay in cache while the next is prefetched."""
        X = self._storage(centre) if centre.any() else DenseUncentred(self.values)
        stride = self.values.strides[0]
        if self.by_rows:
            block = 4 * (1 + 512 // self.p)  # about 16 kB, for L1
            block = round_up(block, LANES) if isinstance(y, Response) else block
            return gradient.ByRows(
                X, y, weights, _NO_LEFTOVER, block, (block * stride, block * stride)
            )
        block = 512 if self.p <= 512 else 256  # a long run of each column, for L2
        ahead = 4 * stride, block * self.values.itemsize
        return gradient.ByColumns(X, y, weights, _NO_LEFTOVER, block, ahead)

    def by_row(self, centre: Array) -> Stored:
        rows = self if self.by_rows else self._other_layout
        return Stored(DenseRows(rows.array, centre), _NO_LEFTOVER)

    def by_column(self, centre: Array, root_weights: Array) -> Stored:
        if len(root_weights) == 0:
            columns = self._other_layout if self.by_rows else self
            return Stored(DenseColumns(columns.array.T, centre), _NO_LEFTOVER)
        memory.require(self.stored, "A weighted copy of X", "Use the default solver.")
        weighted = np.subtract(self.array.T, centre[:, None], order="C")
        weighted *= root_weights
        return Stored(DenseColumns(frozen(weighted), np.zeros(self.p)), _NO_LEFTOVER)


def target_statistics(Y: Matrix, weights: Array) -> Statistics:
    """The means and variances of these columns alone."""
    return Y.statistics(Dense(np.empty((Y.n, 0))), weights, gram=False)


def _as_operand(rows: Array) -> Operand:
    return Dense(rows.T).columns_operand(np.zeros(len(rows)))


class _DenseColumnStore(ColumnStore):
    strip = 128  # so many packed columns stay in cache

    def __init__(self, X: Dense) -> None:
        self._X = X
        self._columns = np.empty((0, X.n))  # as rows, with room to spare

    def extend(self, columns: Array, new: int) -> None:
        X = self._X
        size = len(columns)
        old = size - new
        if size > len(self._columns):
            memory.require(size * X.n, f"A working set of {size:,} columns", ColumnStore.WAY_OUT)
            capacity = min(X.p, max(3 * size, 2 * X.n if X.n <= SHORT_COLUMNS else 0))
            kept = self._columns[:old]
            self._columns = np.empty((capacity, X.n))
            self._columns[:old] = kept
        X.copy_columns(columns[old:], self._columns[old:size])
        self.matrix = Dense(self._columns[:size].T)

    def products(self, strip: slice, centre: Array, weights: Array) -> Array:
        so_far = Dense(self._columns[: strip.stop].T).columns_operand(centre[: strip.stop])
        own = Dense(self._columns[strip].T).columns_operand(centre[strip])
        return dense_products.cross(so_far, own, weights)[0]
