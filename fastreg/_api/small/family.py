"""One small logistic or Poisson fit, by iteratively reweighted least squares.

Each step is a small fit of the working problem in `_solvers/glm/model.py`. There is no line search.
Steps that settle have reached the optimum, and anything else, such as separation, is handed over.
"""

from typing import Any

import numpy as np

from fastreg._api.small.fit import ROUTES, checked_route, fit_by
from fastreg._api.small.problem import SmallProblem
from fastreg._inputs.rows import Rows
from fastreg._kernels.families import FAMILIES, Family
from fastreg._kernels.response import Response, residuals
from fastreg._kernels.small import moments, predictors, workspace
from fastreg._planning.planner import is_small_family
from fastreg._planning.routes import FAMILY, Route
from fastreg._planning.tolerances import LEAST_VARIANCE, UNSEEN_VARIANCE
from fastreg._types import NONE, Array, dot, frozen, weight_sum
from fastreg.results import Fit, quickly

MOST_STEPS = 15  # a sound problem seldom takes over ten


class _Reweighting:
    """The linear predictors, and the working problem there, which replaces the problem's own."""

    def __init__(self, problem: SmallProblem, work: Array, family: Family, offset: Array) -> None:
        n = problem.n
        self.steps = 0
        self._problem = problem
        self._work = work
        self._weights = frozen(problem.weights)
        self._weight = weight_sum(problem.weights, n) or np.nan  # which hands over
        outputs = np.empty(n), np.empty(n)
        self._response = Response(family, frozen(problem.y), offset, *outputs, LEAST_VARIANCE)
        self._linear = self._start()
        self._scratch = self._linear.copy()
        problem.weights, problem.y = outputs
        self._reweigh()

    def settle(self, route: Route, l1: float, l2: float) -> tuple[Fit, float] | None:
        """The fit of the last step and its penalty, once no row moves by enough to matter."""
        problem = self._problem
        X = problem.values, problem.by_rows
        while self.steps < MOST_STEPS:
            scale = self._mean_variance() if l1 or l2 else 1.0
            problem.null = None
            step = scale > 0 and fit_by(problem, self._work, route, l1 / scale, l2 / scale, None)
            if not step:
                break
            self.steps += 1
            is_over = predictors.move(*X, self._work, step.intercept, self._linear, self._scratch)
            self._reweigh()
            if is_over:
                return step, scale * (step.objective - step.loss)
        return None

    def sees_every_row(self) -> bool:
        """If not, a direction that only rows of no weight determine may have been overlooked."""
        given = self._weights if len(self._weights) else 1.0
        least = UNSEEN_VARIANCE * self._mean_variance()
        return bool(np.all(self._problem.weights >= least * given))

    def _start(self) -> Array:
        """Each row's mean starts halfway between its own y and the mean of all."""
        family, y, offset, *_ = self._response
        mean = (dot(self._weights, y) if len(self._weights) else y.sum()) / self._weight
        linear = family.link((y + mean) / 2)
        return linear - offset if len(offset) else linear

    def _reweigh(self) -> None:
        rows = 0, len(self._linear)
        _, deviance = residuals(self._response, self._weights, rows, 0.0, self._scratch)
        self.loss = deviance / self._weight

    def _mean_variance(self) -> float:
        return float(self._problem.weights.sum()) / self._weight


@np.errstate(all="ignore")
def small_family_fit(
    problem: SmallProblem, rows: Rows, l1: Any, l2: Any, solver: Any
) -> Fit | None:
    if problem.targets is not None or not is_small_family(problem.n, problem.p, solver):
        return None
    route = checked_route(problem, l1, l2, solver, None)
    work = np.empty(workspace.shape(problem.p))
    if route is None or (problem.standardize and not _fix_units(problem, work)):
        return None
    offset = NONE if rows.offset is None else frozen(rows.offset)
    state = _Reweighting(problem, work, FAMILIES[rows.layout.family], offset)
    if (settled := state.settle(route, l1, l2)) is None:
        return None
    step, penalty = settled
    is_unique = step.rank == problem.p or ((l1 or l2) and not problem.unpenalised)
    if not (state.loss >= 0 and (is_unique or state.sees_every_row())):
        return None
    fields = {
        "loss": state.loss,
        "objective": state.loss + penalty,
        "l1": float(l1),
        "l2": float(l2),
        "solver": FAMILY[Route.SMALL_NEWTON],
        "n_iter": state.steps,
        "passes": 2 * state.steps,
        "gap": None,
        "route": ROUTES[Route.SMALL_NEWTON],
        "family": rows.layout.family,
    }
    return quickly(Fit, vars(step) | fields)


def _fix_units(problem: SmallProblem, work: Array) -> bool:
    """`standardize` means the spreads under the caller's weights, not under those of a step."""
    if not problem.fill(work, problem.weights):
        return False
    sd = work[workspace.SD, : problem.p]
    problem.columns = np.broadcast_to(problem.columns, (len(problem.columns), len(sd))).copy()
    problem.columns[moments.UNIT] = np.where(sd > 0, sd, 1.0)
    problem.standardize = False
    return True
