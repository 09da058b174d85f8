"""The value and gradient of `loss_and_gradient` in one call, on X as it is given."""

import numpy as np

from fastreg._kernels.gradient import RESIDUAL_SUM, SQUARES, ByColumns, ByRows, Rows, evaluate
from fastreg._kernels.jit.compile import allocating, kernel
from fastreg._kernels.linalg.storage import DenseUncentred
from fastreg._types import Array

VALUE = RESIDUAL_SUM  # where the result holds the value, just after the gradient


@allocating
def _gradient(data: Rows, start: int, stop: int, coef: Array, l2: float) -> Array:
    """The part that these rows have in the gradient, followed by their part in the value."""
    p = len(coef)
    n = len(data.y)  # type: ignore[union-attr]
    point = np.zeros(p + 1)
    for j in range(p):
        point[j] = coef[j]
    out = np.empty(p + 2)
    evaluate(data, (start, stop), point, out, np.empty(data.block + p + 1))
    ridge = 0.0 if start else l2  # the first range brings the penalty
    out[VALUE] = out[SQUARES] / n
    for j in range(p):
        out[j] = 2 * (ridge * coef[j] - out[j] / n)
        out[VALUE] += ridge * coef[j] ** 2
    return out


@kernel
def gradient_by_rows(X: Array, y: Array, coef: Array, l2: float, start: int, stop: int) -> Array:
    block = 4 * (1 + 512 // len(coef))
    data = ByRows(DenseUncentred(X), y, y[:0], y[:0], block, (0, block * X.strides[0]))
    return _gradient(data, start, stop, coef, l2)


@kernel
def gradient_by_columns(X: Array, y: Array, coef: Array, l2: float, start: int, stop: int) -> Array:
    data = ByColumns(DenseUncentred(X.T), y, y[:0], y[:0], 512, (0, 0))
    return _gradient(data, start, stop, coef, l2)
