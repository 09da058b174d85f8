"""Apply a model to new rows, however they are held."""

from functools import partial
from typing import Any

import numpy as np

from ._types import Array
from .data.block import require_finite
from .data.chunked import is_dask, predict_lazily
from .data.convert import as_matrix, require_matrix
from .data.frames import is_frame, read_frame


def require_columns(shape: tuple[int, ...], p: int) -> None:
    require_matrix(shape)
    if shape[1] != p:
        raise ValueError(f"X has {shape[1]} columns, but the model was fitted on {p}.")


@np.errstate(all="ignore")
def predict_rows(coef: Array, intercept: Any, names: Any, X: Any) -> Any:
    """`X @ coef + intercept`, where `coef` has the columns on its first axis."""
    if is_dask(X):
        require_columns(X.shape, len(coef))
        return predict_lazily(X, partial(predict_rows, coef, intercept, None), coef.shape[1:])
    if is_frame(X):
        X, names, _ = read_frame(X, "X", names)
    matrix = as_matrix(X)
    require_columns((matrix.n, matrix.p), len(coef))
    fitted = matrix.times(coef.reshape(len(coef), -1).T, np.zeros(len(coef)))
    if not np.isfinite(fitted).all():
        require_finite(matrix, "X", names)
    return fitted.T.reshape(matrix.n, *coef.shape[1:]) + intercept
