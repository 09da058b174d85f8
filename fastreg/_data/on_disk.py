"""Matrices that are read a chunk of rows at a time, such as those in HDF5 or zarr stores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fastreg._data.convert import require_real
from fastreg._runtime import memory
from fastreg._runtime.threads import slices

MOST_CHUNK_VALUES = 1 << 25  # that are read at once to keep the store's own chunks whole


@dataclass(frozen=True)
class LazyRows:
    """A matrix of which a slice of rows can be read, or computed."""

    read: Callable[[slice], Any]  # gives an array or a SciPy matrix
    shape: tuple[int, int]
    dtype: Any
    chunk_rows: int  # how many to ask for at a time
    sparse: bool = False

    def __getitem__(self, rows: slice) -> Any:
        return self.read(rows)

    def pieces(self) -> list[slice]:
        return slices(0, self.shape[0], self.chunk_rows)

    def derived(self, read: Callable[[slice], Any], shape: tuple[int, int]) -> "LazyRows":
        return replace(self, read=read, shape=shape)

    def take_columns(self, columns: list[int]) -> "LazyRows":
        return self.derived(lambda rows: self[rows][:, columns], (self.shape[0], len(columns)))


def in_chunks(array: Any) -> LazyRows:
    """A memory map, an array of h5py or zarr, or anndata's CSR matrix in either."""
    if isinstance(array, LazyRows):
        return array
    require_real(array.dtype, "X")
    sparse = hasattr(array, "format")
    n, p = array.shape
    row_values = max(_stored_values(array) // max(n, 1) if sparse else p, 1)
    rows = max(memory.CHUNK_VALUES // row_values, 1)
    # A compressed chunk is decoded whole, however little of it is asked for.
    (own, *_) = getattr(array, "chunks", None) or (1,)
    rows = max(rows // own, 1) * own if own * row_values <= MOST_CHUNK_VALUES else rows
    return LazyRows(array.__getitem__, (n, p), array.dtype, rows, sparse)


def opened(array: Any) -> Any:
    """A stored matrix as `LazyRows`. CSC cannot be read by rows, so it is loaded instead."""
    if getattr(array, "format", None) != "csc":
        return in_chunks(array)
    way_out = "Save it as CSR, which is read in chunks."
    memory.require(2 * _stored_values(array), "Loading X, which is stored as CSC,", way_out)
    return array.to_memory()


def _stored_values(sparse: Any) -> int:
    return int(sparse.group["data"].shape[0])
