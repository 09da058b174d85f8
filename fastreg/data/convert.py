"""Check the arrays that users hold, and wrap them for the kernels with no needless copy."""

import mmap
import sys
from typing import Any

import numpy as np

from .._types import NONE, Array, frozen
from ..kernels import sparse as sparse_kernels
from ..kernels.penalty import EPS
from .block import Block, Matrix
from .dense import Dense, is_readable
from .sparse import Sparse


def is_sparse(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def rounding_of(dtype: Any) -> float:
    return max(float(np.finfo(dtype).eps), EPS) if np.dtype(dtype).kind == "f" else EPS


def require_real(dtype: Any, name: str) -> None:
    if dtype.kind not in "fiub":
        found = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(dtype.kind)
        raise ValueError(f"{name} must hold real numbers, but it holds {found or dtype}.")


def real_array(value: Any, name: str) -> Array:
    """`value` as an array of real numbers, in its own dtype if it has one."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values. Drop or impute them.")
    if is_sparse(value):
        value = value.toarray()
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype == object:
        if any(isinstance(item, str | bytes) for item in array.flat):
            raise ValueError(f"{name} must hold real numbers, but it holds text.")
        try:
            array = array.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} has a missing value or one that is not real: {error}"
            ) from error
    require_real(array.dtype, name)
    return array


def require_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        hint = (
            " For one feature, pass X[:, None], or X.to_frame() for a series."
            if len(shape) == 1
            else ""
        )
        raise ValueError(
            f"X must be 2-D, of shape (rows, columns), but its shape is {shape}.{hint}"
        )


def require_rows(X_shape: tuple[int, ...], y_shape: tuple[int, ...], weights_shape: Any) -> None:
    """Check the shapes of X, y and any weights against each other."""
    require_matrix(X_shape)
    if 0 in X_shape:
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
    if is_sparse(X):
        return _as_sparse(X)
    array = real_array(X, "X")
    require_matrix(array.shape)
    return Dense(
        array if is_readable(array) else np.array(array, _kernel_dtype(array.dtype), order="K")
    )


def _as_sparse(X: Any) -> Sparse:
    import scipy.sparse as sp

    require_matrix(X.shape)
    require_real(X.dtype, "X")
    if X.format in ("csr", "csc", "bsr"):
        _require_sound_pointers(X)
    try:
        if X.format == "bsr":
            X = X.copy()
            X.check_format(full_check=True)
        if (
            X.format == "coo"
        ):  # rebuilding checks the indices; float64 sums of duplicates cannot wrap
            X = sp.coo_array((X.data.astype(float, copy=False), X.coords), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from error
    X = X if X.format in ("csr", "csc") else X.tocsr()
    kind, count = sp.csr_array if X.format == "csr" else sp.csc_array, X.indptr[-1]
    data = X.data[:count].astype(
        _kernel_dtype(X.dtype) if X.dtype.kind == "f" else float, copy=False
    )
    matrix = Sparse(kind((data, X.indices[:count], X.indptr), shape=X.shape))
    found = list(
        matrix.over_lines(
            lambda lines: sparse_kernels.inspect(matrix.lines, lines), matrix.pass_seconds / 8
        )
    )
    if count and max(largest for largest, _ in found) >= (matrix.p if matrix.by_rows else matrix.n):
        raise ValueError(
            f"X is a malformed sparse matrix: an index lies outside its shape {X.shape}."
        )
    if any(disorder for _, disorder in found):
        canonical = matrix.matrix.copy()
        canonical.sum_duplicates()
        return Sparse(canonical)
    return matrix


def _require_sound_pointers(X: Any) -> None:
    indptr = X.indptr
    lines = X.shape[X.format == "csc"] // (X.blocksize[0] if X.format == "bsr" else 1)
    if (
        indptr.shape != (lines + 1,)
        or indptr.dtype.kind not in "iu"
        or X.indices.dtype.kind not in "iu"
        or indptr[0] != 0
        or indptr[-1] > min(len(X.indices), len(X.data))
        or (indptr[1:] < indptr[:-1]).any()
    ):
        raise ValueError(
            "X is a malformed sparse matrix: indptr does not fit its shape and indices."
        )


def as_targets(y: Any) -> Dense:
    array = real_array(y, "y").astype(float, copy=False)
    array = array[:, None] if array.ndim == 1 else array
    return Dense(array if array.flags.forc and array.flags.aligned else array.copy())


def as_weights(weights: Any) -> Array:
    if weights is None:
        return NONE
    array = np.require(real_array(weights, "weights"), float, ["C", "A"])
    if len(array) and not (array.min() >= 0 and array.max() < np.inf):
        cause = "negative" if np.isfinite(array).all() else "NaN or infinite"
        raise ValueError(f"weights must be finite and non-negative, but some are {cause}.")
    return frozen(array)


def as_block(X: Any, y: Any, weights: Any, names: Any = None) -> Block:
    """A block from pieces whose shapes agree."""
    return Block(as_matrix(X), as_targets(y), as_weights(weights), names)
