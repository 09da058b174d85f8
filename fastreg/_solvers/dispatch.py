"""Run a plan for one fit: try its routes in turn, until one gives an answer that it can prove."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg._errors import UnsuitableSolverError
from fastreg._planning.planner import plan_fit
from fastreg._planning.routes import Plan, Route
from fastreg._solvers.direct.cholesky import solve_cholesky
from fastreg._solvers.direct.dual_cholesky import solve_dual_cholesky, solve_dual_cholesky_float32
from fastreg._solvers.direct.elimination import solve_by_elimination
from fastreg._solvers.direct.qr import solve_qr
from fastreg._solvers.direct.reduction import solve_reduced_cholesky, solve_reduced_qr
from fastreg._solvers.direct.rough_cholesky import solve_rough_cholesky
from fastreg._solvers.iterative.accurate_cg import solve_accurate_cg
from fastreg._solvers.iterative.conjugate_gradient import ConjugateGradients
from fastreg._solvers.iterative.coordinate import CyclicSweeps
from fastreg._solvers.iterative.driver import Iteration, iterate
from fastreg._solvers.iterative.dual_cg import solve_dual_cg
from fastreg._solvers.iterative.full_batch import FullBatch
from fastreg._solvers.iterative.minibatch import SVRG, PlainMiniBatch
from fastreg._solvers.lasso.rough_gram import solve_on_rough_gram
from fastreg._solvers.lasso.working_set import solve_lasso
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution

# Each takes the problem and l2. None means that it cannot prove an answer accurate.
_DIRECT: dict[Route, Callable[[Problem, float], Solution | None]] = {
    Route.CHOLESKY: solve_cholesky,
    Route.CHOLESKY_FLOAT32: partial(solve_rough_cholesky, dtype=np.float32),
    Route.CHOLESKY_INT16: partial(solve_rough_cholesky, dtype=np.int16),
    Route.DUAL_CHOLESKY: solve_dual_cholesky,
    Route.DUAL_CHOLESKY_FLOAT32: solve_dual_cholesky_float32,
    Route.ELIMINATION: solve_by_elimination,
    Route.QR: solve_qr,
    Route.SVD: partial(solve_qr, svd=True),
    Route.REDUCED_CHOLESKY: solve_reduced_cholesky,
    Route.REDUCED_QR: solve_reduced_qr,
    Route.REDUCED_SVD: partial(solve_reduced_qr, svd=True),
}
# Each is run by the loop in `driver`.
_ITERATIONS: dict[Route, type[Iteration]] = {
    Route.CG: ConjugateGradients,
    Route.FISTA: FullBatch,
    Route.FULL_BATCH: FullBatch,
    Route.SVRG: SVRG,
    Route.LAZY_SVRG: SVRG,
    Route.MINIBATCH: PlainMiniBatch,
    Route.LAZY_MINIBATCH: PlainMiniBatch,
    Route.SHRINKING_MINIBATCH: PlainMiniBatch,
    Route.CYCLIC_CD: CyclicSweeps,
}
_LASSO = Route.FULL_GRAM, Route.ROUGH_GRAM, Route.WORKING_SET, Route.COVARIANCE_WORKING_SET


def solve(problem: Problem, l1: float, l2: float, options: SolverOptions) -> Solution:
    """Plan one fit of every target, and run the plan."""
    plan = plan_fit(problem.profile, problem.task(options, l1 > 0, l2 > 0))
    solution = run_plan(problem, plan, l1, l2, options)
    cut_short = options.max_iter is not None and not solution.converged.all()
    if plan.finish is None or cut_short:
        return solution
    # Iterations may end at another minimiser than the shortest, or stall on ill-conditioned data.
    final = run_plan(problem, plan.finish, l1, l2, SolverOptions(tol=options.tol))
    final.ran(solution.steps[0], solution.reason)
    return replace(final, n_iter=solution.n_iter, history=solution.history)


def _run_lasso(
    problem: Problem, plan: Plan, l1: float, l2: float, options: SolverOptions
) -> Solution:
    route = plan.routes[0]
    if route is Route.ROUGH_GRAM:
        solution = solve_on_rough_gram(problem, l1, l2)
        reason = f"{route.value} could not prove an accurate answer"
    else:
        solution = solve_lasso(problem, plan, l1, l2, options)
        reason = "too many columns entered for a working set to pay"
    if solution is not None:
        return solution.ran(route, plan.reason)
    assert plan.instead is not None
    return _run_lasso(problem, plan.instead._replace(reason=reason), l1, l2, options)


def run_plan(
    problem: Problem, plan: Plan, l1: float, l2: float, options: SolverOptions
) -> Solution:
    if plan.routes[0] in _LASSO:
        return _run_lasso(problem, plan, l1, l2, options)
    reason = plan.reason
    limited = options if plan.max_passes is None else replace(options, max_iter=plan.max_passes)
    given = options
    for at, route in enumerate(plan.routes):
        is_last = at == len(plan.routes) - 1
        options = given if is_last else limited
        if route in _DIRECT:
            solution = _DIRECT[route](problem, l2)
        elif route is Route.ACCURATE_CG:
            solution = solve_accurate_cg(problem, l2, options.max_iter, last_resort=is_last)
        elif route is Route.DUAL_CG:
            solution = solve_dual_cg(problem, l2, options)
            if solution is None and is_last:
                solution = solve_accurate_cg(problem, l2, options.max_iter, last_resort=True)
        else:
            solution = iterate(
                _ITERATIONS[route], route, problem.with_gram(plan.gram), (l1, l2), options
            )
        if solution is not None and (is_last or solution.converged.all()):
            return solution.ran(route, reason)
        reason = f"{route.value} could not prove an accurate answer"
    raise UnsuitableSolverError(
        'X is too ill-conditioned for solver="cholesky". Use solver="auto" or "qr".'
    )
