"""`loss_and_gradient` on a small array."""

from functools import partial
from typing import Any

from fastreg._api.small.problem import FLOAT64, as_vector
from fastreg._kernels.small.gradient import VALUE, gradient_by_columns, gradient_by_rows
from fastreg._planning.costs import READ, SMALL_GRADIENT_VALUES, WORTH_THREADS
from fastreg._runtime import threads
from fastreg._types import Array


def small_gradient(X: Any, y: Any, coef: Any, l2: Any) -> tuple[float, Array] | None:
    if X.ndim != 2 or X.dtype is not FLOAT64 or not (X.size and X.flags.forc and 0 <= l2 < 1e300):
        return None
    y = as_vector(y, len(X))
    coef = as_vector(coef, X.shape[1])
    if y is None or coef is None or X.size > SMALL_GRADIENT_VALUES:
        return None
    kernel = gradient_by_rows if X.flags.c_contiguous else gradient_by_columns
    if X.size * READ < WORTH_THREADS:
        out = kernel(X, y, coef, float(l2), 0, len(y))
    else:
        out = threads.total(partial(kernel, X, y, coef, float(l2)), len(y), X.size * READ)
    value = out.item(VALUE)
    return (value, out[:VALUE]) if value < 1e300 else None
