"""Matrices in HDF5 or zarr stores, which are read a chunk of rows at a time."""

from typing import Any

from fastreg._data.convert import require_real
from fastreg._runtime import memory

MOST_CHUNK_VALUES = 1 << 25  # that are read at once to keep the store's own chunks whole


class OnDisk:
    """An array of h5py or zarr, or anndata's CSR matrix in either; or some of its columns."""

    def __init__(self, array: Any, columns: list[int] | None = None) -> None:
        require_real(array.dtype, "X")
        self.array = array
        self.columns = columns
        self.dtype = array.dtype
        self.shape = array.shape[0], array.shape[1] if columns is None else len(columns)
        self.sparse = hasattr(array, "format")

    def __getitem__(self, rows: slice) -> Any:
        chunk = self.array[rows]
        return chunk if self.columns is None else chunk[:, self.columns]

    @property
    def chunk_rows(self) -> int:
        n, p = self.array.shape
        row_values = max(_stored_values(self.array) // max(n, 1) if self.sparse else p, 1)
        rows = max(memory.CHUNK_VALUES // row_values, 1)
        # A compressed chunk is decoded whole, however little of it is asked for.
        (own, *_) = getattr(self.array, "chunks", None) or (1,)
        return max(rows // own, 1) * own if own * row_values <= MOST_CHUNK_VALUES else rows


def opened(array: Any) -> Any:
    """The matrix as `OnDisk`. A CSC matrix cannot be read by rows, so it is loaded instead."""
    if getattr(array, "format", None) != "csc":
        return OnDisk(array)
    way_out = "Save it as CSR, which is read in chunks."
    memory.require(2 * _stored_values(array), "Loading X, which is stored as CSC,", way_out)
    return array.to_memory()


def _stored_values(sparse: Any) -> int:
    return int(sparse.group["data"].shape[0])
