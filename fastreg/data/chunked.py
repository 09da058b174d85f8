"""Rows that come a chunk at a time: a Dask array, or a memory map that needs converting."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, TypeVar

import numpy as np

from .._types import Array
from . import threads
from .convert import as_block, is_sparse, require_real, require_rows, rounding_of
from .dense import MULTIPLY, READ
from .source import Source, shuffled
from .sparse import Sparse

Result = TypeVar("Result")

FAN_IN = 8  # partial results merged by one task
CHUNK_VALUES = 1 << 20


def _run(job: tuple[Any, ...], X: Any, y: Any, weights: Any, *own: Any) -> Any:
    """One task. It is a plain function, because a pickled kernel would lose its disk cache."""
    function, args, shift, alone = job
    with threads.serial() if not alone else np.errstate():
        block = as_block(X, y, weights)
        if shift is not None and isinstance(block.X, Sparse):
            block.X = block.X.shifted(shift)
        return function(block, *own, *args)


def _merge(*parts: Any) -> Any:
    return reduce(add, parts)


class Chunked(Source):
    """A memory map, converted one chunk at a time. `DaskRows` runs the same tasks elsewhere."""

    def __init__(self, X: Any, y: Any, weights: Any, rows: tuple[int, ...] | None = None) -> None:
        super().__init__()
        self.X, self.y, self.weights = X, y, weights
        self.n, self.p = map(int, X.shape)
        self.k, self.rounding = 1 if y.ndim == 1 else y.shape[1], rounding_of(X.dtype)
        step = max(CHUNK_VALUES // self.p, 1)
        edges = np.cumsum([0, *rows]) if rows else np.r_[0 : self.n : step, self.n]
        self.pieces = {i: slice(a, b) for i, (a, b) in enumerate(pairwise(edges)) if b > a}
        if isinstance(weights, np.ndarray):
            self.n = int(np.count_nonzero(weights))
        self.pass_seconds = 4 * READ * self.n * self.p + 1e-3 * len(self.pieces)
        self.gram_seconds = self.pass_seconds + self.p**2 * (
            MULTIPLY * self.n / 2 + 20 * READ * len(self.pieces)
        )

    def _chunks(self, values: Any) -> Any:
        """The pieces of something with a value for each row, by their number."""
        return {i: None if values is None else values[piece] for i, piece in self.pieces.items()}

    def _job(self, function: Callable[..., Any], args: Any) -> Any:
        shift = None
        if self.known is not None:
            mean, variance = self.known.mean[: self.p], self.known.variance[: self.p]
            far = mean**2 > 1e4 * variance
            shift = np.where(far, mean, 0.0) if far.any() else None
        return function, args, shift, not isinstance(self, DaskRows) or len(self.pieces) == 1

    def _tasks(self, *by_row: Any) -> list[list[Any]]:
        chunks = [self._chunks(values) for values in (self.X, self.y, self.weights, *by_row)]
        return [[chunk[i] for chunk in chunks] for i in self.pieces]

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        job, tasks = self._job(function, args), self._tasks(*([] if by_row is None else [by_row]))
        return reduce(add, (_run(job, *task) for task in tasks))

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        self.count_pass()
        for task in shuffled(self._tasks(), rng):
            state = _run(self._job(function, args), *task, state)
        return state

    def _divide(self, unit: float) -> None:
        self.X = self.X * (1 / unit)

    def _reweight(self, factors: Array) -> None:
        self.weights = factors if self.weights is None else self.weights * factors


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask") and hasattr(value, "chunks")


def _row_chunked(array: Any) -> Any:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


class DaskRows(Chunked):
    """Each pass is one graph on the active scheduler, merged in a fixed tree."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        X, y, weights = (_row_chunked(a) if is_dask(a) else a for a in (X, y, weights))
        require_rows(X.shape, y.shape, None if weights is None else weights.shape)
        require_real(X.dtype, "X")
        super().__init__(X, y, weights, X.chunks[0])
        self.sparse = is_sparse(X._meta)

    def _chunks(self, values: Any) -> Any:
        import dask

        if not is_dask(values):
            pieces = super()._chunks(values).items()
            return {i: piece if piece is None else dask.delayed(piece) for i, piece in pieces}
        if values.chunks[0] != self.X.chunks[0]:
            values = values.rechunk({0: self.X.chunks[0]})
        # Optimising X and y apart would load each chunk twice when they share a source.
        return values.to_delayed(optimize_graph=False).ravel()

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        import dask

        job = dask.delayed(self._job(function, args), traverse=False)
        tasks = self._tasks(*([] if by_row is None else [by_row]))
        parts = [dask.delayed(_run)(job, *task) for task in tasks]
        while len(parts) > 1:
            parts = [
                dask.delayed(_merge)(*parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)
            ]
        return parts[0].compute()

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        import dask

        self.count_pass()
        job = dask.delayed(self._job(function, args), traverse=False)
        # One graph a chunk: in a single chain the scheduler would load every chunk ahead of need.
        for task in shuffled(self._tasks(), rng):
            state = dask.delayed(_run)(job, *task, dask.delayed(state, traverse=False)).compute()
        return state


def predict_lazily(X: Any, predict: Callable[[Any], Array], trailing: tuple[int, ...]) -> Any:
    """A Dask array of `predict` on each chunk of rows."""
    X = _row_chunked(X)
    chunks = (X.chunks[0], *((size,) for size in trailing))
    axes = {"drop_axis": 1, "new_axis": list(range(1, len(chunks))) or None}
    return X.map_blocks(predict, chunks=chunks, meta=np.empty((0,) * len(chunks)), **axes)
