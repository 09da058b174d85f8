"""The four functions that users call. Their shared keywords are described under `fit`."""

from typing import Any

import numpy as np

from . import checks
from ._types import Array
from .data.inputs import as_source
from .data.labels import require_same_rows
from .fitting import run_cv, run_fit, run_gradient, run_path
from .folds import as_folds
from .grids import GridRequest
from .options import as_controls, as_problem
from .progress import requested
from .results import CrossValidation, Fit, Path
from .shortcut import small_fit, small_gradient

_NUMBERS = (int, float, np.float64)


def fit(
    X: Any,
    y: Any,
    *,
    l1: float = 0,
    l2: float = 0,
    intercept: bool = True,
    weights: Any = None,
    standardize: bool = False,
    penalty_weights: Any = None,
    bounds: Any = None,
    solver: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    init: Any = None,
    history: bool | str = False,
    progress: bool | None = None,
    feature_names: Any = None,
) -> Fit:
    """Fit least squares, ridge, lasso or elastic net.

    Minimises ``mean((X @ coef + intercept - y)**2) + l1 * sum(|coef|) + l2 * sum(coef**2)``.

    Parameters
    ----------
    X : array, sparse matrix, data frame or AnnData of shape (n, p), or (n,) for one column
        The array may be a memory map, or belong to Dask, h5py or zarr.
    y : array of shape (n,), or (n, k) for k independent targets
        If X, y and `weights` have pandas indexes, those must agree.
    l1, l2 : float, default 0
        The penalties.
    intercept : bool, default True
        Fit an intercept. It is never penalised.
    weights : array of shape (n,), optional
        Weigh the mean: a weight of 2 equals a repeated row.
    standardize : bool, default False
        Penalise ``coef * sd``. `coef`, `init` and `bounds` stay in the caller's units.
    penalty_weights : array of shape (p,), Series or dict, optional
        Multiply both penalties, by column. Zero leaves a column unpenalised. If X has column
        names, a Series or a dict is matched to them, here and in `bounds` and `init`.
    bounds : (low, high), or a dict of such pairs, optional
        Numbers, or one for each column. ``(0, np.inf)`` is non-negative least squares.
    solver : str or solver object, default "auto"
        "cholesky", "qr", "svd", "cg", "gd", "sgd" or "cd"; or a `GradientDescent`, `MiniBatch` or
        `CoordinateDescent`.
    tol : float, optional
        Stop once the objective is within this share of the optimum. Zero runs exactly `max_iter`
        iterations, with no warning.
    max_iter : int, optional
    init : array of shape (p,) or (p, k), Series, dict or Fit, optional
        Where iterations start.
    history : bool or "loss", default False
        Record each iteration in ``Fit.history``.
    progress : bool, optional
        Show a bar. By default one appears after two seconds on a terminal or in a notebook.
    feature_names : sequence, optional
        Names for the columns of an array or a sparse matrix.

    Returns
    -------
    Fit

    Warns
    -----
    ConvergenceWarning
        If the fit stops short of the optimum.

    Examples
    --------
    >>> fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).coef
    array([2.])
    """
    if (
        type(l1) in _NUMBERS
        and type(l2) in _NUMBERS
        and type(intercept) is bool
        and l1 == 0
        and solver in ("auto", "cholesky")
        and standardize is history is False
        and penalty_weights is bounds is tol is max_iter is init is feature_names is None
    ) and (result := small_fit(X, y, weights, l2, intercept)):
        return result
    data, layout = as_source(X, y, weights, feature_names)
    problem = as_problem(data, layout, intercept, standardize, penalty_weights, bounds)
    with requested(progress):
        return run_fit(
            problem, as_controls(data, layout, tol, max_iter, init, history), layout, l1, l2, solver
        )


def path(
    X: Any,
    y: Any,
    *,
    l1: Any = None,
    l2: Any = 0,
    l1_ratio: float | None = None,
    n_penalties: int = 100,
    min_ratio: float | None = None,
    max_features: int | None = None,
    intercept: bool = True,
    weights: Any = None,
    standardize: bool = False,
    penalty_weights: Any = None,
    bounds: Any = None,
    solver: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    init: Any = None,
    progress: bool | None = None,
    feature_names: Any = None,
) -> Path:
    """Fit at a sequence of penalties: by default the lasso, on an automatic grid.

    Parameters
    ----------
    X, y
        As for `fit`.
    l1, l2 : float, sequence or "auto"
        Sequences pair up, in the order given. `l1` defaults to "auto", or to 0 if `l2` is a grid.
    l1_ratio : float, optional
        Tie `l2` to `l1` as scikit-learn does: ``l2 = l1 * (1 - l1_ratio) / (2 * l1_ratio)``.
    n_penalties : int, default 100
        The length of an automatic grid, which is geometric.
    min_ratio : float, optional
        Its last value over its first. For `l1` the first is the smallest that zeroes every
        penalised coefficient, and the default ratio is 1e-3 if n > p, else 1e-2. By default the
        grid goes further if a column in far larger units than the rest sets its first value.
    max_features : int, optional
        End the path at the first penalty with at least this many non-zero coefficients.
    intercept, weights, standardize, penalty_weights, bounds, feature_names
        As for `fit`.
    solver, tol, max_iter, init, progress
        As for `fit`.

    Returns
    -------
    Path
    """
    request = GridRequest(l1, l2, l1_ratio, n_penalties, min_ratio)
    data, layout = as_source(X, y, weights, feature_names)
    problem = as_problem(data, layout, intercept, standardize, penalty_weights, bounds)
    with requested(progress):
        return run_path(
            problem,
            as_controls(data, layout, tol, max_iter, init),
            layout,
            request,
            solver,
            max_features,
        )


def cv(
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    seed: int | None = 0,
    l1: Any = None,
    l2: Any = 0,
    l1_ratio: float | None = None,
    n_penalties: int = 100,
    min_ratio: float | None = None,
    max_features: int | None = None,
    intercept: bool = True,
    weights: Any = None,
    standardize: bool = False,
    penalty_weights: Any = None,
    bounds: Any = None,
    solver: Any = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    init: Any = None,
    progress: bool | None = None,
    feature_names: Any = None,
) -> CrossValidation:
    """Choose a penalty by cross-validation.

    The errors equal those of calling `fit` on each training set at the same penalties.

    Parameters
    ----------
    X, y
        As for `fit`.
    folds : int, "loo", array of shape (n,), splitter, or (train, test) pairs, default 5
        A number of shuffled folds; leave-one-out; a label for each row; a scikit-learn splitter; or
        row numbers, where train need not be the complement of test.
    seed : int, default 0
        Seeds the shuffle.
    l1, l2, l1_ratio, n_penalties, min_ratio, max_features
        As for `path`. The penalties are chosen once, on all rows.
    intercept, weights, standardize, penalty_weights, bounds, feature_names
        As for `fit`.
    solver, tol, max_iter, init, progress
        As for `fit`.

    Returns
    -------
    CrossValidation
    """
    request = GridRequest(l1, l2, l1_ratio, n_penalties, min_ratio)
    data, layout = as_source(X, y, weights, feature_names)
    problem = as_problem(data, layout, intercept, standardize, penalty_weights, bounds)
    controls = as_controls(data, layout, tol, max_iter, init)
    require_same_rows(X=X, y=y, weights=weights, folds=folds)
    folds = as_folds(folds, len(data.row_weights()), seed, X, y)
    with requested(progress):
        return run_cv(problem, controls, layout, request, solver, max_features, folds)


def loss_and_gradient(
    X: Any, y: Any, coef: Any, *, l2: float = 0, weights: Any = None
) -> tuple[Any, Array]:
    """Compute ``mean((X @ coef - y)**2) + l2 * sum(coef**2)`` and its gradient, in one read of X.

    Parameters
    ----------
    X, y, l2, weights
        As for `fit`. X is used as given, with no intercept.
    coef : array of shape (p,), or (p, k) for k targets

    Returns
    -------
    value : float, or ndarray of shape (k,)
    gradient : ndarray of the shape of `coef`
    """
    plain = type(X) is np.ndarray and weights is None and type(l2) in _NUMBERS
    if plain and (result := small_gradient(X, y, coef, l2)):
        return result
    return run_gradient(*as_source(X, y, weights), coef, checks.non_negative(l2, "l2"))
