"""`fastreg.rolling`: a fit on the window that ends at each row."""

import math
from typing import Any

import numpy as np

from fastreg import _checks as checks
from fastreg._api.many.job import as_model, require_labelled, sorted_by
from fastreg._api.many.stages import solve_all
from fastreg._api.many.windows import EachWindow
from fastreg._data.kinds import is_pandas, unwrapped
from fastreg._inputs.distinct import MISSING
from fastreg._inputs.groups import Labels, Sorted, as_labels, label_columns
from fastreg._inputs.labels import require_same_rows
from fastreg._inputs.missing import drops_missing
from fastreg._inputs.stacks import as_series
from fastreg._inputs.times import Times, are_dates, as_times, is_duration
from fastreg._kernels.many.ordering import find_starts
from fastreg._kernels.many.windows import Windows
from fastreg._runtime.progress import requested
from fastreg._types import Array, Bounds, Data, FeatureNames, Missing, Span, frozen
from fastreg.fits import Fits

NO_STARTS = np.empty(0, np.intp)


def rolling(
    X: Data,
    y: Data,
    window: Span | None,
    *,
    groups: Data | None = None,
    times: Data | None = None,
    half_life: Span | None = None,
    l1: float = 0,
    l2: float = 0,
    bounds: Bounds | None = None,
    intercept: bool = True,
    weights: Data | None = None,
    missing: Missing = "raise",
    se: bool = False,
    min_rows: int | None = None,
    progress: bool | None = None,
    feature_names: FeatureNames | None = None,
) -> Fits:
    """Fit each row together with those before it. Each fit equals `fit` on its window.

    Parameters
    ----------
    X : array or data frame of shape (n, p), or (n,) for one column
    y : array of shape (n,), or (n, k) for k series that share X
    window : int, duration or None
        The rows in a window, or None for all the rows so far. With `times` it is a span: the window
        holds the rows within ``(time - window, time]``, up to its own. A duration is a timedelta,
        or text such as "30D" or "1h30min".
    groups : n labels, or several columns of them, optional
        A window holds only the rows of its own label.
    times : n dates or numbers, optional
        They must not decrease within a group. A duration needs them, and by default takes a pandas
        index of dates.
    half_life : number or duration, optional
        A row's weight halves after so many rows of its group, or after this much time.
    l1, l2, bounds, intercept, weights, progress, feature_names
        As for `fastreg.fit`.
    missing : "raise" or "drop", default "raise"
        With "drop", a row with a missing value is left out, but keeps its place in a window.
    se : bool, default False
        Give classical standard errors. For least squares only, and not with `half_life`.
    min_rows : int, optional
        A fit with fewer usable rows is NaN. By default it needs as many as it has unpenalised
        coefficients, and a window of a fixed count must also have reached its length.

    Returns
    -------
    Fits
        It has a row for each row of X. With k series, every figure gains a last axis.

    Examples
    --------
    >>> rolling([0, 1, 2, 3], [0, 1, 3, 7], 2).coef.ravel()
    array([nan,  1.,  2.,  4.])
    """
    drop = drops_missing(missing)
    require_same_rows(X=X, y=y, weights=weights, times=times, **label_columns(groups, "groups"))
    data = as_series(X, y, weights, feature_names)
    model = as_model(data.layout, l1, l2, bounds, intercept, se, min_rows)
    if model.robust or (model.se and half_life is not None):
        raise ValueError("rolling gives only classical standard errors, and none with half_life.")
    index = next((a.index for a in map(unwrapped, (X, y)) if is_pandas(a)), None)
    if times is None and (is_duration(window) or is_duration(half_life)):
        times = _dates_of(index)
    moments = None if times is None else as_times(times, data.n)
    labels = None if groups is None else as_labels(groups, data.n, "groups")
    order = _in_order(labels, moments, data.n, drop)
    windows = _windows(window, moments, order, min_rows, is_duration(half_life))
    job = EachWindow(data, order, model, drop, windows, *_decay(half_life, moments, order))
    with requested(progress):
        solved = solve_all(job)

    def by_row(values: Any) -> Any:
        if values is None or data.layout.single:
            return values
        return np.moveaxis(values.reshape(data.problems, data.n, *values.shape[1:]), 0, -1)

    return Fits(
        **{name: by_row(values) for name, values in solved.per_fit.items()},
        kind="rolling",
        has_intercept=model.intercept,
        l1=model.l1,
        l2=model.l2,
        n_dropped=int(solved.dropped[0]) if data.layout.single else solved.dropped,
        route=solved.route,
        solver="cholesky" if model.is_smooth else "cd",
        feature_names=data.layout.feature_names,
        target_names=data.layout.target_names,
        labels=None if labels is None else labels.values,
        label_names=None if labels is None else labels.names,
        group=None if labels is None else labels.codes,
        times=None if moments is None else moments.with_gaps(),
        index=index,
    )


def _dates_of(index: Any) -> Any:
    if not are_dates(index):
        raise ValueError("A duration needs the date of each row. Pass them as times.")
    return index


def _in_order(labels: Labels | None, times: Times | None, n: int, drop: bool) -> Sorted:
    """A row with no time has no window, and so joins no group."""
    order = sorted_by(labels, n, drop)
    if times is None or not (is_missing := times.is_missing).any():
        return order
    require_labelled(is_missing, "times", drop)
    codes = np.where(is_missing, MISSING, 0 if labels is None else labels.codes)
    return Sorted.by(codes, len(order.bounds) - 1)


def _ticks(times: Times, order: Sorted) -> Array:
    """The time at each position."""
    return frozen(np.ascontiguousarray(times.ticks[order.rows(slice(order.bounds[-1]))]))


def _windows(
    window: Any, times: Times | None, order: Sorted, min_rows: int | None, decays: bool
) -> Windows:
    """`decays` says that a half-life needs the times, so a number beside dates counts rows."""
    longest = int(np.diff(order.bounds).max(initial=1))
    if times is not None:
        is_span = window is not None and (is_duration(window) or not decays)
        starts = _starts(window if is_span else None, times, order)
        if is_span:
            longest = 1 + int((np.arange(len(starts)) - starts).max(initial=0))
            return Windows(order.bounds, longest, 0, starts)
    length = checks.optional_count(window, "window, unless times are given,", least=1)
    if length is None:
        return Windows(order.bounds, longest, 0, NO_STARTS)
    if min_rows is not None and min_rows > length:
        raise ValueError(f"min_rows is {min_rows}, but a window holds only {length} rows.")
    least_length = min(length, longest + 1) if min_rows is None else 0
    return Windows(order.bounds, min(length, longest), least_length, NO_STARTS)


def _starts(window: Any, times: Times, order: Sorted) -> Array:
    """The first position of each window of time. This also checks the order of the times."""
    ticks = _ticks(times, order)
    span = 1 if window is None else times.span(window, "window")
    if ticks.dtype == float or len(ticks) == 0:
        span = float(span)
    else:  # a longer span would hold the same rows, and could overflow
        span = min(math.ceil(span), int(ticks.max()) - int(ticks.min()) + 1)
    starts = np.empty(len(ticks), np.intp)
    if (position := find_starts(ticks, order.bounds, span, starts)) >= 0:
        row = order.order[position] if len(order.order) else position
        raise ValueError(
            f"times must not decrease within a group, but they do at row {row}. "
            "Sort the rows by time."
        )
    return starts


def _decay(half_life: Any, times: Times | None, order: Sorted) -> tuple[float, Array]:
    """`Rows.fade` and `Rows.clock`."""
    if times is not None and is_duration(half_life):
        ticks = _ticks(times, order)
        return float(1 / times.span(half_life, "half_life")), (ticks - ticks[:1]).astype(float)
    checks.optional_positive(half_life, "half_life")
    return 0.0 if half_life is None else 1 / float(half_life), np.empty(0)
