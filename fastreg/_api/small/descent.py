"""The descent solvers on a small problem, at their default settings."""

import numpy as np

from fastreg._api.small.problem import NO_WEIGHTS, SmallProblem
from fastreg._kernels import svrg
from fastreg._kernels.small import descent
from fastreg._kernels.small.workspace import CENTRE, Outcome
from fastreg._planning import costs
from fastreg._planning.routes import Route
from fastreg._planning.tolerances import CG_TOL, DESCENT_TOL, MINIBATCH_TOL
from fastreg._solvers.iterative.epoch import split_heavy_rows
from fastreg._solvers.iterative.minibatch import HEAVY, svrg_batch_size, svrg_step
from fastreg._types import Array

MOST_EPOCHS = 2000
_TOLS = {Route.SMALL_CG: CG_TOL, Route.SMALL_FISTA: DESCENT_TOL, Route.SMALL_SVRG: MINIBATCH_TOL}

Rule = tuple[float, float, float, float]  # as `descent.Rule`


def iterate(
    problem: SmallProblem, work: Array, route: Route, l1: float, l2: float, tol: float | None
) -> Outcome | None:
    """None declines an ill-conditioned problem."""
    p = problem.p
    smallest, largest = descent.prepare(work, p, l2, problem.rounding)
    if smallest == 0:
        return None
    rule = l1, l2, float(tol or _TOLS[route]), smallest
    if route is Route.SMALL_CG:
        return descent.conjugate_gradients(work, p, rule)
    if route is Route.SMALL_FISTA:
        return descent.fista(work, p, rule, int(costs.STOPPING_TEST / costs.step_on_gram(p)))
    return _svrg(problem, work, rule, largest**2)


def _svrg(problem: SmallProblem, work: Array, rule: Rule, top_curvature: float) -> Outcome:
    """As `minibatch.SVRG`, except that the Gram matrix evaluates each epoch."""
    p = problem.p
    state = np.empty((3, p + 1)), np.empty((3, p + 2)), np.empty((3, p + 1)), np.array([0, np.inf])
    points, evaluations, steps, _ = state
    scale = steps[svrg.SIZE]
    descent.begin_svrg(work, p, points, evaluations, scale)

    X = problem.values if problem.by_rows else np.ascontiguousarray(problem.values.T)
    weights = (
        problem.weights * (problem.rows / problem.weights.sum()) if len(problem.weights) else None
    )
    heavy = HEAVY * max(float(scale[:p] @ work.diagonal()[:p]), 1.0)
    rows, weights = split_heavy_rows((X - work[CENTRE, :p]) ** 2 @ scale[:p], weights, heavy)
    batch_size = svrg_batch_size(problem.rows, 1.0, heavy / top_curvature)
    scale *= svrg_step(top_curvature, heavy, batch_size)

    rng = np.random.default_rng(0)
    for done in range(1, MOST_EPOCHS):
        data = X, NO_WEIGHTS if weights is None else weights, rows, rng.random(len(rows))
        outcome = descent.svrg_epoch(work, rule, state, data, batch_size, done)
        if outcome[0]:
            break
    return outcome
