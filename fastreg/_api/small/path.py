"""A small lasso path, and its cross-validation."""

from functools import partial
from typing import Any

import numpy as np

from fastreg._api.small.fit import ROUTES, settle_unpenalised
from fastreg._api.small.problem import SmallProblem
from fastreg._inputs.folds import Folds
from fastreg._inputs.grids import GridRequest
from fastreg._kernels.small import lasso, workspace
from fastreg._kernels.small.lasso import FIGURES, L1, L2
from fastreg._kernels.small.workspace import COEF, CORRELATION, SD, penalty_at
from fastreg._planning.planner import is_small_path
from fastreg._planning.routes import Route
from fastreg._solvers.penalty_ranges import NullModel
from fastreg._types import Array, filled
from fastreg.results import Path, quickly


class _HandOverError(Exception):
    """The core cannot settle a fit on which the grid depends."""


def small_path(
    problem: SmallProblem, request: GridRequest, solver: Any, n_folds: int = 0
) -> Path | None:
    """`n_folds` counts the training sets that will follow."""
    if not (request.has_l1 and is_small_path(problem.n, problem.p, solver, n_folds)):
        return None
    work = np.empty(workspace.shape(problem.p))
    if not (_fill(problem, work, problem.weights)):
        return None
    figures = np.empty((FIGURES, request.count))
    try:
        figures[L1], figures[L2] = request.penalties(partial(_null_model, problem, work))
    except _HandOverError:
        return None
    if not (request.is_descending and figures[L1, -1] > 0):
        return None
    coefs = np.empty((request.count, problem.p))
    done = lasso.path(
        work, request.max_features or problem.p + 1, lasso.WITH_LOSSES, coefs, figures
    )
    return _as_path(problem, coefs[:done], figures[:, :done]) if done else None


def _fill(problem: SmallProblem, work: Array, weights: Array) -> bool:
    """Dependent unpenalised columns are left to the general route, to share out along the path."""
    is_sound = problem.fill(work, weights) and settle_unpenalised(problem, work)
    return is_sound and problem.null is None


def _as_path(problem: SmallProblem, coefs: Array, figures: Array) -> Path:
    n_iter = figures[lasso.ITERATIONS].astype(np.intp)
    converged = filled(len(coefs), True, bool)
    for array in (coefs, figures, n_iter, converged):
        array.setflags(write=False)
    fields = {
        "l1": figures[L1],
        "l2": figures[L2],
        "coef": coefs,
        "intercept": figures[lasso.INTERCEPT],
        "loss": figures[lasso.LOSS],
        "objective": figures[lasso.OBJECTIVE],
        "gap": figures[lasso.GAP],
        "n_iter": n_iter,
        "converged": converged,
        "solver": "cd",
        "passes": 1,
        "feature_names": problem.feature_names,
        "levels": problem.levels,
        "n_dropped": problem.n_dropped,
        "route": ROUTES[Route.SMALL_ACTIVE_SET],
    }
    return quickly(Path, fields)


def _null_model(problem: SmallProblem, work: Array) -> NullModel:
    p = problem.p

    def correlations(free: Array, bounds: tuple[Array, Array], l2: float) -> Array:
        held = work.copy()
        penalty = penalty_at(held, p, 0.0, l2)
        penalty.low[:], penalty.high[:] = bounds
        penalty.l2_weights[free] = 0.0
        figures = np.zeros((FIGURES, 1))
        figures[L2] = l2
        if not lasso.path(held, p + 1, lasso.COEFS_ALONE, np.empty((1, p)), figures):
            raise _HandOverError
        return np.asarray(held[CORRELATION, :p] - l2 * penalty.l2_weights * held[COEF, :p])[None]

    shape = penalty_at(work, p, 1.0, 1.0)
    return NullModel(
        problem.rows, work[SD, :p], work[p : p + 1, :p], shape, problem.bounded, correlations
    )


def small_fold_errors(
    problem: SmallProblem, folds: Folds, path: Path
) -> tuple[Array, Array] | None:
    """The errors, (folds, penalties), and the weight of each fold."""
    figures = np.empty((FIGURES, len(path)))
    figures[L1] = path.l1
    figures[L2] = path.l2
    coefs = np.empty(path.coef.shape)
    errors = np.empty((folds.count, len(path)))
    train, test = folds.counts(problem.n)
    if len(problem.weights):
        train *= problem.weights
        test *= problem.weights
    fold_weights = test.sum(axis=1)
    if not fold_weights.all():
        return None
    test /= fold_weights[:, None]
    work = np.empty(workspace.shape(problem.p))
    for fold in range(folds.count):
        if not (_fill(problem, work, train[fold])):
            return None
        solve = partial(lasso.path, work, problem.p + 1)
        # Only ties need the gaps, to prove them.
        if not (solve(lasso.COEFS_ALONE, coefs, figures) or solve(lasso.WITH_GAPS, coefs, figures)):
            return None
        data = problem.values, problem.by_rows, problem.y, test[fold]
        lasso.held_out_errors(*data, work, coefs, errors[fold])
    return errors, fold_weights
