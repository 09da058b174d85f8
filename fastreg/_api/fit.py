"""`fastreg.fit`. Its docstring describes the keywords that the other functions share."""

import numpy as np

from fastreg._api.building import build_fit
from fastreg._api.families import run_family_fit
from fastreg._api.running import guarded, warn_of_worst
from fastreg._api.small.family import small_family_fit
from fastreg._api.small.fit import small_fit, small_fit_of_each_target
from fastreg._api.small.problem import small_problem, small_rows
from fastreg._inputs.families import for_family
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import as_options, as_penalty, as_problem
from fastreg._inputs.rows import read_given
from fastreg._planning.solver_settings import Solver
from fastreg._runtime.progress import requested
from fastreg._solvers.dispatch import solve
from fastreg._solvers.per_target import solve_per_target
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import (
    Bounds,
    Data,
    FamilyName,
    FeatureNames,
    HistoryOption,
    Missing,
    PerColumn,
    PerTargetPenalty,
)
from fastreg.results import Fit


def fit(
    X: Data,
    y: Data,
    *,
    l1: PerTargetPenalty = 0,
    l2: PerTargetPenalty = 0,
    intercept: bool = True,
    weights: Data | None = None,
    standardize: bool = False,
    penalty_weights: PerColumn | None = None,
    bounds: Bounds | None = None,
    solver: Solver = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    init: PerColumn | None = None,
    history: HistoryOption = False,
    progress: bool | None = None,
    feature_names: FeatureNames | None = None,
    missing: Missing = "raise",
    family: FamilyName = "gaussian",
    offset: Data | None = None,
) -> Fit:
    """Fit least squares, ridge, lasso or elastic net, or their logistic or Poisson forms.

    Minimises ``mean((X @ coef + intercept - y)**2) + l1 * sum(|coef|) + l2 * sum(coef**2)``.

    Parameters
    ----------
    X : array, sparse matrix, data frame or AnnData of shape (n, p), or (n,) for one column
        The array may be a memory map, or belong to Dask, h5py or zarr. In a frame, a column of a
        category type stands for a dummy for each of its levels, named ``column[level]``.
    y : array of shape (n,), or (n, k) for k independent targets
        If X, y and `weights` have pandas indexes, those must agree.
    l1, l2 : float, default 0
        The penalties. With k targets each may also be an array of shape (k,), or a Series or dict
        that is matched to the columns of a frame y.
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
    missing : "raise" or "drop", default "raise"
        "drop" leaves out each row with a missing value in any argument. Infinity is an error.
    family : "gaussian", "binomial" or "poisson", default "gaussian"
        For logistic or Poisson regression, the mean deviance takes the place of the squared error.
        A binomial y is 0 or 1, or a share with its number of trials in `weights`.
    offset : array of shape (n,), optional
        Added to each row's linear predictor, such as the logarithm of its exposure.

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
    quick = max_iter is init is feature_names is None and history is False and not progress
    rows = None
    as_given = quick and family == "gaussian" and missing == "raise" and offset is None
    small = small_problem(X, y, weights, intercept, True) if as_given else None
    if small is None:
        rows = for_family(
            read_given(X, y, weights, feature_names, missing, offset=offset).rows(), family
        )
        small = small_rows(rows, intercept, True) if quick else None
    plain = standardize is False and penalty_weights is bounds is None
    if small and (plain or small.take_options(standardize, penalty_weights, bounds)):
        if rows and family != "gaussian":
            result = small_family_fit(small, rows, l1, l2, solver) if tol is None else None
        elif small.targets is None:
            result = small_fit(small, l1, l2, solver, tol)
        else:
            result = small_fit_of_each_target(small, l1, l2, solver, tol)
        if result:
            return result
    rows = rows or read_given(X, y, weights).rows()
    data = rows.source()
    layout = rows.layout
    problem = as_problem(data, layout, intercept, standardize, penalty_weights, bounds)
    options = as_options(data, layout, solver, tol, max_iter, init=init, history=history)
    with requested(progress):
        if layout.family != "gaussian":
            return run_family_fit(problem, options, rows, l1, l2)
        return run_fit(problem, options, layout, l1, l2)


@guarded
def run_fit(
    problem: Problem,
    options: SolverOptions,
    layout: Layout,
    given_l1: PerTargetPenalty,
    given_l2: PerTargetPenalty,
) -> Fit:
    k = problem.data.k
    l1 = as_penalty(given_l1, layout, k, "l1")
    l2 = as_penalty(given_l2, layout, k, "l2")
    if isinstance(l1, float) and isinstance(l2, float):
        solution = solve(problem, l1, l2, options)
    else:
        solution = solve_per_target(problem, np.full(k, l1), np.full(k, l2), options)
    warn_of_worst([solution])
    return build_fit(problem, layout, solution, l1, l2)
