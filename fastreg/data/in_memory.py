"""Rows that can all be addressed at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import memory
from .._types import Array
from ..kernels.penalty import EPS
from .block import Block
from .dense import Dense
from .source import Result, Source, positive_weight, shuffled
from .sparse import Sparse
from .sums import Statistics


class InMemory(Source):
    """One block: an array, a sparse matrix, or a memory map that is read in place."""

    block: Block

    def __init__(self, block: Block, rounding: float | Array = EPS, resident: bool = True) -> None:
        super().__init__()
        X = block.X
        self.block, self.rounding, self.resident = block, rounding, resident
        self.weights = block.weights
        self.n = int(np.count_nonzero(block.weights)) if len(block.weights) else X.n
        self.p, self.k, self.sparse = X.p, block.Y.p, not isinstance(X, Dense)
        self.pass_seconds = X.pass_seconds

    @cached_property
    def gram_seconds(self) -> float:  # type: ignore[override]
        return self.block.X.gram_seconds

    @cached_property
    def weight(self) -> float:
        return positive_weight(self.block.weight())

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        return (
            function(self.block, *args) if by_row is None else function(self.block, by_row, *args)
        )

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        self.count_pass()
        if self.resident:
            return function(self.block, state, *args)
        for piece in shuffled(self.block.pieces(max((1 << 20) // self.p, 1)), rng):
            state = function(self.block.rows(piece), state, *args)
        return state

    def _reweight(self, factors: Array) -> None:
        self.block = self.block.reweighted(factors)
        self.weights, self.n = self.block.weights, int(np.count_nonzero(self.block.weights))

    def _divide(self, unit: float) -> None:
        memory.require(self.block.X.stored, "Rescaling X", "Rescale it to within 1e±140.")
        X = self.block.X
        self.block = replace(
            self.block,
            X=Dense(X.array / unit) if isinstance(X, Dense) else Sparse(X.raw.matrix / unit),
        )

    def subset(self, rows: Array, count: int, known: Statistics | None = None) -> Source:
        if known or not self.resident:
            return super().subset(rows, count, known)
        other = InMemory(self.block.rows(rows), self.rounding)
        other._passes = self._passes
        return other
