"""Find the rows that have a missing value, and leave rows out, however the values are held."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._data.block import require_finite, require_no_infinity
from fastreg._data.convert import as_matrix, real_array
from fastreg._data.kinds import is_dask, is_mapped, is_sparse
from fastreg._data.on_disk import LazyRows, in_chunks
from fastreg._runtime import memory
from fastreg._types import Array, Names


def drops_missing(missing: Any) -> bool:
    if not (isinstance(missing, str) and missing in ("raise", "drop")):
        raise ValueError(f'missing must be "raise" or "drop", but it is {missing!r}.')
    return missing == "drop"


def unmasked(value: Any) -> Any:
    """A masked value is a missing one, in an array or in a list of rows."""
    is_list = isinstance(value, list | tuple)
    if is_list and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, value))):
        return [unmasked(row) for row in value]
    if not isinstance(value, np.ma.MaskedArray):
        return value
    if value.dtype.kind not in "fiub":
        return np.where(np.ma.getmaskarray(value), np.nan, value.data.astype(object))
    return np.ma.filled(value.astype(np.result_type(value, "f")), np.nan)


def find_gaps(values: Any, name: str, names: Names | None, allowed: bool) -> Array:
    """Whether each row has a missing value, which is an error unless `allowed`. So is infinity."""
    search = _Search(name, names, allowed)
    if is_dask(values):
        axes = {"drop_axis": 1} if values.ndim == 2 else {}
        return np.asarray(values.map_blocks(search.in_dask, meta=np.empty(0, bool), **axes))
    if not (isinstance(values, LazyRows) or (is_mapped(values) and values.ndim == 2)):
        return search.in_chunk(values)
    rows = in_chunks(values)
    return np.concatenate([search.in_chunk(rows[piece], piece.start) for piece in rows.pieces()])


class _Search(NamedTuple):
    name: str
    names: Names | None
    allowed: bool

    def in_dask(self, chunk: Any, block_info: Any = None) -> Array:
        return self.in_chunk(unmasked(chunk), block_info[0]["array-location"][0][0])

    @np.errstate(all="ignore")
    def in_chunk(self, values: Any, first_row: int = 0) -> Array:
        if not is_sparse(values):
            values = real_array(values, self.name)
            values = values[:, None] if values.ndim == 1 else values
        if 0 in values.shape or values.dtype.kind != "f":
            return np.zeros(values.shape[0], bool)
        matrix = as_matrix(values)
        zeros = np.zeros(matrix.p)
        gaps = np.isnan(matrix.matmul(zeros[None], zeros)[0])  # 0 * NaN and 0 * inf are NaN
        if len(rows := np.flatnonzero(gaps)):
            if not self.allowed:
                require_finite(matrix, self.name, self.names, first_row)
            require_no_infinity(matrix, rows, self.name, self.names, first_row)
        return np.asarray(gaps)


def take_rows(values: Any, rows: Array) -> Any:
    """Some rows, by their ascending numbers. What is not in memory stays where it is."""
    if is_dask(values):
        return _take_from_dask(values, rows)
    if isinstance(values, LazyRows) or (is_mapped(values) and values.ndim == 2):
        return _take_lazily(in_chunks(values), rows)
    if is_sparse(values):
        return as_matrix(values).as_sparse().take_rows(rows).matrix
    values = np.ma.getdata(values)  # any mask lies on rows that are left out
    way_out = "Pass a memory map, from which they are read in place."
    memory.require(values.nbytes / 8, "A copy of the rows that are kept", way_out)
    if values.flags.f_contiguous:
        return values.T.take(rows, axis=-1).T
    return values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]


def _take_lazily(source: LazyRows, rows: Array) -> LazyRows:
    def read(piece: slice) -> Any:
        own = rows[piece]
        parts = np.split(own, np.flatnonzero(np.diff(own // source.chunk_rows)) + 1)
        return _joined([take_rows(_loaded(source, part), part - part[0]) for part in parts])

    return source.derived(read, (len(rows), source.shape[1]))


def _loaded(source: LazyRows, rows: Array) -> Any:
    chunk = source[rows[0] : rows[-1] + 1]
    return np.array(chunk) if is_mapped(chunk) else chunk


def _joined(chunks: list[Any]) -> Any:
    from scipy.sparse import vstack

    return vstack(chunks, "csr") if is_sparse(chunks[0]) else np.concatenate(chunks)


def _take_from_dask(values: Any, rows: Array) -> Any:
    import dask.array

    is_kept = np.zeros(values.shape[0], bool)
    is_kept[rows] = True
    counts = np.diff(rows.searchsorted(np.cumsum([0, *values.chunks[0]])))
    axes = "ij"[: values.ndim]
    marks = dask.array.from_array(is_kept, chunks=values.chunks[:1])
    return dask.array.blockwise(
        _take_marked,
        *(axes, values, axes, marks, "i"),
        adjust_chunks={"i": tuple(counts.tolist())},
        meta=values._meta,
    )


def _take_marked(chunk: Any, is_kept: Array) -> Any:
    return take_rows(np.array(chunk) if is_mapped(chunk) else chunk, np.flatnonzero(is_kept))
