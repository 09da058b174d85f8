"""Check the arrays that users hold, and wrap them for the kernels with no needless copy."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, partial
from numbers import Number, Real
from typing import Any

import numpy as np

from fastreg._data.block import DROP_OR_IMPUTE, Block
from fastreg._data.dense import Dense, is_readable
from fastreg._data.kinds import is_anndata, is_dask, is_sparse
from fastreg._data.matrix import Matrix
from fastreg._data.mixed import Mixed
from fastreg._data.sparse import Sparse
from fastreg._kernels.linalg import sparse as sparse_kernels
from fastreg._planning.tolerances import EPS
from fastreg._runtime import memory
from fastreg._types import NONE, Array, frozen

FEW_TARGETS = 8
PANDAS_GAPS = "NAType", "NaTType"


@cache
def rounding_of(dtype: Any) -> float:
    """The relative precision of values of this type, once they are read as float64."""
    return max(float(np.finfo(dtype).eps), EPS) if np.dtype(dtype).kind == "f" else EPS


def require_real(dtype: Any, name: str) -> None:
    if dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(dtype.kind)
        raise ValueError(f"{name} must hold real numbers, but it holds {found or dtype}.")


def real_array(value: Any, name: str) -> Array:
    """`value` as an array of real numbers, in its own dtype if it has one."""
    array = value if type(value) is np.ndarray else _as_array(value, name)
    if array.dtype == object:
        array = _from_objects(array, name)
    require_real(array.dtype, name)
    return array


def _as_array(value: Any, name: str) -> Array:
    if is_sparse(value):
        memory.require(math.prod(value.shape), f"A dense copy of {name}", "Pass fewer columns.")
        return np.asarray(value.toarray())
    if is_dask(value):  # `asarray` would drop the masks of its chunks
        return _as_array(value.compute(), name)
    require_unmasked(value, name)
    _require_array_like(value, name)
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error


def require_unmasked(value: Any, name: str) -> None:
    """`asarray` would silently use what lies under the mask, of an array or of a list of rows."""
    parts = value if isinstance(value, list | tuple) else [value]
    has_masks = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, parts)))
    if has_masks and any(map(np.ma.is_masked, parts)):
        raise ValueError(f"{name} has masked values. {DROP_OR_IMPUTE}")


def _require_array_like(value: Any, name: str) -> None:
    """NumPy would walk through anything that can be indexed, which can take minutes."""
    item = value
    while isinstance(item, Sequence) and not isinstance(item, str | bytes) and len(item):
        item = item[0]
    known = isinstance(item, Number | Sequence) or item is None
    protocol = hasattr(item, "__array__") or hasattr(item, "__array_interface__")
    if is_anndata(item) or not (known or protocol):
        verb = "is" if item is value else "holds"
        raise ValueError(
            f"{name} must be an array of numbers, but it {verb} an object of type "
            f"{type(item).__name__}. Convert it to a NumPy array or a data frame."
        )


def _from_objects(array: Array, name: str) -> Array:
    """An array of objects as float64. A missing one becomes NaN, which a pass reports."""
    kinds = set(map(type, array.flat))
    if gaps := {kind for kind in kinds if kind.__name__ in PANDAS_GAPS}:
        is_gap = np.frompyfunc(lambda item: type(item) in gaps, 1, 1)
        array = np.where(np.asarray(is_gap(array), bool), np.nan, array)
    for kind in kinds - gaps:
        if issubclass(kind, str | bytes):
            raise ValueError(f"{name} must hold real numbers, but it holds text.")
        if issubclass(kind, np.timedelta64) or not issubclass(
            kind, Real | Decimal | np.bool_ | None
        ):
            raise ValueError(f"{name} has a value that is not real, of type {kind.__name__}.")
    try:
        return array.astype(float)
    except (OverflowError, ValueError) as error:
        raise ValueError(f"{name} has a number that float64 cannot hold: {error}") from error


def require_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"X must have shape (rows, columns) or (rows,), but its shape is {shape}.")


def require_rows(X_shape: tuple[int, ...], y_shape: tuple[int, ...], weights_shape: Any) -> None:
    """Check the shapes of X, y and any weights against each other."""
    if X_shape[0] == 0:
        raise ValueError(f"X is empty: its shape is {X_shape}.")
    if len(y_shape) not in (1, 2) or 0 in y_shape[1:]:
        raise ValueError(
            f"y must have shape (rows,) or (rows, targets), but its shape is {y_shape}."
        )
    if y_shape[0] != X_shape[0]:
        raise ValueError(f"X has {X_shape[0]} rows, but y has {y_shape[0]}.")
    if weights_shape is not None and tuple(weights_shape) != X_shape[:1]:
        raise ValueError(
            f"weights must have one value for each of the {X_shape[0]} rows, "
            f"but their shape is {weights_shape}."
        )


def _kernel_dtype(dtype: Any) -> Any:
    if dtype.kind == "f":
        return np.float32 if dtype.itemsize <= 4 else np.float64
    return dtype.newbyteorder("=")


def as_matrix(X: Any) -> Matrix:
    """A 2-D array or a SciPy sparse matrix as a `Matrix`. This is where a new kind is picked."""
    if type(X) is Mixed:
        return X
    if is_sparse(X):
        return _as_sparse(X)
    return as_dense(X)


def as_dense(X: Any) -> Dense:
    array = real_array(X, "X")
    require_matrix(array.shape)
    return Dense(
        array if is_readable(array) else np.array(array, _kernel_dtype(array.dtype), order="K")
    )


def _as_sparse(X: Any, name: str = "X") -> Sparse:
    """X as canonical CSR or CSC. Kernels trust its indices, so they are checked here."""
    import scipy.sparse as sp

    require_matrix(X.shape)
    require_real(X.dtype, name)
    boolean = X.dtype == bool
    X = compressed(X, name)
    count = X.indptr[-1]
    data = X.data[:count].astype(
        _kernel_dtype(X.dtype) if X.dtype.kind == "f" else float, copy=False
    )
    kind = sp.csr_array if X.format == "csr" else sp.csc_array
    matrix = Sparse(kind((data, X.indices[:count], X.indptr), shape=X.shape))
    inspect = partial(sparse_kernels.inspect, matrix.compressed)
    largest, disorder = zip(*matrix.over_majors(inspect, matrix.pass_seconds / 8), strict=True)
    if count and max(largest) >= (matrix.p if matrix.by_rows else matrix.n):
        raise ValueError(
            f"{name} is a malformed sparse matrix: an index lies outside its shape {X.shape}."
        )
    if not any(disorder):
        return matrix
    canonical = matrix.matrix.copy()
    canonical.sum_duplicates()
    if boolean:  # as in SciPy, True and True make True
        np.minimum(canonical.data, 1.0, out=canonical.data)
    return Sparse(canonical)


def compressed(X: Any, name: str) -> Any:
    """X as CSR or CSC. SciPy's conversions trust the indices too, so those are checked first."""
    import scipy.sparse as sp

    if X.format in ("csr", "csc", "bsr"):
        _require_sound_pointers(X, name)
    try:
        if X.format == "bsr":
            X = X.copy()
            X.check_format(full_check=True)
        if X.format == "coo":  # building it again checks it; and as float64, its sums cannot wrap
            data = X.data if X.dtype == bool else X.data.astype(float, copy=False)
            X = sp.coo_array((data, X.coords), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from error
    return X if X.format in ("csr", "csc") else X.tocsr()


def _require_sound_pointers(X: Any, name: str) -> None:
    indptr = X.indptr
    majors = X.shape[X.format == "csc"] // (X.blocksize[0] if X.format == "bsr" else 1)
    if (
        indptr.shape != (majors + 1,)
        or indptr.dtype.kind not in "iu"
        or X.indices.dtype.kind not in "iu"
        or indptr[0] != 0
        or indptr[-1] > min(len(X.indices), len(X.data))
        or (indptr[1:] < indptr[:-1]).any()
    ):
        raise ValueError(
            f"{name} is a malformed sparse matrix: indptr does not fit its shape and indices."
        )


def as_targets(y: Any) -> Matrix:
    """A few targets become dense float64, for which kernels are compiled. Many stay as they are."""
    if has_many_targets(y):
        return (
            _as_sparse(y, "y").for_taking_rows() if is_sparse(y) else as_matrix(real_array(y, "y"))
        )
    array = real_array(y, "y").astype(float, copy=False)
    array = array[:, None] if array.ndim == 1 else array
    return Dense(array if array.flags.forc and array.flags.aligned else array.copy())


def has_many_targets(y: Any) -> bool:
    return len(y.shape) == 2 and y.shape[1] > FEW_TARGETS


def as_weights(weights: Any) -> Array:
    if weights is None:
        return NONE
    array = np.require(real_array(weights, "weights"), float, ["C", "A"])
    if len(array) and not (array.min() >= 0 and array.max() < np.inf):
        cause = "negative" if np.isfinite(array).all() else "NaN or infinite"
        way_out = f" {DROP_OR_IMPUTE}" if np.isnan(array).any() else ""
        raise ValueError(f"weights must be finite and non-negative, but some are {cause}.{way_out}")
    return frozen(array)


def as_block(X: Any, y: Any, weights: Any, names: Any = None, first_row: int = 0) -> Block:
    """A block from pieces whose shapes agree."""
    return Block(as_matrix(X), as_targets(y), as_weights(weights), names, first_row)
