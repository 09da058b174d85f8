"""A growing set of columns with their Gram matrix: what a lasso's working set needs of the data."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from fastreg._data.block import Block
from fastreg._data.dense import Dense
from fastreg._data.design import ColumnView
from fastreg._data.evaluation import Evaluation, Models
from fastreg._data.matrix import ColumnStore
from fastreg._data.statistics import Statistics
from fastreg._kernels.jit.aligned import aligned_zeros
from fastreg._kernels.linalg.covariance import explained
from fastreg._planning.costs import GRAM_COPIES
from fastreg._runtime import memory
from fastreg._runtime.threads import slices
from fastreg._types import Array

if TYPE_CHECKING:
    from fastreg._data.source import Source


class ColumnCache(ABC):
    """For one target of a source, with X and y about these centres."""

    def __init__(self, source: "Source", target: int, centre: Array, y_centre: float) -> None:
        self._source = source
        self._target = target
        self._centre = centre
        self._y_centre = y_centre
        self.columns = np.empty(0, np.intp)

    def add(self, columns: Array) -> None:
        self.columns = np.concatenate([self.columns, columns])

    @abstractmethod
    def gram(self) -> Array:
        """An array whose leading block holds the mean products of the centred columns."""

    @abstractmethod
    def evaluate(self, coef: Array) -> Evaluation:
        """The evaluation, over all columns, of each row of coefficients on these columns."""

    def evaluate_models(self, models: Models) -> Evaluation:
        """The same for any models on these columns."""
        return self._source.evaluate_many(models)

    def source(self) -> "Source":
        """These columns alone."""
        return self._source.on_columns(self.columns)

    def view(self) -> ColumnView | None:
        """The columns themselves, if they are at hand."""
        return None

    def _models(self, coef: Array) -> Models:
        offsets = np.full(len(coef), self._y_centre)
        return Models(coef, offsets, self._centre, np.full(len(coef), self._target), self.columns)

    def _require_room_for_gram(self) -> None:
        size = len(self.columns)
        what = f"The Gram matrix of a working set of {size:,} columns"
        memory.require(GRAM_COPIES * size**2, what, ColumnStore.WAY_OUT)

    def _gram_from(self, statistics: Statistics) -> Array:
        mean = statistics.mean_less(self._centre[self.columns])
        return np.asarray(statistics.gram + np.outer(mean, mean))


class ColumnsByPasses(ColumnCache):
    """Keeps nothing but the numbers of the columns, and asks every block each time."""

    def gram(self) -> Array:
        self._require_room_for_gram()
        return self._gram_from(
            self._source.total(Block.on_columns, self.columns, Block.statistics, True)
        )

    def evaluate(self, coef: Array) -> Evaluation:
        return self._source.evaluate_many(self._models(coef))


class CopiedColumns(ColumnCache):
    """Keeps a copy of the columns of one block, and extends their Gram matrix a strip at a time."""

    def __init__(
        self, source: "Source", target: int, centre: Array, y_centre: float, block: Block
    ) -> None:
        super().__init__(source, target, centre, y_centre)
        self._block = block
        self._store = block.X.column_store()
        self._gram = np.empty((0, 0))
        self._covered = 0  # columns in the Gram matrix

    def add(self, columns: Array) -> None:
        super().add(columns)
        self._store.extend(self.columns, len(columns))

    def gram(self) -> Array:
        self._require_room_for_gram()
        store = self._store
        block = self._block
        old = self._covered
        size = self._covered = len(self.columns)
        if store.matrix.gram_seconds < store.products_seconds(size - old):
            self._gram = self._gram_from(
                Block(store.matrix, block.Y, block.weights).statistics(True)
            )
            return self._gram
        if size > len(self._gram):
            capacity = min(self._source.p, 2 * size)
            kept = self._gram[:old, :old]
            self._gram = aligned_zeros(capacity, capacity, kept)
            self._gram[:old, :old] = kept
        centre = self._centre[self.columns]
        for strip in slices(old, size, store.strip):
            sums = store.products(strip, centre, block.weights)
            np.multiply(sums, 1 / self._source.weight, out=self._gram[strip, : strip.stop])
            self._gram[: strip.start, strip] = self._gram[strip, : strip.start].T
        return self._gram

    def evaluate(self, coef: Array) -> Evaluation:
        return self.evaluate_models(self._models(coef))

    def evaluate_models(self, models: Models) -> Evaluation:
        return self._source.evaluate_many(models, chosen=self._store.matrix)

    def source(self) -> "Source":
        return self._source.on_columns(self.columns, self._store.matrix)

    def view(self) -> ColumnView:
        y = self._block.y(self._target) - self._y_centre
        centre = self._centre[self.columns]
        return ColumnView(self._store.matrix, centre, y, self._block.weights, self._source.weight)


class CovarianceCache(ColumnCache):
    """Keeps the columns' covariances with all columns, so that an evaluation needs no pass.

    On many short sparse rows, these cost less than one dense residual for each solution.
    """

    def __init__(
        self,
        source: "Source",
        target: int,
        centre: Array,
        y_centre: float,
        block: Block,
        xy: Array,
        yy: float,
    ) -> None:
        """`xy` and `yy` are the target's moments."""
        super().__init__(source, target, centre, y_centre)
        self._block = block
        self._xy = xy
        self._yy = yy
        self._rows = self._room = np.empty((0, len(xy)))  # of the whole Gram matrix

    def add(self, columns: Array) -> None:
        super().add(columns)
        self._source.count_pass()
        mean = self._source.statistics().mean_less(self._centre)
        rows = self._block.X.gram_rows(columns, self._block.weights, self._centre, mean)
        old = len(self._rows)
        size = len(self.columns)
        if size > len(self._room):
            self._room = np.empty((min(4 * size, len(mean)), len(mean)))
            self._room[:old] = self._rows
        self._rows = self._room[:size]
        np.multiply(rows, 1 / self._source.weight, out=self._rows[old:])

    def gram(self) -> Array:
        return self._rows.take(self.columns, axis=1)

    def evaluate(self, coef: Array) -> Evaluation:
        correlation = self._xy - Dense(self._rows).rmatmul(coef, np.zeros(len(self._xy)))
        terms = explained(coef, self._xy[self.columns], correlation[:, self.columns])
        return Evaluation(correlation, np.zeros(len(coef)), np.abs(self._yy - terms.sum(axis=1)))
