"""A small dense fit at default options, in one kernel call. Any doubt goes to the general route."""

from typing import Any

import numpy as np

from .data.convert import rounding_of
from .kernels import small
from .kernels.small import COEF, HAND_OVER, REFINE
from .results import Fit

LARGEST_WORK = (
    5_000_000  # n * p * (p + 20); beyond it threads gain more than the general route costs
)

_FLOAT64 = np.dtype(float)
_ROUNDING = {np.dtype(kind): rounding_of(kind) for kind in "dfqi"}
_NO_WEIGHTS = np.empty(0)


def _vector(values: Any, n: int) -> Any:
    if type(values) is not np.ndarray or values.shape != (n,):
        return None
    if values.dtype is _FLOAT64 and values.flags.c_contiguous:
        return values
    return values.astype(float) if values.dtype.kind in "fiub" else None


def small_fit(X: Any, y: Any, weights: Any, l2: Any, intercept: bool) -> Fit | None:
    if X.ndim != 2 or (rounding := _ROUNDING.get(X.dtype)) is None:
        return None
    n, p = X.shape
    if not (0 < p < n and n * p * (p + 20) <= LARGEST_WORK and 0 <= l2 < 1e300):
        return None
    y, weights = _vector(y, n), _NO_WEIGHTS if weights is None else _vector(weights, n)
    if y is None or weights is None:
        return None
    flags, l2 = X.flags, float(l2)
    by_columns = flags.f_contiguous
    values = X.T if by_columns else X if flags.c_contiguous else X.copy()
    verdict, work, offset, loss, penalty, condition = small.least_squares(
        values, not by_columns, y, weights, l2, intercept, rounding
    )
    if verdict == HAND_OVER:
        return None
    if verdict == REFINE:
        offset, loss, penalty = small.refine(
            values, not by_columns, y, weights, l2, intercept, work
        )
    coef = work[COEF, :p].copy()
    coef.setflags(False)
    fit = object.__new__(Fit)  # the dataclass's own constructor would take longer than the kernel
    fit.__dict__.update(
        coef=coef,
        intercept=offset,
        loss=loss,
        objective=loss + penalty,
        l2=l2,
        passes=1 + verdict,
        rank=p,
        condition=condition,
    )
    return fit
