"""A CSR or CSC matrix, with the same operations as `Dense`. Centring is a rank-one correction."""

from dataclasses import replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np

from .. import memory
from .._types import Array, frozen
from ..kernels import covariance, gradient, matvec, precise
from ..kernels import sparse as kernels
from ..kernels.simd import LANES
from ..kernels.storage import Compressed
from . import threads
from .dense import Dense
from .sums import DoubleDouble, Statistics

ENTRY = 1e-9  # seconds to use one stored value


def compressed(matrix: Any) -> Compressed:
    indptr, indices = (
        frozen(np.ascontiguousarray(part).view(f"u{part.itemsize}"))
        for part in (matrix.indptr, matrix.indices)
    )
    return Compressed(indptr, indices, frozen(np.ascontiguousarray(matrix.data)))


class Sparse:
    """Wraps a canonical SciPy CSR or CSC array that equals X less `shift`.

    A rank-one correction cancels digits in a column whose mean dwarfs its spread. Such a column is
    nearly full, so `shifted` stores it less its mean, at almost no cost in memory.
    """

    def __init__(
        self, matrix: Any, shift: Array | None = None, raw: "Sparse | None" = None
    ) -> None:
        self.matrix, self.shift, self._raw = matrix, shift, raw
        self.n, self.p = map(int, matrix.shape)
        self.by_rows, self.stored = matrix.format == "csr", int(matrix.indptr[-1])
        self.lines = compressed(matrix)
        self.pass_seconds = ENTRY * (2 * self.stored + self.n + self.p)

    def _products_seconds(self, of_lines: bool, size: int, count: int) -> float:
        """The cost of summing the outer products of `count` lines, stored as such or not."""
        squares = 3 * self.stored**2 / max(count, 1)  # allows for lines of uneven length
        if of_lines:
            squares = (np.diff(self.matrix.indptr).astype(float) ** 2).sum()
        return float(ENTRY * (squares + 4 * size**2) + 4 * self.pass_seconds)

    @cached_property
    def gram_seconds(self) -> float:
        return self._products_seconds(self.by_rows, self.p, self.n)

    @cached_property
    def outer_seconds(self) -> float:
        return self._products_seconds(not self.by_rows, self.n, self.p)

    @property
    def raw(self) -> "Sparse":
        """X as it was given."""
        return self._raw or self

    def shifted(self, shift: Array) -> "Sparse":
        columns, kind = np.flatnonzero(shift), type(self.matrix)
        way_out = "Subtract their means, or make the weights less uneven."
        memory.require(5 * self.n * len(columns), "Centring the nearly constant columns", way_out)
        rows = (
            np.tile(shift[columns], self.n),
            np.tile(columns, self.n),
            np.arange(self.n + 1) * len(columns),
        )
        from scipy.sparse import csr_array

        return Sparse(
            self.raw.matrix - kind(csr_array(rows, shape=(self.n, self.p))), shift, self.raw
        )

    @cached_property
    def _converted(self) -> "Sparse":
        """The same matrix in the other format. On threads, this is faster than SciPy's."""
        from scipy.sparse import csc_array, csr_array

        X, size = self.lines, self.p if self.by_rows else self.n
        counted = self.over_lines(
            lambda lines: (lines, kernels.index_counts(X, lines, size)),
            2 * self.pass_seconds,
            workspace=4 * size,  # its counts, and the places that follow from them
        )
        ranges, counts = zip(*counted, strict=True)
        kind = np.int32 if max(self.stored, self.n, self.p) < 2**31 else np.int64
        indptr = np.concatenate([[0], np.cumsum(sum(counts))]).astype(kind)
        places = indptr[:-1] + np.cumsum(counts, axis=0) - counts
        out = Compressed(indptr, np.empty(self.stored, kind), np.empty(self.stored, X.data.dtype))
        band = max(4096, 8 * size * len(X.indptr) // (self.stored + 1))  # each visits every line

        def write(start: int, stop: int) -> None:
            for at in range(start, stop):
                kernels.transpose(X, ranges[at], band, places[at], out)

        threads.run(write, len(ranges), 2 * self.pass_seconds, multiple=1)
        matrix = (csc_array if self.by_rows else csr_array)(out[::-1], shape=(self.n, self.p))
        return Sparse(matrix, self.shift, self._raw)

    @property
    def row_major(self) -> "Sparse":
        return self if self.by_rows else self._converted

    @property
    def column_major(self) -> "Sparse":
        return self._converted if self.by_rows else self

    def rows(self, rows: Array | slice) -> "Sparse":
        return Sparse(self.raw.row_major.matrix[rows])

    def columns(self, columns: Array) -> "Sparse":
        matrix = self.matrix[:, columns]
        if self.by_rows:
            matrix.sort_indices()
        if self.shift is None or not self.shift[columns].any():
            return Sparse(matrix)
        return Sparse(matrix, self.shift[columns], self.raw.columns(columns))

    def to_array(self) -> Array:
        return np.asarray(self.raw.matrix.toarray())

    def first_non_finite(self) -> tuple[int, int] | None:
        for at in np.flatnonzero(~np.isfinite(self.raw.matrix.data[: self.raw.stored]))[:1]:
            line = int(np.searchsorted(self.raw.matrix.indptr, at, side="right")) - 1
            index = int(self.raw.matrix.indices[at])
            return (line, index) if self.raw.by_rows else (index, line)
        return None

    def over_lines(self, task: Any, seconds: float, workspace: float = 0) -> Any:
        """Yield `task(lines)` for ranges of lines that hold equal numbers of values."""
        indptr, count = self.matrix.indptr, len(self.matrix.indptr) - 1

        def edge(position: int) -> int:
            at = indptr.dtype.type(position)  # another type would convert the whole array
            return count if position > self.stored else int(indptr.searchsorted(at))

        return threads.each(
            lambda a, b: task((edge(a), edge(b))), self.stored + 1, seconds, workspace=workspace
        )

    def statistics(self, Y: Dense, weights: Array, gram: bool, rough: bool = False) -> Statistics:
        """The statistics about the present shift, which the caller moves if it is far."""
        p, own = self.p, Y.statistics(Dense(np.empty((self.n, 0))), weights, gram=False)
        share, targets = 1 / own.weight if own.weight else 0.0, Y.array.T - own.mean[:, None]
        mean, squares, xy = share * self._sums(self.by_rows, weights, targets[0], p)
        weighted = targets * weights if len(weights) else targets
        if Y.p > 1:
            self._add_product(share * weighted, not self.by_rows, xy := np.zeros((Y.p, p)))
        found = Statistics(
            own.weight,
            np.concatenate([np.zeros(p) if self.shift is None else self.shift, own.shift]),
            np.concatenate([mean, own.offset]),
            np.concatenate([squares - mean**2, own.variance]),
            xy - share * weighted.sum(axis=1)[:, None] * mean,
            None,
        )
        if not gram:
            return found
        sums = self.row_major._outer_products(weights, p)
        covariance.to_covariances(sums, p, share, mean.copy())
        return replace(found, gram=sums)

    def _sums(self, across_lines: bool, weights: Array, other: Array, size: int) -> Array:
        """The weighted sums of x, x**2 and x * other, along the stored lines or across them."""
        operands = weights, np.require(other, requirements=["C", "W"]), size
        parts = self.over_lines(
            lambda lines: kernels.sums(self.lines, across_lines, lines, *operands),
            self.pass_seconds,
            workspace=3 * size,
        )
        return np.asarray(sum(parts)).T

    def row_norms(self, centre: Array, scale: Array) -> Array:
        centre = self.leftover(centre)
        _, squares, products = self._sums(not self.by_rows, frozen(scale), centre, self.n)
        return np.asarray(squares - 2 * products + (scale * centre**2).sum())

    def _outer_products(self, weights: Array, size: int) -> Array:
        def part(lines: tuple[int, int]) -> Array:
            out = np.zeros((size, size))
            kernels.add_outer_products(self.lines, lines, weights, out)
            return out

        seconds = (
            self._products_seconds(True, 0, 0) / 2 - 4 * ENTRY * size**2
        )  # each part clears a matrix
        return np.asarray(reduce(iadd, self.over_lines(part, seconds, size**2)))

    def gram_rows(self, columns: Array, weights: Array) -> Array:
        """Some rows of `X.T @ W @ X`, about the shift."""
        X, slots = self.row_major, np.full(self.p, -1)
        slots[columns] = np.arange(len(columns))
        parts = X.over_lines(
            lambda rows: kernels.column_products(X.lines, rows, weights, slots, len(columns)),
            self.pass_seconds,
            workspace=len(columns) * self.p,
        )
        return np.asarray(reduce(iadd, parts))

    def _add_product(self, vectors: Array, along_lines: bool, out: Array) -> None:
        """Add to `out` the product with each row of `vectors`, along the stored lines or across."""
        X, length = self.lines, self.p if self.by_rows else self.n
        vectors, single = np.require(vectors, float, ["C", "W"]), len(vectors) == 1

        def along(lines: tuple[int, int]) -> None:
            if single:
                sums = np.empty(lines[1] - lines[0])
                matvec.dots(X, lines, (0, length), vectors[0], sums, 0)
                out[0, slice(*lines)] += sums
            else:
                kernels.dots_many(X, lines, vectors, out)

        def across(lines: tuple[int, int]) -> Array:
            part = np.zeros((len(vectors), length)) if lines[0] or not lines[1] else out
            if single:
                matvec.adds(X, lines, (0, length), vectors[0, lines[0] :], part[0], 0)
            else:
                kernels.adds_many(X, lines, vectors, length, part)
            return part

        seconds = self.pass_seconds / 2 * (1 + len(vectors) // 4)
        workspace = length * ((0 if single else LANES) + (0 if along_lines else len(vectors)))
        # The first part is `out` itself. It is finished before any other is added to it.
        for part in self.over_lines(along if along_lines else across, seconds, workspace):
            if part is not None and part is not out:
                out[: len(vectors), :length] += part

    def times(self, coef: Array, centre: Array) -> Array:
        fitted = np.empty((len(coef), self.n))
        fitted[:] = -np.einsum("mj,j->m", coef, self.leftover(centre))[:, None]
        self._add_product(coef, self.by_rows, fitted)
        return fitted

    def transposed_times(self, residuals: Array, centre: Array, out: Array) -> None:
        self._add_product(residuals, not self.by_rows, out)
        leftover = self.leftover(centre)
        for row, residual_sum in enumerate(residuals.sum(axis=1)):
            out[row, : self.p] -= residual_sum * leftover

    def outer(self, centre: Array, scale: Array, rough: bool) -> Array:
        centre = self.leftover(centre)
        out = self.column_major._outer_products(frozen(scale), self.n)
        self._add_product((scale * centre)[None], self.by_rows, overlap := np.zeros((1, self.n)))
        out -= overlap
        out -= overlap.T - (scale * centre**2).sum()
        return out

    def outer_times(self, scale: Array, vector: Array) -> Array:
        """`X @ diag(scale) @ X.T @ vector` for the stored values: the fused gradient of `X.T`."""
        X, point = self.column_major, np.append(-vector, 0.0)
        zeros = frozen(np.zeros(self.p))
        data = gradient.ByRows(X.lines, zeros, frozen(scale), np.empty(0), 64, (0, 0))
        parts = X.over_lines(
            lambda lines: gradient.evaluation(data, lines, point), self.pass_seconds, 2 * self.n
        )
        return np.asarray(sum(parts))[:-2]

    def storage(self, centre: Array) -> Compressed:
        return self.lines

    def leftover(self, centre: Array) -> Array:
        return centre if self.shift is None else centre - self.shift

    def operand(self, y: Array, weights: Array, centre: Array) -> gradient.Rows:
        if self.by_rows:
            return gradient.ByRows(self.lines, y, weights, self.leftover(centre), 64, (0, 0))
        return gradient.ByColumns(self.lines, y, weights, self.leftover(centre), self.n, (0, 0))

    def evaluate(self, y: Array, weights: Array, centre: Array, point: Array) -> Array:
        if self.by_rows:
            data = self.operand(y, weights, centre)
            parts = self.over_lines(
                lambda rows: gradient.evaluation(data, rows, point), self.pass_seconds, 2 * self.p
            )
            return np.asarray(sum(parts))
        residual = self.times(-point[None, :-1], centre)
        residual += y
        residual -= point[-1]
        weighted = residual * weights if len(weights) else residual
        out = np.zeros((1, self.p + 2))
        self.transposed_times(weighted, centre, out)
        out[0, -2:] = weighted.sum(), np.einsum("mi,mi->", weighted, residual)
        return out[0]

    def evaluate_precisely(
        self, y: Array, weights: Array, centre: Array, point: Array
    ) -> DoubleDouble:
        X = self.raw.row_major
        parts = X.over_lines(
            lambda rows: DoubleDouble(
                precise.sparse_evaluation(X.lines, y, weights, centre, point, *rows)
            ),
            8 * self.pass_seconds,
            workspace=2 * self.p,
        )
        return DoubleDouble(reduce(iadd, parts).parts)
