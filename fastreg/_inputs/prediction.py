"""Apply a model to new rows, however they are held."""

from functools import partial
from typing import Any

import numpy as np

from fastreg._data.block import require_finite
from fastreg._data.convert import as_matrix, real_array
from fastreg._data.dask_rows import predict_lazily
from fastreg._data.kinds import is_dask, is_frame, is_pandas, is_series, unwrapped
from fastreg._data.on_disk import OnDisk
from fastreg._inputs.labels import as_names, is_plain, positions
from fastreg._inputs.sources import read_features
from fastreg._runtime.threads import slices
from fastreg._types import Array, Names


def require_columns(count: int, p: int) -> None:
    if count != p:
        raise ValueError(f"X has {count} columns, but the model was fitted on {p}.")


def predict_rows(coef: Array, intercept: Any, names: Names | None, X: Any) -> Any:
    """`X @ coef + intercept`, where `coef` has the columns on its first axis."""
    p = len(coef)
    if type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == p:  # where microseconds count
        return _predict_chunk(coef, intercept, names, X)
    if isinstance(X, list | tuple):
        X = real_array(X, "X")
    if p > 1 and isinstance(X, np.ndarray) and X.shape == (0,):
        X = np.empty((0, p))
    if (row := as_one_row(X, p, names)) is not None:
        return _predict_chunk(coef, intercept, names, row)[0]
    values, names, _ = read_features(X, names)
    require_columns(values.shape[1], p)
    predict = partial(_predict_chunk, coef, intercept, names)
    if is_dask(values):
        return predict_lazily(values, predict, coef.shape[1:])
    if not isinstance(values, OnDisk):
        return predict(values)
    out = np.empty((values.shape[0], *coef.shape[1:]))
    for rows in slices(0, len(out), values.chunk_rows):
        out[rows] = predict(values[rows], rows.start)
    return out


def as_one_row(X: Any, p: int, names: Names | None) -> Array | None:
    """X with shape (1, p), if it is a vector that stands for one row."""
    return _as_row(unwrapped(X), p, names) if _is_one_row(unwrapped(X), p, names) else None


def _is_one_row(X: Any, p: int, names: Names | None) -> bool:
    """A vector is a row, unless the model has one column and the vector does not label it."""
    if is_frame(X) or len(getattr(X, "shape", ())) != 1:
        return False
    if p == 1 and names and is_pandas(X):
        return X.name not in names and not is_plain(X.index) and names[0] in X.index
    return p > 1


def _as_row(X: Any, p: int, names: Names | None) -> Array:
    if names and is_series(X):
        labels = as_names(X.index, "X") if is_pandas(X) else ()
        if set(names) <= set(labels) or (labels and not is_plain(X.index)):
            X = X.iloc[positions(names, labels, "X lacks columns that the model was fitted on")]
        elif X.name in names:
            raise ValueError(f"X is the one column {X.name!r}, but the model was fitted on {p}.")
    row = real_array(X, "X")
    if len(row) != p:
        raise ValueError(
            f"X is a vector, which stands for one row. It has {len(row)} values, "
            f"but the model was fitted on {p} columns."
        )
    return row[None]


@np.errstate(all="ignore")
def _predict_chunk(coef: Array, intercept: Any, names: Any, X: Any, first_row: int = 0) -> Array:
    shape = X.shape[0], *coef.shape[1:]
    if 0 in X.shape:
        return np.asarray(np.zeros(shape) + intercept)
    matrix = as_matrix(X)
    fitted = matrix.matmul(coef.reshape(len(coef), -1).T, np.zeros(len(coef)))
    # A value that is not finite spoils its row for every model, since 0 * NaN and 0 * inf are NaN.
    if not np.isfinite(fitted[:1]).all():
        require_finite(matrix, "X", names, first_row)
    out = fitted.T.reshape(shape)
    out += intercept
    return np.asarray(out)
