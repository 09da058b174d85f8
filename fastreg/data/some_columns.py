"""Some of the columns of any source, as a source."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._types import Array
from .block import Block
from .source import Result, Source
from .sums import Statistics


class SomeColumns(Source):
    def __init__(self, source: Source, columns: Array) -> None:
        super().__init__()
        self.source, self.columns, self._passes = source, columns, source._passes
        self.n, self.p, self.k = source.n, len(columns), source.k
        self.pass_seconds, self.gram_seconds = source.pass_seconds, source.gram_seconds
        self.rounding = np.broadcast_to(source.rounding, source.p)[columns]
        self.weights = source.weights
        if (known := source.known) and known.gram is not None:
            kept = np.concatenate([columns, source.p + np.arange(source.k)])
            vectors = known.shift[kept], known.offset[kept], known.variance[kept]
            gram = known.gram[np.ix_(columns, columns)]
            self.known = Statistics(known.weight, *vectors, known.xy[:, columns], gram)

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        assert by_row is None
        return self.source._total(Block.on_columns, (self.columns, function, *args), None)

    def _reweight(self, factors: Array) -> None:
        self.source = self.source.reweighted(factors)
        self.weights = self.source.weights
