"""Rows in a Dask array. Each pass is one graph on the active scheduler, merged in a fixed tree."""

import sys
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fastreg._data.chunked import Chunked, run_job
from fastreg._data.convert import require_real
from fastreg._data.kinds import is_dask, is_sparse
from fastreg._data.source import Result, shuffled
from fastreg._types import Array, Names

FAN_IN = 8  # partial results merged by one task


def row_chunked(array: Any) -> Any:
    """A Dask array whose chunks are whole rows, and of known sizes."""
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


class DaskRows(Chunked):
    def __init__(self, X: Any, y: Any, weights: Any, names: Names | None) -> None:
        if X.dtype != object:  # objects are checked a chunk at a time
            require_real(X.dtype, "X")
        super().__init__(X, _sent_once(y, X.chunks[0]), weights, names)
        self._sparse = is_sparse(X._meta)

    def _edges(self) -> list[int]:
        return list(np.cumsum([0, *self._X.chunks[0]]).tolist())

    def _chunks(self, values: Any) -> Any:
        """The delayed pieces of something with a value for each row, by their number."""
        import dask

        if not is_dask(values):
            pieces = self._pieces.items()
            return {i: None if values is None else dask.delayed(values[p]) for i, p in pieces}
        if values.chunks[0] != self._X.chunks[0]:
            values = values.rechunk({0: self._X.chunks[0]})
        # Optimising X and y apart would load each chunk twice when they share a source.
        return values.to_delayed(optimize_graph=False).ravel()

    def _tasks(self, function: Callable[..., Any], args: Any, *by_row: Array) -> list[list[Any]]:
        """The arguments of `run_job` for each chunk."""
        import dask

        job = dask.delayed(self._job(function, args, len(self._pieces) == 1), traverse=False)
        chunks = [self._chunks(values) for values in (self._X, self._y, self._weights, *by_row)]
        return [[job, p.start, *(chunk[i] for chunk in chunks)] for i, p in self._pieces.items()]

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        import dask

        tasks = self._tasks(function, args, *([] if by_row is None else [by_row]))
        parts = [dask.delayed(run_job)(*task) for task in tasks]
        while len(parts) > 1:
            starts = range(0, len(parts), FAN_IN)
            parts = [dask.delayed(_merge)(*parts[i : i + FAN_IN]) for i in starts]
        return parts[0].compute()

    def scan(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        import dask

        self.count_pass()
        # One graph a chunk: in a single chain the scheduler would load every chunk ahead of need.
        for task in shuffled(self._tasks(function, args), rng):
            state = dask.delayed(run_job)(*task, dask.delayed(state, traverse=False)).compute()
        return state


def _merge(*parts: Any) -> Any:
    return reduce(add, parts)


def _sent_once(y: Any, rows: tuple[int, ...]) -> Any:
    """On a cluster, keep y on the workers. As a NumPy array it would travel with every pass."""
    import dask.array
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if is_dask(y) or not isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
        return y
    return dask.array.from_array(y, chunks=(rows, *y.shape[1:])).persist()


def predict_lazily(X: Any, predict: Callable[[Any], Array], trailing: tuple[int, ...]) -> Any:
    """A Dask array of `predict` on each chunk of rows, whose results have these further axes."""
    chunks = (X.chunks[0], *((size,) for size in trailing))
    axes = {"drop_axis": 1, "new_axis": list(range(1, len(chunks))) or None}
    return X.map_blocks(predict, chunks=chunks, meta=np.empty((0,) * len(chunks)), **axes)
