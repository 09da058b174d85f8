"""Tell apart the objects that users hold, without importing the libraries that they come from."""

import mmap
import sys
from typing import Any

import numpy as np


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _is_instance(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def unwrapped(value: Any) -> Any:
    """What a proxy such as formulaic's model matrix, or a narwhals object, stands for."""
    if library_of(value) == "narwhals" and hasattr(value, "to_native"):
        return value.to_native()
    # A proxy claims the class of what it wraps.
    return value if type(value) is value.__class__ else getattr(value, "__wrapped__", value)


def is_model_matrix(value: Any) -> bool:
    return library_of(value) == "formulaic" and getattr(value, "model_spec", None) is not None


def is_sparse(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def is_dask(value: Any) -> bool:
    return _is_instance(value, "dask.array", "Array")


def is_dask_series(value: Any) -> bool:
    return _is_instance(value, "dask.dataframe", "Series")


def is_anndata(value: Any) -> bool:
    """Whether this is an `AnnData`, or its `raw` part."""
    return _is_instance(value, "anndata", "AnnData") or _is_instance(value, "anndata", "Raw")


def is_on_disk(value: Any) -> bool:
    """Whether this is an array of h5py or zarr, or a sparse matrix that anndata keeps in either."""
    return (
        _is_instance(value, "h5py", "Dataset")
        or _is_instance(value, "zarr", "Array")
        or _is_instance(value, "anndata.abc", "CSRDataset")
        or _is_instance(value, "anndata.abc", "CSCDataset")
    )


def is_frame(value: Any) -> bool:
    if isinstance(value, np.ndarray) or not hasattr(value.__class__, "columns"):
        return False
    return not is_dask_series(value)


def is_pandas(value: Any) -> bool:
    """Whether this is a frame or a Series of pandas, and so has an index."""
    return _is_instance(value, "pandas", "DataFrame") or _is_instance(value, "pandas", "Series")


def is_series(value: Any) -> bool:
    return _is_instance(value, "pandas", "Series") or _is_instance(value, "polars", "Series")
