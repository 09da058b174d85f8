"""`fastreg.loss_and_gradient`."""

from typing import Any

import numpy as np

from fastreg import _checks as checks
from fastreg._api.small.gradient import small_gradient
from fastreg._api.small.problem import NUMBERS
from fastreg._data.evaluation import Evaluation, Point
from fastreg._data.source import Source
from fastreg._inputs.families import for_family, models_of
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import coefficient_rows, in_column_order, in_target_order, is_fit
from fastreg._inputs.rows import Rows, read_given
from fastreg._solvers.problem import Problem
from fastreg._types import (
    Array,
    Data,
    FamilyName,
    Missing,
    PerColumn,
)


def loss_and_gradient(
    X: Data,
    y: Data,
    coef: PerColumn,
    *,
    l2: float = 0,
    weights: Data | None = None,
    missing: Missing = "raise",
    family: FamilyName = "gaussian",
    offset: Data | None = None,
) -> tuple[Any, Array]:
    """Compute ``mean((X @ coef - y)**2) + l2 * sum(coef**2)`` and its gradient, in one read of X.

    Parameters
    ----------
    X, y, l2, weights, missing, family, offset
        As for `fit`. X is used as given, with no intercept. For a family, the mean deviance takes
        the place of the squared error.
    coef : array of shape (p,), or (p, k) for k targets

    Returns
    -------
    value : float, or ndarray of shape (k,)
    gradient : ndarray of the shape of `coef`
    """
    plain = type(X) is np.ndarray and weights is None and missing == "raise" and type(l2) in NUMBERS
    if (
        plain
        and family == "gaussian"
        and offset is None
        and (result := small_gradient(X, y, coef, l2))
    ):
        return result
    rows = for_family(read_given(X, y, weights, None, missing, offset=offset).rows(), family)
    return _run_gradient(rows, coef, checks.non_negative(l2, "l2"))


@np.errstate(all="ignore")
def _run_gradient(rows: Rows, given: PerColumn, l2: float) -> tuple[Any, Array]:
    data = rows.source()
    layout = rows.layout
    coef = _as_rows(given, layout, data)
    uncentred = np.zeros(data.p)
    points = [Point.of(row, 0.0) for row in coef]
    if layout.family == "gaussian":
        parts = [data.evaluate(t, uncentred, point) for t, point in enumerate(points)]
    else:
        models = models_of(Problem(data), rows)
        parts = [
            model.evaluate(uncentred, point) for model, point in zip(models, points, strict=True)
        ]
    state = Evaluation.joined(parts)
    if not np.isfinite(state.loss).all():
        data.require_finite()
        if not np.isfinite(coef).all():
            raise ValueError("coef contains NaN or infinity.")
    value = state.loss
    gradient = -2 * state.correlation
    if l2:
        value = value + l2 * (coef**2).sum(axis=1)
        gradient += 2 * l2 * coef
    gradient = gradient[:, : layout.p]
    return (float(value[0]), gradient[0]) if layout.single else (value, gradient.T)


def _as_rows(given: PerColumn, layout: Layout, data: Source) -> Array:
    """A row of coefficients for each target."""
    if is_fit(given):
        raise ValueError("coef is a Fit, whose intercept would be lost. Pass its .coef.")
    coef = in_target_order(in_column_order(given, layout, "coef"), given, layout)
    shape = (layout.p,) if layout.single else (layout.p, data.k)
    if coef.shape != shape:
        raise ValueError(f"coef must have shape {shape}, but its shape is {coef.shape}.")
    return coefficient_rows(coef, data)
