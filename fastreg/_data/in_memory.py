"""Rows that can all be addressed at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg._data.block import Block
from fastreg._data.column_cache import ColumnCache, CopiedColumns, CovarianceCache
from fastreg._data.convert import as_targets
from fastreg._data.design import ColumnView, Design
from fastreg._data.disjoint import NormalBlocks, normal_blocks
from fastreg._data.matrix import Matrix
from fastreg._data.source import Result, Source, shuffled
from fastreg._data.sparse_gram import SparseGram
from fastreg._data.statistics import Statistics
from fastreg._kernels.full_batch import WeightedRows
from fastreg._planning.profile import Profile
from fastreg._planning.tolerances import EPS
from fastreg._runtime import memory
from fastreg._types import Array, Operator, frozen


class InMemory(Source):
    """One block: an array, a sparse matrix, or a memory map that is read in place."""

    def __init__(self, block: Block, rounding: float | Array = EPS, mapped: bool = False) -> None:
        super().__init__()
        self._block = block
        self._mapped = mapped  # if so, X may be larger than memory, and must not be copied
        self._weights = block.weights if len(block.weights) else None
        self.rounding = rounding
        self.n = int(np.count_nonzero(block.weights)) if len(block.weights) else block.X.n
        self.p = block.X.p
        self.k = block.Y.p

    def profile(self) -> Profile:
        X = self._block.X
        return Profile(
            self.n,
            self.p,
            self.k,
            X.stored,
            X.pass_seconds,
            X.gram_seconds,
            X.row_gram_seconds,
            memory.fits,
            random_access=True,
            in_memory=not self._mapped,
            sparse=X.sparse,
            coded=X.coded,
            by_rows=X.by_rows,
            weighted=self._weights is not None,
            row_pairs=lambda: X.row_pairs,
            disjoint_columns=lambda: X.disjoint_run.stop - X.disjoint_run.start,
        )

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        if by_row is None:
            return function(self._block, *args)
        return function(self._block, by_row, *args)

    def scan(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        self.count_pass()
        if not self._mapped:
            return function(self._block, state, *args)
        for piece in shuffled(self._block.pieces(memory.CHUNK_VALUES // self.p), rng):
            state = function(self._block.take_rows(piece), state, *args)
        return state

    def _total_weight(self) -> float:
        return self._block.weight()

    def _remember(self, statistics: Statistics) -> None:
        """Every centred pass follows the statistics, so this is when X is made ready for one."""
        super()._remember(statistics)
        self._block = self._block.near_means(statistics)

    def gram_operator(self, centre: Array) -> Operator:
        sums = self._block.X.gram_operator(centre, self._block.weights)
        share = 1 / self.weight

        def product(coef: Array) -> Array:
            self.count_pass()
            means = sums(coef)
            means *= share
            return means

        return product

    def column_cache(self, target: int, centre: Array, y_centre: float) -> CopiedColumns:
        return CopiedColumns(self, target, centre, y_centre, self._block)

    def covariance_cache(
        self, target: int, centre: Array, y_centre: float, xy: Array, yy: float
    ) -> ColumnCache:
        return CovarianceCache(self, target, centre, y_centre, self._block, xy, yy)

    def design(self, centre: Array, y_centre: Array, intercept: bool) -> tuple[Design, Array]:
        block = self._block
        if self.n < block.X.n:
            block = block.take_rows(np.flatnonzero(block.weights)).near_means(self.statistics())
        root_weights = np.sqrt(block.row_weights() / self.weight)
        design = Design(block.X, centre, root_weights, intercept, self.count_pass)
        return design, design.without_intercept((block.Y.to_array() - y_centre).T * root_weights)

    def column_view(self, target: int, centre: Array, y_centre: float) -> ColumnView:
        block = self._block
        return ColumnView(block.X, centre, block.y(target) - y_centre, block.weights, self.weight)

    @np.errstate(all="ignore")
    def sample_statistics(self, stride: int) -> Statistics:
        sample = self._block.take_rows(np.arange(0, self._block.X.n, stride))
        return sample.X.statistics(sample.Y, sample.weights, gram=True)

    def normal_blocks(self, intercept: bool) -> NormalBlocks:
        self.count_pass()
        return normal_blocks(self._block, self.statistics(), intercept)

    def sparse_gram(self, intercept: bool) -> SparseGram:
        self.count_pass()
        return SparseGram.of(self._block.X.as_sparse(), self._block.weights, intercept)

    def fused_operand(self, target: int, centre: Array) -> WeightedRows:
        block = self._block
        operand = block.X.fused_operand(block.y(target), block.weights, centre)
        return WeightedRows(operand, block.X.n, 1 / self.weight)

    def _set_response(self, y: Array | None, weights: Array) -> None:
        Y = self._block.Y if y is None else as_targets(y)
        self._block = replace(self._block, Y=Y, weights=frozen(weights))

    def _keep_targets(self, targets: Array) -> None:
        self._block = replace(self._block, Y=self._block.Y.take_columns(targets))

    def on_columns(self, columns: Array, copy: Matrix | None = None) -> Source:
        if copy is None:
            return super().on_columns(columns)
        block = self._block
        rounding = self.rounding if np.ndim(self.rounding) == 0 else np.take(self.rounding, columns)
        return InMemory(Block(copy, block.Y, block.weights), rounding)

    def _divide(self, unit: float) -> None:
        memory.require(self._block.X.stored, "Rescaling X", "Rescale it to within 1e±140.")
        self._block = replace(self._block, X=self._block.X.divided_by(unit))

    def subset(self, rows: Array, count: int, statistics: Statistics | None = None) -> Source:
        """A copy of the rows, unless they are mapped, or may never be read."""
        if statistics or self._mapped:
            return super().subset(rows, count, statistics)
        other = InMemory(self._block.take_rows(rows), self.rounding)
        other._passes = self._passes
        return other
