"""Some of the columns of any source, as a source."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._data.block import Block
from fastreg._data.source import Result, Source
from fastreg._planning.profile import Profile
from fastreg._types import Array


class SomeColumns(Source):
    """Each pass takes the columns from each block afresh."""

    def __init__(self, whole: Source, columns: Array) -> None:
        super().__init__()
        self._whole = whole
        self._columns = columns
        self._passes = whole._passes
        self._weights = whole._weights
        self.n = whole.n
        self.p = len(columns)
        self.k = whole.k
        self.rounding = np.broadcast_to(whole.rounding, whole.p)[columns]

    def profile(self) -> Profile:
        return self._whole.profile()._replace(p=self.p, random_access=False, in_memory=False)

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        assert by_row is None
        return self._whole._total(Block.on_columns, (self._columns, function, *args), None)

    def _set_response(self, y: Array | None, weights: Array) -> None:
        self._whole = self._whole.with_response(y, weights)
