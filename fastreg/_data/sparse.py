"""A CSR or CSC matrix. It is never centred: the centre enters as a rank-one correction."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from operator import add, iadd
from typing import Any, TypeVar

import numpy as np

from fastreg._data.dense import target_statistics
from fastreg._data.evaluation import Evaluation, Point, PreciseEvaluation
from fastreg._data.matrix import ColumnStore, Matrix, Stored, is_non_finite
from fastreg._data.statistics import Statistics
from fastreg._kernels import gradient, precise_gradient
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.linalg import covariance, matvec
from fastreg._kernels.linalg import sparse as kernels
from fastreg._kernels.linalg.storage import Compressed
from fastreg._kernels.response import Response, Target
from fastreg._lazy import lazy
from fastreg._planning import costs
from fastreg._planning.tolerances import FAR_SHIFT
from fastreg._runtime import memory, threads
from fastreg._types import Array, Operator, Range, dot, frozen, row_dots, weight_sum

Result = TypeVar("Result")

LEAST_BAND = 4096  # minors that a transpose writes at a time


class Sparse(Matrix):
    """Wraps a canonical SciPy CSR or CSC array that equals X less `shift`.

    A rank-one correction cancels digits in a column whose mean dwarfs its spread. Such a column is
    nearly full, so `near_means` stores it less its mean, at almost no cost in memory.
    """

    sparse = True

    def __init__(
        self, matrix: Any, shift: Array | None = None, unshifted: "Sparse | None" = None
    ) -> None:
        self.matrix = matrix
        self._shift = shift
        self._unshifted = unshifted
        self._edges: dict[int, int] = {}  # every pass asks `_edge` for the same few
        self.n, self.p = map(int, matrix.shape)
        self.by_rows = matrix.format == "csr"
        self.stored = int(matrix.indptr[-1])
        self.compressed = Compressed(
            _unsigned(matrix.indptr),
            _unsigned(matrix.indices),
            frozen(np.ascontiguousarray(matrix.data)),
        )
        self.pass_seconds = costs.SPARSE_ENTRY * (2 * self.stored + self.n + self.p)

    @property
    def gram_seconds(self) -> float:
        return self._outer_products_seconds(self.by_rows, self.p, self.n)

    @property
    def row_gram_seconds(self) -> float:
        return self._outer_products_seconds(not self.by_rows, self.n, self.p)

    def _outer_products_seconds(self, of_majors: bool, size: int, count: int) -> float:
        """To sum the outer products of `count` rows or columns into a square of this size."""
        # Where their lengths are not at hand, the factor of three allows for uneven ones.
        pairs = self._squared_lengths if of_majors else 3 * self.stored**2 / max(count, 1)
        square = costs.GRAM_COPIES * size**2
        return costs.SPARSE_ENTRY * (pairs + square) + costs.COPY_PASSES * self.pass_seconds

    @lazy
    def _squared_lengths(self) -> float:
        indptr = self.matrix.indptr
        lengths = np.subtract(indptr[1:], indptr[:-1], dtype=float)
        return dot(lengths, lengths)

    @property
    def row_pairs(self) -> float:
        return self._row_pairs

    @lazy
    def _row_pairs(self) -> float:
        if self.by_rows:
            return self._squared_lengths
        lengths = kernels.index_counts(self.compressed, (0, self.p), self.n).astype(float)
        return dot(lengths, lengths)

    @property
    def disjoint_run(self) -> slice:
        return self._disjoint_run

    @lazy
    def _disjoint_run(self) -> slice:
        nearest = kernels.nearest_before(self._row_major.compressed, self.p)
        starts = np.maximum.accumulate(nearest) + 1  # of the longest run that ends at each column
        last = int((np.arange(self.p) - starts).argmax())
        return slice(int(starts[last]), last + 1)

    def over_majors(
        self, task: Callable[[Range], Result], seconds: float, workspace: float = 0
    ) -> Iterator[Result]:
        """As `threads.each`, over ranges of majors that hold equal numbers of values."""

        def on_values(start: int, stop: int) -> Result:
            return task((self._edge(start), self._edge(stop)))

        return threads.each(on_values, self.stored + 1, seconds, workspace=workspace)

    def _edge(self, value: int) -> int:
        """The first major that starts at or after this stored value."""
        if value not in self._edges:
            indptr = self.matrix.indptr
            # NumPy's own search would let go of the GIL, and wait for it beside the other threads.
            is_inside = value <= self.stored
            self._edges[value] = bisect_left(indptr, value) if is_inside else len(indptr) - 1
        return self._edges[value]

    def _leftover(self, centre: Array) -> Array:
        """The part of the centre that the stored values still hold."""
        return centre if self._shift is None else centre - self._shift

    # Sums and products.

    def statistics(self, Y: Matrix, weights: Array, gram: bool, dtype: type = float) -> Statistics:
        result = self._statistics(Y, weights, gram)
        shifted = self.near_means(result)
        return result if shifted is self else shifted._statistics(Y, weights, gram)

    def _statistics(self, Y: Matrix, weights: Array, gram: bool) -> Statistics:
        """The statistics about the present shift, however far that is."""
        of_y = target_statistics(Y, weights)
        share = 1 / of_y.weight if of_y.weight else 0.0
        first = Y.take_columns(np.arange(1)).to_array()[:, 0] if Y.p > 1 else Y.to_array().ravel()
        first = first - of_y.mean[0] if Y.p else np.zeros(self.n)
        mean, squares, products = share * self._sums(self.by_rows, weights, first, self.p)
        if Y.p == 1:
            xy = (products - share * (dot(first, weights) if len(weights) else first.sum()) * mean)[
                None
            ]
        else:
            xy = self._covariances(Y, of_y.mean, share * weights if len(weights) else share, mean)
        result = Statistics(
            of_y.weight,
            np.concatenate([np.zeros(self.p) if self._shift is None else self._shift, of_y.shift]),
            np.concatenate([mean, of_y.offset]),
            np.concatenate([squares - mean**2, of_y.variance]),
            xy,
            None,
        )
        if not gram:
            return result
        sums = self._row_major._outer_products(weights, self.p)
        covariance.to_covariances(sums, self.p, share, mean.copy())
        return replace(result, gram=sums)

    def _covariances(self, Y: Matrix, y_mean: Array, shares: Array | float, mean: Array) -> Array:
        """Those with each target, a few targets at a time. `mean` is that of the stored values."""
        xy = np.empty((Y.p, self.p))
        for some in threads.slices(0, Y.p, max(memory.SCRATCH // 2 // self.n // LANES, 1) * LANES):
            targets = Y.take_columns(np.arange(some.start, some.stop)).to_array().T
            weighted = np.subtract(targets, y_mean[some, None], order="C")
            weighted *= shares
            xy[some] = self._product(weighted, not self.by_rows)
            xy[some] -= np.outer(weighted.sum(axis=1), mean)
        return xy

    def _sums(self, across_majors: bool, weights: Array, other: Array, size: int) -> Array:
        """The weighted sums of x, x**2 and x * other, along the majors or across them."""
        other = np.require(other, requirements=["C", "W"])
        parts = self.over_majors(
            lambda majors: kernels.sums(
                self.compressed, across_majors, majors, weights, other, size
            ),
            self.pass_seconds,
            workspace=3 * size,
        )
        return np.asarray(reduce(iadd, parts)).T

    def _outer_products(self, weights: Array, size: int) -> Array:
        """The lower triangle of the weighted sum of each major's outer product with itself."""

        def part(majors: Range) -> Array:
            out = np.zeros((size, size))
            kernels.add_outer_products(self.compressed, majors, weights, out)
            return out

        # Each thread must clear and add a matrix of its own, which counts against using it.
        seconds = (
            self._outer_products_seconds(True, 0, 0) / 2
            - costs.GRAM_COPIES * costs.SPARSE_ENTRY * size**2
        )
        return np.asarray(reduce(iadd, self.over_majors(part, seconds, size**2)))

    def _product(self, vectors: Array, along_majors: bool) -> Array:
        """For each of the vectors, its dot product with each major, or else their weighted sum."""
        X = self.compressed
        length = self.p if self.by_rows else self.n
        vectors = np.require(vectors, float, ["C", "W"])
        single = len(vectors) == 1
        if single and along_majors:
            return self.dots(vectors[0])[None]
        seconds = self.pass_seconds / 2 * (1 + len(vectors) // 4)
        packed = 0 if single else LANES * length  # the workspace of the kernels for many

        def dots(majors: Range) -> None:
            kernels.dots_many(X, majors, vectors, out)

        def weighted_sum(majors: Range) -> Array:
            part = np.zeros((len(vectors), length))
            if single:
                matvec.adds(X, majors, (0, length), vectors[0, majors[0] :], part[0], 0)
            else:
                kernels.adds_many(X, majors, vectors, length, part)
            return part

        if not along_majors:
            workspace = packed + len(vectors) * length
            return np.asarray(reduce(iadd, self.over_majors(weighted_sum, seconds, workspace)))
        out = np.zeros((len(vectors), len(X.indptr) - 1))
        list(self.over_majors(dots, seconds, packed))
        return out

    def dots(self, vector: Array) -> Array:
        """The dot product of each major with a vector."""
        X = self.compressed
        out = np.empty(len(X.indptr) - 1)
        minors = 0, len(vector)

        def part(start: int, stop: int) -> None:
            first, last = self._edge(start), self._edge(stop)
            matvec.dots(X, (first, last), minors, vector, out[first:last], 0)

        threads.run(part, self.stored + 1, self.pass_seconds / 2)
        return out

    def matmul(self, coef: Array, centre: Array) -> Array:
        fitted = self._product(coef, self.by_rows)
        fitted -= row_dots(coef, self._leftover(centre))[:, None]
        return fitted

    def rmatmul(self, vectors: Array, centre: Array) -> Array:
        out = self._product(vectors, not self.by_rows)
        leftover = self._leftover(centre)
        for row, total in zip(out, vectors.sum(axis=1), strict=True):
            row -= total * leftover
        return out

    def evaluate(self, y: Target, weights: Array, centre: Array, point: Point) -> Evaluation:
        if self.by_rows:
            return self._fused(self.fused_operand(y, weights, centre), point)
        return super().evaluate(y, weights, centre, point)

    def group_sums(self, codes: Array, groups: Range, factors: Array, centre: Array) -> Array:
        X = self._row_major
        count = groups[1] - groups[0]

        def part(rows: Range) -> Array:
            out = np.zeros((count, self.p + 1))
            kernels.group_sums(X.compressed, frozen(factors), frozen(codes), groups, rows, out)
            return out

        # Each thread must add a table of its own, which counts against using it.
        seconds = len(codes) * self.pass_seconds / 2 - costs.SPARSE_ENTRY * count * self.p
        sums = reduce(iadd, X.over_majors(part, seconds, count * self.p))
        for some in threads.slices(0, count, max(costs.CACHED_VALUES // self.p, 1)):
            sums[some, :-1] -= np.outer(sums[some, -1], self._leftover(centre))
        return np.asarray(sums)

    def _fused(self, data: gradient.Rows, point: Point) -> Evaluation:
        parts = self.over_majors(
            lambda majors: gradient.evaluation(data, majors, point.packed),
            self.pass_seconds + costs.RESPONSE * self.n * isinstance(data, gradient.ByRows),
            workspace=2 * len(point.packed),
        )
        return Evaluation.from_kernel(reduce(iadd, parts))

    def evaluate_precisely(
        self, y: Array, weights: Array, centre: Array, point: Point
    ) -> PreciseEvaluation:
        X = self._as_given._row_major
        operands = X.compressed, precise_gradient.Target(y, weights), centre, point.packed
        parts = X.over_majors(
            lambda rows: PreciseEvaluation(precise_gradient.sparse_evaluation(*operands, rows)),
            2 * costs.PRECISE_PASSES * self.pass_seconds,
            workspace=2 * self.p,
        )
        return reduce(iadd, parts)

    def row_norms(self, centre: Array, scale: Array) -> Array:
        centre = self._leftover(centre)
        _, squares, products = self._sums(not self.by_rows, frozen(scale), centre, self.n)
        return np.asarray(squares - 2 * products + dot(scale * centre, centre))

    def quadratic_forms(self, A: Array, centre: Array) -> Array:
        X = self._row_major
        centre = self._leftover(centre)
        along = row_dots(A, centre)
        out = dot(centre, along) - 2 * X.dots(along)
        add_forms = partial(kernels.add_quadratic_forms, X.compressed, A, out)
        list(X.over_majors(add_forms, costs.SPARSE_ENTRY * X.row_pairs))
        return np.asarray(out)

    def row_gram(self, centre: Array, scale: Array, dtype: type = float) -> Array:
        centre = self._leftover(centre)
        out = self._column_major._outer_products(frozen(scale), self.n)
        if not centre.any():
            return out
        overlap = self._product((scale * centre)[None], self.by_rows)
        out -= overlap
        out -= overlap.T - dot(scale * centre, centre)
        return out

    def gram_operator(self, centre: Array, weights: Array) -> Operator:
        return self._outer_product_operator(True, weights, self._leftover(centre))

    def row_gram_operator(self, centre: Array, scale: Array) -> Operator:
        """For a vector that sums to zero the centre drops out, as does any shift."""
        X = self if centre.any() else self._as_given
        return X._outer_product_operator(False, scale, np.empty(0))

    def _outer_product_operator(self, of_rows: bool, weights: Array, centre: Array) -> Operator:
        """For the weighted sum of the outer products of the centred rows, or else the columns.

        It reads X once, as the fused gradient at y = 0.
        """
        X, order = self._by_length(of_rows)
        zeros = frozen(np.zeros(self.n if of_rows else self.p))
        weights = weights[order] if len(weights) else weights
        data = gradient.BySparseRows(X.compressed, zeros, frozen(weights), centre)
        point = Point(np.zeros((self.p if of_rows else self.n) + 1))

        def product(vector: Array) -> Array:
            np.negative(vector, out=point.coef)
            return X._fused(data, point).correlation

        return product

    def _by_length(self, rows: bool) -> tuple["Sparse", Array | slice]:
        """Stored by rows or by columns, with short ones in order of length; and that order.

        Half the time of a short major goes to a wrong guess at where it ends.
        """
        if self.stored > costs.SHORT_SPARSE_ROWS * (self.n if rows else self.p):
            return self._row_major if rows else self._column_major, slice(None)
        if rows != self.by_rows:
            matrix, order = self._transposed(_length_order)
            return Sparse(matrix), order
        order = _length_order(np.diff(self.matrix.indptr))
        return Sparse(self.matrix[order] if rows else self.matrix[:, order]), order

    def gram_rows(self, columns: Array, weights: Array, centre: Array, mean: Array) -> Array:
        X = self._row_major
        slots = np.full(self.p, -1)
        slots[columns] = np.arange(len(columns))
        parts = X.over_majors(
            lambda rows: kernels.column_products(X.compressed, rows, weights, slots, len(columns)),
            self.pass_seconds,
            workspace=len(columns) * self.p,
        )
        sums = reduce(iadd, parts)
        leftover = self._leftover(centre)
        weight = weight_sum(weights, self.n)
        own = weight * np.column_stack([leftover[columns], mean[columns]])
        others = np.array([leftover + mean, leftover])
        for some in threads.slices(0, len(sums), max(costs.CACHED_VALUES // self.p, 1)):
            sums[some] -= own[some] @ others
        return np.asarray(sums)

    def uncentred_gram(self, weights: Array, shifted: bool) -> tuple["Sparse", Array]:
        """`X.T @ W @ X` and the weighted column sums. If `shifted`, of X less some constants."""
        from scipy.sparse import csr_array

        X = self if shifted else self._as_given
        by_columns = X._column_major
        by_rows = X._row_major
        lengths = np.empty(self.p, np.intp)
        most = int(by_rows.row_pairs)

        def part(columns: Range) -> tuple[Array, Array]:
            out = Compressed(lengths, np.empty(most, np.int32), np.empty(most))
            count = kernels.gram_columns(
                by_columns.compressed, by_rows.compressed, columns, weights, out
            )
            return out.data[:count], out.indices[:count]

        parts = by_columns.over_majors(part, 2 * costs.SPARSE_ENTRY * most)
        data, indices = map(np.concatenate, zip(*parts, strict=True))
        pointers = np.append(0, np.cumsum(lengths)).astype(np.int32 if len(data) < 2**31 else int)
        gram = csr_array((data, indices, pointers), shape=(self.p, self.p))
        sums = by_columns._product((weights if len(weights) else np.ones(self.n))[None], True)[0]
        return Sparse(gram), sums

    # Parts and copies.

    @property
    def _as_given(self) -> "Sparse":
        return self._unshifted or self

    @property
    def _row_major(self) -> "Sparse":
        return self if self.by_rows else self.other_format

    @property
    def _column_major(self) -> "Sparse":
        return self.other_format if self.by_rows else self

    @lazy
    def other_format(self) -> "Sparse":
        """CSC for CSR, and CSR for CSC. On threads, this is faster than SciPy's conversion."""
        matrix, _ = self._transposed(lambda lengths: slice(None))
        return Sparse(matrix, self._shift, self._unshifted)

    def _transposed(self, arrange: Callable[[Array], Array | slice]) -> tuple[Any, Array | slice]:
        """The other format, with its majors in the order that `arrange` gives for their lengths."""
        from scipy.sparse import csc_array, csr_array

        X = self.compressed
        size = self.p if self.by_rows else self.n
        counted = self.over_majors(
            lambda majors: (majors, kernels.index_counts(X, majors, size)),
            2 * self.pass_seconds,
            workspace=4 * size,  # its counts, and the places that follow from them
        )
        ranges, counts = zip(*counted, strict=True)
        kind = np.int32 if max(self.stored, self.n, self.p) < 2**31 else np.int64
        lengths = reduce(add, counts)
        order = arrange(lengths)
        indptr = np.concatenate([[0], np.cumsum(lengths[order])]).astype(kind)
        starts = np.empty(size, np.intp)
        starts[order] = indptr[:-1]
        places = list(accumulate(counts[:-1], initial=starts))  # where each range starts to write
        out = Compressed(indptr, np.empty(self.stored, kind), np.empty(self.stored, X.data.dtype))
        # Every band visits every major, so it is made wide enough to find eight values in each.
        band = max(LEAST_BAND, 8 * size * len(X.indptr) // (self.stored + 1))

        def write(start: int, stop: int) -> None:
            for at in range(start, stop):
                kernels.transpose(X, ranges[at], band, places[at], out)

        threads.run(write, len(ranges), 2 * self.pass_seconds, multiple=1)
        arrays = out.data, out.indices, out.indptr
        return (csc_array if self.by_rows else csr_array)(arrays, shape=(self.n, self.p)), order

    def stored_by_columns(self, shifted: bool) -> Any:
        """As SciPy's CSC. If `shifted`, each column may be less some constant."""
        return (self if shifted else self._as_given)._column_major.matrix

    def near_means(self, statistics: Statistics) -> "Sparse":
        from scipy.sparse import csr_array

        mean = statistics.mean[: self.p]
        far = self._leftover(mean) ** 2 > FAR_SHIFT * statistics.variance[: self.p]
        if not far.any():
            return self
        shift = np.where(far, mean, 0.0 if self._shift is None else self._shift)
        columns = np.flatnonzero(shift)
        way_out = "Subtract their means, or make the weights less uneven."
        memory.require(5 * self.n * len(columns), "Centring the nearly constant columns", way_out)
        pointers = np.arange(self.n + 1) * len(columns)
        arrays = np.tile(shift[columns], self.n), np.tile(columns, self.n), pointers
        shifts = type(self.matrix)(csr_array(arrays, shape=(self.n, self.p)))
        return Sparse(self._as_given.matrix - shifts, shift, self._as_given)

    def as_sparse(self) -> "Sparse":
        return self

    def for_taking_rows(self) -> "Sparse":
        return self._as_given._row_major

    def take_rows(self, rows: Array | slice) -> "Sparse":
        return Sparse(self._as_given._row_major.matrix[rows])

    def take_columns(self, columns: Array) -> "Sparse":
        matrix = self.matrix[:, columns]
        if self.by_rows:
            matrix.sort_indices()
        if self._shift is None or not self._shift[columns].any():
            return Sparse(matrix)
        return Sparse(matrix, self._shift[columns], self._as_given.take_columns(columns))

    def column_store(self) -> ColumnStore:
        return _SparseColumnStore(self)

    def to_array(self) -> Array:
        return np.asarray(self._as_given.matrix.toarray())

    def divided_by(self, unit: float) -> "Sparse":
        return Sparse(self._as_given.matrix / unit)

    def first_non_finite(self, is_bad: Operator = is_non_finite) -> tuple[int, int] | None:
        X = self._as_given
        for at in np.flatnonzero(is_bad(X.matrix.data[: X.stored]))[:1]:
            major = int(np.searchsorted(X.matrix.indptr, at, side="right")) - 1
            minor = int(X.matrix.indices[at])
            return (major, minor) if X.by_rows else (minor, major)
        return None

    # What the kernels of the descent solvers read.

    def fused_operand(self, y: Target, weights: Array, centre: Array) -> gradient.Rows:
        leftover = self._leftover(centre)
        if self.by_rows and isinstance(y, Response):  # which takes a vector of rows at a time
            block = LANES * (1 + 256 * self.n // (self.stored + 1))
            return gradient.ByRows(self.compressed, y, weights, leftover, block, (0, 0))
        if self.by_rows and not isinstance(y, Response):
            return gradient.BySparseRows(self.compressed, y, weights, leftover)
        return gradient.ByColumns(self.compressed, y, weights, leftover, self.n, (0, 0))

    def by_row(self, centre: Array) -> Stored:
        if centre.any():
            return Stored(self._row_major.compressed, self._leftover(centre))
        return Stored(self._as_given._row_major.compressed, np.empty(0))

    def by_column(self, centre: Array, root_weights: Array) -> Stored:
        X = self if centre.any() else self._as_given  # sweeps take the leftover to be the mean
        storage = X._column_major.compressed
        if len(root_weights):
            storage = storage._replace(data=frozen(storage.data * root_weights[storage.indices]))
        return Stored(storage, X._leftover(centre))


def _length_order(lengths: Array) -> Array:
    """Bytes sort in linear time, and the order of long majors does not matter."""
    return np.argsort(np.minimum(lengths, 255).astype(np.uint8), kind="stable")


def _unsigned(indices: Array) -> Array:
    return frozen(np.ascontiguousarray(indices).view(f"u{indices.itemsize}"))


class _SparseColumnStore(ColumnStore):
    strip = 32  # it is made dense, and should stay in cache
    matrix: Sparse

    def __init__(self, X: Sparse) -> None:
        self._X = X

    def extend(self, columns: Array, new: int) -> None:
        self.matrix = self._X._column_major.take_columns(columns)

    def products(self, strip: slice, centre: Array, weights: Array) -> Array:
        own = self.matrix._as_given.matrix[:, strip].toarray(order="F").T - centre[strip, None]
        return self.matrix.rmatmul(own * weights if len(weights) else own, centre)[:, : strip.stop]

    def products_seconds(self, new: int) -> float:
        """A dense strip pays only when the rows are few."""
        return costs.STRIP_ENTRY * new * (self.matrix.n + self.matrix.stored / 16)
