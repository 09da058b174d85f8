"""A growing set of columns, with their Gram matrix."""

import numpy as np

from .. import memory
from .._types import Array
from ..kernels.tile import TILE
from .block import Block, Matrix, Models
from .dense import Dense
from .source import Source
from .sparse import Sparse

_WAY_OUT = "Use a larger l1, or end a path sooner with max_features or min_ratio."


class Selection:
    """Keeps a copy of the chosen columns where the data are one block; else asks each block."""

    def __init__(self, source: Source, centre: Array) -> None:
        self.source, self.centre = source, centre
        self.columns = np.empty(0, np.intp)
        self.matrix: Matrix | None = None
        self._lines = np.empty((0, 0))
        self._gram, self._covered = np.empty((0, 0)), 0

    def add(self, columns: Array) -> None:
        old, block = len(self.columns), self.source.block
        self.columns = np.concatenate([self.columns, columns])
        if block is None:
            return
        if isinstance(block.X, Sparse):
            self.matrix = block.X.column_major.columns(self.columns)
            return
        size = len(self.columns)
        if size > len(self._lines):
            capacity = min(self.source.p, max(3 * size, 2 * block.X.n if block.X.n <= 2048 else 0))
            memory.require(size * block.X.n, f"A working set of {size:,} columns", _WAY_OUT)
            kept, self._lines = self._lines[:old], np.empty((capacity, block.X.n))
            self._lines[:old] = kept if old else 0.0
        block.X.columns(columns, out=self._lines[old:size])
        self.matrix = Dense(self._lines[:size].T)

    def gram(self) -> Array:
        """An array whose leading block holds the columns' products about the centre."""
        old, size, centre = self._covered, len(self.columns), self.centre[self.columns]
        memory.require(
            4 * size**2, f"The Gram matrix of a working set of {size:,} columns", _WAY_OUT
        )
        self._covered = size
        X = self.matrix
        # A strip of sparse columns is made dense, which pays only when the rows are few.
        if X is None or (
            isinstance(X, Sparse) and X.gram_seconds < 2e-9 * (size - old) * (X.n + X.stored / 16)
        ):
            self._gram = self._whole_gram(centre)
            return self._gram
        if size > len(self._gram):
            capacity = min(self.source.p, 2 * size)
            kept, self._gram = self._gram[:old, :old], memory.aligned(capacity, capacity)
            self._gram[:old, :old] = kept
        strip = 128 if isinstance(X, Dense) else 32  # it stays in cache
        for start in range(old, size, strip):
            stop = min(start + strip, size)
            sums = self._products(X, centre[:stop], start)
            np.multiply(sums, 1 / self.source.weight, out=self._gram[start:stop, :stop])
            self._gram[:start, start:stop] = self._gram[start:stop, :start].T
        return self._gram

    def _products(self, X: Matrix, centre: Array, start: int) -> Array:
        """The weighted sums of products of columns `start:stop` with columns `:stop`."""
        stop, weights = len(centre), self.source.weights
        if isinstance(X, Dense):
            earlier, strip = Dense(self._lines[:stop].T), Dense(self._lines[start:stop].T)
            return earlier.cross(centre, strip, centre[start:], weights)[0]
        rows = X.raw.matrix[:, start:stop].toarray(order="C") - centre[start:]
        out = np.zeros((stop - start, X.p))
        X.transposed_times(
            (rows * weights[:, None] if len(weights) else rows).T, self.centre[self.columns], out
        )
        return out[:, :stop]

    def _whole_gram(self, centre: Array) -> Array:
        block = self.source.block
        if block is not None and self.matrix is not None:
            found = Block(self.matrix, block.Y, block.weights).statistics(gram=True)
        else:
            found = self.source.total(Block.on_columns, self.columns, Block.statistics, True)
        mean = found.mean_less(centre)
        return np.asarray(found.gram + np.outer(mean, mean))

    def evaluate(self, coef: Array, target: int, y_centre: float) -> Array:
        """One pass: the evaluation, over all columns, of each row of coefficients on these."""
        targets, offsets = np.full(len(coef), target), np.full(len(coef), y_centre)
        models = Models(coef, offsets, self.centre, targets, self.columns)
        return self.source.evaluate_many(models, selected=self.matrix)


class CovarianceSelection:
    """Keeps the chosen columns' covariances with all columns, so that a check needs no pass.

    On many short sparse rows, these cost less than one dense residual for each solution.
    """

    matrix = None

    def __init__(self, source: Source, centre: Array, xy: Array, yy: float) -> None:
        self.source, self.centre, self.xy, self.yy = source, centre, xy, yy
        self.columns, self._rows = np.empty(0, np.intp), np.empty((0, source.p))

    @staticmethod
    def suits(source: Source, size: int) -> bool:
        """Whether the rows are sparse, many and short, and `size` columns take modest memory."""
        if source.block is None or not source.sparse or source.n < 4 * source.p:
            return False
        stored, values = source.block.X.stored, size * source.p
        return (
            stored <= 32 * source.n
            and values <= max(4 * stored, 1 << 25)
            and memory.fits(4 * values)
        )

    def add(self, columns: Array) -> None:
        source, block = self.source, self.source.block
        assert block is not None and isinstance(block.X, Sparse)
        source.count_pass()
        rows, leftover = block.X.gram_rows(columns, block.weights), block.X.leftover(self.centre)
        mean = source.statistics().mean_less(self.centre)
        rows *= 1 / source.weight
        rows -= np.outer(leftover[columns], leftover + mean) + np.outer(mean[columns], leftover)
        self.columns = np.concatenate([self.columns, columns])
        self._rows = np.concatenate([self._rows, rows])

    def gram(self) -> Array:
        return self._rows.take(self.columns, axis=1)

    def evaluate(self, coef: Array, target: int, y_centre: float) -> Array:
        found, p = np.zeros((len(coef) + TILE, self.source.p + TILE)), self.source.p
        found[:, :p] = self.xy
        Dense(self._rows).transposed_times(-coef, np.zeros(p), found)
        found = found[: len(coef)]
        explained = np.einsum("mj,mj->m", coef, self.xy[self.columns] + found[:, self.columns])
        found[:, -2], found[:, -1] = 0.0, np.abs(self.yy - explained)
        return found
