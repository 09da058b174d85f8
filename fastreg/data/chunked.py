"""Rows that come a chunk at a time: from Dask, a file, or a memory map that needs converting."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._types import Array
from .convert import as_block, require_real, rounding_of
from .dense import MULTIPLY, READ
from .kinds import is_dask, is_sparse
from .on_disk import CHUNK_VALUES, OnDisk
from .source import Source, shuffled
from .sparse import Sparse
from .thread_limits import serial

Result = TypeVar("Result")

FAN_IN = 8  # partial results merged by one task


class _Job(NamedTuple):
    """What is the same for every chunk of a pass."""

    function: Callable[..., Any]
    args: Any
    names: Any
    unit: float  # to divide X by
    shift: Array | None  # to store sparse columns less
    alone: bool  # whether one chunk runs at a time, and so may use threads


def _run(job: _Job, first_row: int, X: Any, y: Any, weights: Any, *own: Any) -> Any:
    """One task. It is a plain function, because a pickled kernel would lose its disk cache."""
    with nullcontext() if job.alone else serial():
        block = as_block(X if job.unit == 1 else X / job.unit, y, weights, job.names, first_row)
        if job.shift is not None and isinstance(block.X, Sparse):
            block.X = block.X.shifted(job.shift)
        return job.function(block, *own, *job.args)


def _merge(*parts: Any) -> Any:
    return reduce(add, parts)


class Chunked(Source):
    """Rows that are read and converted one chunk at a time. `DaskRows` runs the tasks elsewhere."""

    def __init__(self, X: Any, y: Any, weights: Any, names: Any) -> None:
        super().__init__()
        self.X, self.y, self.weights, self.names = X, y, weights, names
        self.n, self.p = map(int, X.shape)
        self.k, self.rounding = 1 if y.ndim == 1 else y.shape[1], rounding_of(X.dtype)
        self.unit, self.sparse = 1.0, isinstance(X, OnDisk) and X.sparse
        self.pieces = {i: slice(a, b) for i, (a, b) in enumerate(pairwise(self._edges())) if b > a}
        if isinstance(weights, np.ndarray):
            self.n = int(np.count_nonzero(weights))
        self.pass_seconds = 4 * READ * self.n * self.p + 1e-3 * len(self.pieces)
        self.gram_seconds = self.pass_seconds + self.p**2 * (
            MULTIPLY * self.n / 2 + 20 * READ * len(self.pieces)
        )

    def _edges(self) -> list[int]:
        step = self.X.chunk_rows if isinstance(self.X, OnDisk) else max(CHUNK_VALUES // self.p, 1)
        return [*range(0, self.n, step), self.n]

    def _job(self, function: Callable[..., Any], args: Any, alone: bool = True) -> _Job:
        shift = None
        if self.known is not None:
            mean, variance = self.known.mean[: self.p], self.known.variance[: self.p]
            far = mean**2 > 1e4 * variance
            shift = np.where(far, mean, 0.0) if far.any() else None
        return _Job(function, args, self.names, self.unit, shift, alone)

    def _read(self, piece: slice, *by_row: Array) -> list[Any]:
        whole = self.X, self.y, self.weights, *by_row
        return [piece.start, *(None if values is None else values[piece] for values in whole)]

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        job, extra = self._job(function, args), [] if by_row is None else [by_row]
        return reduce(add, (_run(job, *self._read(p, *extra)) for p in self.pieces.values()))

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        self.count_pass()
        for piece in shuffled(list(self.pieces.values()), rng):
            state = _run(self._job(function, args), *self._read(piece), state)
        return state

    def _divide(self, unit: float) -> None:
        self.unit = unit

    def _reweight(self, factors: Array) -> None:
        self.weights = factors if self.weights is None else self.weights * factors


def row_chunked(array: Any) -> Any:
    """A Dask array whose chunks are whole rows, and of known sizes."""
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


class DaskRows(Chunked):
    """Each pass is one graph on the active scheduler, merged in a fixed tree."""

    def __init__(self, X: Any, y: Any, weights: Any, names: Any) -> None:
        require_real(X.dtype, "X")
        super().__init__(X, _sent_once(y, X.chunks[0]), weights, names)
        self.sparse = is_sparse(X._meta)

    def _edges(self) -> list[int]:
        return list(np.cumsum([0, *self.X.chunks[0]]).tolist())

    def _chunks(self, values: Any) -> Any:
        """The delayed pieces of something with a value for each row, by their number."""
        import dask

        if not is_dask(values):
            pieces = self.pieces.items()
            return {i: None if values is None else dask.delayed(values[p]) for i, p in pieces}
        if values.chunks[0] != self.X.chunks[0]:
            values = values.rechunk({0: self.X.chunks[0]})
        # Optimising X and y apart would load each chunk twice when they share a source.
        return values.to_delayed(optimize_graph=False).ravel()

    def _tasks(self, function: Callable[..., Any], args: Any, *by_row: Array) -> list[list[Any]]:
        """The arguments of `_run` for each chunk."""
        import dask

        job = dask.delayed(self._job(function, args, len(self.pieces) == 1), traverse=False)
        chunks = [self._chunks(values) for values in (self.X, self.y, self.weights, *by_row)]
        return [[job, p.start, *(chunk[i] for chunk in chunks)] for i, p in self.pieces.items()]

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        import dask

        tasks = self._tasks(function, args, *([] if by_row is None else [by_row]))
        parts = [dask.delayed(_run)(*task) for task in tasks]
        while len(parts) > 1:
            parts = [
                dask.delayed(_merge)(*parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)
            ]
        return parts[0].compute()

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        import dask

        self.count_pass()
        # One graph a chunk: in a single chain the scheduler would load every chunk ahead of need.
        for task in shuffled(self._tasks(function, args), rng):
            state = dask.delayed(_run)(*task, dask.delayed(state, traverse=False)).compute()
        return state


def _sent_once(y: Any, rows: tuple[int, ...]) -> Any:
    """On a cluster, keep y on the workers. As a NumPy array it would travel with every pass."""
    import dask.array
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if is_dask(y) or not isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
        return y
    return dask.array.from_array(y, chunks=(rows, *y.shape[1:])).persist()


def predict_lazily(X: Any, predict: Callable[[Any], Array], trailing: tuple[int, ...]) -> Any:
    """A Dask array of `predict` on each chunk of rows."""
    chunks = (X.chunks[0], *((size,) for size in trailing))
    axes = {"drop_axis": 1, "new_axis": list(range(1, len(chunks))) or None}
    return X.map_blocks(predict, chunks=chunks, meta=np.empty((0,) * len(chunks)), **axes)
