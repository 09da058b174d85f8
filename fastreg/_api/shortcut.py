"""Small dense problems at default options, in one kernel call; in doubt, the general route."""

from functools import partial
from typing import Any

import numpy as np

from fastreg._data import dense_products
from fastreg._data.convert import real_array, rounding_of
from fastreg._data.dense import Dense
from fastreg._data.evaluation import Point
from fastreg._data.kinds import is_frame, is_series
from fastreg._inputs.frames import read_frame
from fastreg._inputs.labels import require_same_rows
from fastreg._kernels import small
from fastreg._kernels.linalg.pack import Operand
from fastreg._kernels.small import CENTRE, COEF, HAND_OVER, REFINE
from fastreg._planning.costs import READ, SMALL_GRADIENT_VALUES, SMALL_ON_ONE_THREAD, WORTH_THREADS
from fastreg._planning.planner import small_work
from fastreg._planning.routes import Route, describe
from fastreg._runtime import threads
from fastreg._types import Array, frozen
from fastreg.results import Fit

NUMBERS = (int, float, np.float64)  # the types of penalty that need no check but of their range
_ROUTES = [
    describe((route,), "the problem is small and dense")
    for route in (Route.SMALL, Route.SMALL_REFINED)
]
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
    by_rows: bool,
    y: Array,
    weights: Array,
    l2: float,
    intercept: bool,
    rounding: float,
) -> small.Outcome:
    shift = small.first_shift(values, by_rows, y[None], weights, intercept)
    X = Operand(values, by_rows, shift[:-1], weights[:0])
    sums = dense_products.gram(X, Operand(y[None], False, shift[-1:], weights[:0]), weights)
    return small.from_sums(sums, shift, len(y), l2, intercept, rounding)


def _refine_on_threads(
    values: Array, by_rows: bool, y: Array, weights: Array, l2: float, intercept: bool, work: Array
) -> tuple[float, float, float]:
    X = Dense(values if by_rows else values.T)
    sums = X.evaluate_precisely(
        frozen(y), frozen(weights), work[CENTRE, :-1], Point(work[COEF])
    ).parts
    return small.correct(sums, len(y), weights, l2, intercept, work)


def small_fit(X: Any, y: Any, weights: Any, l2: Any, intercept: bool) -> Fit | None:
    """The fit, or None to leave the problem, and any complaint about it, to the general route."""
    if type(X) is not np.ndarray:
        return _fit_frame(X, y, weights, l2, intercept) if is_frame(X) else None
    if X.ndim != 2 or (rounding := _ROUNDING.get(X.dtype)) is None:
        return None
    n, p = X.shape
    size = small_work(n, p)
    if not (size and 0 <= l2 < 1e300):
        return None
    if type(y) is np.ndarray and y.ndim == 2:
        return (
            _each_target(X, y, weights, l2, intercept)
            if 0 < y.shape[1] * (size + 100_000) <= SMALL_ON_ONE_THREAD
            else None
        )
    y, weights = _vector(y, n), _NO_WEIGHTS if weights is None else _vector(weights, n)
    if y is None or weights is None:
        return None
    flags, l2 = X.flags, float(l2)
    by_columns = flags.f_contiguous
    values = X.T if by_columns else X if flags.c_contiguous else np.array(X, order="C")
    solve = small.least_squares if size <= SMALL_ON_ONE_THREAD else _on_threads
    verdict, work, offset, loss, penalty, condition = solve(
        values, not by_columns, y, weights, l2, intercept, rounding
    )
    if verdict == HAND_OVER:
        return None
    if verdict == REFINE:
        refine = small.refine if size <= SMALL_ON_ONE_THREAD else _refine_on_threads
        offset, loss, penalty = refine(values, not by_columns, y, weights, l2, intercept, work)
    coef = work[COEF, :p].copy()
    coef.setflags(write=False)
    fit = object.__new__(Fit)  # the dataclass's own constructor would take longer than the kernel
    fit.__dict__.update(
        coef=coef,
        intercept=offset,
        loss=loss,
        objective=loss + penalty,
        l2=l2,
        passes=2 if verdict == REFINE else 1,
        rank=p,
        condition=condition,
        route=_ROUTES[verdict],
    )
    return fit


def _fit_frame(frame: Any, y: Any, weights: Any, l2: Any, intercept: bool) -> Fit | None:
    n, p = getattr(frame, "shape", (None, 0)) if hasattr(frame, "__array__") else (None, 0)
    if type(n) is not int or not small_work(n, p):
        return None
    require_same_rows(X=frame, y=y, weights=weights)
    X, names, rounding = read_frame(frame, "X")
    if type(X) is not np.ndarray or (rounding is not None and rounding.max() != _ROUNDING[X.dtype]):
        return None
    y, target_names, _ = read_frame(y, "y") if is_frame(y) else (y, None, None)
    y, weights = (
        real_array(v, n) if is_series(v) else v for v, n in ((y, "y"), (weights, "weights"))
    )
    if fit := small_fit(X, y, weights, l2, intercept):
        vars(fit).update(feature_names=names, target_names=target_names)
    return fit


def _each_target(X: Array, Y: Array, weights: Any, l2: Any, intercept: bool) -> Fit | None:
    fits = [fit for y in Y.T if (fit := small_fit(X, y, weights, l2, intercept))]
    if len(fits) < Y.shape[1]:
        return None
    figures = np.array([(fit.intercept, fit.loss, fit.objective) for fit in fits]).T
    coef, first = np.array([fit.coef for fit in fits]).T, fits[0]
    passes = sum(fit.passes for fit in fits)
    return Fit(
        coef,
        *figures,
        l2=first.l2,
        passes=passes,
        rank=first.rank,
        condition=first.condition,
        route=first.route,
    )  # type: ignore[misc]


def small_gradient(X: Any, y: Any, coef: Any, l2: Any) -> tuple[float, Array] | None:
    if X.ndim != 2 or X.dtype is not _FLOAT64 or not (X.size and X.flags.forc and 0 <= l2 < 1e300):
        return None
    y, coef = _vector(y, len(X)), _vector(coef, X.shape[1])
    if y is None or coef is None or X.size > SMALL_GRADIENT_VALUES:
        return None
    kernel = small.gradient_by_rows if X.flags.c_contiguous else small.gradient_by_columns
    if X.size * READ < WORTH_THREADS:
        out = kernel(X, y, coef, float(l2), 0, len(y))
    else:
        out = threads.total(partial(kernel, X, y, coef, float(l2)), len(y), X.size * READ)
    value = out.item(-2)
    return (value, out[:-2]) if value < 1e300 else None
