"""`fastreg.cv`."""

from numbers import Integral

from fastreg._api.building import build_path
from fastreg._api.families import run_family_cv
from fastreg._api.running import guarded, warn_of_worst
from fastreg._api.small.path import small_fold_errors, small_path
from fastreg._api.small.problem import SmallProblem, small_problem, small_rows
from fastreg._api.validation import Validator, choose, mean_over_folds
from fastreg._inputs.families import for_family
from fastreg._inputs.folds import Folds, as_folds, folds_of_kept_rows, outcome_strata
from fastreg._inputs.grids import GridRequest
from fastreg._inputs.labels import Layout, require_same_rows
from fastreg._inputs.options import as_options, as_problem
from fastreg._inputs.rows import read_given
from fastreg._planning.planner import plan_eigen
from fastreg._planning.solver_settings import Solver
from fastreg._runtime.progress import requested
from fastreg._solvers.direct.spectral import decompose
from fastreg._solvers.paths import Grid, PathSolver
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import (
    Array,
    Bounds,
    Data,
    FamilyName,
    FeatureNames,
    FoldsLike,
    Missing,
    Penalties,
    PerColumn,
)
from fastreg.results import CrossValidation, Path


def cv(
    X: Data,
    y: Data,
    *,
    folds: FoldsLike = 5,
    seed: int | None = 0,
    l1: Penalties | None = None,
    l2: Penalties = 0,
    l1_ratio: float | None = None,
    n_penalties: int = 100,
    min_ratio: float | None = None,
    max_features: int | None = None,
    intercept: bool = True,
    weights: Data | None = None,
    standardize: bool = False,
    penalty_weights: PerColumn | None = None,
    bounds: Bounds | None = None,
    solver: Solver = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    init: PerColumn | None = None,
    progress: bool | None = None,
    feature_names: FeatureNames | None = None,
    missing: Missing = "raise",
    family: FamilyName = "gaussian",
    offset: Data | None = None,
) -> CrossValidation:
    """Choose a penalty by cross-validation.

    The errors equal those of calling `fit` on each training set at the same penalties.

    Parameters
    ----------
    X, y
        As for `fit`.
    folds : int, "loo", array of shape (n,), splitter, or (train, test) pairs, default 5
        A number of shuffled folds; leave-one-out; a label for each row; a scikit-learn splitter; or
        row numbers, where train need not be the complement of test. Labels and row numbers count
        every row, but a number of folds or a splitter sees only the rows that are not dropped.
        For a family, a number of folds shares out each outcome evenly.
    seed : int, default 0
        Seeds the shuffle.
    l1, l2, l1_ratio, n_penalties, min_ratio, max_features
        As for `path`. The penalties are chosen once, on all rows.
    intercept, weights, standardize, penalty_weights, bounds, feature_names, missing, family, offset
        As for `fit`.
    solver, tol, max_iter, init, progress
        As for `fit`.

    Returns
    -------
    CrossValidation
    """
    request = GridRequest(l1, l2, l1_ratio, n_penalties, min_ratio, max_features)
    plain = tol is max_iter is init is feature_names is None and not progress
    if type(folds) is not int:
        require_same_rows(X=X, y=y, weights=weights, folds=folds)
    plain = plain and family == "gaussian"
    rows = None
    as_given = plain and missing == "raise" and offset is None
    if small := small_problem(X, y, weights, intercept) if as_given else None:
        splits = as_folds(folds, small.n, seed, X, y)
    else:
        given = read_given(X, y, weights, feature_names, missing, offset=offset)
        splits = folds_of_kept_rows(folds, given, seed, X, y)
        rows = for_family(given.rows(), family)
        if family != "gaussian" and isinstance(folds, Integral):
            splits = as_folds(folds, len(rows.y), seed, X, y, outcome_strata(rows))
        small = small_rows(rows, intercept) if plain else None
    if (
        small
        and small.take_options(standardize, penalty_weights, bounds)
        and (result := _small_cv(small, request, solver, splits))
    ):
        return result
    rows = rows or read_given(X, y, weights).rows()
    data = rows.source()
    layout = rows.layout
    problem = as_problem(data, layout, intercept, standardize, penalty_weights, bounds)
    options = as_options(data, layout, solver, tol, max_iter, init=init)
    with requested(progress):
        if layout.family != "gaussian":
            return _build_result(*run_family_cv(problem, options, rows, request, splits))
        return _run_cv(problem, options, layout, request, splits)


def _small_cv(
    problem: SmallProblem, request: GridRequest, solver: Solver, folds: Folds
) -> CrossValidation | None:
    path = small_path(problem, request, solver, folds.count)
    if path is None or (found := small_fold_errors(problem, folds, path)) is None:
        return None
    errors, fold_weights = found
    return _build_result(path, errors, fold_weights)


@guarded
def _run_cv(
    problem: Problem, options: SolverOptions, layout: Layout, request: GridRequest, folds: Folds
) -> CrossValidation:
    validator = Validator.of(problem, folds, options, request.has_l1, request.count)
    problem = validator.problem
    solver = PathSolver.of(problem, options, request.has_l1, request.count)
    grid = request.grid(solver.problem)
    if validator.plan.closed_form:
        eigen = plan_eigen(problem.profile)
        decompositions = decompose(solver.problem, eigen, grid.l2)
        reached, solutions = solver.solve(grid, request.max_features, decompositions)
        if len(reached) < len(grid):
            decompositions = decompose(solver.problem, eigen, reached.l2)
        errors, fold_weights = validator.closed_form(reached, decompositions)
    else:
        reached, solutions = solver.solve(grid, request.max_features)
        errors, fold_weights = validator.refit(reached)
    warn_of_worst(solutions + validator.stopped_short)
    path = build_path(solver.problem, layout, reached, solutions)
    return _build_result(path, errors[..., 0] if layout.single else errors, fold_weights)


def _build_result(path: Path, errors: Array, fold_weights: Array) -> CrossValidation:
    """`errors` has an axis for the targets only if `path` has."""
    error, error_se = mean_over_folds(errors, fold_weights)
    choices = choose(Grid(path.l1, path.l2).descending(), error, error_se)
    best, one_se = map(int, choices) if error.ndim == 1 else choices
    return CrossValidation(error, error_se, errors, path, path[best], path[one_se], best, one_se)
