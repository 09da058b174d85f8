"""Plan and run a generalised linear model, at one penalty or at many."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._planning import tolerances
from fastreg._planning.planner import NEVER, plan_family
from fastreg._planning.routes import Plan, Route
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._solvers.direct.unpenalised import Unpenalised
from fastreg._solvers.glm.descent import descend
from fastreg._solvers.glm.model import Model
from fastreg._solvers.glm.newton import newton
from fastreg._solvers.glm.path import Ending, NewtonPath
from fastreg._solvers.glm.reduced import ReducedModel
from fastreg._solvers.glm.truncated import truncated_newton
from fastreg._solvers.paths import Grid
from fastreg._solvers.penalty_ranges import NullModel
from fastreg._solvers.problem import SolverOptions
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array

_QUICK = Route.NEWTON_ON_GRAM, Route.NEWTON_WORKING_SET
_AUTO = SolverOptions()


def solve_model(model: Model, l1: float, l2: float, options: SolverOptions) -> Solution:
    """One fit."""
    problem = model.problem
    plan = plan_family(problem.profile, problem.task(options, l1 > 0, l2 > 0))
    penalty = problem.penalty(l1, l2)
    start = model.start(options.init)
    route = plan.routes[0]
    if route is Route.NEWTON_REDUCED:
        reduced = ReducedModel(model)
        return reduced.expand(solve_model(reduced.model, 0.0, l2, _AUTO)).ran(route, plan.reason)
    if route is Route.NEWTON_TRUNCATED or (route in _QUICK and model.null.exists):
        if found := _by_a_quick_route(model, penalty, start, plan):
            return found.ran(route, plan.reason)
        return newton(model, penalty, start, _AUTO).ran(Route.NEWTON, f"{route.value} gave up")
    if route in _QUICK or (route is Route.NEWTON and not plan.finish):
        return newton(model, penalty, start, options).ran(Route.NEWTON, plan.reason)
    return _by_iterations(model, penalty, plan, options)


def _by_a_quick_route(model: Model, penalty: Penalty, start: Point, plan: Plan) -> Solution | None:
    """None if it gives up."""
    if not model.null.exists:
        return None
    if plan.routes[0] is Route.NEWTON_TRUNCATED:
        return _by_truncated_newton(model, penalty, start, plan.max_passes or NEVER)
    engine = NewtonPath(model, plan, start, Ending())
    quick = engine.solve(np.array([penalty.l1]), np.array([penalty.l2]), tolerances.NEWTON_SLACK)
    if len(quick.coef) == 0:
        return None
    return _confirmed(model, penalty, quick) if model.free_columns(penalty).any() else quick


def _by_truncated_newton(
    model: Model, penalty: Penalty, start: Point, most_passes: int
) -> Solution | None:
    """Only unpenalised columns can separate the rows, so a fit on those alone tells if they do."""
    free = np.flatnonzero(model.free_columns(penalty))
    if len(free) == 0:
        return truncated_newton(model, penalty, start, most_passes)
    cache = model.data.column_cache(0, model.centre, 0.0)
    cache.add(free)
    alone = solve_model(model.on_columns(free, cache.source()), 0.0, 0.0, _AUTO)
    is_separated = alone.status[0] == Status.SEPARATED
    is_plain = alone.converged[0] and (alone.condition or np.inf) < tolerances.FREE_CONDITION
    if not (is_separated or is_plain):
        return None
    found = truncated_newton(model, penalty, start, most_passes)
    if found and is_separated:
        found.status[0] = Status.SEPARATED
    return found


def _by_iterations(model: Model, penalty: Penalty, plan: Plan, options: SolverOptions) -> Solution:
    """An iterative solver cannot tell separation from a flat optimum, so `auto` looks first."""
    optimum = None
    is_textbook = plan.routes[0] is not Route.NEWTON
    if options.tol != 0 and (is_textbook or model.free_columns(penalty).any()):
        best = solve_model(model, penalty.l1, penalty.l2, _AUTO)
        if best.status[0] == Status.SEPARATED and not options.history:
            return best.ran(best.steps[0], "no optimum exists for the solver that was asked for")
        optimum = best.loss[0] + penalty_value(penalty, best.coef[0])
    if is_textbook:
        solution = descend(model, penalty, plan.routes[0], options, optimum)
    else:
        solution = newton(model, penalty, model.start(options.init), options)
    if optimum is not None and best.status[0] == Status.SEPARATED:
        solution.status[0] = Status.SEPARATED
    return solution.ran(plan.routes[0], plan.reason)


def _confirmed(model: Model, penalty: Penalty, quick: Solution) -> Solution:
    """An exact step proves that unpenalised columns have an optimum, and settles any dependence."""
    exact = newton(model, penalty, model.point_of(quick), _AUTO)
    exact.n_iter += quick.n_iter
    return exact


def solve_model_path(model: Model, grid: Grid, options: SolverOptions, ending: Ending) -> Solution:
    """At penalties from the largest down. It ends before the first that has no optimum."""
    problem = model.problem
    way_out = "Use fewer penalties, or fit them one at a time."
    memory.require(len(grid) * problem.data.p, "The path's coefficients", way_out)
    task = problem.task(options, bool(grid.l1.any()), bool(grid.l2.any()), len(grid))
    plan = plan_family(problem.profile, task)
    count = int(np.count_nonzero(grid.l1 + grid.l2))
    parts = []
    if plan.routes[0] is Route.NEWTON_REDUCED and count:
        reduced = ReducedModel(model)
        head = reduced.expand(
            solve_model_path(
                reduced.model, grid[:count], _AUTO, ending._replace(max_features=NEVER)
            )
        )
        parts.append(
            head.take(slice(1 if ending.max_features <= problem.data.p else None)).ran(
                plan.routes[0], plan.reason
            )
        )
    if plan.routes[0] in _QUICK and count and model.null.exists:
        start = model.start(options.init)
        engine = NewtonPath(model, plan, start, ending)
        head = engine.solve(grid.l1[:count], grid.l2[:count], tolerances.NEWTON_PATH_SLACK)
        if len(head.coef) and _is_sound(model, grid, head):
            parts.append(head.ran(plan.routes[0], plan.reason))
    return _one_by_one(model, grid, options, ending, parts)


def _is_sound(model: Model, grid: Grid, head: Solution) -> bool:
    """Unpenalised columns have an optimum at every penalty or at none."""
    penalty = model.problem.penalty(grid.l1[0], grid.l2[0])
    if not model.free_columns(penalty).any():
        return True
    if len(Unpenalised(model.problem, None).redundant):
        return False
    return bool(_confirmed(model, penalty, head.take(slice(1))).converged[0])


def _one_by_one(
    model: Model, grid: Grid, options: SolverOptions, ending: Ending, parts: list[Solution]
) -> Solution:
    """The penalties that `parts` do not cover, each from the fit before."""
    done = sum(len(part.coef) for part in parts)
    options = replace(options, solver="auto") if isinstance(options.solver, Plan) else options
    with Progress("path", len(grid) - done) as progress:
        for l1, l2 in zip(grid.l1[done:].tolist(), grid.l2[done:].tolist(), strict=True):
            if parts:
                last = parts[-1]
                is_over = ending.is_met(int(np.count_nonzero(last.coef[-1])), last.loss[-1])
                if is_over or last.status[-1] == Status.SEPARATED:
                    break
                start = Point.of(last.coef[-1], last.intercept[-1])
                options = replace(options, init=(start,) * model.data.k)
            fit = solve_model(model, l1, l2, options)
            if parts and fit.status[0] == Status.SEPARATED:
                break
            parts.append(fit)
            progress.advance()
    return Solution.stack(parts)


def null_model_of(models: list[Model]) -> NullModel:
    """For an automatic grid. The columns' spreads are those that Newton's steps see."""
    problem = models[0].problem
    xy = np.array(
        [model.evaluate(model.centre, model.start_at_zero()).correlation for model in models]
    )
    sd = problem.centred.sd * max(model.null.mean_variance for model in models) ** 0.5
    bounded = problem.bounds is not None
    return NullModel(
        problem.data.n, sd, xy, problem.penalty_shape, bounded, partial(_correlations, models)
    )


def _correlations(
    models: list[Model], free: Array, bounds: tuple[Array, Array], l2: float
) -> Array:
    problem = models[0].problem
    weights = 1.0 if problem.penalty_weights is None else problem.penalty_weights
    held = replace(problem, penalty_weights=np.where(free, 0.0, weights), bounds=bounds)
    rows = []
    for model in models:
        fit = solve_model(Model(held, model.likelihood), 0.0, l2, _AUTO)
        correlation = model.evaluate(model.centre, model.point_of(fit)).correlation
        rows.append(correlation - held.ridge(l2) * fit.coef[0])
    return np.array(rows)
