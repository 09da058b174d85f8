"""Rows that are read and converted a chunk at a time, from a file or a memory map."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import as_block, rounding_of
from fastreg._data.on_disk import LazyRows
from fastreg._data.source import Result, Source, shuffled
from fastreg._data.statistics import Statistics
from fastreg._planning import costs
from fastreg._planning.profile import Profile
from fastreg._runtime import memory
from fastreg._runtime.thread_limits import serial
from fastreg._types import Array, Names


class Job(NamedTuple):
    """What is the same for every chunk of a pass."""

    function: Callable[..., Any]
    args: Any
    names: Names | None
    unit: float  # to divide X by
    statistics: Statistics | None  # of all rows, if sparse chunks should be made ready to centre
    alone: bool  # whether one chunk runs at a time, and so may use threads


def run_job(job: Job, first_row: int, X: Any, y: Any, weights: Any, *own: Any) -> Any:
    """One chunk's part. It is a plain function, because a pickled kernel would lose its cache."""
    with nullcontext() if job.alone else serial():
        block = as_block(X if job.unit == 1 else X / job.unit, y, weights, job.names, first_row)
        block = block.near_means(job.statistics) if job.statistics else block
        return job.function(block, *own, *job.args)


class Chunked(Source):
    def __init__(self, X: Any, y: Any, weights: Any, names: Names | None) -> None:
        super().__init__()
        self._X = X
        self._y = y
        self._weights = weights
        self._names = names
        self._unit = 1.0
        self._sparse = isinstance(X, LazyRows) and X.sparse
        self._far_statistics: Statistics | None = None
        self.n, self.p = map(int, X.shape)
        self.k = 1 if y.ndim == 1 else y.shape[1]
        self.rounding = rounding_of(X.dtype)
        self._pieces = {i: slice(a, b) for i, (a, b) in enumerate(pairwise(self._edges())) if b > a}
        if isinstance(weights, np.ndarray):
            self.n = int(np.count_nonzero(weights))

    def _edges(self) -> list[int]:
        """The first row of each chunk, and then the number of rows."""
        usual = max(memory.CHUNK_VALUES // self.p, 1)
        return [
            *range(0, self.n, self._X.chunk_rows if isinstance(self._X, LazyRows) else usual),
            self.n,
        ]

    def profile(self) -> Profile:
        n, p = self._X.shape
        chunks = len(self._pieces)
        pass_seconds = costs.COPY_PASSES * costs.READ * n * p + costs.CHUNK * chunks
        merging = costs.MERGE_PASSES * costs.READ * p**2 * chunks
        gram_seconds = pass_seconds + costs.MULTIPLY * n * p**2 / 2 + merging
        seconds = pass_seconds, gram_seconds, np.inf
        return Profile(self.n, self.p, self.k, n * p, *seconds, memory.fits, sparse=self._sparse)

    def _remember(self, statistics: Statistics) -> None:
        """Chunks get the means only if some are far from zero, and never the Gram matrix."""
        super()._remember(statistics)
        means = Statistics(
            1.0, 0 * statistics.mean, statistics.mean, statistics.variance, statistics.xy[:0], None
        )
        self._far_statistics = means if means.far_from_shift()[: self.p].any() else None

    def _job(self, function: Callable[..., Any], args: Any, alone: bool = True) -> Job:
        return Job(function, args, self._names, self._unit, self._far_statistics, alone)

    def _read(self, piece: slice, *by_row: Array) -> list[Any]:
        whole = self._X, self._y, self._weights, *by_row
        return [piece.start, *(None if values is None else values[piece] for values in whole)]

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        job = self._job(function, args)
        extra = [] if by_row is None else [by_row]
        return reduce(add, (run_job(job, *self._read(p, *extra)) for p in self._pieces.values()))

    def scan(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        self.count_pass()
        for piece in shuffled(list(self._pieces.values()), rng):
            state = run_job(self._job(function, args), *self._read(piece), state)
        return state

    def _set_response(self, y: Array | None, weights: Array) -> None:
        self._y = self._y if y is None else y

    def _keep_targets(self, targets: Array) -> None:
        self._y = self._y[:, targets]

    def _divide(self, unit: float) -> None:
        self._unit = unit
