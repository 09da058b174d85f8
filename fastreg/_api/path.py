"""`fastreg.path`."""

from fastreg._api.building import build_path
from fastreg._api.families import run_family_path
from fastreg._api.running import guarded, warn_of_worst
from fastreg._api.small.path import small_path
from fastreg._api.small.problem import small_problem, small_rows
from fastreg._inputs.families import for_family
from fastreg._inputs.grids import GridRequest
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import as_options, as_problem
from fastreg._inputs.rows import read_given
from fastreg._planning.solver_settings import Solver
from fastreg._runtime.progress import requested
from fastreg._solvers.paths import PathSolver
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import (
    Bounds,
    Data,
    FamilyName,
    FeatureNames,
    Missing,
    Penalties,
    PerColumn,
)
from fastreg.results import Path


def path(
    X: Data,
    y: Data,
    *,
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
    intercept, weights, standardize, penalty_weights, bounds, feature_names, missing, family, offset
        As for `fit`.
    solver, tol, max_iter, init, progress
        As for `fit`.

    Returns
    -------
    Path
        For a family it ends before a penalty that has no optimum. An automatic grid also ends
        once 99.9% of the deviance is explained.
    """
    request = GridRequest(l1, l2, l1_ratio, n_penalties, min_ratio, max_features)
    plain = tol is max_iter is init is feature_names is None and not progress
    plain = plain and family == "gaussian"
    rows = None
    as_given = plain and missing == "raise" and offset is None
    small = small_problem(X, y, weights, intercept) if as_given else None
    if small is None:
        rows = for_family(
            read_given(X, y, weights, feature_names, missing, offset=offset).rows(), family
        )
        small = small_rows(rows, intercept) if plain else None
    if (
        small
        and small.take_options(standardize, penalty_weights, bounds)
        and (result := small_path(small, request, solver))
    ):
        return result
    rows = rows or read_given(X, y, weights).rows()
    data = rows.source()
    layout = rows.layout
    problem = as_problem(data, layout, intercept, standardize, penalty_weights, bounds)
    options = as_options(data, layout, solver, tol, max_iter, init=init)
    with requested(progress):
        if layout.family != "gaussian":
            return run_family_path(problem, options, rows, request)
        return run_path(problem, options, layout, request)


@guarded
def run_path(
    problem: Problem, options: SolverOptions, layout: Layout, request: GridRequest
) -> Path:
    solver = PathSolver.of(problem, options, request.has_l1, request.count)
    grid, solutions = solver.solve(request.grid(solver.problem), request.max_features)
    warn_of_worst(solutions)
    return build_path(solver.problem, layout, grid, solutions)
