"""Numeric columns beside category columns, whose dummies are held as one code for each row.

The Gram matrix of dummies is a table of counts, and their products with numbers are sums by level.
Those serve the direct solvers. The methods that walk single rows or columns get a sparse copy.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastreg._data.dense import Dense
from fastreg._data.evaluation import Point, PreciseEvaluation
from fastreg._data.matrix import ColumnStore, Matrix, Stored, is_non_finite
from fastreg._data.sparse import Sparse
from fastreg._data.statistics import Statistics
from fastreg._kernels import gradient, levels
from fastreg._kernels.linalg import covariance
from fastreg._kernels.response import Target
from fastreg._lazy import lazy
from fastreg._planning import costs
from fastreg._planning.tolerances import FAR_SHIFT
from fastreg._runtime import memory, threads
from fastreg._types import NONE, Array, Operator, Range, frozen, row_dots


@dataclass(eq=False)
class Mixed(Matrix):
    sparse = True
    coded = True

    numbers: Dense
    numeric: Array  # the places of those among all the columns, in ascending order
    codes: Array  # int32, as `_kernels/levels.py` describes them
    spans: list[slice]  # the columns of each factor's dummies, in ascending order
    p: int
    # Known means, about which the sparse copy is stored.
    _means: Statistics | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.codes = frozen(self.codes)
        self.n = self.numbers.n
        self.by_rows = True
        self.stored = self.numbers.stored + self.codes.size
        self._lookup_seconds = costs.SPARSE_ENTRY * self.codes.size
        self.pass_seconds = (
            self.numbers.pass_seconds + 2 * self._lookup_seconds + costs.SPARSE_ENTRY * self.p
        )

    @staticmethod
    def of_dummies(codes: Array, spans: list[slice], p: int) -> "Mixed":
        nothing = Dense(np.empty((codes.shape[1], 0)))
        return Mixed(nothing, np.empty(0, np.intp), codes, spans, p)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.p

    @property
    def gram_seconds(self) -> float:
        by_level = self._lookup_seconds * (len(self.codes) + self.numbers.p / 4)
        square = costs.SPARSE_ENTRY * costs.GRAM_COPIES * self.p**2
        return self.numbers.gram_seconds + by_level + square

    @property
    def row_gram_seconds(self) -> float:
        sharing = sum(self.n**2 / max(span.stop - span.start, 1) for span in self.spans)
        return costs.SPARSE_ENTRY * ((self.numbers.p + costs.GRAM_COPIES) * self.n**2 + sharing)

    @property
    def row_pairs(self) -> float:
        return self.stored**2 / self.n

    @property
    def disjoint_run(self) -> slice:
        return max(self.spans, key=lambda span: span.stop - span.start)

    # Sums and products.

    def statistics(self, Y: Matrix, weights: Array, gram: bool, dtype: type = float) -> Statistics:
        result = self._statistics(Y, weights, gram)
        steadied = self._with_numbers_for(result)
        return result if steadied is self else steadied._statistics(Y, weights, gram)

    def _statistics(self, Y: Matrix, weights: Array, gram: bool) -> Statistics:
        p = self.p
        q = self.numbers.p
        own = self.numbers.statistics(Y, weights, gram and q > 0)
        share = 1 / own.weight if own.weight else 0.0
        centre = own.mean
        drift = own.mean_less(centre)

        def with_dummies(other: Matrix, columns: slice) -> tuple[Array, Array]:
            sums = share * other.group_sums(self.codes, (0, p), weights, centre[columns])
            return (sums[:, :-1] - np.outer(sums[:, -1], drift[columns])).T, sums[:, -1]

        xy, mean = with_dummies(Y, slice(q, None))
        xy = xy.copy()
        xy[:, self.numeric] = own.xy
        shift, offset, variance = np.zeros((3, p + Y.p))
        offset[:p] = mean
        variance[:p] = mean * (1 - mean)
        numeric = np.concatenate([self.numeric, p + np.arange(Y.p)])
        shift[numeric] = own.shift
        offset[numeric] = own.offset
        variance[numeric] = own.variance
        result = Statistics(own.weight, shift, offset, variance, xy, None)
        if not gram:
            return result
        G = self._shared_weights(weights)
        covariance.to_covariances(G, p, share, mean.copy())
        np.fill_diagonal(G, variance[:p])
        if q:
            rows = with_dummies(self.numbers, slice(q))[0]
            rows[:, self.numeric] = own.gram
            G[self.numeric] = rows
            G[:, self.numeric] = rows.T
        return replace(result, gram=G)

    def _shared_weights(self, weights: Array) -> Array:
        """The weight of the rows that each two dummies share, below the diagonal."""

        def counted(weights: Array) -> Array:
            def part(start: int, stop: int) -> Array:
                out = np.zeros((self.p, self.p))
                levels.count_pairs(self.codes, frozen(weights), (start, stop), out)
                return out

            # Each thread must add a matrix of its own, which counts against using it.
            seconds = self._lookup_seconds * (len(self.codes) - 1) / 2
            seconds -= costs.GRAM_COPIES * costs.SPARSE_ENTRY * self.p**2
            return threads.total(part, self.n, seconds, workspace=self.p**2)

        if len(weights) == 0 or len(self.codes) == 1:
            return counted(weights)
        # Rounded to the last place of their total, weights add up exactly. The rest is tiny.
        total = weights.sum()
        coarse = (weights + total) - total
        out = counted(coarse)
        out += counted(weights - coarse)
        return out

    def _centre_of_dummies(self, centre: Array) -> Array:
        own = centre.copy()
        own[self.numeric] = 0.0
        return own

    def matmul(self, coef: Array, centre: Array) -> Array:
        table = np.zeros((len(coef), self.p + 1))
        table[:, :-1] = coef
        offsets = -row_dots(coef, self._centre_of_dummies(centre))
        out = np.empty((len(coef), self.n))
        threads.run(
            lambda *rows: levels.look_up(self.codes, table, offsets, rows, out),
            self.n,
            len(coef) * self._lookup_seconds / 2,
        )
        if self.numbers.p:
            out += self.numbers.matmul(coef.take(self.numeric, axis=1), centre[self.numeric])
        return out

    def rmatmul(self, vectors: Array, centre: Array) -> Array:
        vectors = np.ascontiguousarray(vectors, float)
        sums = Dense(vectors.T).group_sums(self.codes, (0, self.p), NONE, np.zeros(len(vectors)))
        out = np.subtract(sums[:, :-1].T, np.outer(vectors.sum(axis=1), centre), order="C")
        if self.numbers.p:
            out[:, self.numeric] = self.numbers.rmatmul(vectors, centre[self.numeric])
        return np.asarray(out)

    def group_sums(self, codes: Array, groups: Range, factors: Array, centre: Array) -> Array:
        of_numbers = self.numbers.group_sums(codes, groups, factors, centre[self.numeric])
        sums = np.outer(of_numbers[:, -1], np.append(-centre, 1.0))
        sums[:, self.numeric] = of_numbers[:, :-1]
        levels.add_to_groups(self.codes, frozen(factors), frozen(codes), groups, sums)
        return sums

    def evaluate_precisely(
        self, y: Array, weights: Array, centre: Array, point: Point
    ) -> PreciseEvaluation:
        return self._expanded.evaluate_precisely(y, weights, centre, point)

    def row_norms(self, centre: Array, scale: Array) -> Array:
        return self.as_sparse().row_norms(centre, scale)

    def quadratic_forms(self, A: Array, centre: Array) -> Array:
        return self.as_sparse().quadratic_forms(A, centre)

    def row_gram(self, centre: Array, scale: Array, dtype: type = float) -> Array:
        return self.as_sparse().row_gram(centre, scale, dtype)

    def row_gram_operator(self, centre: Array, scale: Array) -> Operator:
        return self.as_sparse().row_gram_operator(centre, scale)

    def gram_rows(self, columns: Array, weights: Array, centre: Array, mean: Array) -> Array:
        return self.as_sparse().gram_rows(columns, weights, centre, mean)

    # Parts and copies.

    def near_means(self, statistics: Statistics) -> "Mixed":
        return (
            self if self._means else replace(self._with_numbers_for(statistics), _means=statistics)
        )

    def _with_numbers_for(self, statistics: Statistics) -> "Mixed":
        """A dummy that is one nearly everywhere has a variance that counts would lose. As a
        numeric column it is centred before it is summed."""
        mean = self._centre_of_dummies(statistics.mean[: self.p])
        full = np.flatnonzero(mean > FAR_SHIFT * (1 - mean))
        if len(full) == 0:
            return self
        numeric = np.union1d(self.numeric, full)
        numbers = np.empty((self.n, len(numeric)), order="F")
        numbers[:, numeric.searchsorted(self.numeric)] = self.numbers.array
        codes = self.codes.copy()
        for column in full:
            own = codes[next(f for f, span in enumerate(self.spans) if column < span.stop)]
            numbers[:, numeric.searchsorted(column)] = own == column
            own[own == column] = -1
        return Mixed(Dense(numbers), numeric, codes, self.spans, self.p)

    def as_sparse(self) -> Sparse:
        return self._near_means

    @lazy
    def _near_means(self) -> Sparse:
        return self._expanded.near_means(self._means) if self._means else self._expanded

    @lazy
    def _expanded(self) -> Sparse:
        from scipy.sparse import csr_array

        memory.require(2 * self.stored, "A sparse copy of X", "Pass fewer rows or columns.")
        starts = np.concatenate([self.numeric, [span.start for span in self.spans]])
        columns = np.append(self.numeric, -1 - np.arange(len(self.spans)))[np.argsort(starts)]
        kind: Any = np.int32 if self.stored < 2**31 else np.int64
        out = np.empty(self.n + 1, kind), np.empty(self.stored, kind), np.empty(self.stored)
        count = levels.expand(self.numbers.values, self.numbers.by_rows, columns, self.codes, out)
        indptr, indices, data = out
        matrix = csr_array((data[:count], indices[:count], indptr), shape=self.shape)
        if any(span.start <= at < span.stop for span in self.spans for at in self.numeric):
            matrix.sort_indices()  # a dummy has become a number, and lies within its factor
        return Sparse(matrix)

    def take_rows(self, rows: Array | slice) -> "Mixed":
        codes = self.codes[:, rows].copy() if isinstance(rows, slice) else self.codes.take(rows, 1)
        return Mixed(self.numbers.take_rows(rows), self.numeric, codes, self.spans, self.p)

    def without_factor(self, factor: int) -> "Mixed":
        """Less the columns of one factor, none of which may be numeric."""
        gone = self.spans[factor]
        width = gone.stop - gone.start
        codes = np.delete(self.codes, factor, axis=0)
        later = codes[factor:]
        np.subtract(later, width, out=later, where=later >= 0)
        moved = [slice(span.start - width, span.stop - width) for span in self.spans[factor + 1 :]]
        numeric = self.numeric - width * (self.numeric >= gone.stop)
        return Mixed(self.numbers, numeric, codes, self.spans[:factor] + moved, self.p - width)

    def take_columns(self, columns: Array) -> Sparse:
        return self.as_sparse().take_columns(columns)

    def column_store(self) -> ColumnStore:
        return self.as_sparse().column_store()

    def to_array(self) -> Array:
        out = np.zeros((self.n, self.p + 1), order="F")  # the last column takes the code for none
        out[:, self.numeric] = self.numbers.array
        out[np.arange(self.n), self.codes] = 1.0
        return out[:, :-1]

    def divided_by(self, unit: float) -> Sparse:
        return self._expanded.divided_by(unit)

    def first_non_finite(self, is_bad: Operator = is_non_finite) -> tuple[int, int] | None:
        where = self.numbers.first_non_finite(is_bad) if self.numbers.p else None
        return where and (where[0], int(self.numeric[where[1]]))

    # What the kernels of the descent solvers read.

    def fused_operand(self, y: Target, weights: Array, centre: Array) -> gradient.Rows:
        return self.as_sparse().fused_operand(y, weights, centre)

    def by_row(self, centre: Array) -> Stored:
        return self.as_sparse().by_row(centre)

    def by_column(self, centre: Array, root_weights: Array) -> Stored:
        return self.as_sparse().by_column(centre, root_weights)
