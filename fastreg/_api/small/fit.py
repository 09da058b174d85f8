"""One small fit."""

from functools import partial
from typing import Any

import numpy as np

from fastreg._api.small import descent
from fastreg._api.small.problem import NUMBERS, SmallProblem
from fastreg._data.dense import Dense
from fastreg._data.evaluation import Point
from fastreg._kernels.small import dependence, lasso, least_squares, moments, workspace
from fastreg._kernels.small.least_squares import REFINE, SINGULAR
from fastreg._kernels.small.sweeps import sweep_to_rounding
from fastreg._kernels.small.workspace import CENTRE, COEF, SD, Outcome
from fastreg._planning import costs
from fastreg._planning.planner import SMALL_AND_DENSE, small_route
from fastreg._planning.routes import FAMILY, Route, describe
from fastreg._types import Array, frozen, weight_sum
from fastreg.results import Fit, quickly

ROUTES = {route: describe((route,), SMALL_AND_DENSE) for route in Route}
_SMALL = Route.SMALL
_BY_CHOLESKY = ROUTES[Route.SMALL], ROUTES[Route.SMALL_REFINED]  # by the verdict


def small_fit(problem: SmallProblem, l1: Any, l2: Any, solver: Any, tol: Any) -> Fit | None:
    route = checked_route(problem, l1, l2, solver, tol)
    if route is None:
        return None
    return fit_by(problem, np.empty(workspace.shape(problem.p)), route, float(l1), float(l2), tol)


def checked_route(problem: SmallProblem, l1: Any, l2: Any, solver: Any, tol: Any) -> Route | None:
    """None unless the options are plainly valid."""
    if type(l1) not in NUMBERS or type(l2) not in NUMBERS:
        return None
    if (l1 or l2) and not (0 <= l1 < 1e300 and 0 <= l2 < 1e300):
        return None
    if tol is not None and not (type(tol) in NUMBERS and 0 < tol < 1):
        return None
    return small_route(problem.n, problem.p, solver, not (l1 or problem.bounded))


def fit_by(
    problem: SmallProblem, work: Array, route: Route, l1: float, l2: float, tol: float | None
) -> Fit | None:
    if route is _SMALL:
        return by_cholesky(problem, work, l2)
    is_ready = problem.fill(work, problem.weights)
    return _by_iterations(problem, work, route, l1, l2, tol) if is_ready else None


def _by_iterations(
    problem: SmallProblem, work: Array, route: Route, l1: float, l2: float, tol: float | None
) -> Fit | None:
    outcome: Outcome | None
    if route is Route.SMALL_CD:
        outcome = sweep_to_rounding(work, problem.p, l1, l2)
        route = route if outcome[0] else Route.SMALL_ACTIVE_SET
    elif route is not Route.SMALL_ACTIVE_SET:
        outcome = descent.iterate(problem, work, route, l1, l2, tol)
    if route is Route.SMALL_ACTIVE_SET:
        outcome = _by_active_set(problem, work, l1, l2)
    if outcome is None:
        return None
    converged, n_iter, intercept, loss, penalty, gap = outcome
    if not (converged and loss >= 0):  # NaN marks a loss that has lost its digits
        return None
    fields = {
        "intercept": intercept,
        "loss": loss,
        "objective": loss + penalty,
        "l1": l1,
        "l2": l2,
        "solver": FAMILY[route],
        "n_iter": n_iter,
        "passes": 1 + n_iter * (route is Route.SMALL_SVRG),
        "gap": gap if gap < np.inf else None,
        "route": ROUTES[route],
    }
    return _as_fit(problem, work, fields)


def _as_fit(problem: SmallProblem, work: Array, fields: dict[str, Any]) -> Fit:
    """With the coefficients that a solver left in `work`."""
    coef: Any = work[COEF, : problem.p].copy()
    coef.setflags(False)  # the flag `write`, which takes four times as long to pass by name
    fields["coef"] = coef
    fields["feature_names"] = problem.feature_names
    fields["levels"] = problem.levels
    fields["n_dropped"] = problem.n_dropped
    return quickly(Fit, fields)


def by_cholesky(problem: SmallProblem, work: Array, l2: float) -> Fit | None:
    """Least squares or ridge. It leaves its factor in `work`, and any dependence in `problem`."""
    if problem.n * problem.p <= costs.FEW_VALUES:
        outcome = least_squares.from_few_values(
            problem.values,
            problem.by_rows,
            problem.y,
            problem.weights,
            problem.intercept,
            problem.standardize,
            problem.columns,
            work,
            l2,
            problem.rounding,
        )
    elif problem.fill(work, problem.weights):
        outcome = least_squares.from_moments(work, problem.p, problem.n, l2, problem.rounding)
    else:
        return None
    if outcome[0] == SINGULAR and l2 == 0 and _set_dependent_aside(problem, work):
        outcome = least_squares.from_moments(work, problem.p, problem.n, l2, problem.rounding)
    verdict, intercept, loss, penalty, rank, condition = outcome
    if verdict > REFINE:
        return None
    if verdict == REFINE:
        intercept, loss, penalty = _refine(problem, work, l2)
    if problem.null is not None:
        intercept += dependence.share_out(work, problem.null)
    fields = {
        "intercept": intercept,
        "loss": loss,
        "objective": loss + penalty,
        "l2": l2,
        "passes": 2 if verdict == REFINE else 1,
        "rank": rank if rank >= 0 else None,
        "condition": condition if rank >= 0 else None,
        "route": _BY_CHOLESKY[verdict],
    }
    return _as_fit(problem, work, fields)


def _set_dependent_aside(problem: SmallProblem, work: Array) -> bool:
    if problem.p > costs.FEW_COLUMNS:
        return False
    null = np.empty((problem.p, problem.p))
    count = dependence.set_aside(problem.values, problem.by_rows, problem.weights, work, null)
    problem.null = null[:count] if count else None
    return count > 0


def _refine(problem: SmallProblem, work: Array, l2: float) -> tuple[float, float, float]:
    values = problem.values
    p = problem.p
    step = weight_sum(problem.weights, problem.n), l2, problem.intercept, work
    if problem.n * p * (p + 20) <= costs.SMALL_ON_ONE_THREAD:
        return least_squares.refine(values, problem.by_rows, problem.y, problem.weights, *step)
    X = Dense(values if problem.by_rows else values.T)
    point = Point(work[COEF, : p + 1])
    sums = X.evaluate_precisely(frozen(problem.y), frozen(problem.weights), work[CENTRE, :p], point)
    return least_squares.correct(sums.parts, *step)


def settle_unpenalised(problem: SmallProblem, work: Array) -> bool:
    """Set aside unpenalised columns that depend on others of them. Say if the rest are sound."""
    if problem.unpenalised < 2:
        return True
    sd = work[SD, : problem.p]
    is_penalised = problem.columns[moments.PENALTY_WEIGHT] > 0
    of_penalised = sd[is_penalised]
    sd[is_penalised] = 0.0  # a factor passes over such columns, as over constant ones
    factor = partial(least_squares.from_moments, work, problem.p, problem.n, 0.0, problem.rounding)
    is_sound = factor()[0] <= REFINE
    if not (is_sound or problem.bounded):
        is_sound = _set_dependent_aside(problem, work) and factor()[0] <= REFINE
    sd[is_penalised] = of_penalised
    return is_sound


def _by_active_set(problem: SmallProblem, work: Array, l1: float, l2: float) -> Outcome | None:
    if not settle_unpenalised(problem, work):
        return None
    figures = np.empty((lasso.FIGURES, 1))
    figures[lasso.L1, 0] = l1
    figures[lasso.L2, 0] = l2
    if not lasso.path(work, problem.p + 1, lasso.WITH_LOSSES, np.empty((1, problem.p)), figures):
        return None
    _, _, intercept, loss, objective, gap, iterations = figures.ravel().tolist()
    if problem.null is not None:
        intercept += dependence.share_out(work, problem.null)
    return True, int(iterations), intercept, loss, objective - loss, gap


def small_fit_of_each_target(
    problem: SmallProblem, l1: Any, l2: Any, solver: Any, tol: Any
) -> Fit | None:
    """For a few targets, while that is quicker than the general route."""
    n = problem.n
    p = problem.p
    Y = problem.targets
    assert Y is not None
    if Y.shape[1] * (n * p * (p + 20) + costs.SMALL_CALL) > costs.SMALL_ON_ONE_THREAD:
        return None
    fits = []
    for y in np.ascontiguousarray(Y.T, float):
        problem.y = y
        problem.null = None
        if (fit := small_fit(problem, l1, l2, solver, tol)) is None:
            return None
        fits.append(fit)
    intercepts, losses, objectives = np.array([(f.intercept, f.loss, f.objective) for f in fits]).T
    gaps = [fit.gap for fit in fits]
    joined = {
        "coef": np.array([fit.coef for fit in fits]).T,
        "intercept": intercepts,
        "loss": losses,
        "objective": objectives,
        "passes": sum(fit.passes for fit in fits),
        "n_iter": max(fit.n_iter for fit in fits),
        "gap": None if None in gaps else np.array(gaps),
    }
    return Fit(**vars(fits[0]) | joined)
