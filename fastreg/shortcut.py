"""A small dense fit at default options, in one kernel call. Any doubt goes to the general route."""

from typing import Any

import numpy as np

from ._types import Array
from .data import threads
from .data.convert import rounding_of
from .data.dense import MULTIPLY, READ
from .kernels import small
from .kernels.products import gram
from .kernels.small import COEF, HAND_OVER, REFINE
from .results import Fit

# Limits on n * p * (p + 20). Past the second, the general route's overhead no longer shows.
ONE_THREAD, LARGEST_WORK = 8_000_000, 200_000_000

_FLOAT64 = np.dtype(float)
_ROUNDING = {np.dtype(kind): rounding_of(kind) for kind in "dfqi"}
_NO_WEIGHTS = np.empty(0)


def _vector(values: Any, n: int) -> Any:
    if type(values) is not np.ndarray or values.shape != (n,):
        return None
    if values.dtype is _FLOAT64 and values.flags.c_contiguous:
        return values
    return values.astype(float) if values.dtype.kind in "fiub" else None


def _on_threads(
    values: Array,
    flipped: bool,
    y: Array,
    weights: Array,
    l2: float,
    intercept: bool,
    rounding: float,
) -> small.Outcome:
    shift = small.first_shift(values, flipped, y[None], weights, intercept)
    operands = values, flipped, y[None], False, shift, weights[:0], weights
    seconds = values.size * (READ + MULTIPLY * len(shift) / 2)
    sums = threads.total(lambda a, b: gram(*operands, a, b, shift), len(y), seconds)
    return small.from_sums(sums, shift, len(y), l2, intercept, rounding)


def small_fit(X: Any, y: Any, weights: Any, l2: Any, intercept: bool) -> Fit | None:
    if X.ndim != 2 or (rounding := _ROUNDING.get(X.dtype)) is None:
        return None
    n, p = X.shape
    size = n * p * (p + 20)
    if not (0 < p < n and size <= LARGEST_WORK and 0 <= l2 < 1e300):
        return None
    y, weights = _vector(y, n), _NO_WEIGHTS if weights is None else _vector(weights, n)
    if y is None or weights is None:
        return None
    flags, l2 = X.flags, float(l2)
    by_columns = flags.f_contiguous
    values = X.T if by_columns else X if flags.c_contiguous else np.array(X, order="C")
    solve = small.least_squares if size <= ONE_THREAD else _on_threads
    verdict, work, offset, loss, penalty, condition = solve(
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
